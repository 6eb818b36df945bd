"""`allo.cosim`: every target against the unscheduled kernel."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from allo_like.analysis.trips import most_steps
from allo_like.errors import ConfigError, KernelError, MissingExtraError, SimulationError
from allo_like.ir.expr import Operation
from allo_like.ir.ops import LIBRARY_MATH
from allo_like.ir.scalars import Float
from allo_like.ir.stmt import Design
from allo_like.ir.visit import all_expressions
from allo_like.schedule.schedule import Schedule
from allo_like.targets import BuildOptions, back_end

if TYPE_CHECKING:
    from allo_like.runtime.module import Module

#: Above this many statements, the compiled kernel stands in for the interpreter.
_MOST_INTERPRETED_STEPS = 500_000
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

    def __str__(self) -> str:
        timing = "" if self.cycles is None else f" ({self.cycles} cycles)"
        lines = [
            f"PASS: {', '.join(self.agreed)} agree with the plain kernel on the {self.reference}{timing}"
        ]
        return "\n".join([*lines, *(f"skipped {target}: {why}" for target, why in self.skipped.items())])


def cosim(
    schedule: Schedule,
    /,
    *args: Any,
    targets: Sequence[str] | None = None,
    configs: Mapping[str, Any] | None = None,
) -> CosimReport:
    """Calls each target on copies of `args`, and raises `SimulationError` at the first difference.

    By default the targets are the CPU, csim and Verilog; one that lacks its extra or cannot take the kernel
    is skipped with a warning. A target named in `targets` is never skipped. `configs` is for Verilog.
    """
    from allo_like.runtime.comparison import Trial

    if not isinstance(schedule, Schedule) or isinstance(targets, str) or targets == []:
        raise ConfigError("cosim takes a schedule, its kernel's arguments, and optionally a list of targets")
    design = schedule.design
    small = most_steps(schedule.original) <= _MOST_INTERPRETED_STEPS
    report = CosimReport("interpreter" if small else "CPU")
    trial = Trial(design.top, args)
    expected = trial.outcome(_reference(schedule.original, small))
    report.results = trial.results(expected)
    if design.reassociated:
        # The sums may round differently from the kernel's, but all targets still have to agree exactly.
        reordered = trial.outcome(_reference(design, small))
        trial.require_same("the schedule", reordered, expected, roughly=True)
        expected = reordered
    with tempfile.TemporaryDirectory(prefix="allo-like-") as project:
        for target in ("llvm", "vitis_hls", "verilog") if targets is None else targets:
            is_csim = target in _CSIM_TARGETS
            try:
                if is_csim:
                    module = schedule.build(target, "csim", f"{project}/{target}")
                else:
                    module = schedule.build(target, configs=configs if target == "verilog" else None)
                got = trial.outcome(module)
            except (MissingExtraError, KernelError) as error:
                if targets is not None:
                    raise
                report.skipped[target] = error.cause
                warnings.warn(f"cosim skipped {target}: {error}", stacklevel=2)
                continue
            trial.require_same(target, got, expected, roughly=is_csim and _calls_math(design))
            report.agreed.append(target)
            report.cycles = getattr(module, "cycles", report.cycles)
    if not report.agreed:
        raise SimulationError("no target could run this kernel")
    return report


def _reference(design: Design, interpreted: bool) -> Module:
    from allo_like.runtime.interpreted import InterpretedModule

    return InterpretedModule(design) if interpreted else back_end("llvm")(design, BuildOptions())


def _calls_math(design: Design) -> bool:
    """C++ calls the vendor's `exp` and its like, which may differ from ours in the last bits."""
    return any(
        isinstance(expr, Operation) and expr.op in LIBRARY_MATH and isinstance(expr.dtype, Float)
        for function in design.functions.values()
        for expr in all_expressions(function.body)
    )
