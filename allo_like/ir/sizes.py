"""Sizes that are set at run time: `allo.Dim`, and arithmetic on it."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from allo_like.errors import GENERATED, ConfigError, KernelError
from allo_like.ir.build import as_expr, exact
from allo_like.ir.expr import Const, Expr, Var
from allo_like.ir.linear import simplified
from allo_like.ir.ops import Op
from allo_like.ir.printer import expr_text
from allo_like.ir.scalars import Int
from allo_like.ir.stmt import Block
from allo_like.ir.symbols import UNBOUNDED, Buffer, Extent
from allo_like.ir.visit import all_expressions, loaded_by, symbols_in


def _operator(op: Op, reflected: bool = False) -> Callable[[Size, int | Size], int | Size]:
    def apply(self: Size, other: int | Size) -> Any:
        if not isinstance(other, numbers.Integral | Size):
            return NotImplemented
        left, right = (self.expr, size_expr(other))[:: -1 if reflected else 1]
        if op in (Op.FLOORDIV, Op.MOD) and right.lo <= 0:
            raise KernelError(f"a size can only be divided by what is positive, not by {expr_text(right)}")
        return size_of(exact(op, left, right))

    return apply


class Size:
    """An expression of `Dim`s, such as `W - 2`. Two are equal if they are the same expression."""

    def __init__(self, expr: Expr) -> None:
        self.expr = expr

    @property
    def min(self) -> int:
        return self.expr.lo

    @property
    def max(self) -> int:
        return self.expr.hi

    __add__ = __radd__ = _operator(Op.ADD)
    __mul__ = __rmul__ = _operator(Op.MUL)
    __sub__, __rsub__ = _operator(Op.SUB), _operator(Op.SUB, reflected=True)
    __floordiv__, __rfloordiv__ = _operator(Op.FLOORDIV), _operator(Op.FLOORDIV, reflected=True)
    __mod__ = _operator(Op.MOD)

    def __neg__(self) -> int | Size:
        return 0 - self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size) and self.expr == other.expr

    def __hash__(self) -> int:
        return hash(self.expr)

    def __repr__(self) -> str:
        return expr_text(self.expr)


class Dim(Size):
    """A size from `min` to `max` that each call sets, for use as an extent or a loop bound.

    A call takes it from the shapes of its arrays, or from the keyword `name`. That defaults to the name of
    the variable that holds the `Dim`.
    """

    def __init__(self, max: int, min: int = 1, name: str | None = None) -> None:
        whole = all(isinstance(n, numbers.Integral) and not isinstance(n, bool) for n in (min, max))
        if not whole or not 0 <= min <= max < UNBOUNDED:
            raise ConfigError(
                f"a Dim cannot go from {min!r} to {max!r}",
                remedy=f"give integers with 0 <= min <= max < {UNBOUNDED}",
            )
        if name is not None and not (isinstance(name, str) and name.isidentifier()):
            raise ConfigError(f"the name of a Dim is a Python identifier, not {name!r}")
        bounds, module = (int(min), int(max)), sys._getframe(1).f_globals
        self.symbol = Formal(name or f"Dim(max={max})", Int(32), GENERATED, bounds, module)
        super().__init__(Var(self.symbol))


@dataclass(frozen=True, eq=False, slots=True)
class Formal(Extent):
    """The symbol of a `Dim` itself. No design holds one: a callee's may stand for any size of its caller."""

    #: The globals of the code that made the `Dim`, which may hold its name.
    module: Mapping[str, object] = field(default_factory=dict, repr=False)


def size_expr(size: int | Size) -> Expr:
    return size.expr if isinstance(size, Size) else as_expr(int(size))


def size_of(expr: Expr) -> int | Size:
    """`expr` is constant, or `is_size`."""
    short = simplified(expr)
    return short.raw if isinstance(short, Const) else Size(short)


def is_extent(value: Expr) -> bool:
    return isinstance(value, Var) and isinstance(value.symbol, Extent)


def uses_sizes(block: Block) -> bool:
    return any(map(is_extent, all_expressions(block)))


def is_size(value: object) -> bool:
    """Whether it is an integer expression that only `Dim`s decide."""
    if not isinstance(value, Expr) or not value.is_integer or loaded_by(value):
        return False
    symbols = symbols_in(value)
    return bool(symbols) and all(isinstance(symbol, Extent) for symbol in symbols)


def most(size: int | Size) -> int:
    return size.max if isinstance(size, Size) else size


def sizes_of(buffer: Buffer) -> tuple[int | Size, ...]:
    """The buffer's shape, with its `Dim`s."""
    sized = {dim: Size(size) for dim, size in buffer.dynamic if is_size(size)}
    return tuple(sized.get(dim, extent) for dim, extent in enumerate(buffer.shape))


def storage_for(shape: tuple[int | Size, ...]) -> dict[str, Any]:
    """The `shape` and `dynamic` of a buffer that holds an array of this shape."""
    dynamic = tuple((dim, size.expr) for dim, size in enumerate(shape) if isinstance(size, Size))
    return {"shape": tuple(map(most, shape)), "dynamic": dynamic}
