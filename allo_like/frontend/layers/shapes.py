"""Layers that only move elements. None has storage."""

import itertools
import math
from collections.abc import Iterator, Sequence

from allo_like.frontend import arrays
from allo_like.frontend.conversions import convert, subscript, typed
from allo_like.frontend.layers.builder import Builder
from allo_like.frontend.values import (
    Array,
    Computed,
    Extents,
    Scalar,
    Shape,
    Subscripts,
    checked_shape,
    describe,
    shape_text,
    stepped,
)
from allo_like.ir import build
from allo_like.ir.expr import Expr
from allo_like.ir.linear import Linear, linear
from allo_like.ir.ops import Op
from allo_like.ir.sizes import size_expr


def transpose(b: Builder, x: Array, axes: Sequence[int]) -> Array:
    rank = len(x.shape)
    order = [b.axis(axis, rank) for axis in axes]
    b.require(sorted(order) == list(range(rank)), f"needs each of the {rank} axes once, not {order}")
    return Computed(
        tuple(x.shape[axis] for axis in order),
        lambda index: x.element(tuple(index[order.index(axis)] for axis in range(rank))),
    )


def swap_last(b: Builder, x: Array) -> Array:
    return transpose(b, x, [*range(len(x.shape) - 2), -1, -2])


def reshape(b: Builder, x: Array, shape: Sequence[int]) -> Array:
    """One extent may be -1."""
    old, extents = b.static(x), list(shape)
    size = math.prod(old)
    if extents.count(-1) == 1 and 0 not in extents:
        extents[extents.index(-1)] = size // -math.prod(extents)
    new = checked_shape(extents, b.span)
    b.require(math.prod(new) == size, f"cannot give {describe(x)} the shape {shape_text(new)}")

    def compute(index: Subscripts) -> Scalar:
        runs = (digits(position(index[ours], new[ours]), old[theirs]) for ours, theirs in _runs(new, old))
        return x.element(tuple(place for run in runs for place in run))

    return Computed(new, compute)


def _runs(a: Shape, b: Shape) -> Iterator[tuple[slice, slice]]:
    """The shortest runs of axes that hold the same elements in both shapes. Subscripts mix only in those."""
    i = j = 0
    for end_a, end_b in itertools.product(range(1, len(a)), range(1, len(b))):
        if end_a > i and end_b > j and math.prod(a[:end_a]) == math.prod(b[:end_b]):
            yield slice(i, end_a), slice(j, end_b)
            i, j = end_a, end_b
    yield slice(i, None), slice(j, None)


def position(index: Subscripts, shape: Shape) -> Linear:
    """Of an element, in row-major order."""
    flat = Linear({})
    for place, extent in zip(index, shape, strict=True):
        flat = flat * extent + linear(place)
    return flat


def digits(flat: Linear, shape: Shape) -> Subscripts:
    """The subscripts of the element at a row-major position."""
    places: list[Expr] = []
    for axis, extent in enumerate(shape):
        whole = flat // math.prod(shape[axis + 1 :])
        places.append((whole if extent > 1 and math.prod(shape[:axis]) == 1 else whole % extent).expr())
    return tuple(places)


def expand(b: Builder, x: Array, shape: Sequence[int]) -> Array:
    new = arrays.broadcast_shape([x.shape, tuple(shape)], b.span)
    return Computed(new, lambda index: x.element(arrays.broadcast_index(index, x.shape)))


def tile(b: Builder, x: Array, counts: Sequence[int]) -> Array:
    """NumPy's `tile`."""
    old = b.static(x)
    rank = max(len(old), len(counts))
    extents, times = ((1,) * (rank - len(given)) + tuple(given) for given in (old, counts))
    return Computed(
        checked_shape([extent * count for extent, count in zip(extents, times, strict=True)], b.span),
        lambda index: x.element(
            tuple((linear(index[axis]) % n).expr() for axis, n in enumerate(old, rank - len(old)))
        ),
    )


