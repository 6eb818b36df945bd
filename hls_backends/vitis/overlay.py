"""The files that put a kernel on a board: its drivers, and its block design for PYNQ."""

from __future__ import annotations

from dataclasses import replace

from allo_like.ir.expr import Var
from allo_like.ir.interface import Place, first_free, item_bytes, words_for
from allo_like.ir.printer import expr_text
from allo_like.ir.stmt import Function
from allo_like.ir.symbols import Buffer, Stream
from hls_backends.board import driver_files
from hls_backends.board.overlay import Engine, Package, block_design, engine_of
from hls_backends.manifest import Argument, Manifest, Register, Slave
from hls_backends.vitis.flows import Flow
from hls_backends.vitis.layout import Layout
from hls_backends.vitis.shell import Port, lengths


def board_files(flow: Flow, layout: Layout) -> dict[str, str]:
    files = driver_files(_manifest(layout), from_hls=True) if flow.has_drivers else {}
    return files | ({"block_design.tcl": _block_design(flow, layout)} if flow.has_overlay else {})


def _block_design(flow: Flow, layout: Layout) -> str:
    engines = [
        Engine(engine_of(name), name, "s2mm" if port.written else "mm2s", port.bus_bits)
        for port, name in zip(layout.shell.ports, layout.port_names, strict=False)
        if port.kind == "axis"
    ]
    settings, masters = flow.settings, [f"m_axi_{bundle}" for bundle in layout.shell.masters]
    command = "make unified" if settings.unified else "make hls"
    package = Package(flow.top, "xilinx.com:hls", f"{flow.solution}/impl/ip", command, masters, engines)
    return block_design(package, settings.board.part, settings.megahertz)


def _manifest(layout: Layout) -> Manifest:
    """As much as the drivers need. Only the HLS tool knows the pins."""
    shell, settings, places = layout.shell, layout.settings, layout.shell.places
    arguments = (
        _argument(layout.design.top, position, port, name, places.get(port.param))
        for position, (port, name) in enumerate(zip(shell.ports, layout.port_names, strict=False))
        if not isinstance(port.param, Stream)
    )
    slave = Slave(
        "s_axi_control",
        (first_free(places.values()) - 1).bit_length(),
        places[shell.status.param].offset if shell.status else 0,
        "interrupt" if settings.has_start else None,
    )
    return Manifest(
        layout.name,
        settings.board.name,
        settings.megahertz,
        (),
        tuple(arguments),
        control="s_axilite" if settings.has_start else "none",
        free_running=layout.free_running or not settings.has_start,
        slave=slave,
    )


def _argument(top: Function, position: int, port: Port, name: str, place: Place | None) -> Argument:
    param = port.param
    argument = Argument(
        name,
        "parameter" if position < len(top.params) else "result",
        str(param.dtype),
        param.dtype.bits,
        (),
        interface=port.kind,
        written=port.written,
        item_bytes=item_bytes(param.dtype) if port.kind == "axis" else port.stride,
        register=Register(place.offset, place.words) if place else None,
    )
    if (given := port.register) and place:
        # The word after a live register's value is its count, and that after a status is the tool's.
        value = Place(place.offset, words_for(given.dtype.bits))
        return replace(
            argument,
            dtype=f"{given.item}{list(given.block) or ''}",
            width=given.dtype.bits,
            register=Register(value.offset, value.words, value.handshake),
        )
    if isinstance(param, Buffer):
        sizes = tuple((dim, expr_text(size)) for dim, size in param.dynamic)
        return replace(argument, shape=param.shape, extents=sizes)
    if param in (*top.extents, *lengths(top)):
        return replace(argument, name=param.name, role="extent", maximum=Var(param).hi)
    return argument
