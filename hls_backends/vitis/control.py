"""How a block starts and is reset, and what of a system's needs the HLS tool cannot meet."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from allo_like.errors import ConfigError, KernelError
from allo_like.ir.interface import Interface
from allo_like.ir.ports import is_free_running
from allo_like.ir.scalars import integer
from allo_like.ir.stmt import Design
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import reachable
from hls_backends.vitis.settings import Settings
from hls_backends.vitis.shell import Port, Shell


def _check(shell: Shell, settings: Settings) -> None:
    on_axi = [port for port in shell.ports if port.is_in_slave or port.kind == "axis"]
    if on_axi and settings.reset == "high":
        raise ConfigError(
            f"{on_axi[0].param.name} is on AXI, and the HLS tool then makes the reset active low",
            on_axi[0].param.span,
            remedy='leave `reset` out and invert the signal, or use target="verilog"',
        )
    for port in shell.ports:
        if port.register and port.param.dtype.bits > settings.width_limit:
            raise KernelError(
                f"the HLS tool takes a live register of {settings.width_limit - 32} bits, "
                f"and {port.param.name} has {port.register.dtype.bits}",
                port.param.span,
                remedy="make two registers of it",
            )


def with_control(shell: Shell, design: Design, settings: Settings) -> Shell:
    _check(shell, settings)
    notes = list(_notes(shell, design, settings))
    # The block reads these as it begins, which with no start would be before the host could write them.
    early = [] if settings.has_start else [p for p in shell.ports if p.is_in_slave and not p.register]
    has_input = any(port.is_stream and not port.written for port in shell.ports)
    for port in () if has_input else early:
        name = port.param.name
        if port.kind == "m_axi":
            raise KernelError(
                f"with no control, the design would use {name} before the host had given its address",
                port.param.span,
                remedy='make it a `Live` register or a stream, give it "ap_memory", or leave `control` out',
            )
        if is_free_running(design):
            notes.append(f"{name} is read once, at reset, as 0; make it `Live`, or leave `control` out")
    return replace(
        shell,
        notes=(*shell.notes, *notes),
        status=_status(shell, design) if design.top.extents else None,
        awaits_item=bool(early) and has_input,
    )


def _status(shell: Shell, design: Design) -> Port:
    word = Buffer("status", integer(32, False), (), design.top.span)
    return Port(word, Interface("s_axilite" if shell.has_slave else "ap_none"), written=True)


def _notes(shell: Shell, design: Design, settings: Settings) -> Iterator[str]:
    if settings.is_vivado_hls and is_free_running(design):
        yield "Vivado HLS cannot drain a loop, so the last items wait for further input"
    for port in shell.ports:
        if port.register and port.written and port.param.dtype.bits > 32:
            yield (
                f"the host reads {port.param.name} a word at a time, so the drivers may mix two values "
                "if its upper words keep changing"
            )
    for function in reachable(design):
        if function.external and function.external.is_process:
            yield f"the HLS tool builds {function.name} from its model, and does not place its Verilog"
