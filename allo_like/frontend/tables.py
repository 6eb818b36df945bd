"""Arrays of constants, and the ROMs that hold them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from allo_like.errors import KernelError, Span
from allo_like.frontend.context import Context
from allo_like.frontend.conversions import convert, literal_type, scalar
from allo_like.frontend.values import Array, Scalar, Shape, Subscripts, Unformatted, checked_shape, plain
from allo_like.ir import build
from allo_like.ir.expr import Const, Expr, Load
from allo_like.ir.intervals import Interval
from allo_like.ir.scalars import AlloType, IntegerType, holding
from allo_like.ir.stmt import Stmt
from allo_like.ir.symbols import Buffer, Lifetime
from allo_like.ir.types import float16, float32, float64

#: The contents of a ROM or a stateful array are part of the design, so they are held element by element.
MAX_DATA = 1 << 26


@dataclass(frozen=True, eq=False, slots=True)
class Initialise(Stmt):
    """Declares an array that starts as `data`. Only the whole function shows whether it can be a ROM."""

    buffer: Buffer
    data: tuple[int, ...]


def check_data_size(shape: Shape, span: Span) -> None:
    if math.prod(shape) > MAX_DATA:
        remedy = "pass the array as an argument"
        raise KernelError(
            f"a constant or stateful array has at most {MAX_DATA} elements", span, remedy=remedy
        )


def flattened(value: object, span: Span) -> tuple[Shape, list[object]]:
    """The shape of a NumPy array or of nested lists, and the items in row-major order."""
    if isinstance(value, np.ndarray):
        check_data_size(value.shape, span)
        return checked_shape(value.shape, span), value.ravel().tolist()
    if not isinstance(value, list | tuple):
        return (), [plain(value)]
    checked_shape(len(value), span)
    rows = [flattened(row, span) for row in value]
    if any(shape != rows[0][0] for shape, _ in rows):
        raise KernelError("the rows of this list differ in length", span, remedy="an array is rectangular")
    return (len(rows), *rows[0][0]), [item for _, items in rows for item in items]


def raw_data(items: list[object], dtype: AlloType, span: Span) -> tuple[int, ...]:
    """Constants as an assignment converts them. Weights come by the million, so the usual cases are quick."""
    kinds = set(map(type, items))
    if kinds == {float} and dtype in (float16, float32, float64):
        with np.errstate(over="ignore"):
            return tuple(np.array(items).astype(dtype.name).view(f"uint{dtype.bits}").tolist())
    integers = isinstance(dtype, IntegerType)
    return tuple(
        dtype.wrap(item) if integers and isinstance(item, int) else convert(item, dtype, span).lo
        for item in items
    )


@dataclass(frozen=True, eq=False)
class Table(Array):
    """Constants in an expression. A run-time subscript puts them in a ROM."""

    shape: Shape
    items: list[object]
    ctx: Context
    span: Span
    _roms: dict[AlloType, Buffer] = field(default_factory=dict)

    def element(self, index: Subscripts) -> Scalar:
        if all(isinstance(e, Const) and 0 <= e.raw < n for e, n in zip(index, self.shape, strict=True)):
            return scalar(self.items[int(np.ravel_multi_index([e.lo for e in index], self.shape))], self.span)
        if self._bounds is None:
            return Unformatted(lambda dtype: self._load(dtype, index))
        dtype = literal_type(*self._bounds, self.span)
        return build.cast(self._load(holding(*self._bounds), index), dtype)

    @cached_property
    def _bounds(self) -> Interval | None:
        """The least and the greatest item, if all are integers."""
        integers = [item for item in self.items if isinstance(item, int)]
        return (min(integers), max(integers)) if len(integers) == len(self.items) else None

    def _load(self, dtype: AlloType, index: Subscripts) -> Expr:
        if dtype not in self._roms:
            tables, data = self.ctx.tables, raw_data(self.items, dtype, self.span)
            key = (dtype, self.shape, data)
            if key not in tables:
                name = self.ctx.fresh_name("table")
                tables[key] = Buffer(name, dtype, self.shape, self.span, Lifetime.CONSTANT, data)
            self._roms[dtype] = tables[key]
        return Load(self._roms[dtype], index, span=self.span)
