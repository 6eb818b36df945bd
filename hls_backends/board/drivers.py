"""Drivers for a design's control slave: one in C that needs no operating system, and one for PYNQ."""

from __future__ import annotations

from dataclasses import dataclass

from allo_like.ir import interface
from allo_like.ir.names import Namer, identifier
from hls_backends.board.formats import Format, format_of, role_of
from hls_backends.board.overlay import engine_of
from hls_backends.manifest import FAULTS, Argument, Manifest
from hls_backends.rendering import comment, render

#: How often a driver reads a status that is not frozen. A counter's carry spoils one try; some never rest.
STATUS_TRIES = 4


@dataclass(frozen=True)
class _Entry:
    argument: Argument
    #: Unique, and fit to end a name in C.
    label: str
    role: str
    format: Format


def driver_files(manifest: Manifest, *, from_hls: bool = False) -> dict[str, str]:
    """The register map and the bare-metal driver, two C headers, and a module for PYNQ, by name.

    With `from_hls` the slave is the HLS tool's: a live register's handshake word is a count, and reading a
    status does not freeze its upper words.
    """
    namer, top = Namer(), identifier(manifest.top)
    values = {
        "manifest": manifest,
        "top": top,
        "entries": [_Entry(a, namer.fresh(a.name), role_of(a), format_of(a)) for a in manifest.arguments],
        "starts": manifest.control == "s_axilite",
        "from_hls": from_hls,
        "status_tries": STATUS_TRIES,
        "interface": interface,
        "faults": FAULTS,
        "comment": comment,
        "engine_of": engine_of,
        "literal": ascii,
    }
    return {
        f"{top}_{name}": render(f"board/{name}.j2", **values) for name in ("regs.h", "driver.h", "pynq.py")
    }
