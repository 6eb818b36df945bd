"""The stages of a network: one loop nest for each array that is stored.

A stage's array has one dimension for each of its loops, in their order, so it is written front to back. A
layer sees it through a view. The loops follow the order in which the stage's operands were written, which
puts the batch outermost and a convolution's channels innermost.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from allo_like.errors import GENERATED, Span
from allo_like.frontend import arithmetic, arrays
from allo_like.frontend.conversions import convert, typed
from allo_like.frontend.layers.builder import Builder, Term
from allo_like.frontend.layers.shapes import digits, position
from allo_like.frontend.tables import check_data_size
from allo_like.frontend.values import Array, Computed, Extents, Region, Shape, Subscripts, checked_shape
from allo_like.ir import build
from allo_like.ir.expr import Cast, Const, Expr, Load, Var
from allo_like.ir.linear import linear, quotient_parts, step_along
from allo_like.ir.names import Namer
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType, holding
from allo_like.ir.stmt import Block, For
from allo_like.ir.symbols import Buffer, Lifetime, Symbol
from allo_like.ir.visit import subexpressions, symbols_in
from allo_like.networks.graph import Data
from allo_like.runtime import raw


def counter(name: str, extent: int, span: Span) -> Symbol:
    return build.counter(name, build.as_expr(0), build.as_expr(extent), span)


def extent_of(var: Symbol) -> int:
    return Var(var).hi + 1


def loop_over(var: Symbol, body: Block) -> For:
    return For(var, build.as_expr(0), build.as_expr(extent_of(var)), body, span=var.span)


def loops(variables: Sequence[Symbol], body: Block, label: str = "", reduction: bool = False) -> Block:
    for var in reversed(variables):
        body = (replace(loop_over(var, body), label=label * (var is variables[0]), reduction=reduction),)
    return body


def divisors(number: int) -> list[int]:
    small = [n for n in range(1, math.isqrt(number) + 1) if number % n == 0]
    return sorted({*small, *(number // n for n in small)})


def loads_in(*roots: Expr) -> list[Load]:
    """Each once, and after those in its own subscripts."""
    return list(dict.fromkeys(expr for expr in subexpressions(roots) if isinstance(expr, Load)))


@dataclass(frozen=True, eq=False)
class Stage:
    """`target[index] = value` over the loops `space`; or with `op`, its fold over `inner` from `start`."""

    name: str
    #: The node that it belongs to, and that node's operator.
    layer: str
    operation: str
    span: Span
    space: tuple[Symbol, ...]
    target: Buffer
    index: Subscripts
    value: Expr
    inner: tuple[Symbol, ...] = ()
    op: Op | None = None
    start: Expr = build.FALSE

    @property
    def iterations(self) -> int:
        return math.prod(map(extent_of, (*self.space, *self.inner)))

    def folded(self, total: Expr, *terms: Expr) -> Expr:
        """Several terms are exact numbers, and make a tree."""

        def joined(values: Sequence[object]) -> object:
            assert self.op
            halves = values[: len(values) // 2], values[len(values) // 2 :]
            return (
                values[0]
                if len(values) == 1
                else arithmetic.apply(self.op, [*map(joined, halves)], self.span)
            )

        return convert(joined([total, joined(terms)]), self.target.dtype, self.span)


class _Axes:
    """Loops over a shape. An axis is several loops where subscripts would otherwise divide its variable."""

    def __init__(self, name: str, shape: Shape, span: Span) -> None:
        self._span = span
        self.loops = [[counter(f"{name}{axis}", n, span)] * (n > 1) for axis, n in enumerate(shape)]

    @property
    def variables(self) -> list[Symbol]:
        return [var for loops in self.loops for var in loops]

    @property
    def index(self) -> Subscripts:
        return tuple(position(tuple(map(Var, loops)), _extents(loops)).expr() for loops in self.loops)

    def split(self, var: Symbol, factor: int) -> None:
        sizes = {"o": extent_of(var) // factor, "i": factor}
        parts = [counter(var.name + side, n, self._span) for side, n in sizes.items()]
        self.loops = [
            [new for old in loops for new in (parts if old is var else [old])] for loops in self.loops
        ]

    def view(self, buffer: Buffer, order: Sequence[Symbol]) -> Array:
        """The shape's elements, in a buffer that has a dimension for each loop of `order`."""

        def element(index: Subscripts) -> Expr:
            places: dict[Symbol, Expr] = {}
            for loops, subscript in zip(self.loops, index, strict=True):
                places.update(zip(loops, digits(linear(subscript), _extents(loops)), strict=True))
            return Load(buffer, tuple(places[var] for var in order), span=buffer.span)

        return Computed(tuple(math.prod(_extents(loops)) for loops in self.loops), element)


def _extents(loops: Sequence[Symbol]) -> Shape:
    return tuple(map(extent_of, loops))


