"""The files that put a kernel on a PYNQ board: its block design and its driver."""

from __future__ import annotations

from dataclasses import replace

from allo_like.ir.expr import Var
from allo_like.ir.interface import first_free, item_bytes
from allo_like.ir.printer import expr_text
from allo_like.ir.stmt import extent
from allo_like.ir.symbols import Buffer
from hls_backends.board import pynq_driver
from hls_backends.board.overlay import Engine, Package, block_design, engine_of
from hls_backends.manifest import Argument, Manifest, Register, Slave
from hls_backends.vitis.flows import Flow
from hls_backends.vitis.layout import Layout
from hls_backends.vitis.ports import lengths


def overlay_files(flow: Flow, layout: Layout) -> dict[str, str]:
    engines = [
        Engine(engine_of(name), name, "s2mm" if port.written else "mm2s", port.bus_bits)
        for port, name in zip(layout.shell.ports, layout.port_names, strict=True)
        if port.kind == "axis"
    ]
    settings, masters = flow.settings, [f"m_axi_{bundle}" for bundle in layout.shell.masters]
    command = "make unified" if settings.unified else "make hls"
    package = Package(flow.top, "xilinx.com:hls", f"{flow.solution}/impl/ip", command, masters, engines)
    design = block_design(package, settings.board.part, settings.megahertz)
    return {"block_design.tcl": design, f"{flow.top}_pynq.py": pynq_driver(_manifest(layout))}


def _manifest(layout: Layout) -> Manifest:
    """As much as the driver needs. Only the HLS tool knows the pins."""
    ports, top, settings = layout.shell.ports, layout.design.top, layout.settings
    places = layout.shell.places
    extents = {*top.extents, *lengths(top)}
    arguments = []
    for position, (port, name) in enumerate(zip(ports, layout.port_names, strict=True)):
        param, place = port.param, places.get(port.param)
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
        if isinstance(param, Buffer):
            sizes = tuple((dim, expr_text(extent(param, dim))) for dim, _ in param.dynamic)
            argument = replace(argument, shape=param.shape, extents=sizes)
        elif param in extents:
            argument = replace(argument, name=param.name, role="extent", maximum=Var(param).hi)
        arguments.append(argument)
    slave = Slave("s_axi_control", (first_free(places.values()) - 1).bit_length(), 0, "interrupt")
    return Manifest(
        layout.name,
        settings.board.name,
        settings.megahertz,
        (),
        tuple(arguments),
        control="s_axilite",
        slave=slave,
    )
