"""The Vivado block design that makes a PYNQ overlay of one packaged kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from allo_like.ir.names import identifier
from hls_backends.rendering import render

#: The high-performance ports that both families of Zynq have into their memory.
_MEMORY_PORTS = 4
#: How the names of their parts begin.
_ZYNQ_7000, _ZYNQ_ULTRASCALE = ("xc7z",), ("xczu", "xck2")


def engine_of(argument: str) -> str:
    """The cell of an array's DMA, by which the driver finds it."""
    return f"dma_{identifier(argument)}"


@dataclass(frozen=True)
class Engine:
    """The AXI DMA that carries one array to or from its stream."""

    cell: str
    port: str
    #: "mm2s" for an input, "s2mm" for an output.
    side: str
    bits: int


@dataclass(frozen=True)
class Package:
    """A kernel as IP."""

    top: str
    #: The vendor and the library of its name, as in "xilinx.com:hls".
    origin: str
    #: The folder that it is in, and the command that puts it there.
    folder: str
    command: str
    masters: Sequence[str]
    engines: Sequence[Engine]


def is_zynq(part: str) -> bool:
    return part.startswith(_ZYNQ_7000 + _ZYNQ_ULTRASCALE)


def block_design(package: Package, part: str, megahertz: float) -> str:
    masters = [f"{package.top}_0/{master}" for master in package.masters]
    masters += [f"{engine.cell}/M_AXI_{engine.side.upper()}" for engine in package.engines]
    return render(
        "board/block_design.tcl.j2",
        package=package,
        part=part,
        zynq=part.startswith(_ZYNQ_7000),
        megahertz=megahertz,
        lanes=[masters[first::_MEMORY_PORTS] for first in range(min(len(masters), _MEMORY_PORTS))],
    )
