"""Guards a design with random and edge inputs: the `cosim` fixture, and `allo-like cosim`."""

from __future__ import annotations

import contextlib
import io
import itertools
import numbers
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from allo_like import progress
from allo_like.analysis.effects import keeps_state
from allo_like.cosimulation import Cosimulation, Expectation
from allo_like.errors import AlloError, ConfigError, SimulationError
from allo_like.inputs import Arguments, Source
from allo_like.ir.ports import ports_of
from allo_like.subjects import subject_of
from allo_like.wording import argument_lines, counted

DEFAULT_RUNS = 20
#: Inputs are drawn until enough are valid, but no more than this many for each that was asked for.
_MOST_DRAWS_A_RUN = 10
#: A VCD grows by kilobytes a cycle.
_LONGEST_WAVEFORM = 100_000


@dataclass
class Passed:
    top: str
    seed: int
    #: The inputs on which every target in `agreed` matched the unscheduled kernel.
    runs: int = 0
    agreed: list[str] = field(default_factory=list)
    #: The reason for each target that could not run.
    skipped: dict[str, str] = field(default_factory=dict)
    #: How many drawn inputs the unscheduled kernel itself refused, by its reason.
    discarded: Counter[str] = field(default_factory=Counter)
    #: The most that the Verilog took.
    cycles: int | None = None

    def __str__(self) -> str:
        timing = "" if self.cycles is None else f", in at most {self.cycles} cycles"
        inputs = f"{counted(self.runs, 'input')} (seed {self.seed})"
        targets = ", ".join(self.agreed)
        lines = [f"PASS: {self.top} on {targets} matches the plain kernel for {inputs}{timing}"]
        lines += [f"skipped {target}: {why}" for target, why in self.skipped.items()]
        if self.discarded:
            ((why, _),) = self.discarded.most_common(1)
            lines.append(f"discarded {self.discarded.total()} that the plain kernel refuses, such as: {why}")
        return "\n".join(lines)


class CosimFailure(SimulationError):
    """A target differed, faulted or went over the cycle budget."""

    def __init__(self, errors: Mapping[str, AlloError], seed: int, run: int, inputs: Arguments) -> None:
        first = next(iter(errors.values()))
        super().__init__(first.cause, first.spans, witness=first.witness, remedy=first.remedy)
        self.targets, self.seed, self.run, self.inputs = list(errors), seed, run, inputs
        self.waveform: Path | None = None
        #: Further lines of the message.
        self.details: list[str] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return SimulationError, (str(self),)

    def __str__(self) -> str:
        head = f"failed on {', '.join(self.targets)}, with input {self.run} of seed {self.seed}:"
        return "\n".join([super().__str__(), head, *argument_lines(self.inputs), *self.details])


def check(
    design: Any,
    /,
    *args: Any,
    inputs: Mapping[str, Any] | None = None,
    runs: int | None = None,
    seed: int = 0,
    max_cycles: int | None = None,
    targets: Sequence[str] | None = None,
    configs: Mapping[str, Any] | None = None,
    waveforms: Path | str | None = None,
) -> Passed:
    """Compares each target with the unscheduled kernel, and raises `CosimFailure` at the first bad input.

    `args` and `inputs` fix arguments, by position and by name; a `range` or a function of a NumPy generator
    draws one. The others are drawn from their types. A failure's waveform goes to the folder `waveforms`.
    """
    for name, number, least in (("runs", runs, 1), ("seed", seed, 0), ("max_cycles", max_cycles, 1)):
        if number is not None and (not isinstance(number, numbers.Integral) or int(number) < least):
            raise ConfigError(f"{name} is a whole number of at least {least}, not {number!r}")
    if isinstance(targets, str):
        raise ConfigError("targets is a list", remedy=f"write targets=[{targets!r}]")
    subject = subject_of(design)
    source = Source(subject, args, inputs, int(seed), configs)
    runs = runs or (DEFAULT_RUNS if source.varies else 1)
    with Cosimulation(subject.schedule, targets, configs, runs, holds_registers=True) as cosimulation:
        if max_cycles and "verilog" not in cosimulation.targets:
            raise ConfigError("a cycle budget needs the verilog target")
        if subject.example:
            subject.example.check(subject.schedule.build(), seed)
        passed = Passed(subject.schedule.top_func_name, seed)
        _Campaign(cosimulation, source, passed, max_cycles, waveforms).run(runs)
        return passed


