"""The schedule of a graph of operations, and TVM's ways to lower and build it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from allo_like.errors import KernelError, ScheduleError, Span
from allo_like.frontend.values import describe
from allo_like.ir.names import identifier
from allo_like.schedule.schedule import Schedule as LoopSchedule
from allo_like.targets import back_end
from allo_like.te import rewrites
from allo_like.te.expr import IterVar, Var
from allo_like.te.position import caller
from allo_like.te.reduction import listed
from allo_like.te.replay import replay
from allo_like.te.signature import Argument, Signature, Sizes
from allo_like.te.sized import SizedModule
from allo_like.te.stage import Stage
from allo_like.te.tensor import ComputeOp, Operation, Tensor

_DEFAULT_NAME = "default_function"
GivenSizes = Mapping[Var, int] | Mapping[str, int] | None


class Schedule:
    """`s[C]` is the stage of a tensor. Calls are recorded, and carried out when the sizes are known."""

    def __init__(self, outputs: Sequence[Operation]) -> None:
        self.outputs = tuple(outputs)
        found = dict.fromkeys(outputs)
        pending = list(outputs)
        while pending:
            inputs = dict.fromkeys(t.op for t in pending.pop().input_tensors if t.op not in found)
            found.update(inputs)
            pending += inputs
        #: The operations as they were written, in the order that they run.
        self._ops = sorted(found, key=lambda op: op.serial)
        self.stages = [Stage(op) for op in self._ops]

    def __getitem__(self, key: object) -> Stage:
        op = key.op if isinstance(key, Tensor) else key
        for stage in self.stages:
            if isinstance(op, Operation) and stage.op.outputs[0] is op.outputs[0]:
                return stage
        name = op.name if isinstance(op, Operation) else describe(key)
        remedy = f"pass one of the tensors {', '.join(stage.op.name for stage in self.stages)}"
        raise ScheduleError(f"the schedule has no stage for {name}", caller(), remedy=remedy)

    def _add(self, op: ComputeOp, before: Stage, scope: object = None) -> None:
        stage = Stage(op)
        if scope is not None:
            stage.set_scope(scope)
        self.stages.insert(self.stages.index(before), stage)

    def cache_read(self, tensor: Tensor, scope: str, readers: Tensor | Operation | Sequence[Any]) -> Tensor:
        """Adds a stage that copies `tensor` into the memory `scope`, from which the `readers` then read."""
        span, stages = caller(), [self[reader] for reader in listed(readers)]
        if not isinstance(tensor, Tensor) or not stages:
            raise ScheduleError("cache_read takes a tensor, a scope and one or more readers", span)
        copy = rewrites.cache_read(tensor, _cache_name(tensor.name, scope, span), stages, span)
        self._add(copy, min(stages, key=self.stages.index), scope)
        return copy.output(0)

    def cache_write(self, tensor: Tensor | Sequence[Tensor], scope: str) -> Any:
        """Adds a stage that does the tensor's work in the memory `scope`. Its own stage then only copies."""
        span, tensors = caller(), [t for t in listed(tensor) if isinstance(t, Tensor)]
        if len(tensors) < len(listed(tensor)) or len({self[t] for t in tensors}) != 1:
            raise ScheduleError("cache_write takes a tensor, or a list of the tensors of one stage", span)
        stage = self[tensors[0]]
        work = rewrites.cache_write(stage, _cache_name(stage.op.name, scope, span), span)
        self._add(work, stage, scope)
        caches = [work.output(t.value_index) for t in tensors]
        return caches[0] if isinstance(tensor, Tensor) else caches

    def rfactor(self, tensor: Tensor, axis: IterVar, factor_axis: int = 0) -> Tensor:
        """Adds a stage with a partial result for each value of `axis`, at dimension `factor_axis`."""
        stage = self[tensor]
        partials = rewrites.rfactor(stage, axis, factor_axis, caller())
        self._add(partials, stage)
        return partials.output(0)

    def _signature(self, args: Sequence[Argument], name: str) -> Signature:
        return Signature.of(name, args, self._ops, self.outputs, caller())

    def _lowered(self, signature: Signature, sizes: Sizes) -> LoopSchedule:
        return replay(signature, sizes, self._ops, self.stages)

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
        return self._lowered(signature, signature.bound(sizes)).loops_text.rstrip()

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
        # An unknown target is refused now, and not at the first call.
        back_end(target or "llvm")
        return SizedModule(signature, given, module)


def _cache_name(name: str, scope: object, span: Span) -> str:
    if not isinstance(scope, str):
        raise ScheduleError(f"a scope is a string, not {describe(scope)}", span, remedy='write "local"')
    return f"{name}_{identifier(scope)}"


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