def _splits(value: Expr) -> Iterator[tuple[Symbol, int]]:
    """Variables that a subscript divides, each with the extent of the part that the division drops."""
    for expr in subexpressions(subscript for load in loads_in(value) for subscript in load.index):
        if parts := quotient_parts(expr):
            dividend, divisor = parts
            for atom, coefficient in dividend.terms.items():
                factor, rest = divmod(divisor, abs(coefficient))
                splits_evenly = not rest and 1 < factor <= atom.hi and (atom.hi + 1) % factor == 0
                if isinstance(atom, Var) and splits_evenly:
                    yield atom.symbol, factor


class Stages(Builder):
    """Collects the stages and the ROMs of a network. The lowering says which layer it is at."""

    def __init__(self) -> None:
        self.stages: list[Stage] = []
        self.roms: list[Buffer] = []
        self.names = Namer()
        #: The network's own inputs. One stage reads each element once, and hands it on.
        self.inputs: set[Buffer] = set()
        self._produced: set[Buffer] = set()
        self.layer, self.operation, self.span = "", "", GENERATED
        #: The array is an image, which a later stage wants with its channels innermost.
        self.is_image = False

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
        return self._stage(
            role or ("sum" if op is Op.ADD else op.name.lower()), dtype, shape, term, extents, op, start
        )

    def stored(self, role: str, array: Array) -> Array:
        return self._stage(role, arrays.element_type(array), array.shape, lambda i, _: array.element(i))

    def reusable(self, array: Array) -> Array:
        return array if self.is_cheap(array) else self.stored("operand", array)

    def write(self, target: Buffer, array: Array) -> None:
        """To an array of the caller's."""
        self._stage("out", target.dtype, array.shape, lambda i, _: array.element(i), target=target)

    def is_cheap(self, array: Array) -> bool:
        """Whether an element is at most one that a stage wrote, less a zero point."""
        value = arrays.sample(array)
        buffers = [load.buffer for load in loads_in(value)]
        return (
            self.inputs.isdisjoint(buffers)
            and sum(buffer in self._produced for buffer in buffers) <= 1
            and all(map(_is_free, subexpressions([value], skip=lambda expr: isinstance(expr, Load))))
        )

    def table(self, role: str, data: Data, dtype: AlloType | None = None) -> Array:
        """Constants that are exact in `dtype`, which for integers defaults to the narrowest."""
        dtype = dtype or holding(int(data.min()), int(data.max()))
        check_data_size(data.shape, self.span)
        words = raw.pack(data, dtype).reshape(data.shape)
        if (words == words.flat[0]).all():
            only = Const(raw.to_ints(np.asarray(words.flat[0]), dtype)[0], dtype)
            return Computed(data.shape, lambda _: only)
        name = self.names.fresh(role)
        self.roms.append(
            Buffer(name, dtype, data.shape, self.span, Lifetime.CONSTANT, tuple(raw.to_ints(words, dtype)))
        )
        return Region.of(self.roms[-1])

    def _stage(
        self,
        role: str,
        dtype: AlloType,
        shape: Extents,
        term: Term,
        extents: Extents = (),
        op: Op | None = None,
        start: object = 0,
        target: Buffer | None = None,
    ) -> Array:
        name, span = self.names.fresh(f"{self.layer}_{role}"), self.span
        space = _Axes(f"{name}_i", checked_shape(shape, span), span)
        inner = _Axes(f"{name}_r", checked_shape(extents, span), span)
        value = _undivided(lambda: typed(term(space.index, inner.index), span), space, inner)
        order = self._order(space, value)
        buffer = Buffer(name, dtype, _extents(order), span)
        self._produced.add(buffer)
        self.stages.append(
            Stage(
                name=name,
                layer=self.layer,
                operation=self.operation,
                span=span,
                space=tuple(order),
                target=target or buffer,
                index=space.index if target else tuple(map(Var, order)),
                value=value if op else convert(value, dtype, span),
                inner=tuple(inner.variables),
                op=op,
                start=convert(start, dtype, span),
            )
        )
        return space.view(buffer, order)

    def _order(self, space: _Axes, value: Expr) -> list[Symbol]:
        """As in the operand that most loops move through. The loops that come back to it go innermost."""
        variables = space.variables
        loads = [load for load in loads_in(value) if load.buffer in self._produced]
        if not loads:
            channels = space.loops[1] if self.is_image and len(space.loops) > 2 else []
            return sorted(variables, key=lambda var: var in channels)
        main = max(loads, key=lambda load: len(set(symbols_in(*load.index)) & set(variables)))

        def place(var: Symbol) -> tuple[int, int]:
            dims = [dim for dim, subscript in enumerate(main.index) if var in symbols_in(subscript)]
            return (
                (dims[0], -abs(step_along(main.index[dims[0]], var) or 0)) if dims else (len(main.index), 0)
            )

        return sorted(variables, key=place)


def _is_free(expr: Expr) -> bool:
    widens = isinstance(expr, Cast) and expr.keeps_value
    return widens or not expr.operands or (expr.is_integer and build.is_op(expr, Op.SUB))


def _undivided(make: Callable[[], Expr], *all_axes: _Axes) -> Expr:
    while found := next(_splits(value := make()), None):
        for axes in all_axes:
            axes.split(*found)
    return value
