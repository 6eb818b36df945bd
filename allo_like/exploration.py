"""`allo.explore`: the autoscheduler's designs for many budgets, measured wherever an executor puts them."""

from __future__ import annotations

import contextlib
import io
import numbers
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, as_completed
from dataclasses import dataclass, replace
from typing import Any, Protocol

from allo_like import progress
from allo_like.autoscheduler import candidates
from allo_like.cosimulation import Cosimulation
from allo_like.customize import customize
from allo_like.errors import ConfigError
from allo_like.inputs import Arguments, Source
from allo_like.pareto import Front, Point, undominated
from allo_like.schedule.schedule import Schedule
from allo_like.subjects import Subject, subject_of

Figures = dict[str, int]


class Job(Protocol):
    """A measurement, as the Verilog target makes them. It can be pickled, and called anywhere."""

    def __call__(self) -> Figures: ...

    def recall(self) -> Figures | None: ...

    def keep(self, figures: Figures) -> None: ...


def explore(
    kernel: Any,
    device: str = "ecp5-85f",
    *,
    dsp: int | None = None,
    lut: int | None = None,
    bram: int | None = None,
    frequency: float = 100,
    confirm: int | None = None,
    synthesize: bool = False,
    inputs: Mapping[str, Any] | None = None,
    seed: int = 0,
    executor: Executor | None = None,
) -> Front:
    """The Pareto front of cycles against area, up to the budget.

    The `confirm` fastest points (by default all) run in Verilator against the plain kernel, and with
    `synthesize` get their area from Yosys. `inputs` fixes arguments by name, and `seed` draws the others.
    Each result goes to the cache as it comes, so a sweep that is run again does only what is missing.
    """
    for name, number in (("confirm", 0 if confirm is None else confirm), ("seed", seed)):
        if not isinstance(number, numbers.Integral) or number < 0:
            raise ConfigError(f"{name} is a whole number of at least 0, not {number!r}")
    subject = unscheduled(kernel)
    sweep = Sweep(subject, device, frequency, synthesize, inputs, seed, executor)
    found = candidates(subject.schedule, device, dsp=dsp, lut=lut, bram=bram, frequency=frequency)
    points = undominated(Point(each.schedule, each.estimate) for each in found)
    first = 0 if confirm is None else max(len(points) - confirm, 0)
    points = undominated([*points[:first], *sweep.measure(points[first:])])
    if all(point.cycles is not None for point in points):
        points.sort(key=lambda point: -(point.cycles or 0))
    return Front(subject.schedule.top_func_name, device, frequency, tuple(points), sweep.ran, sweep.recalled)


def unscheduled(design: Any) -> Subject:
    """Where a search starts: at a user's schedule, but at an example's plain kernel."""
    subject = Subject(customize(design)) if isinstance(design, str) else subject_of(design)
    return replace(subject, schedule=customize(subject.example.kernel)) if subject.example else subject


@dataclass
class Sweep:
    """Measures schedules of one kernel on the same arguments."""

    subject: Subject
    device: str
    frequency: float
    synthesize: bool = False
    inputs: Mapping[str, Any] | None = None
    seed: int = 0
    executor: Executor | None = None
    ran: int = 0
    recalled: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.executor, Executor | None):
            raise ConfigError(
                f"executor is a concurrent.futures.Executor, not a {type(self.executor).__name__}",
                remedy="of a Dask client, pass `client.get_executor()`",
            )
        # Bad inputs are refused before the search, and not after it.
        if self.inputs:
            self._arguments(self.subject.schedule)

    def _arguments(self, schedule: Schedule) -> Arguments:
        return Source(replace(self.subject, schedule=schedule), (), self.inputs, self.seed).first_valid()

    def measure(self, points: Sequence[Point]) -> list[Point]:
        figures: list[Figures] = [{} for _ in points]
        pending: dict[Future[Figures], tuple[int, Job]] = {}
        with progress.task("measuring", len(points) * (1 + bool(self.synthesize))) as task:

            def finish(number: int, job: Job, result: Figures) -> None:
                job.keep(result)
                figures[number] |= result
                task.done, self.ran = task.done + 1, self.ran + 1

            try:
                for number, job in self._jobs(points):
                    if (known := job.recall()) is not None:
                        figures[number] |= known
                        task.done, self.recalled = task.done + 1, self.recalled + 1
                    elif self.executor:
                        pending[self.executor.submit(job)] = number, job
                    else:
                        finish(number, job, job())
                    for future in [future for future in pending if future.done()]:
                        finish(*pending.pop(future), future.result())
                for future in as_completed(list(pending)):
                    finish(*pending.pop(future), future.result())
            finally:
                _abandon(pending)
        return [
            replace(point, measured=dict(sorted(known.items())))
            for point, known in zip(points, figures, strict=True)
        ]

    def _jobs(self, points: Sequence[Point]) -> Iterator[tuple[int, Job]]:
        """The largest designs take longest, so they start first. Each is compiled when its turn comes."""
        if not points:
            return
        # Any schedule that reorders a float sum makes the drawn floats moderate, for all alike.
        arguments = self._arguments(max((p.schedule for p in points), key=lambda s: s.design.reassociated))
        for number in reversed(range(len(points))):
            schedule = points[number].schedule
            with (
                Cosimulation(schedule, ["verilog"], calls=len(points)) as cosimulation,
                contextlib.redirect_stdout(io.StringIO()),
            ):
                expected = cosimulation.reordered(cosimulation.expect(**arguments)).outcome
            module: Any = schedule.build(
                "verilog", configs={"device": self.device, "frequency": self.frequency}
            )
            yield number, module.simulation_job(arguments, expected)
            if self.synthesize:
                yield number, module.synthesis_job()


def _abandon(pending: Mapping[Future[Figures], tuple[int, Job]]) -> None:
    """After an error or an interrupt: starts nothing more, and loses nothing that is finished."""
    for future, (_, job) in pending.items():
        if not future.cancel() and future.done() and not future.exception():
            job.keep(future.result())
