"""The functions of `allo.dsl`, expanded to loop nests."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from allo_like import dsl
from allo_like.errors import ConfigError, KernelError, Span
from allo_like.frontend import arithmetic, arrays
from allo_like.frontend.constants import python_failure, scalar_type
from allo_like.frontend.context import Context, Destination
from allo_like.frontend.conversions import check_width, convert
from allo_like.frontend.sizes import as_values
from allo_like.frontend.values import (
    Array,
    Computed,
    Extents,
    Region,
    Scalar,
    Subscripts,
    checked_extents,
    checked_shape,
    constant_integer,
    describe,
    shape_text,
)
from allo_like.ir import build, types
from allo_like.ir.expr import Const, Expr, Load, Var
from allo_like.ir.linear import Linear, linear
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType, Fixed, FixedType, Float, IntegerType, UFixed, check_modes, integer
from allo_like.ir.sizes import most, size_expr
from allo_like.ir.stmt import Block, For, Store


@dataclass(frozen=True)
class Site:
    """One use of an operation."""

    ctx: Context
    span: Span
    operation: str
    destination: Destination
    label: str = ""

    def apply(self, op: Op, *values: object) -> Scalar:
        return arithmetic.apply(op, values, self.span)

    def map(self, rule: Callable[..., Scalar], *values: object) -> Scalar | Array:
        """Elementwise. An array has the element type of the first array among `values`."""
        first = next((value for value in values if arrays.is_array(value)), None)
        if first is None:
            return rule(*values)
        dtype = arrays.element_type(self.array(first))
        result = arrays.elementwise(
            self.ctx, lambda *v: convert(rule(*v), dtype, self.span), values, self.span
        )
        assert isinstance(result, Computed)
        return replace(result, label=self.label)

    def array(self, value: object, ranks: range = range(1, 64)) -> Array:
        array = arrays.as_array(self.ctx, value, self.span)
        wanted = f"{ranks[0]}{' or more' * (len(ranks) > 1)} dimensions"
        self.require(len(array.shape) in ranks, f"needs {wanted}, not {describe(array)}")
        return array

    def operand(self, value: object, ranks: range = range(1, 64)) -> Array:
        """An array whose elements are cheap to read many times."""
        array = self.array(value, ranks)
        in_memory = isinstance(build.bare(arrays.sample(array)), Load)
        return array if in_memory else arrays.stored(self.ctx, array, self.span)

    def require(self, holds: bool, problem: str) -> None:
        if not holds:
            raise KernelError(f"`{self.operation}` {problem}", self.span)

    def result(self, dtype: AlloType, shape: Extents) -> Region:
        name = self.destination.name(dtype)
        return self.ctx.temporary(self.operation, dtype, checked_extents(shape, self.span), self.span, name)

    def scratch(self, role: str, dtype: AlloType, shape: Extents) -> Region:
        return self.ctx.temporary(f"{self.operation}_{role}", dtype, shape, self.span)

    def reduce(
        self,
        into: Region,
        op: Op,
        extents: Extents,
        term: Callable[[Subscripts, Subscripts], object],
        start: object = 0,
    ) -> Region:
        """`into[i] = op(start, term(i, r), ...)`, over every `r` below `extents`."""
        ctx, span, zero = self.ctx, self.span, build.as_expr(0)
        arrays.assign(ctx, into, start, span)
        stops = list(map(size_expr, extents))
        names = [ctx.fresh_name(f"{into.buffer.name}_r{axis}") for axis in range(len(stops))]
        counters = [build.counter(name, zero, stop, span) for name, stop in zip(names, stops, strict=True)]

        def accumulate(index: Subscripts) -> Block:
            value = self.apply(op, into.element(index), term(index, tuple(map(Var, counters))))
            block: Block = (Store(into.buffer, index, convert(value, into.dtype, span), span=span),)
            for counter, stop in reversed(list(zip(counters, stops, strict=True))):
                block = (For(counter, zero, stop, block, reduction=True, span=span),)
            return block

        ctx.emit(*arrays.nest(ctx, into, accumulate, self.label))
        return into


def _elementwise(op: Op, site: Site, *values: object) -> object:
    return site.map(partial(site.apply, op), *values)


def _cast(site: Site, x: object, dtype: object, rounding: Any, overflow: Any) -> object:
    target = scalar_type(dtype)
    if target is None:
        raise KernelError(f"`cast` needs a scalar type, not {describe(dtype)}", site.span)
    try:
        check_modes(
            "floor" if rounding is None else str(rounding), "wrap" if overflow is None else str(overflow)
        )
    except ConfigError as error:
        raise python_failure(error, site.span) from None
    return arrays.elementwise(
        site.ctx, lambda v: convert(v, target, site.span, rounding, overflow), [x], site.span
    )


def _relu(site: Site, x: object) -> object:
    return site.map(lambda v: site.apply(Op.MAX, v, 0), x)


def _copy(site: Site, x: Any) -> object:
    return site.map(lambda v: v, x)


def _gelu(site: Site, x: object) -> object:
    def gelu(value: Scalar) -> Scalar:
        v, apply = _real(site, value), site.apply
        cubic = apply(Op.ADD, v, apply(Op.MUL, 0.044715, apply(Op.POW, v, 3)))
        gate = apply(Op.ADD, 1.0, apply(Op.TANH, apply(Op.MUL, math.sqrt(2 / math.pi), cubic)))
        return apply(Op.MUL, apply(Op.MUL, 0.5, v), gate)

    return site.map(gelu, x)


def _working_format(dtype: AlloType) -> AlloType:
    """Sums of many terms overflow and stall in 16 bits, so these operations work in at least 32."""
    return dtype if dtype == types.float64 else types.float32


def _real(site: Site, value: Scalar) -> Scalar:
    return convert(value, _working_format(value.dtype), site.span) if isinstance(value, Expr) else value


def _tril(site: Site, x: object) -> Array:
    array = site.array(x, range(2, 64))
    dtype = arrays.element_type(array)

    def compute(index: Subscripts) -> Expr:
        kept, zero = (convert(value, dtype, site.span) for value in (array.element(index), 0))
        return build.select(build.exact(Op.LE, index[-1], index[-2], span=site.span), kept, zero)

    return Computed(array.shape, compute, site.label)


def _along_rows(site: Site, role: str, op: Op, array: Array, start: float = 0) -> Region:
    """Reduces the last axis to an extent of 1."""
    into = site.scratch(role, _working_format(arrays.element_type(array)), (*array.shape[:-1], 1))
    inner = replace(site, label="")
    return inner.reduce(into, op, array.shape[-1:], lambda i, r: array.element((*i[:-1], *r)), start)


def _combined(site: Site, rule: Callable[..., Scalar], *values: object) -> Array:
    result = arrays.elementwise(site.ctx, rule, values, site.span)
    assert isinstance(result, Array)
    return result


def _softmax(site: Site, x: object) -> object:
    array, apply = site.operand(x), site.apply
    peak = _along_rows(site, "max", Op.MAX, array, -math.inf)
    powers = site.scratch("exp", peak.dtype, array.shape)
    shifted = _combined(site, lambda v, top: apply(Op.EXP, apply(Op.SUB, v, top)), array, peak)
    arrays.assign(site.ctx, powers, shifted, site.span)
    total = _along_rows(site, "sum", Op.ADD, powers)
    return site.map(lambda _, power, whole: apply(Op.DIV, power, whole), array, powers, total)


def _layernorm(site: Site, x: object, gamma: object, beta: object, eps: object) -> object:
    array, apply = site.operand(x), site.apply
    count = as_values(site.ctx, array.shape[-1], site.span)
    mean = _along_rows(site, "mean", Op.ADD, array)
    arrays.assign(site.ctx, mean, _combined(site, lambda total: apply(Op.DIV, total, count), mean), site.span)
    centred = _combined(site, partial(apply, Op.SUB), array, mean)
    spread = _along_rows(site, "spread", Op.ADD, _combined(site, lambda v: apply(Op.MUL, v, v), centred))
    deviation = _combined(site, lambda s: apply(Op.SQRT, apply(Op.ADD, apply(Op.DIV, s, count), eps)), spread)
    arrays.assign(site.ctx, spread, deviation, site.span)

    def normalised(_: Scalar, value: Scalar, sigma: Scalar, scale: Scalar, shift: Scalar) -> Scalar:
        return apply(Op.ADD, apply(Op.DIV, apply(Op.MUL, scale, value), sigma), shift)

    return site.map(normalised, array, centred, spread, gamma, beta)


def _product(site: Site, a: Array, b: Array, dtype: AlloType, start: object = 0) -> object:
    """NumPy's `matmul`: a 1-D operand is a row on the left and a column on the right."""
    rows, columns = a.shape[-2:-1], b.shape[-1:] if len(b.shape) > 1 else ()
    matches = a.shape[-1] == b.shape[-1 - len(columns)]
    site.require(matches, f"cannot multiply {shape_text(a.shape)} by {shape_text(b.shape)}")
    batch = arrays.broadcast_shape([a.shape[:-2], b.shape[:-2]], site.span)

    def term(index: Subscripts, inner: Subscripts) -> Scalar:
        outer, row, column = index[: len(batch)], index[len(batch) :][: len(rows)], index[len(batch + rows) :]
        left = a.element((*arrays.broadcast_index(outer, a.shape[:-2]), *row, *inner))
        right = b.element((*arrays.broadcast_index(outer, b.shape[:-2]), *inner, *column))
        return site.apply(Op.MUL, left, right)

    result = site.reduce(site.result(dtype, batch + rows + columns), Op.ADD, a.shape[-1:], term, start)
    return result if result.shape else result.element(())


