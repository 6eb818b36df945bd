"""Tensors, and the operations that produce them: `placeholder` and `compute`."""

from __future__ import annotations

import copy
import inspect
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from allo_like.errors import KernelError, Span
from allo_like.frontend.conversions import typed
from allo_like.frontend.values import checked_shape, describe
from allo_like.ir import expr as ir
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType
from allo_like.ir.symbols import UNBOUNDED, Buffer
from allo_like.ir.visit import loaded_by
from allo_like.te import dtypes
from allo_like.te.expr import Expr, IterVar, Size, Value, as_size, number, variables_in, whole
from allo_like.te.position import caller, checked_name
from allo_like.te.reduction import Reduced, Reduction, listed
from allo_like.wording import counted

_serials = itertools.count()


@dataclass(frozen=True, eq=False, slots=True)
class _TensorBuffer(Buffer):
    owner: Tensor = field(kw_only=True, repr=False)


def tensors_in(nodes: Iterable[ir.Expr]) -> list[Tensor]:
    return [buffer.owner for buffer in loaded_by(*nodes) if isinstance(buffer, _TensorBuffer)]


class Tensor(Value):
    """With no dimensions it is also a number."""

    def __init__(self, op: Operation, name: str, dtype: AlloType, value_index: int) -> None:
        self.op, self.name, self.value_index = op, name, value_index
        self.shape: tuple[Size, ...] = tuple(map(as_size, op.extents))
        self.ndim = len(self.shape)
        self.dtype = dtypes.spelt(dtype)
        #: What expressions load from. Lowering swaps it for a buffer whose shape is known.
        self.buffer: Buffer = _TensorBuffer(name, dtype, (UNBOUNDED,) * self.ndim, op.span, owner=self)

    def __getitem__(self, key: object) -> Element:
        return Element(self, (), self.op.span)[key]

    def __call__(self, *index: object) -> Element:
        return self[index]

    def node(self, span: Span) -> ir.Expr:
        return Element(self, (), span).node(span)

    def _compared(self, op: Op, other: object) -> Expr:
        by_identity = isinstance(other, Tensor) and (other is self or self.ndim or other.ndim)
        return NotImplemented if by_identity else super()._compared(op, other)

    def __setitem__(self, key: object, value: object) -> NoReturn:
        raise KernelError("a tensor cannot be assigned", caller(), remedy="make another with `te.compute`")

    def __repr__(self) -> str:
        return f"Tensor({self.name}: {self.buffer.dtype}{list(self.shape)})"


class Element(Value):
    """A tensor with its first subscripts. It is a number once it has them all."""

    def __init__(self, tensor: Tensor, index: tuple[ir.Expr, ...], span: Span) -> None:
        self.tensor, self.index, self.span = tensor, index, span
        self.dtype = tensor.dtype

    def __getitem__(self, key: object) -> Element:
        span = caller()
        index = (*self.index, *(whole(subscript, "a subscript", span) for subscript in listed(key)))
        element = Element(self.tensor, index, span)
        if len(index) > self.tensor.ndim:
            element.node(span)
        return element

    def node(self, span: Span) -> ir.Expr:
        tensor = self.tensor
        if len(self.index) != tensor.ndim:
            wanted = counted(tensor.ndim, "subscript")
            raise KernelError(f"{tensor.name} takes {wanted}, not {len(self.index)}", self.span)
        return ir.Load(tensor.buffer, self.index, span=self.span)


class Operation:
    """Makes one or more tensors of one shape."""

    def __init__(self, name: str, extents: Sequence[ir.Expr], types: Sequence[AlloType], span: Span) -> None:
        self.name, self.extents, self.span = name, tuple(extents), span
        #: An operation is younger than those that it reads.
        self.serial = next(_serials)
        self.outputs = tuple(
            Tensor(self, f"{name}_v{position}" if len(types) > 1 else name, dtype, position)
            for position, dtype in enumerate(types)
        )

    def output(self, index: int) -> Tensor:
        return self.outputs[index]

    @property
    def num_outputs(self) -> int:
        return len(self.outputs)

    @property
    def nodes(self) -> tuple[ir.Expr, ...]:
        """Every expression in the operation."""
        return self.extents

    @property
    def input_tensors(self) -> list[Tensor]:
        return tensors_in(self.nodes)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name})"


class PlaceholderOp(Operation):
    """An input."""


