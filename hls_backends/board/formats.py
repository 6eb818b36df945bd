"""How a host holds an argument's values, as far as its entry in a manifest tells."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from allo_like.ir.interface import item_bytes
from allo_like.ir.scalars import UInt
from hls_backends.manifest import Argument

_BLOCK = re.compile(r"(?P<element>.*)\[(?P<shape>\d+(, \d+)*)\]")
_SIGNED = re.compile(r"int\d+|index|Fixed\(.*\)")
_FLOATS = {"float16": "uint16_t", "float32": "float", "float64": "double"}


@dataclass(frozen=True)
class Format:
    """Types that neither C nor NumPy has are raw integers: fixed point, structs and bfloat16."""

    element: str
    bits: int
    #: Of an array, or of the block that a register holds as one item.
    shape: tuple[int, ...]
    #: The bits from one element to the next, in a register or in memory.
    stride: int

    @property
    def signed(self) -> bool:
        return bool(_SIGNED.fullmatch(self.element))

    @property
    def item_bytes(self) -> int:
        return item_bytes(UInt(self.bits))

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def numpy_type(self) -> str:
        """Python's own integers above 64 bits."""
        if self.element in _FLOATS:
            return self.element
        return "object" if self.bits > 64 else f"{'int' if self.signed else 'uint'}{8 * self.item_bytes}"

    @property
    def c_type(self) -> str:
        """Above 64 bits, that of each word of an element."""
        return "uint64_t" if self.bits > 64 else _FLOATS.get(self.element, f"{self.numpy_type}_t")

    @property
    def c_length(self) -> int | None:
        """Of the array of `c_type` that holds it. None if it is passed by value."""
        return self.count * -(-self.bits // 64) if self.shape or self.bits > 64 else None


def format_of(argument: Argument) -> Format:
    block = _BLOCK.fullmatch(argument.dtype)
    if block and not argument.shape:
        shape = tuple(map(int, block["shape"].split(", ")))
        bits = argument.width // math.prod(shape)
        return Format(block["element"], bits, shape, bits)
    stride = 8 * argument.item_bytes if argument.shape else argument.width
    return Format(argument.dtype, argument.width, argument.shape, stride)


def role_of(argument: Argument) -> str:
    """The manifest's role, or "live", "status" or "stream"."""
    if argument.role != "parameter" or argument.shape:
        return argument.role
    if argument.register and argument.register.handshake is not None:
        return "status" if argument.written else "live"
    return "stream" if argument.stream else "parameter"