def sliced(b: Builder, x: Array, picks: Sequence[range]) -> Array:
    """`picks` has the subscripts to keep on each axis."""
    return Computed(
        checked_shape([len(pick) for pick in picks], b.span),
        lambda index: x.element(
            tuple(stepped(build.as_expr(p.start), i, p.step) for p, i in zip(picks, index, strict=True))
        ),
    )


def gather(b: Builder, x: Array, indices: Array, axis: int) -> Array:
    """NumPy's `take`."""
    dim = b.axis(axis, len(x.shape))
    end, extent = dim + len(indices.shape), size_expr(x.shape[dim])

    def compute(index: Subscripts) -> Scalar:
        given = subscript(indices.element(index[dim:end]), b.span)
        place = build.select(build.exact(Op.LT, given, 0), build.exact(Op.ADD, given, extent), given)
        return x.element((*index[:dim], build.bare(place), *index[end:]))

    return Computed((*x.shape[:dim], *indices.shape, *x.shape[dim + 1 :]), compute)


def concat(b: Builder, *parts: Array, axis: int) -> Array:
    first = parts[0]
    dim, dtype = b.axis(axis, len(first.shape)), arrays.element_type(first)
    before, after = first.shape[:dim], first.shape[dim + 1 :]
    for part in parts:
        others = part.shape[:dim], part.shape[dim + 1 :]
        alike = len(first.shape) == len(part.shape) and (before, after) == others
        b.require(
            alike, f"cannot join {shape_text(first.shape)} and {shape_text(part.shape)} along axis {dim}"
        )

    def among(some: Sequence[Array], index: Subscripts) -> Expr:
        if len(some) == 1:
            return convert(some[0].element(index), dtype, b.span)
        half = len(some) // 2
        edge = size_expr(sum(part.shape[dim] for part in some[:half]))
        beyond = (*index[:dim], (linear(index[dim]) - linear(edge)).expr(), *index[dim + 1 :])
        early = build.exact(Op.LT, index[dim], edge, span=b.span)
        return build.select(early, among(some[:half], index), among(some[half:], beyond))

    return Computed((*before, sum(part.shape[dim] for part in parts), *after), lambda i: among(parts, i))


def within(index: Subscripts, shape: Extents) -> Expr:
    pairs = zip(index, map(size_expr, shape), strict=True)
    return build.all_of(t for e, n in pairs for t in (build.exact(Op.GE, e, 0), build.exact(Op.LT, e, n)))


def or_else(b: Builder, x: Array, index: Subscripts, outside: object) -> Expr:
    """The element, or `outside` where there is none."""
    element = typed(x.element(index), b.span)
    return build.select(within(index, x.shape), element, convert(outside, element.dtype, b.span))


def pad(b: Builder, x: Array, before: Sequence[int], after: Sequence[int], value: float = 0) -> Array:
    shape = checked_shape([sum(sides) for sides in zip(before, b.static(x), after, strict=True)], b.span)

    def compute(index: Subscripts) -> Expr:
        return or_else(b, x, tuple((linear(i) - n).expr() for i, n in zip(index, before, strict=True)), value)

    return Computed(shape, compute)


def triangle(b: Builder, x: Array, diagonal: int = 0, upper: bool = False, rest: float = 0) -> Array:
    """NumPy's `tril` or `triu`, with `rest` for its zeros."""
    b.require(len(x.shape) > 1, f"needs 2 or more dimensions, not {describe(x)}")
    dtype = arrays.element_type(x)

    def compute(index: Subscripts) -> Expr:
        kept, other = (convert(value, dtype, b.span) for value in (x.element(index), rest))
        edge = build.exact(Op.ADD, index[-2], diagonal)
        return build.select(build.exact(Op.GE if upper else Op.LE, index[-1], edge, span=b.span), kept, other)

    return Computed(x.shape, compute)