def _matmul(site: Site, x: object, y: object, ranks: range = range(1, 64)) -> object:
    a, b = site.operand(x, ranks), site.operand(y, ranks)
    return _product(site, a, b, arrays.element_type(a))


def exact_product(site: Site, x: object, y: object) -> object:
    """`x @ y`, which like any other operator keeps integers and fixed point exact."""
    a, b = site.operand(x), site.operand(y)
    term = site.apply(Op.MUL, arrays.sample(a), arrays.sample(b))
    assert isinstance(term, Expr)
    dtype, wanted = term.dtype, site.destination.dtype
    bits = check_width(dtype.bits + (most(a.shape[-1]) - 1).bit_length(), site.span)
    if isinstance(dtype, IntegerType):
        # Wrapping after each term gives what wrapping once would.
        dtype = wanted if isinstance(wanted, IntegerType) else integer(bits, dtype.signed)
    elif isinstance(dtype, FixedType):
        dtype = (Fixed if dtype.signed else UFixed)(bits, dtype.fracs)
    return _product(site, a, b, dtype)


def _linear(site: Site, x: object, weight: object, bias: object) -> object:
    a = site.operand(x)
    transposed = transpose(site, site.operand(weight, range(2, 3)))
    product = _product(
        site if bias is None else replace(site, destination=Destination()),
        a,
        transposed,
        arrays.element_type(a),
    )
    return (
        product if bias is None else replace(site, label="").map(partial(site.apply, Op.ADD), product, bias)
    )


