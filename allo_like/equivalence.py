"""`allo.verify`: whether two schedules compute the same, and how that is known."""

from __future__ import annotations

import contextlib
import io
import itertools
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from allo_like.analysis.effects import keeps_state
from allo_like.analysis.trips import most_steps
from allo_like.errors import ConfigError, SimulationError
from allo_like.ir.likeness import fingerprint
from allo_like.ir.printer import signature_text
from allo_like.ir.stmt import Design
from allo_like.lowering.bounding import GAVE_UP, bounded
from allo_like.runtime.comparison import Trial
from allo_like.runtime.module import Module
from allo_like.runtime.raw import Array
from allo_like.runtime.samples import every_input, some_inputs
from allo_like.schedule.extensions.passes import with_passes_applied
from allo_like.schedule.schedule import Schedule
from allo_like.targets import BuildOptions, back_end
from allo_like.wording import argument_lines

_MOST_EXHAUSTED = 1 << 16
#: Of statements in all runs of one design together, roughly.
_STEP_BUDGET = 1 << 30
#: An input is given up on after this many iterations of the loops whose length it decides.
_MOST_ITERATIONS = 1 << 24


@dataclass(frozen=True, eq=False)
class Verdict:
    """True or false, like a `bool`. A difference is always proved."""

    equivalent: bool
    basis: Literal["proved", "tested"]
    reason: str
    #: The inputs on which both ran to their ends and agreed.
    tests: int = 0
    #: The arguments that show a difference, by name.
    inputs: dict[str, Any] = field(default_factory=dict)

    @property
    def proved(self) -> bool:
        return self.basis == "proved"

    def __bool__(self) -> bool:
        return self.equivalent

    def __eq__(self, other: object) -> bool:
        return self.equivalent == other if isinstance(other, bool | np.bool_) else self is other

    def __hash__(self) -> int:
        return hash(self.equivalent)

    def __repr__(self) -> str:
        head = f"equivalent ({self.basis})" if self.equivalent else "not equivalent"
        return "\n".join([f"{head}: {self.reason}", *argument_lines(self.inputs)])


def verify(s1: Schedule, s2: Schedule, tests: int = 200) -> Verdict:
    """An intrinsic counts as its kernel here; `allo.cosim` tests its C++ and Verilog."""
    if not (isinstance(s1, Schedule) and isinstance(s2, Schedule) and isinstance(tests, int) and tests > 0):
        raise ConfigError("verify takes two schedules, and optionally a positive number of tests")
    first, second = with_passes_applied(s1.design), with_passes_applied(s2.design)
    signatures = signature_text(first.top), signature_text(second.top)
    if signatures[0] != signatures[1]:
        return Verdict(False, "proved", "the signatures differ: {} and {}".format(*signatures))
    if fingerprint(first) == fingerprint(second):
        return Verdict(True, "proved", "the designs are the same up to names and directives")
    if _forms(s1, first) & _forms(s2, second):
        return Verdict(True, "proved", "both come from one kernel, by primitives that keep every result")
    affordable = max(1, _STEP_BUDGET // (1 + max(most_steps(first), most_steps(second))))
    has_state = keeps_state(first) or keeps_state(second)
    roughly = first.reassociated or second.reassociated
    everything = None if has_state or roughly else every_input(first.top, min(affordable, _MOST_EXHAUSTED))
    inputs = everything or itertools.islice(some_inputs(first.top, roughly), min(tests, max(affordable, 7)))
    return _compared(first, second, inputs, exhaustive=everything is not None, has_state=has_state)


def _forms(schedule: Schedule, design: Design) -> set[Hashable]:
    """The designs that are known to have the schedule's meaning."""
    is_exact = not (design.reassociated or schedule.design.passes)
    return {fingerprint(design), *[fingerprint(schedule.original)] * is_exact}


def _compared(
    first: Design, second: Design, inputs: Iterable[list[Any]], exhaustive: bool, has_state: bool
) -> Verdict:
    designs = [bounded(design, _MOST_ITERATIONS) for design in (first, second)]
    roughly = first.reassociated or second.reassociated

    def built() -> list[Module]:
        return [back_end("llvm")(design, BuildOptions()) for design in designs]

    modules, agreed, calls, gave_up = built(), 0, 0, False
    for args in inputs:
        trial, calls = Trial(first, args), calls + 1
        (ours, our_text), (theirs, their_text) = (_outcome(trial, module) for module in modules)
        faults = [outcome for outcome in (ours, theirs) if isinstance(outcome, str)]
        unfinished = any(GAVE_UP in fault for fault in faults)
        if unfinished or len(faults) == 2:
            gave_up |= unfinished
            # Two runs that were cut short may have left different state behind.
            modules, calls = (built(), 0) if has_state else (modules, calls)
            continue
        if isinstance(ours, str) or isinstance(theirs, str):
            difference = f"only the {'first' if isinstance(ours, str) else 'second'} stops: {faults[0]}"
        elif found := trial.difference(theirs, ours, roughly):
            difference = f"in the second, {found[1]}"
        elif our_text != their_text and not roughly:
            difference = f"the second prints {their_text[:80]!r}, not {our_text[:80]!r}"
        else:
            agreed += 1
            continue
        named = {param.name: value for param, value in zip(first.top.params, args, strict=True)}
        return Verdict(False, "proved", difference + f", in call {calls}" * has_state, agreed, named)
    if exhaustive and not gave_up:
        return Verdict(True, "proved", f"they agree on all {calls} inputs", agreed)
    if not agreed:
        raise SimulationError(
            "nothing could be compared: both designs fault or run on for every input that was tried",
            first.top.span,
            remedy="give each to allo.cosim with inputs of your own",
        )
    rounding = ", up to the rounding of reordered sums" * roughly
    return Verdict(True, "tested", f"they agree on {agreed} random and edge inputs{rounding}", agreed)


def _outcome(trial: Trial, module: Module) -> tuple[list[Array] | str, str]:
    """What a call leaves behind or why it stopped, and what it printed."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            return trial.outcome(module), printed.getvalue()
        except SimulationError as fault:
            return fault.cause, printed.getvalue()
