"""The loops and operations that kernels call.

The compiler recognises these functions and never runs them. Their bodies let a kernel run as plain Python.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from allo_like.ir import semantics
from allo_like.ir.scalars import AlloType, Float, IntegerType, Overflow, Rounding
from allo_like.ir.types import cast_modes, float64, int64

__all__ = [
    "abs", "add", "attention", "avgpool", "batchnorm", "bmm", "cast", "concat", "conv2d", "copy", "cos",
    "div", "exp", "gelu", "grid", "layernorm", "linear", "log", "log2", "log10", "log_softmax", "matmul",
    "maxpool", "mul", "ones", "power", "reduction", "relu", "repeat", "sigmoid", "sin", "softmax", "sqrt",
    "sub", "sumpool", "tan", "tanh", "transpose", "tril", "view", "zeros",
]  # fmt: skip

#: One setting for the innermost loop, or one for each loop.
Directive = int | Sequence[int]
#: One setting for both axes of an image, or one for each.
Pair = int | Sequence[int]


def grid(
    *extents: int, name: str | None = None, pipeline: Directive = False, unroll: Directive = False
) -> Iterable[Any]:
    """A nest of loops from 0, outermost first."""
    return range(extents[0]) if len(extents) == 1 else itertools.product(*map(range, extents))


def reduction(
    *extents: int, name: str | None = None, pipeline: Directive = False, unroll: Directive = False
) -> Iterable[Any]:
    """A `grid` whose float sums a schedule may reorder."""
    return grid(*extents)


def cast(x: Any, dtype: AlloType, round: Rounding | None = None, overflow: Overflow | None = None) -> Any:
    """`x` as a `dtype`. The modes default to those of an assignment."""
    if np.ndim(x):
        return np.array([cast(item, dtype, round, overflow) for item in x])
    number = x.item() if isinstance(x, np.generic) else x
    source = float64 if isinstance(number, float) else int64
    raw = semantics.convert(number, dtype, *cast_modes(source, dtype, round, overflow))
    return raw if isinstance(dtype, IntegerType) else float(semantics.number(raw, dtype))


def _like(x: Any, result: Any) -> Any:
    """An array operation's result has the element type of its first argument."""
    return result.astype(x.dtype) if isinstance(x, np.ndarray) else result


def exp(x: Any, name: str | None = None) -> Any:
    return _like(x, np.exp(x))


def log(x: Any, name: str | None = None) -> Any:
    return _like(x, np.log(x))


def log2(x: Any, name: str | None = None) -> Any:
    return _like(x, np.log2(x))


def log10(x: Any, name: str | None = None) -> Any:
    return _like(x, np.log10(x))


def sqrt(x: Any, name: str | None = None) -> Any:
    return _like(x, np.sqrt(x))


def sin(x: Any, name: str | None = None) -> Any:
    return _like(x, np.sin(x))


def cos(x: Any, name: str | None = None) -> Any:
    return _like(x, np.cos(x))


def tan(x: Any, name: str | None = None) -> Any:
    return _like(x, np.tan(x))


def tanh(x: Any, name: str | None = None) -> Any:
    return _like(x, np.tanh(x))


def abs(x: Any, name: str | None = None) -> Any:
    return _like(x, np.abs(x))


def power(x: Any, y: Any, name: str | None = None) -> Any:
    return _like(x, np.float_power(x, y))


def add(x: Any, y: Any, name: str | None = None) -> Any:
    return _like(x, np.add(x, y))


def sub(x: Any, y: Any, name: str | None = None) -> Any:
    return _like(x, np.subtract(x, y))


def mul(x: Any, y: Any, name: str | None = None) -> Any:
    return _like(x, np.multiply(x, y))


def div(x: Any, y: Any, name: str | None = None) -> Any:
    return _like(x, np.divide(x, y))


def relu(x: Any, name: str | None = None) -> Any:
    return _like(x, np.maximum(x, 0))


def sigmoid(x: Any, name: str | None = None) -> Any:
    return _like(x, 1 / (1 + np.exp(-x)))


def gelu(x: Any, name: str | None = None) -> Any:
    """The tanh form."""
    return _like(x, 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))))


def copy(x: Any, name: str | None = None) -> Any:
    return np.copy(x)


def tril(x: Any, name: str | None = None) -> Any:
    """`x` with zeros above the diagonal of its last two axes."""
    return np.tril(x)


def softmax(x: Any, name: str | None = None) -> Any:
    """Along the last axis."""
    powers = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return _like(x, powers / powers.sum(axis=-1, keepdims=True))


