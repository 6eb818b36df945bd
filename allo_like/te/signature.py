"""The arguments of a build, and the values of its sizes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from allo_like.errors import KernelError, Span
from allo_like.frontend.values import describe, plain
from allo_like.ir.names import unused_name
from allo_like.te.expr import IterVar, Var, variables_in
from allo_like.te.position import checked_name
from allo_like.te.reduction import Reduction
from allo_like.te.tensor import ComputeOp, Operation, Tensor

Argument = Tensor | Var
Sizes = Mapping[Var, int]


@dataclass(frozen=True)
class Signature:
    name: str
    #: Each with the name of its parameter.
    args: Mapping[Argument, str]
    #: The variables that need a value before there can be a design.
    sizes: tuple[Var, ...]
    span: Span

    @staticmethod
    def of(
        name: str, args: object, ops: Sequence[Operation], outputs: Sequence[Operation], span: Span
    ) -> Signature:
        """`ops` are the `outputs` and all that they read."""
        named = _named(args, span)
        _require_complete(named, ops, outputs, span)
        every = [*ops, *(arg.op for arg in named if isinstance(arg, Tensor))]
        totals = {
            total
            for op in ops
            if isinstance(op, ComputeOp) and isinstance(op.body, Reduction)
            for total in op.body.totals
        }
        in_shapes = variables_in(extent for op in every for extent in op.extents)
        others = [
            variable
            for variable in variables_in(node for op in ops for node in op.nodes)
            if not (isinstance(variable, IterVar) or variable in totals or variable in named)
        ]
        return Signature(checked_name(name, span), named, tuple(dict.fromkeys([*in_shapes, *others])), span)

    def bound(self, sizes: object) -> dict[Var, int]:
        """The user's `sizes`, whose keys are variables or their names."""
        if not isinstance(sizes, Mapping | None):
            raise KernelError(f"`sizes` is a dict, not {describe(sizes)}", self.span, remedy="write {n: 64}")
        values = {}
        for key, value in (sizes or {}).items():
            meant = [
                size for size in self.sizes if size is key or (isinstance(key, str) and size.name == key)
            ]
            if not meant:
                remedy = f"its sizes are: {', '.join(size.name for size in self.sizes) or 'none'}"
                raise KernelError(f"{self.name} has no size {key!r}", self.span, remedy=remedy)
            values.update({size: size_value(size, value, self.span) for size in meant})
        return values

    def open(self, values: Sizes) -> list[Var]:
        return [size for size in self.sizes if size not in values]

    def require_bound(self, sizes: Sequence[Var], reason: str) -> None:
        if sizes:
            entries = ", ".join(f'"{size.name}": ...' for size in sizes)
            cause = f"{sizes[0].name} has no value, {reason}"
            raise KernelError(cause, (self.span, sizes[0].span), remedy=f"pass `sizes={{{entries}}}`")


def size_value(size: Var, value: object, span: Span) -> int:
    number, dtype = plain(value), size.symbol.dtype
    if not (isinstance(number, int) and size.node(span).is_integer and dtype.lo <= number <= dtype.hi):
        remedy = "a size is an integer that fits its variable; list any other variable among the arguments"
        raise KernelError(
            f"the {dtype} {size.name} cannot be the size {describe(number)}", span, remedy=remedy
        )
    return int(number)


def _named(args: object, span: Span) -> dict[Argument, str]:
    if not isinstance(args, tuple | list):
        raise KernelError(f"the arguments are a list, not {describe(args)}", span, remedy="write [A, B, C]")
    named: dict[Argument, str] = {}
    for arg in args:
        if not isinstance(arg, Argument) or isinstance(arg, IterVar):
            raise KernelError(f"an argument is a tensor or a `te.var`, not {describe(arg)}", span)
        if arg in named:
            raise KernelError(f"{arg.name} is listed twice among the arguments", span)
        named[arg] = unused_name(arg.name, named.values())
    return named


def _require_complete(
    args: Mapping[Argument, str], ops: Sequence[Operation], outputs: Sequence[Operation], span: Span
) -> None:
    for op in ops:
        role = "an input" if not isinstance(op, ComputeOp) else "an output" if op in outputs else ""
        if role and not any(tensor in args for tensor in op.outputs):
            cause = f"{op.name} is {role}, but is not among the arguments"
            raise KernelError(cause, (span, op.span), remedy="add it to the list")
    for arg in args:
        if isinstance(arg, Tensor) and isinstance(arg.op, ComputeOp) and arg.op not in ops:
            cause = f"{arg.name} is an argument, but the schedule does not compute it"
            raise KernelError(cause, (span, arg.op.span), remedy="give its `.op` to `te.create_schedule` too")
