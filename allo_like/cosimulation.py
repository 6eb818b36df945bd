"""`allo.cosim`: every target against the unscheduled kernel."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from allo_like import progress
from allo_like.analysis.effects import Effects
from allo_like.analysis.ports import as_built
from allo_like.analysis.trips import most_steps
from allo_like.errors import ConfigError, KernelError, MissingExtraError, SimulationError
from allo_like.ir.expr import Operation
from allo_like.ir.ops import LIBRARY_MATH
from allo_like.ir.ports import endless_loops, tries_in
from allo_like.ir.scalars import Float
from allo_like.ir.stmt import Design, Put
from allo_like.ir.symbols import Stream
from allo_like.ir.visit import all_expressions
from allo_like.schedule.schedule import Schedule
from allo_like.targets import reference_module

if TYPE_CHECKING:
    from allo_like.runtime.comparison import Trial
    from allo_like.runtime.module import Module
    from allo_like.runtime.raw import Array
    from allo_like.runtime.skew import Skew

#: Above this many statements, the compiled kernel stands in for the interpreter.
_MOST_INTERPRETED_STEPS = 500_000
_STEPS_AN_ITEM = 50
_MID_TURN = "targets may differ in what is out in the middle of a turn: end the inputs with a whole one"
_RACE = (
    "results depend on timing, which differs between targets: items that were computed while an array held "
    "the output back keep the old value of {}. Pass None for it after the first call"
)
#: How often a check repeats its call, for a target and the reference to catch up with each other.
_MOST_REPEATS = 64
_DEFAULT_TARGETS = ("llvm", "vitis_hls", "verilog")
_CSIM_TARGETS = ("vhls", "vivado_hls", "vitis_hls", "pynq")


@dataclass
class CosimReport:
    """What agreed. `results` is what the unscheduled kernel returned."""

    reference: str
    results: Any = None
    agreed: list[str] = field(default_factory=list)
    #: The reason for each target that could not run.
    skipped: dict[str, str] = field(default_factory=dict)
    #: Start to done, if the Verilog target ran.
    cycles: int | None = None
    #: The items that the unscheduled kernel put into each output stream.
    streams: dict[str, list[Any]] = field(default_factory=dict)
    #: Why other timing could give other results. Empty if it could not.
    timing: str = ""
    #: The targets that have put items which the reference has not reached, and so were not compared.
    ahead: list[str] = field(default_factory=list)
    #: The targets that put some of the call's items only in a later call, where they were compared.
    behind: list[str] = field(default_factory=list)
    #: By target, how each `Status` differed whose value at the end of the call depends on timing.
    statuses: dict[str, list[str]] = field(default_factory=dict)

    def __str__(self) -> str:
        timing = "" if self.cycles is None else f" ({self.cycles} cycles)"
        lines = [
            f"PASS: {', '.join(self.agreed)} agree with the plain kernel on the {self.reference}{timing}"
        ]
        lines += [f"note: {self.timing}"] * bool(self.timing)
        lines += [f"note: the last items of {target} came too early to be compared" for target in self.ahead]
        lines += [f"note: the last items of {target} came only in a later call" for target in self.behind]
        for target, differences in self.statuses.items():
            lines += [f"note: with the timing of {target}, {difference}" for difference in differences]
        return "\n".join([*lines, *(f"skipped {target}: {why}" for target, why in self.skipped.items())])


@dataclass(frozen=True)
class Expectation:
    """One set of arguments, and what every target has to make of them."""

    trial: Trial
    outcome: list[Array]
    #: What the unscheduled kernel returned.
    results: Any


class Cosimulation:
    """Checks a schedule on any number of inputs, and builds each target once. Use it in a `with`.

    `Stateful` values go on from one input to the next, in the reference as on the targets.
    """

    def __init__(
        self,
        schedule: Schedule,
        targets: Sequence[str] | None = None,
        configs: Mapping[str, Any] | None = None,
        calls: int = 1,
        holds_registers: bool = False,
    ) -> None:
        """`calls` is about how many inputs there will be.

        With `holds_registers`, no `Live` gets a value once an array has held back a free-running design.
        """
        if not isinstance(schedule, Schedule) or isinstance(targets, str) or targets == []:
            raise ConfigError(
                "cosim takes a schedule, its kernel's arguments, and optionally a list of targets"
            )
        self.schedule, self._configs, self._may_skip = schedule, configs, targets is None
        self.targets = tuple(_DEFAULT_TARGETS if targets is None else targets)
        #: What changes the meaning of a design, and so goes to every target.
        self._control = {"control": "none"} if configs and configs.get("control") == "none" else {}
        self._calls, self._timing = calls, _timing(schedule.original)
        self._holds_registers = holds_registers
        #: Whether a target may have computed items that no call has taken yet.
        self._held_back = False
        #: Names the registers that got a value in that state, if any did.
        self._race = ""
        externals = (function.external for function in schedule.design.functions.values())
        #: Whether a call that ends in mid-turn may leave other items out than the plain kernel does.
        self._overlaps = bool(schedule.steps) or any(code and code.is_process for code in externals)
        #: Those that give the expected results.
        self._designs = [schedule.original, *[schedule.design] * schedule.design.reassociated]
        self._choose_reference(0)
        #: The targets that have been built.
        self.modules: dict[str, Module] = {}
        #: The reason for each target that cannot run.
        self.skipped: dict[str, str] = {}
        self._references: list[Module] = []
        self._skews: dict[str, Skew] = {}
        self._trial: Trial | None = None
        self._projects = tempfile.TemporaryDirectory(prefix="allo-like-")

    def _choose_reference(self, streamed: int) -> None:
        steps = max(map(most_steps, self._designs)) + _STEPS_AN_ITEM * streamed
        self._interpreted = self._calls * steps <= _MOST_INTERPRETED_STEPS
        self.reference = "interpreter" if self._interpreted else "CPU"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._projects.cleanup()

    def restart(self) -> None:
        """The next input meets the `Stateful` values of power-up."""
        self.modules.clear()
        self._references.clear()
        self._skews.clear()
        self._held_back, self._race = False, ""

    def expect(self, /, *args: Any, **keywords: Any) -> Expectation:
        """Runs the unscheduled kernel. A `SimulationError` means that the arguments are no valid input."""
        from allo_like.runtime.comparison import Trial

        schedule = self.schedule
        self._trial = trial = Trial(as_built(schedule.design, self._control), args, keywords)
        if not self._references:
            self._choose_reference(trial.streamed)
            self._references = [
                reference_module(as_built(d, self._control), self._interpreted) for d in self._designs
            ]
        if self._held_back and self._holds_registers:
            trial.drop_commits()
        if self._held_back and trial.commits:
            self._race = _RACE.format(", ".join(trial.signature[at].name for at in trial.commits))
        outcome = trial.outcome(self._references[0])
        self._held_back |= trial.holds_back and self._references[0].free_running
        return Expectation(trial, outcome, trial.results(outcome))

    def reordered(self, expected: Expectation) -> Expectation:
        """Reordered sums may round differently from the kernel's, but all targets have to agree exactly."""
        if not self.schedule.design.reassociated:
            return expected
        outcome = expected.trial.outcome(self._references[1])
        expected.trial.require_same("the schedule", outcome, expected.outcome, roughly=True)
        return replace(expected, outcome=outcome)

    def compare(self, target: str, expected: Expectation) -> None:
        """Raises `SimulationError` if the target faults or differs. It may add the target to `skipped`."""
        from allo_like.runtime.skew import Skew

        if target in self.skipped:
            return
        try:
            with progress.task(f"checking {target}"):
                if target not in self.modules:
                    self.modules[target] = self.build(target)
                got = expected.trial.outcome(self.modules[target])
        except (MissingExtraError, KernelError) as error:
            if not self._may_skip:
                raise
            self.skipped[target] = error.cause
            warnings.warn(f"cosim skipped {target}: {error}", stacklevel=4)
            if len(self.skipped) == len(self.targets):
                raise SimulationError("no target could run this kernel") from None
            return
        trial, wanted, hint = expected.trial, expected.outcome, self._timing or self._race
        is_endless = self.modules[target].free_running
        if is_endless or self._timing:
            # Stages that overlap do not wait for the end of a turn, and pins buffer what an array refuses.
            skews = is_endless and (self._overlaps or trial.holds_back)
            skew = self._skews.setdefault(target, Skew())
            got, wanted = skew.aligned(trial, got, wanted, skews, skews or bool(self._timing))
            hint = hint or _MID_TURN * self._overlaps
        roughly = target in _CSIM_TARGETS and calls_math(self.schedule.design)
        trial.require_same(target, got, wanted, roughly, hint)

    def build(self, target: str) -> Module:
        if target in _CSIM_TARGETS:
            return self.schedule.build(target, "csim", f"{self._projects.name}/{target}", self._control)
        return self.schedule.build(target, configs=self._configs if target == "verilog" else self._control)

    def check(self, /, *args: Any, **keywords: Any) -> CosimReport:
        """One call of each target. Items that one puts early or late are compared in later checks."""
        expected = self.reordered(self.expect(*args, **keywords))
        for target in self.targets:
            self.compare(target, expected)
        return self.report(expected)

    def check_all(self, /, *args: Any, **keywords: Any) -> CosimReport:
        """Then repeats the call, until all that the first one put has been compared."""
        report = self.check(*args, **keywords)
        report.ahead = self.settle(partial(self.check, *args, **keywords))
        return report

    def settle(self, repeat: Callable[[], object]) -> list[str]:
        """Compares what the calls so far have left open. `repeat` checks the last call's arguments again.

        Raises `SimulationError` for an item that never comes and for a status that never agrees. Returns the
        targets whose early items the reference has not reached.
        """
        from allo_like.runtime.skew import Debt

        trial = self._trial
        assert trial
        is_determinate = not (self._timing or trial.holds_back)
        debts = {target: Debt(skew, is_determinate) for target, skew in self._skews.items()}
        for _ in range(_MOST_REPEATS):
            if not any(debts.values()):
                break
            repeat()
            for debt in debts.values():
                debt.update()
        for target, debt in debts.items():
            for at, problem in debt.problems(trial).items():
                raise SimulationError(
                    f"{target} differs from the unscheduled kernel",
                    trial.signature[at].span,
                    witness=f"{problem}, and {_MOST_REPEATS} repeats of the call did not mend that",
                    remedy=self._timing or self._race or _MID_TURN * self._overlaps,
                )
        return [target for target, debt in debts.items() if debt.is_ahead]

    def report(self, expected: Expectation) -> CosimReport:
        """After every target was compared with `expected`."""
        agreed = [target for target in self.targets if target not in self.skipped]
        counts = (getattr(self.modules[target], "cycles", None) for target in reversed(agreed))
        return CosimReport(
            self.reference,
            expected.results,
            agreed,
            dict(self.skipped),
            cycles=next((count for count in counts if count is not None), None),
            streams=expected.trial.streams(expected.outcome),
            timing=self._timing or self._race,
            ahead=[target for target, skew in self._skews.items() if skew.early],
            behind=[target for target, skew in self._skews.items() if skew.late],
            statuses={t: list(skew.statuses.values()) for t, skew in self._skews.items() if skew.statuses},
        )