def log_softmax(x: Any, name: str | None = None) -> Any:
    """Along the last axis."""
    shifted = x - np.max(x, axis=-1, keepdims=True)
    return _like(x, shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def batchnorm(
    x: Any, gamma: Any, beta: Any, mean: Any, var: Any, eps: float = 1e-5, name: str | None = None
) -> Any:
    """With the given statistics, along axis 1."""
    return _like(x, np.moveaxis(gamma * (np.moveaxis(x, 1, -1) - mean) / np.sqrt(var + eps) + beta, -1, 1))


def attention(
    q: Any,
    k: Any,
    v: Any,
    mask: Any = None,
    scale: float | None = None,
    causal: bool = False,
    name: str | None = None,
) -> Any:
    """`softmax(q @ k.T * scale + mask) @ v` on the last two axes. A boolean mask marks what counts."""
    if np.ndim(q) > 2:
        k, v = (np.repeat(x, max(1, q.shape[-3] // x.shape[-3]), -3) if x.ndim > 2 else x for x in (k, v))
    scores = q @ np.swapaxes(k, -1, -2) * (q.shape[-1] ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:]), scores, -np.inf)
    blind = np.isneginf(scores).all(axis=-1, keepdims=True)
    return _like(q, np.where(blind, 0, softmax(np.where(blind, 0, scores))) @ v)


def layernorm(x: Any, gamma: Any, beta: Any, eps: float = 1e-5, name: str | None = None) -> Any:
    """Along the last axis."""
    centred = x - np.mean(x, axis=-1, keepdims=True)
    return _like(x, gamma * centred / np.sqrt(np.var(x, axis=-1, keepdims=True) + eps) + beta)


def matmul(x: Any, y: Any, name: str | None = None) -> Any:
    """The product over the last two axes; the others broadcast."""
    return _like(x, np.matmul(x, y))


def bmm(x: Any, y: Any, name: str | None = None) -> Any:
    """`matmul` of two 3-D arrays."""
    return matmul(x, y)


def linear(x: Any, weight: Any, bias: Any = None, name: str | None = None, *, dtype: Any = None) -> Any:
    """`x @ weight.T + bias`, summed in `dtype` if that is given."""
    x = x if dtype is None else np.asarray(x, np.result_type(x, _numpy_type(dtype)))
    product = np.matmul(x, np.transpose(weight))
    return _like(x, product if bias is None else product + bias)


def conv2d(
    x: Any,
    filter: Any,
    name: str | None = None,
    *,
    bias: Any = None,
    stride: Pair = 1,
    padding: Pair = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Any:
    """An NCHW image with FCHW filters. The padding is zeros."""
    parts = (
        np.split(_windows(x, filter, stride, padding, 0, dilation), groups, 1),
        np.split(np.asarray(filter), groups),
    )
    total = np.concatenate([np.einsum("nchwij,fcij->nfhw", *pair) for pair in zip(*parts, strict=True)], 1)
    return _like(x, total if bias is None else total + np.reshape(bias, (-1, 1, 1)))


def maxpool(x: Any, window: Any, name: str | None = None, *, stride: Pair = 1, padding: Pair = 0) -> Any:
    """Over the last two axes. `window` is a tuple of two extents, or an array of that shape."""
    return _windows(x, window, stride, padding, np.min(x)).max(axis=(-2, -1))


def sumpool(x: Any, window: Any, name: str | None = None, *, stride: Pair = 1, padding: Pair = 0) -> Any:
    """Like `maxpool`."""
    return _like(x, _windows(x, window, stride, padding, 0).sum(axis=(-2, -1)))


def avgpool(x: Any, window: Any, name: str | None = None, *, stride: Pair = 1, padding: Pair = 0) -> Any:
    """Like `maxpool`. The padding is zeros, and counts."""
    return _like(x, _windows(x, window, stride, padding, 0).mean(axis=(-2, -1)))


def _windows(x: Any, window: Any, stride: Pair, padding: Pair, outside: Any, dilation: Pair = 1) -> Any:
    sizes = window if np.ndim(window) == 1 else np.shape(window)[-2:]
    steps, margins, gaps = (np.broadcast_to(option, 2) for option in (stride, padding, dilation))
    padded = np.pad(x, [(n, n) for n in (*[0] * (np.ndim(x) - 2), *margins)], constant_values=outside)
    windows = sliding_window_view(padded, tuple((np.asarray(sizes) - 1) * gaps + 1), axis=(-2, -1))
    return windows[..., :: steps[0], :: steps[1], :: gaps[0], :: gaps[1]]


def transpose(x: Any, axes: Sequence[int] | None = None, name: str | None = None) -> Any:
    return np.transpose(x, axes).copy()


def view(x: Any, shape: Sequence[int], name: str | None = None) -> Any:
    """The elements of `x`, in row-major order, in another shape. One extent may be -1."""
    return np.reshape(x, shape).copy()


def repeat(x: Any, counts: Sequence[int], name: str | None = None) -> Any:
    """PyTorch's `repeat`, which is NumPy's `tile`."""
    return np.tile(x, counts)


def concat(x: Any, y: Any, axis: int = 0, name: str | None = None) -> Any:
    return _like(x, np.concatenate((x, y), axis))


def zeros(shape: int | Sequence[int], dtype: Any = float, name: str | None = None) -> Any:
    return np.zeros(shape, _numpy_type(dtype))


def ones(shape: int | Sequence[int], dtype: Any = float, name: str | None = None) -> Any:
    return np.ones(shape, _numpy_type(dtype))


def _numpy_type(dtype: Any) -> Any:
    if isinstance(dtype, IntegerType):
        return np.int32 if dtype.hi < 2**31 else np.int64
    if isinstance(dtype, AlloType):
        return np.float32 if isinstance(dtype, Float) and dtype.bits <= 32 else np.float64
    return {int: np.int32, float: np.float32}.get(dtype, dtype)
