"""Convolution and pooling, over any number of trailing axes."""

import math
from dataclasses import dataclass
from functools import partial
from functools import reduce as folded

from allo_like.frontend import arrays
from allo_like.frontend.layers import products, shapes
from allo_like.frontend.layers.builder import Builder
from allo_like.frontend.layers.reductions import average, neutral
from allo_like.frontend.values import Array, Computed, Extents, Scalar, Subscripts, describe, shape_text
from allo_like.ir import build
from allo_like.ir.expr import Expr
from allo_like.ir.linear import linear
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType
from allo_like.ir.sizes import Size, most


@dataclass(frozen=True)
class Slide:
    """How a window moves along one axis."""

    size: int
    stride: int = 1
    #: Padding.
    before: int = 0
    after: int = 0
    dilation: int = 1
    #: A last window may hang over the end of the padding, if it starts inside the image.
    ceil: bool = False

    def positions(self, extent: int | Size) -> int | Size:
        room = self.before + extent + self.after - (self.size - 1) * self.dilation - 1
        count = (room + (self.stride - 1) * self.ceil) // self.stride + 1
        return count - int(self.ceil and (most(count) - 1) * self.stride >= self.before + most(extent))

    def under(self, position: Expr, tap: Expr | int) -> Expr:
        offset = linear(build.as_expr(tap)) * self.dilation
        return (linear(position) * self.stride + offset - self.before).expr()


Window = tuple[Slide, ...]


def _positions(b: Builder, x: Array, window: Window) -> Extents:
    sizes = tuple(slide.size for slide in window)
    b.require(len(x.shape) >= len(window) > 0, f"cannot slide {shape_text(sizes)} over {describe(x)}")
    for slide in window:
        b.require(
            min(slide.size, slide.stride, slide.dilation) > 0, "needs sizes, strides and dilations from 1"
        )
        b.require(min(slide.before, slide.after) >= 0, "cannot have negative padding")
    shape = tuple(slide.positions(n) for slide, n in zip(window, x.shape[-len(window) :], strict=True))
    b.require(min(map(most, shape)) > 0, f"has a window of {shape_text(sizes)}, larger than {describe(x)}")
    return shape


def _under(window: Window, index: Subscripts, tap: Subscripts) -> Subscripts:
    rank = len(window)
    return tuple(s.under(i, t) for s, i, t in zip(window, index[-rank:], tap[-rank:], strict=True))


def conv(
    b: Builder,
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    window: Window,
    groups: int = 1,
    dtype: AlloType | None = None,
) -> Array:
    """`x` is [batch, channels, ...] and `weight` is [filters, channels / groups, ...]."""
    b.require(
        len(x.shape) == len(weight.shape) == len(window) + 2,
        f"cannot filter {describe(x)} with {describe(weight)}",
    )
    filters, channels, *sizes = b.static(weight)
    b.require(
        sizes == [slide.size for slide in window],
        f"has filters of {shape_text(tuple(sizes))}, unlike its window",
    )
    b.require(groups > 0 and filters % groups == 0, f"cannot share {filters} filters among {groups} groups")
    b.require(
        x.shape[1] == channels * groups, f"has {x.shape[1]} channels but filters of {channels * groups}"
    )
    shape = (x.shape[0], filters, *_positions(b, x, window))
    x, weight = b.reusable(x), b.reusable(weight)

    def term(index: Subscripts, tap: Subscripts) -> Scalar:
        channel = linear(index[1]) // (filters // groups) * channels + linear(tap[0])
        pixel = shapes.or_else(b, x, (index[0], channel.expr(), *_under(window, index, tap)), 0)
        return b.apply(Op.MUL, pixel, weight.element((index[1], *tap)))

    dtype = dtype or products.product_type(b, x, weight, channels * math.prod(sizes))
    total = b.fold("", dtype, shape, Op.ADD, weight.shape[1:], term)
    if bias is None:
        return total
    b.require(bias.shape == (filters,), f"has {filters} filters, but its bias is {describe(bias)}")
    return products.biased(b, total, shapes.reshape(b, bias, (filters, *[1] * len(window))))


def pool(
    b: Builder, x: Array, window: Window, op: Op, dtype: AlloType | None = None, role: str = ""
) -> Array:
    """The greatest element or the sum under each window. Padding counts as neither."""
    leading, sizes = len(x.shape) - len(window), tuple(slide.size for slide in window)
    shape = x.shape[:leading] + _positions(b, x, window)
    x, element = b.reusable(x), arrays.sample(x)
    dtype = dtype or (b.sum_type(element, math.prod(sizes)) if op is Op.ADD else element.dtype)
    start = neutral(op, dtype)

    def term(index: Subscripts, tap: Subscripts) -> Scalar:
        return shapes.or_else(b, x, (*index[:leading], *_under(window, index, tap)), start)

    return b.fold(role, dtype, shape, op, sizes, term, start)


def average_pool(b: Builder, x: Array, window: Window, count_padding: bool = True) -> Array:
    total = pool(b, x, window, Op.ADD, role="sum")
    return b.combined(partial(average, b), total, cells(x.shape, window, count_padding))


def cells(shape: Extents, window: Window, count_padding: bool) -> Array:
    """How many elements lie under the window at each position. A constant, if that is always the same."""
    axes = list(zip(window, shape[-len(window) :], strict=True))

    def along(slide: Slide, extent: int | Size, position: Expr) -> Expr:
        margin, span = (slide.before, slide.before + extent + slide.after) if count_padding else (0, extent)
        taps = (build.exact(Op.ADD, slide.under(position, tap), margin) for tap in range(slide.size))
        return folded(partial(build.exact, Op.ADD), (shapes.within((tap,), (span,)) for tap in taps))

    def count(index: Subscripts) -> Expr:
        return folded(
            partial(build.exact, Op.MUL), (along(*axis, i) for axis, i in zip(axes, index, strict=True))
        )

    return Computed(tuple(slide.positions(extent) for slide, extent in axes), count)