def cosim(
    schedule: Schedule,
    /,
    *args: Any,
    targets: Sequence[str] | None = None,
    configs: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> CosimReport:
    """Calls each target on copies of `args`, and raises `SimulationError` at the first difference.

    By default the targets are the CPU, csim and Verilog; one that lacks its extra or cannot take the kernel
    is skipped with a warning. A target named in `targets` is never skipped. `configs` is for Verilog.
    """
    with Cosimulation(schedule, targets, configs, holds_registers=True) as cosimulation:
        return cosimulation.check_all(*args, **keywords)


def _timing(design: Design) -> str:
    tries = tries_in(design, design.top.body)
    sites = dict.fromkeys(f"try_{'put' if isinstance(t, Put) else 'get'} ({t.span})" for t in tries)
    for loop in endless_loops(design):
        streams = [buffer for buffer in Effects(design).reads([loop]) if isinstance(buffer, Stream)]
        if all(stream.register for stream in streams):
            sites[f"the loop that waits for no stream ({loop.span})"] = None
    return f"results depend on timing, which differs between targets: see {', '.join(sites)}" * bool(sites)


def calls_math(design: Design) -> bool:
    """C++ calls the vendor's `exp` and its like, which may differ from ours in the last bits."""
    return any(
        isinstance(expr, Operation) and expr.op in LIBRARY_MATH and isinstance(expr.dtype, Float)
        for function in design.functions.values()
        for expr in all_expressions(function.body)
    )
