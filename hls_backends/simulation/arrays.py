"""Arguments as their pins see them: packed into words, padded to their greatest shape, and cut into banks."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

import numpy as np

from allo_like.ir.scalars import AlloType, Float
from allo_like.ir.symbols import Buffer, Parameter, Stream
from allo_like.lowering.words import packed, unpacked, word_type
from allo_like.runtime import raw
from allo_like.runtime.extents import crop, padded
from hls_backends.manifest import Argument, Bank, Rtl


@dataclass(frozen=True)
class Array:
    """An argument, as the raw array that holds it."""

    number: int
    argument: Argument
    parameter: Parameter
    #: Unique, and safe as a file name and in a string literal.
    label: str
    #: Of an element or, if the argument is packed, of a word.
    dtype: AlloType

    @property
    def signed(self) -> bool:
        return self.dtype.signed

    @property
    def item_bytes(self) -> int:
        return raw.storage_dtype(self.dtype).itemsize

    @property
    def beat_bytes(self) -> int:
        """What one transfer on its stream pins carries."""
        return self.item_bytes * (self.argument.stream.lanes if self.argument.stream else 1)

    @property
    def is_float(self) -> bool:
        return isinstance(self.parameter.dtype, Float)

    @property
    def is_result(self) -> bool:
        return self.argument.role == "result"

    @property
    def is_output(self) -> bool:
        return self.argument.written or self.is_result

    @property
    def is_stream(self) -> bool:
        return isinstance(self.parameter, Stream)

    @property
    def is_output_stream(self) -> bool:
        return self.is_stream and self.argument.written

    @property
    def is_dynamic(self) -> bool:
        return isinstance(self.parameter, Buffer) and bool(self.parameter.dynamic)

    @property
    def is_dense(self) -> bool:
        """Whether it has its run-time shape. On-chip storage keeps the addresses of the greatest."""
        return self.argument.interface == "m_axi" or self.argument.stream is not None

    @property
    def starts_undefined(self) -> bool:
        """Whether the design has to write all its bits. Spare lanes and padding keep their old ones."""
        spare = self.argument.packed or (self.is_dynamic and not self.is_dense)
        return self.is_result and not spare

    def _stored(self, value: raw.Array) -> raw.Array:
        return value if self.is_dense else padded(value, self.parameter)

    def held(self, value: raw.Array) -> raw.Array:
        """The raw array that is behind the pins."""
        stored, layout, element = self._stored(value), self.argument.packed, self.parameter.dtype
        if layout is None:
            return stored
        words = packed(raw.to_ints(stored, element), stored.shape, layout.axis, layout.factor, element.bits)
        shape = [-(-n // layout.factor) if axis == layout.axis else n for axis, n in enumerate(stored.shape)]
        return raw.from_ints(words, self.dtype, tuple(shape))

    def restore(self, held: raw.Array, value: raw.Array) -> None:
        """Sets `value` from the items of what `held` made of it."""
        shape, layout, element = self._stored(value).shape, self.argument.packed, self.parameter.dtype
        if layout:
            ints = unpacked(raw.to_ints(held, self.dtype), shape, layout.axis, layout.factor, element)
            held = raw.from_ints(ints, element, shape)
        crop(held.reshape(shape), value)

    def extended(self, items: raw.Array) -> raw.Array:
        """Raw values from their low bits, which are all that a pin or a register gives."""
        spare = 8 * self.item_bytes - self.dtype.bits
        if self.dtype.bits > 64:
            ints = map(self.dtype.wrap, raw.to_ints(items, self.dtype))
            return raw.from_ints(ints, self.dtype, items.shape)
        return np.right_shift(np.left_shift(items, spare), spare) if spare else items.copy()


@dataclass(frozen=True)
class Axis:
    """One dimension of a bank: `count` items, `step` apart in the array and `inner` apart in the bank."""

    count: int
    step: int
    inner: int


@dataclass(frozen=True)
class PlacedBank:
    array: Array
    bank: Bank
    first: int
    axes: tuple[Axis, ...]

    @property
    def words(self) -> int:
        return math.prod(axis.count for axis in self.axes)


def plain(name: str) -> str:
    """Verilator renames anything with a double underscore or a `$`."""
    return "_".join(re.findall("[A-Za-z0-9]+", name))[:60]


def arrays_of(rtl: Rtl) -> list[Array]:
    arguments = rtl.manifest.arguments
    labels = [plain(argument.name) for argument in arguments]
    if len({label.lower() for label in labels if label}) < len(labels):
        labels = [f"{number}_{label}" for number, label in enumerate(labels)]
    return [
        Array(
            number,
            argument,
            parameter,
            labels[number],
            word_type(parameter.dtype, argument.packed.factor) if argument.packed else parameter.dtype,
        )
        for number, (parameter, argument) in enumerate(zip(rtl.function.signature, arguments, strict=True))
    ]


def place(array: Array, bank: Bank) -> PlacedBank:
    first, stride, inner = 0, 1, 1
    axes: list[Axis] = []
    for extent, bounds in zip(reversed(array.argument.shape), reversed(bank.slices), strict=True):
        taken = range(extent)[slice(*bounds)]
        first += taken[0] * stride
        if len(taken) > 1:
            axes.insert(0, Axis(len(taken), taken.step * stride, inner))
        stride *= extent
        inner *= len(taken)
    return PlacedBank(array, bank, first, tuple(axes))
