"""The MLIR types of scalars and arrays, and the spelling of constants."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum

from allo_like.ir import events, floats
from allo_like.ir.expr import Expr
from allo_like.ir.scalars import AlloType, Float, holding
from allo_like.ir.stmt import View
from allo_like.ir.symbols import Buffer

WORD = 64
#: LLVM pads wider integers to a multiple of this many bits, and aligns them to it.
WIDE = 128
#: Longer tables are written as hexadecimal bytes.
_LONGEST_LIST = 64


def native_width(bits: int) -> int:
    return max(8, 1 << (bits - 1).bit_length()) if bits <= WORD else WIDE * -(-bits // WIDE)


def joint_width(*exprs: Expr) -> int:
    """A native width that holds all these integers: as signed ones if any can be negative."""
    return native_width(holding(min(e.lo for e in exprs), max(e.hi for e in exprs)).bits)


def width_of(expr: Expr) -> int:
    """As `joint_width`, but a truth value has one bit."""
    return 1 if expr.lo >= 0 and expr.hi <= 1 else joint_width(expr)


def is_half(dtype: AlloType) -> bool:
    return isinstance(dtype, Float) and dtype.bits == 16


def is_native_float(dtype: AlloType) -> bool:
    """The 16-bit floats travel as their bits."""
    return isinstance(dtype, Float) and dtype.bits > 16


def scalar_type(dtype: AlloType) -> str:
    """Of an element or a parameter. An integer is sign- or zero-extended to fill it."""
    return f"f{dtype.bits}" if is_native_float(dtype) else f"i{native_width(dtype.bits)}"


def item_bytes(dtype: AlloType) -> int:
    return native_width(dtype.bits) // 8


def bytes_of(buffer: Buffer) -> int:
    return buffer.size * item_bytes(buffer.dtype)


def integer_literal(value: int, width: int) -> str:
    signed = (value + (1 << width - 1)) % (1 << width) - (1 << width - 1)
    return str(signed) if width <= WORD or abs(signed) < 1 << WORD else hex(value % (1 << width))


def literal(raw: int, dtype: AlloType) -> str:
    if not is_native_float(dtype):
        return integer_literal(raw, native_width(dtype.bits))
    assert isinstance(dtype, Float)
    if not math.isfinite(floats.decode(raw, dtype)):
        return hex(raw)
    digits = events.shown(raw, dtype)
    return digits if "." in digits else digits.replace("e", ".0e")


def table_literal(buffer: Buffer) -> str:
    if len(set(buffer.data)) == 1:
        return f"dense<{literal(buffer.data[0], buffer.dtype)}>"
    if buffer.size > _LONGEST_LIST:
        size = item_bytes(buffer.dtype)
        data = b"".join(raw.to_bytes(size, "little", signed=raw < 0) for raw in buffer.data)
        return f'dense<"0x{data.hex()}">'
    items = [literal(raw, buffer.dtype) for raw in buffer.data]
    for extent in reversed(buffer.shape):
        items = [f"[{', '.join(items[at : at + extent])}]" for at in range(0, len(items), extent)]
    return f"dense<{items[0]}>"


def string_literal(text: str) -> str:
    data = text.encode(errors="replace")
    return '"' + "".join(chr(c) if 32 <= c < 127 and c not in b'"\\' else f"\\{c:02X}" for c in data) + '"'


def attributes(entries: Mapping[str, str | int | None]) -> str:
    """A dictionary with a space before it. True is a flag; False, None and "" are left out."""

    def entry(name: str, value: str | int) -> str:
        if value is True:
            return name
        return f"{name} = {string_literal(value)}" if isinstance(value, str) else f"{name} = {value}"

    kept = [entry(k, v) for k, v in entries.items() if v is not None and v is not False and v != ""]
    return f" {{{', '.join(kept)}}}" if kept else ""


def storage_attributes(buffer: Buffer) -> str:
    banks = ", ".join(f"dim {b.dim + 1} {b.kind.name.lower()} {b.banks}" for b in buffer.banking)
    memory = repr(buffer.memory) if buffer.memory else None
    return attributes({"allo.partition": banks, "allo.memory": memory, "allo.ahead": buffer.ahead or None})


class Layout(IntEnum):
    """How little a function knows of where an array's elements lie. Each includes those before it."""

    WHOLE = 0
    CONTIGUOUS = 1
    STRIDED = 2


def view_layout(view: View, whole: Layout) -> Layout:
    fixed = len(view.index) - len(view.kept)
    if view.kept and view.kept[0] < fixed:
        return Layout.STRIDED
    return max(whole, Layout.CONTIGUOUS) if fixed else whole


@dataclass(frozen=True, slots=True)
class MemRef:
    """None is an extent or a stride that is known only at run time."""

    element: str
    shape: tuple[int | None, ...]
    strides: tuple[int | None, ...]
    has_offset: bool

    @staticmethod
    def of(buffer: Buffer) -> MemRef:
        """Of the buffer's own storage, which has its greatest shape."""
        return MemRef.of_parameter(replace(buffer, dynamic=()), Layout.WHOLE)

    @staticmethod
    def of_parameter(buffer: Buffer, layout: Layout) -> MemRef:
        """Where rows have a run-time length, the argument may have room for longer ones."""
        dynamic = dict(buffer.dynamic)
        shape = tuple(None if dim in dynamic else extent for dim, extent in enumerate(buffer.shape))
        strides = tuple(
            None if layout is Layout.STRIDED or None in shape[dim:] else math.prod(buffer.shape[dim:])
            for dim in range(1, len(shape) + 1)
        )
        return MemRef(
            scalar_type(buffer.dtype), shape, strides, layout is not Layout.WHOLE or None in strides
        )

    def part(self, kept: tuple[int, ...]) -> MemRef:
        shape, strides = (tuple(sizes[dim] for dim in kept) for sizes in (self.shape, self.strides))
        return MemRef(self.element, shape, strides, has_offset=True)

    def __str__(self) -> str:
        shape, strides = (["?" if n is None else str(n) for n in ns] for ns in (self.shape, self.strides))
        layout = f", strided<[{', '.join(strides)}], offset: ?>" * self.has_offset
        return f"memref<{'x'.join([*shape, self.element])}{layout}>"
