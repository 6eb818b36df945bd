"""ONNX's operators in terms of the graph's."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from allo_like.frontend.layers.windows import Slide, Window
from allo_like.ir.scalars import BOOL, AlloType, IntegerType
from allo_like.ir.types import uint8
from allo_like.networks.graph import Data, Tensor, constant
from allo_like.networks.onnx.nodes import Use, type_of


def _plain(op: str, u: Use, dtype: AlloType | None = None) -> Tensor:
    return u.t.add(op, *u.all(), dtype=dtype)


def _variadic(op: str, u: Use) -> Tensor:
    return reduce(lambda a, b: u.t.add(op, a, b), u.all())


def _clip(u: Use) -> Tensor:
    bounds = (u.attribute(name) if u.opset < 11 else u.optional(at) for at, name in ((1, "min"), (2, "max")))
    return u.t.add("clip", u[0], *bounds)


def _type(u: Use, name: str, default: AlloType | None = None) -> AlloType:
    code = u.attribute(name)
    if dtype := type_of(code) if code else default:
        return dtype
    raise u.unsupported(name)


def _cast(u: Use) -> Tensor:
    # These bear only on floats of 8 bits, which are refused.
    u.ignore("saturate", "round_mode")
    dtype = u[1].dtype if u.node.op_type == "CastLike" else _type(u, "to")
    if dtype.bits in (2, 4):
        raise u.refusal(f"casts to {dtype}, which is not supported")
    return u.t.cast(u[0], dtype)


def _gelu(u: Use) -> Tensor:
    return u.t.add("gelu_tanh" if u.attribute("approximate") == "tanh" else "gelu", u[0])


def _dropout(u: Use) -> Tensor:
    u.ignore(1, "ratio", "seed", "is_test")
    if u.setting(2, "training_mode"):
        raise u.refusal("has the input `training_mode` set, which is not supported")
    return u[0]


def _gemm(u: Use) -> Tensor:
    t, (alpha, beta), bias = u.t, map(u.attribute, ("alpha", "beta")), u.optional(2)
    a = u[0]
    if u.attribute("transA") and a.rank > 1:
        a = t.add("transpose", a, axes=(*range(a.rank - 2), -1, -2))
    op = "linear" if u.attribute("transB") else "matmul"
    if (op, alpha, beta) == ("linear", 1, 1):
        return t.add(op, a, u[1], bias)
    total = t.add(op, a, u[1])
    total = total if alpha == 1 else t.add("mul", total, alpha)
    return t.add("add", total, bias if beta == 1 else t.add("mul", bias, beta)) if bias and beta else total


def _window(u: Use, x: Tensor, sizes: Sequence[int]) -> Window:
    rank, mode = len(sizes), u.attribute("auto_pad")
    strides, dilations = (u.attribute(name, [1] * rank) for name in ("strides", "dilations"))
    pads, ceil = u.attribute("pads", [0] * 2 * rank), bool(u.attribute("ceil_mode")) and mode == "NOTSET"
    if mode in ("SAME_UPPER", "SAME_LOWER"):
        axes = zip(x.shape[2:], sizes, strides, dilations, strict=True)
        totals = [max(0, (n - 1) // s * s + (k - 1) * d + 1 - n) for n, k, s, d in axes]
        before = [(total + (mode == "SAME_LOWER")) // 2 for total in totals]
        pads = [*before, *(total - first for total, first in zip(totals, before, strict=True))]
    elif mode not in ("NOTSET", "VALID") or (mode == "VALID" and any(pads)):
        raise u.unsupported("auto_pad")
    return tuple(
        Slide(*axis, ceil) for axis in zip(sizes, strides, pads[:rank], pads[rank:], dilations, strict=True)
    )


def _conv(u: Use, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    window = _window(u, x, u.attribute("kernel_shape", weight.shape[2:]))
    return u.t.add("conv", x, weight, bias, window=window, groups=u.attribute("group"))


def _max_pool(u: Use) -> Tensor:
    # It orders only the output `Indices`, which is refused.
    u.ignore("storage_order")
    return u.t.add("max_pool", u[0], window=_window(u, u[0], u.attribute("kernel_shape")))


def _average_pool(u: Use) -> Tensor:
    window = _window(u, u[0], u.attribute("kernel_shape"))
    axes, counts = zip(window, u[0].shape[2:], strict=True), bool(u.attribute("count_include_pad"))
    if counts and any(slide.positions(n) != replace(slide, ceil=False).positions(n) for slide, n in axes):
        # ONNX's test cases count what hangs over the padding, and PyTorch does not.
        raise u.refusal(
            "has count_include_pad=1 with a last window that ceil_mode adds, which is not supported"
        )
    return u.t.add("avg_pool", u[0], window=window, count_padding=counts)


def _global(op: str, u: Use) -> Tensor:
    return u.t.reduce(op, u[0], range(2, u[0].rank), keep=True)


def _reduce(op: str, u: Use) -> Tensor:
    axes, keep, may_skip = u.setting(1, "axes"), u.attribute("keepdims"), u.attribute("noop_with_empty_axes")
    return u[0] if may_skip and not axes else u.t.reduce(op, u[0], axes or range(u[0].rank), keep)


def _batch_norm(u: Use) -> Tensor:
    u.ignore("momentum", "is_test")
    if u.opset < 14 and len(u.node.output) > 1:
        raise u.refusal("has the outputs of training mode, which is not supported")
    return u.t.add("batch_norm", *u.all(), eps=u.attribute("epsilon"))


def _from_axis(u: Use) -> range:
    return range(u.t.axis(u.attribute("axis"), u[0].rank), u[0].rank)


def _layer_norm(u: Use) -> Tensor:
    return u.t.add("layer_norm", u[0], u[1], u.optional(2), eps=u.attribute("epsilon"), axes=_from_axis(u))


def _softmax(op: str, u: Use) -> Tensor:
    return u.t.add(op, u[0], axes=_from_axis(u) if u.opset < 13 else [u.attribute("axis")])


def _attention(u: Use) -> Tensor:
    t, operands = u.t, [u[0], u[1], u[2]]
    heads = [u.attribute(f"{name}_num_heads") for name in ("q", "kv", "kv")]
    if u[0].rank == 3:
        split = (t.reshape(x, (*x.shape[:2], count, -1)) for x, count in zip(operands, heads, strict=True))
        operands = [t.add("transpose", x, axes=(0, 2, 1, 3)) for x in split]
    if (mask := u.optional(3)) and mask.shape[-1:] != operands[1].shape[2:3]:
        raise u.refusal("has an `attn_mask` that is shorter than its keys, which is not supported")
    mixed = t.add(
        "attention", *operands, mask, scale=u.attribute("scale"), causal=bool(u.attribute("is_causal"))
    )
    return (
        t.reshape(t.add("transpose", mixed, axes=(0, 2, 1, 3)), (*u[0].shape[:2], -1))
        if u[0].rank == 3
        else mixed
    )


def _reshape(u: Use) -> Tensor:
    literal = u.attribute("allowzero")
    return u.t.reshape(
        u[0], [n if n or literal else u[0].shape[d] for d, n in enumerate(u.setting(1, "shape"))]
    )


def _flatten(u: Use) -> Tensor:
    return u.t.reshape(u[0], (math.prod(u[0].shape[: u.attribute("axis")]), -1))


def _squeeze(u: Use) -> Tensor:
    x, axes = u[0], u.setting(1, "axes")
    return u.t.reshape(x, np.broadcast_to(0, x.shape).squeeze(None if axes is None else tuple(axes)).shape)


def _unsqueeze(u: Use) -> Tensor:
    return u.t.reshape(u[0], np.expand_dims(np.broadcast_to(0, u[0].shape), u.setting(1, "axes")).shape)


def _slice(u: Use) -> Tensor:
    starts, ends = u.setting(1, "starts"), u.setting(2, "ends")
    axes, steps = u.setting(3, "axes", range(len(starts))), u.setting(4, "steps", [1] * len(starts))
    # Unlike Python's, a start before the first element means that element also when going backwards.
    starts = [max(start, -u[0].shape[axis]) for start, axis in zip(starts, axes, strict=True)]
    return u.t.sliced(u[0], dict(zip(axes, map(slice, starts, ends, steps), strict=True)))


def _split(u: Use) -> list[Tensor]:
    axis, count = u.attribute("axis"), u.attribute("num_outputs", len(u.node.output))
    extent = u[0].shape[axis]
    size = -(-extent // count)
    return u.t.split(u[0], u.setting(1, "split", [size] * (count - 1) + [extent - size * (count - 1)]), axis)


def _gather(u: Use) -> Tensor:
    x, indices, axis = u[0], u[1], u.t.axis(u.attribute("axis"), u[0].rank)
    if indices.value is None or indices.value.size > 1:
        return u.t.add("gather", x, indices, axis=axis)
    place = range(x.shape[axis])[indices.value.item()]
    return u.t.reshape(
        u.t.sliced(x, {axis: slice(place, place + 1)}),
        (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]),
    )


def _pad(u: Use) -> Tensor:
    x, pads = u[0], np.reshape(u.setting(1, "pads"), (2, -1))
    sides = np.zeros((2, x.rank), int)
    sides[:, list(u.setting(3, "axes", range(x.rank)))] = pads
    value = np.asarray(u.setting(2, "value", 0)).item()
    return u.t.add("pad", x, before=sides[0].tolist(), after=sides[1].tolist(), value=value)


def _shape(u: Use) -> Tensor:
    return constant(np.array(u[0].shape[u.attribute("start") : u.attribute("end")], np.int64))


def _grid(u: Use, x: Tensor, at: int, axis: int) -> dict[str, Data]:
    """The scale at that input and the zero point at the next, shaped to broadcast against `x`."""
    scale, zero, block = u.constant(at), u.constant(at + 1), u.attribute("block_size")
    if scale is None or not (np.isfinite(scale) & (scale != 0)).all():
        raise u.refusal("needs scales that are finite and not zero")

    def spread(data: Data) -> Data:
        if data.size == 1:
            return data.reshape(())
        dim = u.t.axis(axis, x.rank)
        if block:
            return data.repeat(block, dim).take(range(x.shape[dim]), dim)
        return data.reshape([extent if d == dim else 1 for d, extent in enumerate(x.shape)])

    return {
        "scale": spread(scale),
        "zero": spread(np.zeros(1, np.int64) if zero is None else zero.astype(np.int64)),
    }


def _quantize(u: Use, x: Tensor, at: int = 1) -> Tensor:
    u.ignore("saturate")
    zero = u.optional(at + 1)
    dtype = zero.dtype if zero else uint8
    dtype = _type(u, "output_dtype", dtype)
    if not isinstance(dtype, IntegerType):
        raise u.refusal(f"quantises to {dtype}, which is not supported")
    return u.t.add("quantize", x, dtype=dtype, **_grid(u, x, at, u.attribute("axis", 1)))


def _dequantize(u: Use, at: int = 0, axis: int = 1) -> Tensor:
    if not isinstance(u[at].dtype, IntegerType):
        raise u.refusal(f"dequantises {u[at].dtype}, which is not supported")
    dtype = _type(u, "output_dtype", u[at + 1].dtype)
    return u.t.add("dequantize", u[at], dtype=dtype, **_grid(u, u[at], at + 1, u.attribute("axis", axis)))


def _quantized_conv(u: Use) -> Tensor:
    x, weight, bias = _dequantize(u), _dequantize(u, 3, axis=0), u.optional(8)
    if bias:
        scale = np.ravel(np.multiply(u.setting(1, "x_scale"), u.setting(4, "w_scale")))
        bias = u.t.add("dequantize", bias, dtype=x.dtype, scale=scale, zero=np.zeros((), np.int64))
    return _quantize(u, _conv(u, x, weight, bias), 6)


def _quantized_matmul(u: Use) -> Tensor:
    return _quantize(u, u.t.add("matmul", _dequantize(u, 0, axis=-2), _dequantize(u, 3, axis=-1)), 6)


_PLAIN = (
    *("Abs", "Add", "And", "Div", "MatMul", "Mul", "Neg", "Or", "Relu", "Sub"),
    *("Cos", "Erf", "Exp", "Log", "Pow", "Sigmoid", "Sin", "Sqrt", "Tanh"),
)
_COMPARISONS = {"Equal": "eq", "Greater": "gt", "GreaterOrEqual": "ge", "Less": "lt", "LessOrEqual": "le"}

OPERATORS: dict[str, Callable[[Use], Tensor | list[Tensor]]] = {
    **{name: partial(_plain, name.lower()) for name in _PLAIN},
    **{name: partial(_plain, op, dtype=BOOL) for name, op in _COMPARISONS.items()},
    "Attention": _attention,
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_norm,
    "Cast": _cast,
    "CastLike": _cast,
    "Clip": _clip,
    "Concat": lambda u: u.t.concat(u.all(), u.attribute("axis")),
    "Conv": lambda u: _conv(u, u[0], u[1], u.optional(2)),
    "DequantizeLinear": _dequantize,
    "Dropout": _dropout,
    "Expand": lambda u: u.t.add("expand", u[0], shape=u.setting(1, "shape")),
    "Flatten": _flatten,
    "Gather": _gather,
    "Gelu": _gelu,
    "Gemm": _gemm,
    "GlobalAveragePool": partial(_global, "mean"),
    "GlobalMaxPool": partial(_global, "amax"),
    "HardSigmoid": lambda u: u.t.hard_sigmoid(u[0], u.attribute("alpha"), u.attribute("beta")),
    "HardSwish": lambda u: u.t.add("mul", u[0], u.t.hard_sigmoid(u[0])),
    "Identity": lambda u: u[0],
    "LayerNormalization": _layer_norm,
    "LeakyRelu": lambda u: u.t.add("leaky_relu", u[0], u.attribute("alpha")),
    "LogSoftmax": partial(_softmax, "log_softmax"),
    "Max": partial(_variadic, "max"),
    "MaxPool": _max_pool,
    "Min": partial(_variadic, "min"),
    "Not": lambda u: u.t.add("eq", u[0], 0),
    "PRelu": partial(_plain, "leaky_relu"),
    "Pad": _pad,
    "QLinearConv": _quantized_conv,
    "QLinearMatMul": _quantized_matmul,
    "QuantizeLinear": lambda u: _quantize(u, u[0]),
    "Reciprocal": lambda u: u.t.add("div", 1.0, u[0]),
    "ReduceMax": partial(_reduce, "amax"),
    "ReduceMean": partial(_reduce, "mean"),
    "ReduceMin": partial(_reduce, "amin"),
    "ReduceSum": partial(_reduce, "sum"),
    "Reshape": _reshape,
    "Shape": _shape,
    "Size": lambda u: constant(np.int64(math.prod(u[0].shape))),
    "Slice": _slice,
    "Softmax": partial(_softmax, "softmax"),
    "Split": _split,
    "Squeeze": _squeeze,
    "Sum": partial(_variadic, "add"),
    "Tile": lambda u: u.t.add("tile", u[0], counts=u.setting(1, "repeats")),
    "Transpose": lambda u: u.t.add("transpose", u[0], axes=u.attribute("perm", range(u[0].rank)[::-1])),
    "Trilu": lambda u: u.t.add("tril", u[0], diagonal=u.setting(1, "k", 0), upper=bool(u.attribute("upper"))),
    "Unsqueeze": _unsqueeze,
    "Where": lambda u: _plain("where", u, u[1].dtype),
}