def _slid(site: Site, image: Array, window: Extents) -> Extents:
    """The positions of a window over the last two axes."""
    shape = tuple(n - k + 1 for n, k in zip(image.shape[-2:], window, strict=True))
    site.require(
        min(map(most, shape)) > 0, f"has a window of {shape_text(window)}, larger than {describe(image)}"
    )
    return shape


def _under_window(corner: Subscripts, offset: Subscripts) -> Subscripts:
    return tuple(build.exact(Op.ADD, a, b) for a, b in zip(corner[-2:], offset[-2:], strict=True))


def _conv2d(site: Site, x: object, filter: object) -> Region:
    image, taps = site.operand(x, range(4, 5)), site.operand(filter, range(4, 5))
    site.require(
        image.shape[1] == taps.shape[1], f"has {image.shape[1]} channels but filters of {taps.shape[1]}"
    )
    shape = (image.shape[0], taps.shape[0], *_slid(site, image, taps.shape[2:]))

    def term(index: Subscripts, tap: Subscripts) -> Scalar:
        pixel = image.element((index[0], tap[0], *_under_window(index, tap)))
        return site.apply(Op.MUL, pixel, taps.element((index[1], *tap)))

    return site.reduce(site.result(arrays.element_type(image), shape), Op.ADD, taps.shape[1:], term)


def _pool(op: Op, site: Site, x: object, window: object) -> Region:
    image, extents = site.operand(x, range(2, 64)), site.array(window, range(2, 3)).shape
    dtype = arrays.element_type(image)
    result = site.result(dtype, image.shape[:-2] + _slid(site, image, extents))
    least = -math.inf if isinstance(dtype, Float) else Const(dtype.lo, dtype)
    start = least if op is Op.MAX else 0
    return site.reduce(
        result, op, extents, lambda i, r: image.element((*i[:-2], *_under_window(i, r))), start
    )


def _axis(site: Site, axis: object, rank: int) -> int:
    number = constant_integer(axis, "an axis", site.span)
    site.require(-rank <= number < rank, f"has no axis {describe(number)} in {rank} dimensions")
    return number % rank