@dataclass
class _Campaign:
    cosimulation: Cosimulation
    source: Source
    passed: Passed
    budget: int | None
    waveforms: Path | str | None
    #: The inputs that have brought the design to its state, the latest last.
    history: list[Expectation] = field(default_factory=list)

    @cached_property
    def stateful(self) -> bool:
        return keeps_state(self.source.design) or bool(ports_of(self.source.design))

    def run(self, runs: int) -> None:
        passed, source, refusal = self.passed, self.source, None
        with progress.task(f"testing {passed.top}", runs) as task:
            for drawn in itertools.islice(source.each(), runs * _MOST_DRAWS_A_RUN):
                # Arguments of the wrong shape are the caller's mistake, and no reason to draw again.
                source.trial(drawn)
                try:
                    arguments = source.screened(drawn) if source.varies else drawn
                    with contextlib.redirect_stdout(io.StringIO()):
                        expected = self.cosimulation.expect(**arguments)
                except SimulationError as error:
                    if not source.is_no_input(error):
                        raise
                    self._discard(refusal := error)
                    continue
                self._compare(expected, arguments)
                task.done = passed.runs = passed.runs + 1
                if passed.runs == runs:
                    self.cosimulation.settle(partial(self._repeat, arguments))
                    return
        assert refusal
        counts = f"took only {passed.runs} of {passed.runs + passed.discarded.total()} random inputs"
        raise SimulationError(
            f"the plain kernel {counts}: {refusal.cause}",
            refusal.spans,
            witness=refusal.witness,
            remedy='mend the kernel, or say what is valid, as in inputs={"n": range(8)}',
        )

    def _repeat(self, arguments: Arguments) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            expected = self.cosimulation.expect(**arguments)
        self._compare(expected, arguments)

    def _discard(self, error: SimulationError) -> None:
        self.passed.discarded[error.cause] += 1
        if self.stateful:
            # The call that was cut short changed the state of some modules only.
            self.source.restart()
            self.cosimulation.restart()
            self.history.clear()

    def _compare(self, expected: Expectation, arguments: Arguments) -> None:
        cosimulation, passed = self.cosimulation, self.passed
        self.history = [*self.history * self.stateful, expected]
        errors: dict[str, AlloError] = {}
        with contextlib.redirect_stdout(io.StringIO()):
            try:
                expected = cosimulation.reordered(expected)
            except SimulationError as error:
                errors["the schedule"] = error
            for target in () if errors else cosimulation.targets:
                try:
                    cosimulation.compare(target, expected)
                except SimulationError as error:
                    errors[target] = error
        if not errors:
            report = cosimulation.report(expected)
            passed.agreed, passed.skipped = report.agreed, report.skipped
            if report.cycles is not None:
                passed.cycles = max(report.cycles, passed.cycles or 0)
            if self.budget and report.cycles is None:
                raise ConfigError(f"a cycle budget needs the verilog target: {report.skipped.get('verilog')}")
            if self.budget and (passed.cycles or 0) > self.budget:
                cause = f"{passed.top} took {passed.cycles} cycles, over its budget of {self.budget}"
                errors["verilog"] = SimulationError(cause, remedy="`allo-like report` shows where they go")
        if errors:
            failure = CosimFailure(errors, passed.seed, passed.runs + 1, arguments)
            self._add_waveform(failure)
            raise failure

    def _add_waveform(self, failure: CosimFailure) -> None:
        """Of the failing call, on a fresh copy of the design that has had the same calls before it."""
        if self.waveforms is None or "verilog" not in self.cosimulation.modules:
            return
        path = Path(self.waveforms, f"{self.passed.top}.vcd").absolute()
        try:
            module: Any = self.cosimulation.build("verilog")
            module.waveform = path
            with contextlib.suppress(SimulationError), contextlib.redirect_stdout(io.StringIO()):
                for expected in self.history:
                    if expected is self.history[-1]:
                        module.max_cycles = min(module.max_cycles, _LONGEST_WAVEFORM)
                    expected.trial.outcome(module)
        except AlloError as error:
            failure.details.append(f"no waveform: {error.cause}")
            return
        failure.waveform = path
        cut = module.cycles is None and module.max_cycles == _LONGEST_WAVEFORM
        failure.details.append(f"waveform{f' (at most {_LONGEST_WAVEFORM} cycles)' * cut}: {path}")
