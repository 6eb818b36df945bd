"""What a layer is made of: arrays with no storage, and folds over them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from allo_like.errors import KernelError, Span
from allo_like.frontend import arithmetic, arrays
from allo_like.frontend.conversions import check_width, convert, typed
from allo_like.frontend.values import Array, Extents, Scalar, Shape, Subscripts, checked_shape, describe
from allo_like.ir.expr import Expr
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType, Fixed, FixedType, Float, UFixed, integer
from allo_like.ir.sizes import Size, most
from allo_like.ir.types import float32, float64

#: Of the subscripts of a result's element, and those of one of its terms.
Term = Callable[[Subscripts, Subscripts], object]


class Builder(ABC):
    """Where a layer's storage and loops go: into a kernel, or into the stages of a network."""

    span: Span
    operation: str

    @abstractmethod
    def fold(
        self,
        role: str,
        dtype: AlloType,
        shape: Extents,
        op: Op,
        extents: Extents,
        term: Term,
        start: object = 0,
    ) -> Array:
        """`result[i] = op(start, term(i, r), ...)`, over every `r` below `extents` in row-major order.

        `role` names an intermediate array, and is empty for the layer's main one.
        """

    @abstractmethod
    def stored(self, role: str, array: Array) -> Array:
        """A copy in memory."""

    @abstractmethod
    def reusable(self, array: Array) -> Array:
        """The same elements, cheap to read many times."""

    def apply(self, op: Op, *values: object) -> Scalar:
        return arithmetic.apply(op, values, self.span)

    def choose(self, condition: Expr, yes: object, no: object) -> Scalar:
        return arithmetic.choose(condition, yes, no, self.span)

    def combined(self, rule: Callable[..., Scalar], *values: object) -> Array:
        """Elementwise, with broadcasting."""
        return arrays.combined(rule, values, self.span)

    def real(self, value: Scalar) -> Scalar:
        return convert(value, working_format(value.dtype), self.span) if isinstance(value, Expr) else value

    def require(self, holds: bool, problem: str) -> None:
        if not holds:
            raise KernelError(f"`{self.operation}` {problem}", self.span)

    def static(self, array: Array) -> Shape:
        """Its shape, for a layer that cannot take run-time sizes."""
        return checked_shape(array.shape, self.span)

    def axis(self, axis: int, rank: int) -> int:
        self.require(-rank <= axis < rank, f"has no axis {describe(axis)} in {rank} dimensions")
        return axis % rank

    def axes(self, axes: Sequence[int], rank: int) -> list[int]:
        return sorted({self.axis(axis, rank) for axis in axes})

    def sum_type(self, term: object, count: int | Size) -> AlloType:
        """Holds the sum of `count` terms like this one: exactly, unless they are floats."""
        dtype = typed(term, self.span).dtype
        if isinstance(dtype, Float):
            return working_format(dtype)
        bits = check_width(dtype.bits + (most(count) - 1).bit_length(), self.span)
        if isinstance(dtype, FixedType):
            return (Fixed if dtype.signed else UFixed)(bits, dtype.fracs)
        return integer(bits, dtype.signed)


def working_format(dtype: AlloType) -> AlloType:
    """Sums of many terms overflow and stall in 16 bits, so layers work in at least 32."""
    return dtype if dtype == float64 else float32
