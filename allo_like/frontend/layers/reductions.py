"""Folds along axes, and the normalisations that are made of them."""

import math
from collections.abc import Iterable, Sequence
from functools import partial

from allo_like.frontend import arrays
from allo_like.frontend.conversions import from_bits, truth, typed
from allo_like.frontend.layers.builder import Builder, working_format
from allo_like.frontend.layers.shapes import reshape
from allo_like.frontend.values import Array, Scalar, Subscripts, describe
from allo_like.ir import build
from allo_like.ir.expr import Const, Expr
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType, FixedType, Float, raw_type
from allo_like.ir.sizes import Size


def neutral(op: Op, dtype: AlloType) -> object:
    """What a fold starts from."""
    if op is Op.ADD:
        return 0
    if isinstance(dtype, Float):
        return -math.inf if op is Op.MAX else math.inf
    return Const(dtype.lo if op is Op.MAX else dtype.hi, dtype)


def count_of(extents: Iterable[int | Size]) -> int | Size:
    return math.prod(extents)


def reduce(
    b: Builder, x: Array, axes: Sequence[int], op: Op, role: str = "", dtype: AlloType | None = None
) -> Array:
    """The axes stay, with an extent of 1."""
    dims = b.axes(axes, len(x.shape))
    extents = tuple(x.shape[dim] for dim in dims)
    element = arrays.sample(x)
    dtype = dtype or (b.sum_type(element, count_of(extents)) if op is Op.ADD else element.dtype)

    def term(index: Subscripts, inner: Subscripts) -> Scalar:
        return x.element(tuple(inner[dims.index(d)] if d in dims else e for d, e in enumerate(index)))

    shape = tuple(1 if dim in dims else extent for dim, extent in enumerate(x.shape))
    return b.fold(role, dtype, shape, op, extents, term, neutral(op, dtype))


def mean(b: Builder, x: Array, axes: Sequence[int], role: str = "", dtype: AlloType | None = None) -> Array:
    total = reduce(b, x, axes, Op.ADD, role, dtype)
    size = count_of(x.shape[dim] for dim in b.axes(axes, len(x.shape)))
    count = size.expr if isinstance(size, Size) else size
    return b.combined(partial(average, b), total, count)


def average(b: Builder, total: Expr, count: Expr | int) -> Scalar:
    """Fixed point gains one bit, which is enough to round by. A quotient of its own would gain 32."""
    dtype = total.dtype
    if not isinstance(dtype, FixedType):
        return b.apply(Op.DIV, total, count)
    doubled = b.apply(Op.SHL, build.operation(Op.BITCAST, (total,), raw_type(dtype), b.span), 1)
    halves = typed(b.apply(Op.FLOORDIV, doubled, count), b.span)
    return from_bits(halves, type(dtype)(dtype.bits + 1, dtype.fracs + 1), b.span)


def _format(x: Array) -> AlloType:
    return working_format(arrays.element_type(x))


def softmax(b: Builder, x: Array, axes: Sequence[int] = (-1,), masked: bool = False) -> Array:
    """If `masked`, a row of nothing but minus infinity gives zeros, and not NaN."""
    x, apply = b.reusable(x), b.apply
    peak = reduce(b, x, axes, Op.MAX, "max", _format(x))
    if masked:
        peak = b.combined(lambda top: b.choose(_equals(b, top, -math.inf), 0.0, top), peak)
    powers = b.stored("exp", b.combined(lambda v, top: apply(Op.EXP, apply(Op.SUB, v, top)), x, peak))
    total = reduce(b, powers, axes, Op.ADD, "sum")
    if masked:
        total = b.combined(lambda whole: apply(Op.MAX, whole, 1.0), total)
    return b.combined(partial(apply, Op.DIV), powers, total)


def _equals(b: Builder, value: Scalar, number: float) -> Expr:
    return truth(b.apply(Op.EQ, value, number), b.span)


def log_softmax(b: Builder, x: Array, axes: Sequence[int] = (-1,)) -> Array:
    x, apply = b.reusable(x), b.apply
    shifted = b.combined(partial(apply, Op.SUB), x, reduce(b, x, axes, Op.MAX, "max", _format(x)))
    # The greatest element adds exactly 1, beside which the others would lose the digits of its own result.
    others = b.combined(lambda v: b.choose(_equals(b, v, 0), 0.0, apply(Op.EXP, v)), shifted)
    rest = reduce(b, others, axes, Op.ADD, "sum")
    peaks = reduce(b, b.combined(lambda v: _equals(b, v, 0), shifted), axes, Op.ADD, "peaks")

    def logarithm(small: Scalar, ties: Scalar) -> Scalar:
        excess = apply(Op.ADD, small, apply(Op.SUB, ties, 1))
        total = apply(Op.ADD, excess, 1.0)
        lost = apply(Op.SUB, excess, apply(Op.SUB, total, 1.0))
        return apply(Op.ADD, apply(Op.LOG, total), apply(Op.DIV, lost, total))

    return b.combined(partial(apply, Op.SUB), shifted, b.stored("log", b.combined(logarithm, rest, peaks)))


def layer_norm(
    b: Builder,
    x: Array,
    gamma: object = None,
    beta: object = None,
    *,
    eps: object,
    axes: Sequence[int] = (-1,),
) -> Array:
    x, apply, dtype = b.reusable(x), b.apply, _format(x)
    centred = b.combined(partial(apply, Op.SUB), x, b.stored("mean", mean(b, x, axes, "sum", dtype)))
    variance = mean(b, b.combined(lambda v: apply(Op.MUL, v, v), centred), axes, "spread", dtype)
    sigma = b.stored("sigma", b.combined(lambda v, e: apply(Op.SQRT, apply(Op.ADD, v, e)), variance, eps))
    return b.combined(partial(_normalised, b), centred, sigma, gamma, beta)


def batch_norm(
    b: Builder, x: Array, gamma: Array | None, beta: Array | None, mean: Array, variance: Array, eps: object
) -> Array:
    """With fixed statistics, one of each for every position along axis 1."""
    b.require(len(x.shape) > 1, f"needs 2 or more dimensions, not {describe(x)}")

    def by_channel(given: Array | None) -> Array | None:
        if given is None:
            return None
        b.require(given.shape == x.shape[1:2], f"has {x.shape[1]} channels, but is given {describe(given)}")
        return reshape(b, given, (-1, *[1] * (len(x.shape) - 2)))

    def rule(v: Scalar, scale: Scalar | None, shift: Scalar | None, centre: Scalar, spread: Scalar) -> Scalar:
        sigma = b.apply(Op.SQRT, b.apply(Op.ADD, b.real(spread), eps))
        return _normalised(b, b.apply(Op.SUB, b.real(v), centre), sigma, scale, shift)

    return b.combined(rule, x, *map(by_channel, (gamma, beta, mean, variance)))


def _normalised(
    b: Builder, centred: Scalar, sigma: Scalar, scale: Scalar | None, shift: Scalar | None
) -> Scalar:
    value = b.apply(Op.DIV, centred if scale is None else b.apply(Op.MUL, scale, centred), sigma)
    return value if shift is None else b.apply(Op.ADD, value, shift)
