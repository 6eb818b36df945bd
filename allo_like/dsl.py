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
    "abs", "add", "bmm", "cast", "concat", "conv2d", "copy", "cos", "div", "exp", "gelu", "grid", "layernorm",
    "linear", "log", "log2", "log10", "matmul", "maxpool", "mul", "ones", "power", "reduction", "relu", "sin",
    "softmax", "sqrt", "sub", "sumpool", "tan", "tanh", "transpose", "tril", "view", "zeros",
]  # fmt: skip

#: One setting for the innermost loop, or one for each loop.
Directive = int | Sequence[int]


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


def linear(x: Any, weight: Any, bias: Any = None, name: str | None = None) -> Any:
    """`x @ weight.T + bias`."""
    product = np.matmul(x, np.transpose(weight))
    return _like(x, product if bias is None else product + bias)


def conv2d(x: Any, filter: Any, name: str | None = None) -> Any:
    """An NCHW image with FCHW filters, at stride 1 and with no padding."""
    return _like(x, np.einsum("nchwij,fcij->nfhw", _windows(x, filter), filter))


def maxpool(x: Any, window: Any, name: str | None = None) -> Any:
    """Over the last two axes, at stride 1. Only the window's shape matters."""
    return _windows(x, window).max(axis=(-2, -1))


def sumpool(x: Any, window: Any, name: str | None = None) -> Any:
    """Over the last two axes, at stride 1. Only the window's shape matters."""
    return _like(x, _windows(x, window).sum(axis=(-2, -1)))


def _windows(x: Any, window: Any) -> Any:
    return sliding_window_view(x, np.shape(window)[-2:], axis=(-2, -1))


def transpose(x: Any, axes: Sequence[int] | None = None, name: str | None = None) -> Any:
    return np.transpose(x, axes).copy()


def view(x: Any, shape: Sequence[int], name: str | None = None) -> Any:
    """The elements of `x`, in row-major order, in another shape. One extent may be -1."""
    return np.reshape(x, shape).copy()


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
