"""Matrix products, and attention. With no `dtype`, a sum has the builder's `sum_type`."""

import math
from functools import partial

from allo_like.frontend import arrays
from allo_like.frontend.conversions import convert, truth
from allo_like.frontend.layers import reductions, shapes
from allo_like.frontend.layers.builder import Builder, working_format
from allo_like.frontend.values import Array, Computed, Scalar, Subscripts, describe, shape_text
from allo_like.ir.linear import linear as linear_form
from allo_like.ir.ops import Op
from allo_like.ir.scalars import BOOL, AlloType, FixedType, UFixed
from allo_like.ir.sizes import Size, most


def product_type(b: Builder, x: Array, y: Array, count: int | Size) -> AlloType:
    return b.sum_type(b.apply(Op.MUL, arrays.sample(x), arrays.sample(y)), count)


def matmul(b: Builder, x: Array, y: Array, dtype: AlloType | None = None, role: str = "") -> Array:
    """NumPy's: a 1-D operand is a row on the left and a column on the right."""
    rows, columns = x.shape[-2:-1], y.shape[-1:] if len(y.shape) > 1 else ()
    matches = bool(x.shape and y.shape) and x.shape[-1] == y.shape[-1 - len(columns)]
    b.require(matches, f"cannot multiply {shape_text(x.shape)} by {shape_text(y.shape)}")
    batch = arrays.broadcast_shape([x.shape[:-2], y.shape[:-2]], b.span)
    x, y = b.reusable(x), b.reusable(y)

    def term(index: Subscripts, inner: Subscripts) -> Scalar:
        outer, row, column = index[: len(batch)], index[len(batch) :][: len(rows)], index[len(batch + rows) :]
        left = x.element((*arrays.broadcast_index(outer, x.shape[:-2]), *row, *inner))
        right = y.element((*arrays.broadcast_index(outer, y.shape[:-2]), *inner, *column))
        return b.apply(Op.MUL, left, right)

    dtype = dtype or product_type(b, x, y, x.shape[-1])
    return b.fold(role, dtype, batch + rows + columns, Op.ADD, x.shape[-1:], term)


def linear(b: Builder, x: Array, weight: Array, bias: object = None, dtype: AlloType | None = None) -> Array:
    b.require(len(weight.shape) == 2, f"needs weights of 2 dimensions, not {describe(weight)}")
    transposed = shapes.swap_last(b, b.reusable(weight))
    return biased(b, matmul(b, x, transposed, dtype), bias)


def biased(b: Builder, x: Array, bias: object) -> Array:
    return x if bias is None else b.combined(partial(b.apply, Op.ADD), x, bias)


def attention(
    b: Builder,
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None = None,
    scale: float | None = None,
    causal: bool = False,
) -> Array:
    """`softmax(q @ k.T * scale + mask) @ v` on the last two axes. A boolean mask marks the keys that count.

    Where `q` has several heads for each of `k`'s and `v`'s, neighbours share one.
    """
    for operand in (q, k, v):
        b.require(len(operand.shape) > 1, f"needs 2 or more dimensions, not {describe(operand)}")
    k, v = (_shared_heads(b.reusable(operand), q) for operand in (k, v))
    scores = b.combined(b.real, matmul(b, q, shapes.swap_last(b, k), role="scores"))
    b.require(
        scale is not None or isinstance(q.shape[-1], int), "needs a scale for heads of a run-time width"
    )
    factor = 1 / math.sqrt(most(q.shape[-1])) if scale is None else scale
    if factor != 1:
        scores = b.combined(partial(b.apply, Op.MUL), scores, factor)
    if mask is not None and arrays.element_type(mask) == BOOL:
        scores = b.combined(lambda s, kept: b.choose(truth(kept, b.span), s, -math.inf), scores, mask)
    else:
        scores = biased(b, scores, mask)
    if causal:
        scores = shapes.triangle(b, scores, rest=-math.inf)
    shares = reductions.softmax(b, scores, masked=mask is not None)
    dtype = arrays.element_type(v)
    # A share lies from 0 to 1, whatever the range of the values.
    dtype = UFixed(dtype.bits, dtype.bits - 1) if isinstance(dtype, FixedType) else working_format(dtype)
    return matmul(b, b.combined(lambda share: convert(share, dtype, b.span), shares), v, role="mixed")


def _shared_heads(x: Array, q: Array) -> Array:
    heads, wanted = (operand.shape[-3] if len(operand.shape) > 2 else 1 for operand in (x, q))
    if isinstance(heads, Size) or isinstance(wanted, Size) or heads in (1, wanted) or wanted % heads:
        return x
    return Computed(
        (*x.shape[:-3], wanted, *x.shape[-2:]),
        lambda i: x.element((*i[:-3], (linear_form(i[-3]) // (wanted // heads)).expr(), *i[-2:])),
    )
