"""Raw arrays as the arguments of compiled code."""

import ctypes
import math

import numpy as np

from allo_like.ir.stmt import Function
from allo_like.ir.symbols import Buffer, Parameter, Stream, Symbol
from allo_like.mlir.types import WIDE, WORD, item_bytes
from allo_like.runtime.raw import Array

_WORD_BYTES = WORD // 8


class PackedArguments:
    """The engine's form of a call: the address of each scalar, and of each field of each array's descriptor.

    All that is the same from call to call is filled in once.
    """

    def __init__(self, function: Function, written: set[Buffer]) -> None:
        self._signature, self._written = function.signature, written
        plain = (pair for pair in enumerate(self._signature) if not isinstance(pair[1], Stream))
        self._wide = [at for at, param in plain if param.dtype.bits > WORD]
        counts = [1 if isinstance(p, Symbol | Stream) else 3 + 2 * len(p.shape) for p in self._signature]
        self._starts = [sum(counts[:at]) for at in range(len(counts))]
        self._fields = (ctypes.c_uint64 * sum(counts))()
        first = ctypes.addressof(self._fields)
        self.addresses = (ctypes.c_uint64 * sum(counts))(
            *(first + _WORD_BYTES * n for n in range(sum(counts)))
        )
        for param, start in zip(self._signature, self._starts, strict=True):
            if not isinstance(param, Symbol | Stream):
                self._set_shape(start, param.shape)

    def _set_shape(self, start: int, shape: tuple[int, ...]) -> None:
        strides = [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
        self._fields[start + 3 : start + 3 + 2 * len(shape)] = [*shape, *strides]

    def load(self, values: list[Array]) -> list[Array]:
        """Points at `values`, or at copies of the wide ones. The result must outlive the call."""
        arrays = values.copy()
        for at in self._wide:
            arrays[at] = padded(values[at], self._signature[at])
        for param, start, value, array in zip(self._signature, self._starts, values, arrays, strict=True):
            if isinstance(param, Symbol | Stream):
                self.addresses[start] = array.ctypes.data
                continue
            self._fields[start + 1] = array.ctypes.data
            if param.dynamic:
                self._set_shape(start, value.shape)
        return arrays

    def unload(self, arrays: list[Array], values: list[Array]) -> None:
        for at in self._wide:
            if self._signature[at] in self._written:
                words = _words(values[at])
                words[...] = arrays[at][:, : words.shape[1]]


def _words(value: Array) -> Array:
    return value.reshape(-1).view(np.int64).reshape(value.size, value.itemsize // _WORD_BYTES)


def padded(value: Array, param: Parameter) -> Array:
    """Wide integers at the size and alignment that LLVM gives them."""
    words, count = _words(value), item_bytes(param.dtype) // _WORD_BYTES
    store = np.zeros(value.size * count + 1, np.int64)
    skip = store.ctypes.data % (WIDE // 8) // _WORD_BYTES
    items = store[skip : skip + value.size * count].reshape(value.size, count)
    if param.dtype.signed:
        items[...] = words[:, -1:] >> WORD - 1
    items[:, : words.shape[1]] = words
    return items
