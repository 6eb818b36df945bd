"""Puts and gets as C++. A stream on AXI pins with side channels carries Vitis's own kind of beat."""

from __future__ import annotations

from collections.abc import Iterator

from allo_like.ir.scalars import Axis
from allo_like.ir.stmt import Design, Get, Put
from allo_like.ir.symbols import Buffer, Stream
from allo_like.lowering.layouts import aliases
from hls_backends.vitis.code import ap
from hls_backends.vitis.names import Scope
from hls_backends.vitis.shell import Shell
from hls_backends.vitis.unit import Unit


def on_axi_pins(design: Design, shell: Shell) -> dict[Buffer, Axis]:
    """The top-level streams that have side channels, under the name that each function has for them."""
    return {
        alias: stream.item
        for stream, port in zip(design.top.params, shell.ports, strict=False)
        if isinstance(stream, Stream) and isinstance(stream.item, Axis)
        if port.kind == "axis" and not stream.block
        for alias in aliases(design, stream)
    }


def item_type(stream: Stream, unit: Unit) -> str:
    if not (axis := unit.beats.get(stream)):
        return unit.type_of(stream.dtype).text
    unit.needs.add("axis")
    data, user = unit.use(ap(-(-axis.fields["data"].bits // 8) * 8, False)), axis.fields.get("user")
    return f"ap_axiu<{data.bits}, {user.bits if user else 0}, 0, 0>"


def _ranges(axis: Axis) -> Iterator[tuple[str, str, str]]:
    """Each field, with its bits in the beat's member and in the word."""
    for name, field in axis.fields.items():
        low = axis.offsets[name]
        yield name, f"range({field.bits - 1}, 0)", f"range({low + field.bits - 1}, {low})"


def packing(axis: Axis, beat: str, word: str) -> list[str]:
    return [f"{word}.{bits} = {beat}.{name}.{own};" for name, own, bits in _ranges(axis)]


def unpacking(axis: Axis, word: str, beat: str) -> list[str]:
    """Vitis's beat always has TKEEP, TSTRB and TLAST."""
    lines = [f"{beat}.{name} = {word}.{bits};" for name, _, bits in _ranges(axis)]
    lines += [f"{beat}.last = 0;"] * ("last" not in axis.fields)
    lines += [f"{beat}.keep = -1;"] * ("keep" not in axis.fields)
    return [*lines, f"{beat}.strb = {beat}.keep;"]


def access(stmt: Put | Get, fifo: str, item: str, may_wait: bool, scope: Scope, unit: Unit) -> list[str]:
    """`item` is the value that is put, or the left side of the assignment that a get makes."""
    if not (axis := unit.beats.get(stmt.stream)):
        return [_transfer(stmt, fifo, item, may_wait, scope)]
    beat, word = (scope.fresh(f"{stmt.stream.name}_{role}") for role in ("beat", "bits"))
    kind, bits = item_type(stmt.stream, unit), unit.use(ap(axis.bits, False))
    moving = _transfer(stmt, fifo, beat, may_wait, scope)
    if isinstance(stmt, Put):
        return [f"{bits} {word} = {item};", f"{kind} {beat};", *unpacking(axis, word, beat), moving]
    return [f"{kind} {beat};", moving, f"{bits} {word} = 0;", *packing(axis, beat, word), f"{item} = {word};"]


def _transfer(stmt: Put | Get, fifo: str, item: str, may_wait: bool, scope: Scope) -> str:
    if stmt.moved:
        return (
            f"{scope[stmt.moved]} = ALLO_TRY_{'WRITE' if isinstance(stmt, Put) else 'READ'}({fifo}, {item});"
        )
    if may_wait:
        role = "READER" if isinstance(stmt, Get) else "WRITER"
        fifo = f"ALLO_{role}({fifo})"
    return f"{fifo}.write({item});" if isinstance(stmt, Put) else f"{item} = {fifo}.read();"