def transpose(site: Site, x: object, axes: object = None) -> Array:
    array = site.array(x)
    rank = len(array.shape)
    listed = axes if isinstance(axes, tuple | list) else range(rank)[::-1] if axes is None else [axes]
    order = [_axis(site, axis, rank) for axis in listed]
    site.require(sorted(order) == list(range(rank)), f"needs each of the {rank} axes once, not {order}")
    return Computed(
        tuple(array.shape[axis] for axis in order),
        lambda index: array.element(tuple(index[order.index(axis)] for axis in range(rank))),
        site.label,
    )


def _view(site: Site, x: object, shape: object) -> Array:
    array = site.array(x)
    old = checked_shape(array.shape, site.span)
    size = math.prod(old)
    listed = shape if isinstance(shape, tuple | list) else [shape]
    extents = [constant_integer(extent, "an extent", site.span) for extent in listed]
    if extents.count(-1) == 1 and 0 not in extents:
        extents[extents.index(-1)] = size // -math.prod(extents)
    new = checked_shape(extents, site.span)
    site.require(
        bool(new) and math.prod(new) == size, f"cannot give {describe(array)} the shape {shape_text(new)}"
    )

    def compute(index: Subscripts) -> Scalar:
        flat = Linear({})
        for position, extent in zip(index, new, strict=True):
            flat = flat * extent + linear(position)
        strides = [math.prod(old[axis + 1 :]) for axis in range(len(old))]
        return array.element(tuple((flat // s % n).expr() for s, n in zip(strides, old, strict=True)))

    return Computed(new, compute, site.label)


def _concat(site: Site, x: object, y: object, axis: object) -> Region:
    a, b = site.array(x), site.array(y)
    dim = _axis(site, axis, len(a.shape))
    before, after = a.shape[:dim], a.shape[dim + 1 :]
    alike = len(a.shape) == len(b.shape) and (before, after) == (b.shape[:dim], b.shape[dim + 1 :])
    site.require(alike, f"cannot join {shape_text(a.shape)} and {shape_text(b.shape)} along axis {dim}")
    result = site.result(arrays.element_type(a), (*before, a.shape[dim] + b.shape[dim], *after))
    for part, place in ((a, slice(a.shape[dim])), (b, slice(a.shape[dim], None))):
        target = arrays.select(site.ctx, result, (*[slice(None)] * dim, place), site.span)
        assert isinstance(target, Region)
        arrays.assign(site.ctx, target, part, site.span)
    return result


def _filled(value: int, site: Site, shape: object, dtype: object) -> Region:
    if isinstance(dtype, np.dtype) or (isinstance(dtype, type) and issubclass(dtype, np.generic)):
        dtype = getattr(types, dtype.name if isinstance(dtype, np.dtype) else dtype.__name__, dtype)
    element = scalar_type(dtype)
    if element is None:
        raise KernelError(f"`dtype` must be a scalar type, not {describe(dtype)}", site.span)
    extents = checked_extents(shape, site.span)
    site.require(bool(extents), "needs one or more extents")
    result = site.result(element, extents)
    arrays.assign(site.ctx, result, value, site.span)
    return result


_ELEMENTWISE: Sequence[tuple[Callable[..., Any], Op]] = [
    (dsl.add, Op.ADD), (dsl.sub, Op.SUB), (dsl.mul, Op.MUL), (dsl.div, Op.DIV), (dsl.power, Op.POW),
    (dsl.abs, Op.ABS), (dsl.sqrt, Op.SQRT), (dsl.exp, Op.EXP), (dsl.log, Op.LOG), (dsl.log2, Op.LOG2),
    (dsl.log10, Op.LOG10), (dsl.sin, Op.SIN), (dsl.cos, Op.COS), (dsl.tan, Op.TAN), (dsl.tanh, Op.TANH),
]  # fmt: skip

#: Each takes a `Site`, and then the arguments of its function in `dsl` but for `name`.
OPERATIONS: dict[Callable[..., Any], Callable[..., object]] = {
    **{function: partial(_elementwise, op) for function, op in _ELEMENTWISE},
    dsl.bmm: partial(_matmul, ranks=range(3, 4)),
    dsl.cast: _cast,
    dsl.concat: _concat,
    dsl.conv2d: _conv2d,
    dsl.copy: _copy,
    dsl.gelu: _gelu,
    dsl.layernorm: _layernorm,
    dsl.linear: _linear,
    dsl.matmul: _matmul,
    dsl.maxpool: partial(_pool, Op.MAX),
    dsl.ones: partial(_filled, 1),
    dsl.relu: _relu,
    dsl.softmax: _softmax,
    dsl.sumpool: partial(_pool, Op.ADD),
    dsl.transpose: transpose,
    dsl.tril: _tril,
    dsl.view: _view,
    dsl.zeros: partial(_filled, 0),
}
