"""The schedule of a graph of operations, and TVM's ways to lower and build it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from allo_like.errors import KernelError, Span
from allo_like.frontend.values import describe
from allo_like.ir.printer import python_text
from allo_like.schedule.schedule import Schedule as LoopSchedule
from allo_like.targets import back_end
from allo_like.te.expr import Var
from allo_like.te.lowering import Lowering
from allo_like.te.position import caller
from allo_like.te.reduction import listed
from allo_like.te.signature import Argument, Signature, Sizes
from allo_like.te.sized import SizedModule
from allo_like.te.tensor import Operation, Tensor

_DEFAULT_NAME = "default_function"
GivenSizes = Mapping[Var, int] | Mapping[str, int] | None


class Schedule:
    def __init__(self, outputs: Sequence[Operation]) -> None:
        self.outputs = tuple(outputs)
        found = dict.fromkeys(outputs)
        pending = list(outputs)
        while pending:
            inputs = dict.fromkeys(t.op for t in pending.pop().input_tensors if t.op not in found)
            found.update(inputs)
            pending += inputs
        self._ops = sorted(found, key=lambda op: op.serial)

    def _signature(self, args: Sequence[Argument], name: str) -> Signature:
        return Signature.of(name, args, self._ops, self.outputs, caller())

    def _lowered(self, signature: Signature, sizes: Sizes) -> LoopSchedule:
        return LoopSchedule(Lowering(signature, sizes, self._ops).design)

    def customize(
        self, args: Sequence[Argument], name: str = _DEFAULT_NAME, sizes: GivenSizes = None
    ) -> LoopSchedule:
        """The ordinary `allo.Schedule` of a kernel with these arguments."""
        signature = self._signature(args, name)
        values = signature.bound(sizes)
        signature.require_bound(signature.open(values), "but an `allo.Schedule` has fixed shapes")
        return self._lowered(signature, values)

    def lower(self, args: Sequence[Argument], name: str = _DEFAULT_NAME, sizes: GivenSizes = None) -> str:
        """The loops, as text. A size with no value keeps its name."""
        signature = self._signature(args, name)
        return python_text(self._lowered(signature, signature.bound(sizes)).design).rstrip()

    def build(
        self,
        args: Sequence[Argument],
        target: str | None = None,
        mode: str | None = None,
        project: str | PathLike[str] | None = None,
        configs: Mapping[str, Any] | None = None,
        wrap_io: bool = True,
        use_memory: bool = False,
        *,
        name: str = _DEFAULT_NAME,
        sizes: GivenSizes = None,
    ) -> Any:
        """As `allo.Schedule.build`. A size with no value takes it from the arguments of each call."""
        signature = self._signature(args, name)
        given = signature.bound(sizes)

        def module(values: Sizes) -> Any:
            return self._lowered(signature, values).build(target, mode, project, configs, wrap_io, use_memory)

        if not signature.open(given):
            return module(given)
        if project is not None:
            signature.require_bound(signature.open(given), "but a project holds a design of one size")
        back_end(target or "llvm")
        return SizedModule(signature, given, module)


def create_schedule(ops: Operation | Tensor | Sequence[Operation | Tensor]) -> Schedule:
    """The schedule that computes these operations, and before them all that they read."""
    span, given = caller(), listed(ops)
    outputs = [item.op if isinstance(item, Tensor) else item for item in given]
    if not outputs or not all(isinstance(op, Operation) for op in outputs):
        remedy = "write `te.create_schedule(C.op)`, or give a list"
        raise KernelError(f"a schedule is made of operations, not {describe(ops)}", span, remedy=remedy)
    return Schedule([op for op in outputs if isinstance(op, Operation)])


def _checked(schedule: object, span: Span) -> Schedule:
    if not isinstance(schedule, Schedule):
        remedy = "make one with `te.create_schedule(C.op)`"
        raise KernelError(f"expected a `te` schedule, not {describe(schedule)}", span, remedy=remedy)
    return schedule


def build(schedule: Schedule, args: Sequence[Argument], target: str | None = None, **options: Any) -> Any:
    """`schedule.build(args, target, ...)`."""
    return _checked(schedule, caller()).build(args, target, **options)


def lower(
    schedule: Schedule,
    args: Sequence[Argument],
    name: str = _DEFAULT_NAME,
    simple_mode: bool = False,
    sizes: GivenSizes = None,
) -> str:
    """`schedule.lower(args, ...)`. There is one form of the text, so `simple_mode` changes nothing."""
    return _checked(schedule, caller()).lower(args, name, sizes)