class ComputeOp(Operation):
    """Gives each point of `axis` the values of `body`."""

    def __init__(
        self, name: str, axis: Sequence[IterVar], body: tuple[ir.Expr, ...] | Reduction, span: Span
    ) -> None:
        self.axis, self.body = tuple(axis), body
        values = body.first if isinstance(body, Reduction) else body
        super().__init__(name, [a.stop for a in axis], [value.dtype for value in values], span)

    @property
    def reduce_axis(self) -> tuple[IterVar, ...]:
        return self.body.axes if isinstance(self.body, Reduction) else ()

    def with_body(self, body: tuple[ir.Expr, ...] | Reduction) -> ComputeOp:
        """Another way to compute the very same tensors, so that their readers need not change."""
        twin = copy.copy(self)
        twin.body = body
        return twin

    def mapped(self, change: Callable[[ir.Expr], ir.Expr]) -> ComputeOp:
        body = self.body
        return self.with_body(
            body.mapped(change) if isinstance(body, Reduction) else tuple(map(change, body))
        )

    @property
    def nodes(self) -> tuple[ir.Expr, ...]:
        return (*self.extents, *(node for nodes, _ in self.scopes() for node in nodes))

    def scopes(self) -> list[tuple[tuple[ir.Expr, ...], tuple[IterVar, ...]]]:
        """The body's expressions, in groups with the axes that have values there."""
        body = self.body
        if not isinstance(body, Reduction):
            return [(body, self.axis)]
        ranges = [(ends, self.axis + body.axes[:depth]) for depth, ends in enumerate(body.ranges)]
        return [(body.first, self.axis), *ranges, ((body.where, *body.updates), self.axis + body.axes)]


def placeholder(shape: object, dtype: object = None, name: str = "placeholder") -> Tensor:
    span = caller()
    element = dtypes.parse("float32" if dtype is None else dtype, span)
    return PlaceholderOp(checked_name(name, span), checked_extents(shape, span), [element], span).output(0)


def compute(
    shape: object, fcompute: Callable[..., object], name: str = "compute", tag: str = "", attrs: object = None
) -> Any:
    """The tensor whose elements `fcompute` gives, or a tuple of them. `tag` and `attrs` change nothing."""
    span = caller()
    extents = checked_extents(shape, span)
    names = _loop_names(fcompute, len(extents), span)
    axis = [IterVar(loop, typed(0, span), stop, span) for loop, stop in zip(names, extents, strict=True)]
    returned = fcompute(*axis)
    values = listed(returned)
    op = ComputeOp(checked_name(name, span), axis, _body(values, span), span)
    _require_own_axes(op)
    tensors = tuple(op.output(v.position if isinstance(v, Reduced) else n) for n, v in enumerate(values))
    return tensors if len(tensors) > 1 else tensors[0]


def checked_extents(shape: object, span: Span) -> list[ir.Expr]:
    extents = [whole(extent, "an extent", span) for extent in listed(shape)]
    checked_shape([extent for extent in extents if isinstance(extent, ir.Const)], span)
    if tensors_in(extents) or any(isinstance(v, IterVar) for v in variables_in(extents)):
        raise KernelError("a shape cannot depend on an axis or on a tensor's elements", span)
    return extents


def _loop_names(fcompute: object, count: int, span: Span) -> list[str]:
    if not callable(fcompute):
        remedy = "write `te.compute(shape, lambda i: ...)`"
        raise KernelError(
            f"the body is a function of the axes, not {describe(fcompute)}", span, remedy=remedy
        )
    signature = inspect.signature(fcompute)
    try:
        bound = signature.bind(*range(count)).arguments
    except TypeError:
        cause = f"the shape has {counted(count, 'dimension')}, but the body takes {signature}"
        raise KernelError(cause, span, remedy="give it one parameter for each, or `*i`") from None
    named = [name for name, position in bound.items() if isinstance(position, int)]
    return named + [f"i{position}" for position in range(len(named), count)]


def _body(values: Sequence[object], span: Span) -> tuple[ir.Expr, ...] | Reduction:
    if not values:
        raise KernelError("the body returns no value", span)
    reductions = {value.reduction if isinstance(value, Reduced) else None for value in values}
    if len(reductions) > 1:
        remedy = "use one `te.compute` for each, or reduce a tuple: `te.sum((a, b), axis=k)`"
        raise KernelError("if one value of a body is a reduction, all are its results", span, remedy=remedy)
    return reductions.pop() or tuple(typed(number(value, span), span) for value in values)


def _require_own_axes(op: ComputeOp) -> None:
    for nodes, axes in op.scopes():
        for variable in variables_in(nodes):
            if isinstance(variable, IterVar) and variable not in set(axes):
                raise KernelError(
                    f"{op.name} uses the axis {variable.name} where it has no value",
                    (op.span, variable.span),
                    remedy=f"reduce over it, as in `te.sum(..., axis={variable.name})`"
                    if variable.reduces
                    else "it belongs to another `te.compute`: add a dimension for it",
                )
