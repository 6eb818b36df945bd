"""ATen's operators in terms of the graph's. PyTorch decomposes the others into these where it can.

Each function takes the operator's arguments in the order of its schema, with the defaults filled in.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from allo_like.frontend.layers.windows import Slide, Window
from allo_like.frontend.values import Shape
from allo_like.ir.scalars import BOOL, AlloType
from allo_like.networks.graph import Tensor, Tracer, constant
from allo_like.runtime.raw import user_dtype

Operand = Tensor | float


class Aten(Tracer):
    #: What PyTorch says of the node's first result.
    shape: Shape
    dtype: AlloType

    def promoted(self, x: Operand | None) -> Operand | None:
        return self.cast(x, self.dtype) if isinstance(x, Tensor) and x.value is None else x

    def require(self, holds: bool, what: str) -> None:
        if not holds:
            raise self.refusal(f"has {what}, which is not supported")


def _map(op: str, t: Aten, *operands: Operand | None) -> Tensor:
    return t.add(op, *map(t.promoted, operands), dtype=t.dtype)


def _compare(op: str, t: Aten, x: Tensor, y: Operand = 0) -> Tensor:
    return t.add(op, x, y, dtype=BOOL)


def _logical(op: str, t: Aten, x: Tensor, y: Operand) -> Tensor:
    return t.add(op, *(t.cast(v, BOOL) if isinstance(v, Tensor) else bool(v) for v in (x, y)))


def _invert(t: Aten, x: Tensor) -> Tensor:
    return _compare("eq", t, x) if x.dtype == BOOL else t.add("sub", -1, x)


def _add(op: str, t: Aten, x: Tensor, y: Operand, alpha: float = 1) -> Tensor:
    return _map(op, t, x, y if alpha == 1 else _map("mul", t, y, alpha))


def _divide(t: Aten, x: Tensor, y: Operand, rounding_mode: str | None = None) -> Tensor:
    t.require(rounding_mode is None, f"rounding_mode={rounding_mode!r}")
    return _map("div", t, x, y)


def _where(t: Aten, condition: Tensor, yes: Operand, no: Operand) -> Tensor:
    return t.add("where", condition, t.promoted(yes), t.promoted(no), dtype=t.dtype)


def _prelu(t: Aten, x: Tensor, slope: Tensor) -> Tensor:
    return t.add("leaky_relu", x, t.reshape(slope, (-1, *[1] * (x.rank - 2)) if x.rank else ()))


def _same(t: Aten, x: Tensor, *_: object) -> Tensor:
    return t.cast(x, t.dtype)


def _dropout(t: Aten, x: Tensor, chance: float, train: bool) -> Tensor:
    t.require(not (train and chance), "dropout with training=True")
    return x


def _copy(t: Aten, _: Tensor, x: Operand, *__: object) -> Tensor:
    return t.add("expand", t.cast(x if isinstance(x, Tensor) else constant(x), t.dtype), shape=t.shape)


def _full(t: Aten, _: Tensor, value: float, *__: object) -> Tensor:
    return constant(np.full(t.shape, value, user_dtype(t.dtype)))


def _reshape(t: Aten, x: Tensor, *_: object) -> Tensor:
    t.require(x.dtype == t.dtype, "a view as another type")
    return t.reshape(x, t.shape)


def _transpose(t: Aten, x: Tensor, a: int = 0, b: int = -1) -> Tensor:
    axes = list(range(x.rank))
    if axes:
        axes[a], axes[b] = axes[b], axes[a]
    return t.add("transpose", x, axes=axes)


def _select(t: Aten, x: Tensor, axis: int, index: int) -> Tensor:
    return t.reshape(t.sliced(x, {axis: slice(index, index + 1 or None)}), t.shape)


def _index(t: Aten, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    (axis, places), *others = ((axis, places) for axis, places in enumerate(indices) if places)
    t.require(not others and places.dtype != BOOL, "a subscript of several tensors or of booleans")
    return t.add("gather", x, places, axis=axis)


def _scatter(
    t: Aten, x: Tensor, part: Tensor, axis: int, start: int | None, end: int | None, step: int = 1
) -> Tensor:
    """`x[start:end] = part`."""
    t.require(step == 1, f"an assignment to a slice with the step {step}")
    first, last, _ = slice(start, end).indices(x.shape[axis])
    before = [t.sliced(x, {axis: slice(first)})] if first else []
    after = [t.sliced(x, {axis: slice(last, None)})] if last < x.shape[axis] else []
    shape = [last - first if d == axis % x.rank else n for d, n in enumerate(x.shape)]
    return t.concat([*before, t.reshape(t.cast(part, x.dtype), shape), *after], axis)


def _concat(t: Aten, parts: Sequence[Tensor], axis: int) -> Tensor:
    return t.concat([t.cast(part, t.dtype) for part in parts], axis)


def _pad(t: Aten, x: Tensor, pads: Sequence[int], value: float) -> Tensor:
    before, after = ([0] * (x.rank - len(pads) // 2) + list(pads[side::2][::-1]) for side in (0, 1))
    return t.add("pad", x, before=before, after=after, value=value)


def _reduce(op: str, t: Aten, x: Tensor, axes: object = None, *_: object) -> Tensor:
    dims = axes if isinstance(axes, list) and axes else range(x.rank)
    return t.reshape(t.reduce(op, t.cast(x, t.dtype), dims, keep=True), t.shape)


def _extreme(
    op: str, t: Aten, x: Tensor, other: Tensor | int | None = None, *_: object
) -> Tensor | list[Tensor]:
    if isinstance(other, Tensor):
        return _map(op, t, x, other)
    return _reduce(f"a{op}", t, x) if other is None else [_reduce(f"a{op}", t, x, [other])]


def _variance(t: Aten, x: Tensor, axes: list[int] | None, correction: float | None, _: bool) -> Tensor:
    dims = axes or range(x.rank)
    centred = t.add("sub", x, t.reduce("mean", x, dims, keep=True))
    count = math.prod(x.shape) // math.prod(t.shape) - (1 if correction is None else correction)
    return t.add("div", _reduce("sum", t, t.add("mul", centred, centred), list(dims)), float(max(count, 0)))


def _window(rank: int, *options: Sequence[int], ceil: bool = False) -> Window:
    """Of sizes, strides, padding and dilations, each with one number or one for each axis."""
    axes = zip(*(np.broadcast_to(option, rank).tolist() for option in options), strict=True)
    return tuple(Slide(size, stride, pad, pad, dilation, ceil) for size, stride, pad, dilation in axes)


def _conv(
    t: Aten,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int] | str,
    dilation: list[int],
    groups: int,
) -> Tensor:
    window = _window(
        weight.rank - 2, weight.shape[2:], stride, [0] if isinstance(padding, str) else padding, dilation
    )
    if padding == "same":
        totals = [(slide.size - 1) * slide.dilation for slide in window]
        window = tuple(
            replace(s, before=n // 2, after=n - n // 2) for s, n in zip(window, totals, strict=True)
        )
    batch = t.reshape(x, (-1, *x.shape[1 - weight.rank :]))
    return t.reshape(t.add("conv", batch, weight, bias, window=window, groups=groups), t.shape)


def _convolution(t: Aten, *args: Any) -> Tensor:
    *front, transposed, _, groups = args
    t.require(not transposed, "a transposed convolution")
    return _conv(t, *[*front, groups])


def _max_pool(
    rank: int,
    t: Aten,
    x: Tensor,
    size: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    ceil: bool,
) -> Tensor:
    return t.add("max_pool", x, window=_window(rank, size, stride or size, padding, dilation, ceil=ceil))


def _avg_pool(
    rank: int,
    t: Aten,
    x: Tensor,
    size: list[int],
    stride: list[int],
    padding: list[int],
    ceil: bool,
    count_padding: bool,
    divisor: int | None = None,
) -> Tensor:
    t.require(divisor is None, "divisor_override")
    return t.add(
        "avg_pool",
        x,
        window=_window(rank, size, stride or size, padding, [1], ceil=ceil),
        count_padding=count_padding,
    )


def _adaptive(t: Aten, x: Tensor, wanted: list[int]) -> Tensor:
    extents, counts = x.shape[-len(wanted) :], t.shape[-len(wanted) :]
    t.require(
        not np.mod(extents, counts).any(), f"an output size of {list(counts)}, no divisor of {list(extents)}"
    )
    sizes = np.floor_divide(extents, counts).tolist()
    return t.add("avg_pool", x, window=_window(len(sizes), sizes, sizes, [0], [1]), count_padding=True)


def _batch_norm(
    t: Aten,
    x: Tensor,
    gamma: Tensor | None,
    beta: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    _: float,
    eps: float,
) -> list[Tensor]:
    one, zero = (constant(np.full(mean.shape, value, user_dtype(t.dtype))) for value in (1, 0))
    return [t.add("batch_norm", x, gamma or one, beta or zero, mean, variance, eps=eps)]


def _layer_norm(
    t: Aten, x: Tensor, shape: list[int], gamma: Tensor | None, beta: Tensor | None, eps: float, _: bool
) -> Tensor:
    return t.add("layer_norm", x, gamma, beta, eps=eps, axes=range(-len(shape), 0))


def _softmax(op: str, t: Aten, x: Tensor, axis: int, _: object) -> Tensor:
    return t.add(op, t.cast(x, t.dtype), axes=[axis])


def _addmm(t: Aten, bias: Tensor, x: Tensor, y: Tensor, beta: float, alpha: float) -> Tensor:
    total = t.add("matmul", x, y)
    total = total if alpha == 1 else t.add("mul", total, alpha)
    return _add("add", t, total, bias, beta) if beta else total


def _attention(
    t: Aten,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    chance: float,
    causal: bool,
    scale: float | None,
    _: bool,
) -> Tensor:
    t.require(not chance, f"dropout_p={chance}")
    return t.add("attention", q, k, v, mask, scale=scale, causal=causal)


_MAPS = {
    **{name: name for name in ("abs", "cos", "erf", "exp", "leaky_relu", "log", "mul", "neg", "pow", "relu")},
    **{name: name for name in ("sigmoid", "silu", "sin", "sqrt", "tanh")},
    "clamp": "clip",
    "hardtanh": "clip",
    "maximum": "max",
    "minimum": "min",
}
_RESHAPES = ("_unsafe_view", "flatten", "reshape", "squeeze", "unflatten", "unsqueeze", "view")

#: A list is the first few of several results.
OPERATORS: dict[str, Callable[..., Tensor | list[Tensor]]] = {
    **{name: partial(_map, op) for name, op in _MAPS.items()},
    **{op: partial(_compare, op) for op in ("eq", "ge", "gt", "le", "lt", "ne")},
    **{f"bitwise_{op}": partial(_map, op) for op in ("and", "or")},
    **{f"logical_{op}": partial(_logical, op) for op in ("and", "or")},
    **{op: partial(_reduce, op) for op in ("amax", "amin", "mean", "sum")},
    **{op: partial(_extreme, op) for op in ("max", "min")},
    **{op: partial(_add, op) for op in ("add", "sub")},
    **{op: partial(_softmax, op) for op in ("log_softmax", "softmax")},
    **{f"conv{rank}d": _conv for rank in (1, 2, 3)},
    **{f"max_pool{rank}d": partial(_max_pool, rank) for rank in (1, 2, 3)},
    **{f"avg_pool{rank}d": partial(_avg_pool, rank) for rank in (1, 2, 3)},
    **{f"adaptive_avg_pool{rank}d": _adaptive for rank in (1, 2, 3)},
    **dict.fromkeys(_RESHAPES, _reshape),
    **dict.fromkeys(("_to_copy", "alias", "clone", "contiguous", "detach", "lift_fresh_copy"), _same),
    **dict.fromkeys(("alpha_dropout", "dropout", "feature_dropout"), _dropout),
    **dict.fromkeys(("bmm", "matmul", "mm"), lambda t, x, y: t.add("matmul", x, y)),
    **dict.fromkeys(("copy", "fill"), _copy),
    **dict.fromkeys(("t", "transpose"), _transpose),
    "_native_batch_norm_legit_no_training": _batch_norm,
    "addmm": _addmm,
    "bitwise_not": _invert,
    "cat": _concat,
    "constant_pad_nd": _pad,
    "convolution": _convolution,
    "div": _divide,
    "embedding": lambda t, table, indices, *_: t.add("gather", table, indices, axis=0),
    "expand": lambda t, x, *_: t.add("expand", x, shape=t.shape),
    "flip": lambda t, x, axes: t.sliced(x, dict.fromkeys(axes, slice(None, None, -1))),
    "full_like": _full,
    "gelu": lambda t, x, form: t.add("gelu_tanh" if form == "tanh" else "gelu", x),
    "hardsigmoid": Aten.hard_sigmoid,
    "hardswish": lambda t, x: t.add("mul", x, t.hard_sigmoid(x)),
    "index": _index,
    "index_select": lambda t, x, axis, indices: t.reshape(t.add("gather", x, indices, axis=axis), t.shape),
    "layer_norm": _layer_norm,
    "linear": lambda t, x, weight, bias: t.add("linear", x, weight, bias),
    "logical_not": partial(_compare, "eq"),
    "masked_fill": lambda t, x, mask, value: _where(t, mask, value, x),
    "permute": lambda t, x, axes: t.add("transpose", x, axes=axes),
    "prelu": _prelu,
    "reciprocal": lambda t, x: _map("div", t, 1.0, x),
    "repeat": lambda t, x, counts: t.add("tile", x, counts=counts),
    "rsqrt": lambda t, x: t.add("div", 1.0, _map("sqrt", t, x)),
    "scaled_dot_product_attention": _attention,
    "select": _select,
    "select_scatter": lambda t, x, part, axis, index: _scatter(t, x, part, axis, index, index + 1 or None),
    "slice": lambda t, x, axis, *pick: t.sliced(x, {axis: slice(*pick)}),
    "slice_scatter": _scatter,
    "split_with_sizes": Aten.split,
    "tril": lambda t, x, diagonal: t.add("tril", x, diagonal=diagonal),
    "triu": lambda t, x, diagonal: t.add("tril", x, diagonal=diagonal, upper=True),
    "var": _variance,
    "where": _where,
}
#: Other overloads of these names mean something else, so PyTorch decomposes them.
ONLY = {"var": ("correction",), "where": ("self", "Scalar", "ScalarOther", "ScalarSelf")}
