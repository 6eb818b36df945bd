"""The files that put a kernel on a PYNQ board: its block design and its driver."""

from __future__ import annotations

from dataclasses import dataclass

from hls_backends.rendering import render
from hls_backends.vitis.flows import Flow
from hls_backends.vitis.layout import Layout

#: The high-performance ports that both families of Zynq have into their memory.
_MEMORY_PORTS = 4


@dataclass(frozen=True)
class Engine:
    """The AXI DMA that carries one array to or from its stream."""

    cell: str
    port: str
    #: "mm2s" for an input, "s2mm" for an output.
    side: str
    bits: int


def overlay_files(flow: Flow, layout: Layout) -> dict[str, str]:
    engines = [
        Engine(f"dma_{name}", name, "s2mm" if port.written else "mm2s", port.bus_bits)
        for port, name in zip(layout.shell.ports, layout.port_names, strict=True)
        if port.kind == "axis"
    ]
    masters = [f"{flow.top}_0/m_axi_{bundle}" for bundle in layout.shell.masters]
    masters += [f"{engine.cell}/M_AXI_{engine.side.upper()}" for engine in engines]
    lanes = [masters[first::_MEMORY_PORTS] for first in range(min(len(masters), _MEMORY_PORTS))]
    design = render(
        "vitis/block_design.tcl.j2", flow=flow, settings=flow.settings, engines=engines, lanes=lanes
    )
    return {"block_design.tcl": design}
