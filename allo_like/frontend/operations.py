"""The functions of `allo.dsl`: their arguments, and the loop nests that their layers become in a kernel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from allo_like import dsl
from allo_like.errors import ConfigError, KernelError, Span
from allo_like.frontend import arrays
from allo_like.frontend.annotations import scalar_type
from allo_like.frontend.constants import python_failure
from allo_like.frontend.context import Context, Destination
from allo_like.frontend.conversions import convert, typed
from allo_like.frontend.layers import activations, products, reductions, shapes, windows
from allo_like.frontend.layers.builder import Builder, Term
from allo_like.frontend.values import (
    Array,
    Computed,
    Extents,
    Region,
    Scalar,
    Shape,
    Subscripts,
    checked_extents,
    constant_integer,
    describe,
    known,
)
from allo_like.ir import build
from allo_like.ir.expr import Load, Var
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType, Float, IntegerType, check_modes
from allo_like.ir.sizes import size_expr
from allo_like.ir.stmt import Block, For, Store


@dataclass(frozen=True)
class Site(Builder):
    """One use of an operation."""

    ctx: Context
    span: Span
    operation: str
    destination: Destination
    label: str = ""

    def map(self, rule: Callable[..., Scalar], *values: object) -> Scalar | Array:
        """Elementwise. An array has the element type of the first array among `values`."""
        first = next((value for value in values if arrays.is_array(value)), None)
        if first is None:
            return rule(*values)
        return self.like(self.array(first), self.combined(rule, *map(self.value, values)))

    def like(self, model: Array, result: Array) -> Array:
        """A layer's result, with the element type of `model` and this use's label."""
        dtype = arrays.element_type(model)
        converted = arrays.combined(lambda v: convert(v, dtype, self.span), [result], self.span)
        return replace(converted, label=self.label)

    def value(self, value: object) -> object:
        """A scalar as it is, and any array as an `Array`."""
        return arrays.operand(self.ctx, value, self.span)

    def integers(self, value: object, what: str, count: int = 1) -> list[int]:
        """Several constants, or `count` times the same."""
        listed = value if isinstance(value, tuple | list) else [value] * count
        return [constant_integer(item, what, self.span) for item in listed]

    def array(self, value: object, ranks: range = range(1, 64)) -> Array:
        array = arrays.as_array(self.ctx, value, self.span)
        wanted = f"{ranks[0]}{' or more' * (len(ranks) > 1)} dimensions"
        self.require(len(array.shape) in ranks, f"needs {wanted}, not {describe(array)}")
        return array

    def reusable(self, array: Array) -> Array:
        in_memory = isinstance(build.bare(arrays.sample(array)), Load)
        return array if in_memory else arrays.stored(self.ctx, array, self.span)

    def stored(self, role: str, array: Array) -> Region:
        copy = self.scratch(role, arrays.element_type(array), array.shape)
        arrays.assign(self.ctx, copy, array, self.span)
        return copy

    def result(self, dtype: AlloType, shape: Extents) -> Region:
        name = self.destination.name(dtype)
        return self.ctx.temporary(self.operation, dtype, checked_extents(shape, self.span), self.span, name)

    def scratch(self, role: str, dtype: AlloType, shape: Extents) -> Region:
        return self.ctx.temporary(f"{self.operation}_{role}", dtype, shape, self.span)

    def fold(
        self,
        role: str,
        dtype: AlloType,
        shape: Extents,
        op: Op,
        extents: Extents,
        term: Term,
        start: object = 0,
    ) -> Region:
        into = self.scratch(role, dtype, shape) if role else self.result(dtype, shape)
        ctx, span, zero = self.ctx, self.span, build.as_expr(0)
        arrays.assign(ctx, into, start, span)
        loops = []
        for axis, stop in enumerate(map(size_expr, extents)):
            counter = build.counter(ctx.fresh_name(f"{into.buffer.name}_r{axis}"), zero, stop, span)
            loops.append(For(counter, zero, stop, (), reduction=True, span=span))

        def accumulate(index: Subscripts) -> Block:
            value = self.apply(op, into.element(index), term(index, tuple(Var(loop.var) for loop in loops)))
            return build.nested(
                loops, (Store(into.buffer, index, convert(value, into.dtype, span), span=span),)
            )

        ctx.emit(*arrays.nest(ctx, into, accumulate, "" if role else self.label))
        return into


def _elementwise(op: Op, site: Site, *values: object) -> object:
    return site.map(partial(site.apply, op), *values)


def _cast(site: Site, x: object, dtype: object, rounding: Any, overflow: Any) -> object:
    target = _scalar_type(site, dtype)
    try:
        check_modes(
            "floor" if rounding is None else str(rounding), "wrap" if overflow is None else str(overflow)
        )
    except ConfigError as error:
        raise python_failure(error, site.span) from None
    return arrays.elementwise(
        site.ctx, lambda v: convert(v, target, site.span, rounding, overflow), [x], site.span
    )


def _activation(function: Callable[[Builder, Scalar], Scalar], site: Site, x: object) -> object:
    return site.map(partial(function, site), x)


def _copy(site: Site, x: Any) -> object:
    return site.map(lambda v: v, x)


def _tril(site: Site, x: object) -> Array:
    array = site.array(x, range(2, 64))
    return site.like(array, shapes.triangle(site, array))


def _along_rows(layer: Callable[[Builder, Array], Array], site: Site, x: object) -> Array:
    array = site.array(x)
    return site.like(array, layer(site, array))


def _layernorm(site: Site, x: object, gamma: object, beta: object, eps: object) -> Array:
    array = site.array(x)
    gamma, beta, eps = map(site.value, (gamma, beta, eps))
    return site.like(array, reductions.layer_norm(site, array, gamma, beta, eps=eps))


def _batchnorm(
    site: Site, x: object, gamma: object, beta: object, mean: object, var: object, eps: object
) -> Array:
    array, scale, shift, centre, spread = map(site.array, (x, gamma, beta, mean, var))
    return site.like(array, reductions.batch_norm(site, array, scale, shift, centre, spread, eps))


def _matmul(site: Site, x: object, y: object, ranks: range = range(1, 64)) -> object:
    a, b = site.array(x, ranks), site.array(y, ranks)
    return products.matmul(site, a, b, arrays.element_type(a)).value()


def exact_product(site: Site, x: object, y: object) -> object:
    """`x @ y`, which like any other operator keeps integers and fixed point exact."""
    a, b = site.array(x), site.array(y)
    term = typed(site.apply(Op.MUL, arrays.sample(a), arrays.sample(b)), site.span)
    dtype = term.dtype if isinstance(term.dtype, Float) else site.sum_type(term, a.shape[-1])
    if isinstance(dtype, IntegerType) and isinstance(site.destination.dtype, IntegerType):
        # Wrapping after each term gives what wrapping once would.
        dtype = site.destination.dtype
    return products.matmul(site, a, b, dtype).value()


def _before_bias(site: Site, bias: object) -> Site:
    """With a bias, the sum is not yet the variable that the result becomes."""
    return site if bias is None else replace(site, destination=Destination())


def _with_bias(site: Site, total: Array, dtype: AlloType) -> Array:
    return (
        total if isinstance(total, Region) else site.combined(lambda v: convert(v, dtype, site.span), total)
    )


def _linear(site: Site, x: object, weight: object, bias: object, dtype: object) -> Array:
    a, weights = site.array(x), site.array(weight, range(2, 3))
    sums = arrays.element_type(a) if dtype is None else _scalar_type(site, dtype)
    return _with_bias(
        site, products.linear(_before_bias(site, bias), a, weights, site.value(bias), sums), sums
    )


def _attention(
    site: Site, q: object, k: object, v: object, mask: object, scale: object, causal: object
) -> Array:
    query, key, value = (site.array(x, range(2, 64)) for x in (q, k, v))
    factor, is_causal = known(scale), known(causal)
    site.require(isinstance(is_causal, int), "needs a constant for `causal`")
    if not isinstance(factor, int | float | None):
        raise KernelError(f"`attention` needs a constant scale, not {describe(scale)}", site.span)
    keys = None if mask is None else site.array(mask)
    return site.like(query, products.attention(site, query, key, value, keys, factor, bool(is_causal)))


def _window(
    site: Site, sizes: Shape, stride: object, padding: object, dilation: object = 1
) -> windows.Window:
    options = {"stride": stride, "padding": padding, "dilation": dilation}
    pairs = [site.integers(value, f"`{name}`", 2) for name, value in options.items()]
    site.require(
        all(len(pair) == 2 for pair in (sizes, *pairs)), "slides along two axes: give one number or two"
    )
    return tuple(windows.Slide(n, s, p, p, d) for n, s, p, d in zip(sizes, *pairs, strict=True))


def _conv2d(
    site: Site,
    x: object,
    filter: object,
    bias: object,
    stride: object,
    padding: object,
    dilation: object,
    groups: object,
) -> Array:
    image, taps = site.array(x, range(4, 5)), site.array(filter, range(4, 5))
    dtype = arrays.element_type(image)
    total = windows.conv(
        _before_bias(site, bias),
        image,
        taps,
        None if bias is None else site.array(bias),
        window=_window(site, site.static(taps)[2:], stride, padding, dilation),
        groups=constant_integer(groups, "`groups`", site.span),
        dtype=dtype,
    )
    return _with_bias(site, total, dtype)


def _pool(op: Op | None, site: Site, x: object, window: object, stride: object, padding: object) -> Array:
    """With no operator it averages."""
    image = site.array(x, range(2, 64))
    given_sizes = isinstance(window, tuple) and not any(isinstance(n, tuple | list) for n in window)
    sizes = (
        tuple(site.integers(window, "an extent"))
        if given_sizes
        else site.static(site.array(window, range(2, 3)))
    )
    slides = _window(site, sizes, stride, padding)
    if op is None:
        return site.like(image, windows.average_pool(site, image, slides))
    return windows.pool(site, image, slides, op, arrays.element_type(image))


def transpose(site: Site, x: object, axes: object = None) -> Array:
    array = site.array(x)
    order = range(len(array.shape))[::-1] if axes is None else site.integers(axes, "an axis")
    return _labelled(site, shapes.transpose(site, array, order))


def _labelled(site: Site, array: Array) -> Array:
    return Computed(array.shape, array.element, site.label)


def _view(site: Site, x: object, shape: object) -> Array:
    array, extents = site.array(x), site.integers(shape, "an extent")
    site.require(bool(extents), f"cannot give {describe(array)} the shape []")
    return _labelled(site, shapes.reshape(site, array, extents))


def _repeat(site: Site, x: object, counts: object) -> Array:
    return _labelled(site, shapes.tile(site, site.array(x), site.integers(counts, "a count")))


def _concat(site: Site, x: object, y: object, axis: object) -> Array:
    dim = constant_integer(axis, "an axis", site.span)
    return _labelled(site, shapes.concat(site, site.array(x), site.array(y), axis=dim))


def _scalar_type(site: Site, dtype: object) -> AlloType:
    element = scalar_type(dtype)
    if element is None:
        raise KernelError(f"`{site.operation}` needs a scalar type, not {describe(dtype)}", site.span)
    return element


def _filled(value: int, site: Site, shape: object, dtype: object) -> Region:
    element = _scalar_type(site, dtype)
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
    dsl.attention: _attention,
    dsl.avgpool: partial(_pool, None),
    dsl.batchnorm: _batchnorm,
    dsl.bmm: partial(_matmul, ranks=range(3, 4)),
    dsl.cast: _cast,
    dsl.concat: _concat,
    dsl.conv2d: _conv2d,
    dsl.copy: _copy,
    dsl.gelu: partial(_activation, activations.gelu_tanh),
    dsl.layernorm: _layernorm,
    dsl.linear: _linear,
    dsl.log_softmax: partial(_along_rows, reductions.log_softmax),
    dsl.matmul: _matmul,
    dsl.maxpool: partial(_pool, Op.MAX),
    dsl.ones: partial(_filled, 1),
    dsl.relu: partial(_activation, activations.relu),
    dsl.repeat: _repeat,
    dsl.sigmoid: partial(_activation, activations.sigmoid),
    dsl.softmax: partial(_along_rows, reductions.softmax),
    dsl.sumpool: partial(_pool, Op.ADD),
    dsl.transpose: transpose,
    dsl.tril: _tril,
    dsl.view: _view,
    dsl.zeros: partial(_filled, 0),
}
