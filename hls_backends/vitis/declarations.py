"""The C++ that declares parameters, functions, ROMs and state."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from allo_like.ir.expr import Const
from allo_like.ir.symbols import Buffer, Lifetime, Parameter, Stream, Symbol
from hls_backends.vitis import streams
from hls_backends.vitis.expressions import Expressions, indented, symbol_type
from hls_backends.vitis.names import Scope
from hls_backends.vitis.shell import is_pointer
from hls_backends.vitis.unit import Unit

LINE_WIDTH = 100


@dataclass(frozen=True)
class Definition:
    prototype: str
    body: list[str]


def dimensions(shape: Sequence[int]) -> str:
    return "".join(f"[{size}]" for size in shape)


def element_type(buffer: Buffer, unit: Unit) -> str:
    if isinstance(buffer, Stream):
        unit.needs.add("hls_stream.h")
        return f"hls::stream<{streams.item_type(buffer, unit)}>"
    return unit.type_of(buffer.dtype).text


def declaration(param: Parameter, name: str, unit: Unit, is_written: bool) -> str:
    """Of a function's parameter."""
    unit.span = param.span
    if isinstance(param, Symbol):
        return f"{unit.use(symbol_type(param))} {name}"
    is_constant = not (is_written or isinstance(param, Stream))
    element = "const " * is_constant + "volatile " * (param in unit.volatile) + element_type(param, unit)
    if param in unit.flat:
        return f"{element} *{name}"
    if is_pointer(param):
        return f"{element} {name}[]{dimensions(param.shape[1:])}" if param.shape[1:] else f"{element} *{name}"
    return f"{element} {name}{dimensions(param.shape)}" if param.shape else f"{element} &{name}"


def prototype(head: str, params: Sequence[str]) -> str:
    fits = len(head) + len(", ".join(params)) + 1 < LINE_WIDTH
    return f"{head}(" + (", ".join(params) if fits else "\n    " + ",\n    ".join(params)) + ")"


def initialised(buffer: Buffer, name: str, unit: Unit) -> list[str]:
    """The definition of a ROM or of state."""
    unit.span = buffer.span
    ctype, writer = unit.type_of(buffer.dtype), Expressions(unit, Scope(frozenset()))
    head = (
        f"static {'const ' * (buffer.lifetime is Lifetime.CONSTANT)}{ctype} {name}{dimensions(buffer.shape)}"
    )
    spelt = {raw: writer.assigned(Const(raw, buffer.dtype), ctype).text for raw in set(buffer.data)}
    items = [spelt[raw] for raw in buffer.data]
    if not buffer.shape:
        return [f"{head} = {items[0]};"]
    if not any(buffer.data):
        return [f"{head} = {{{items[0] if len(buffer.shape) == 1 else ''}}};"]
    for size in reversed(buffer.shape[1:]):
        items = [f"{{{', '.join(items[at : at + size])}}}" for at in range(0, len(items), size)]
    if len(line := f"{head} = {{{', '.join(items)}}};") <= LINE_WIDTH:
        return [line]
    rows = [f"{row}," for row in items] if len(buffer.shape) > 1 else [", ".join(items)]
    wrapped = (textwrap.wrap(row, LINE_WIDTH, break_long_words=False, break_on_hyphens=False) for row in rows)
    return [f"{head} = {{", *indented([line for lines in wrapped for line in lines]), "};"]
