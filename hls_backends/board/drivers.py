"""Drivers for a design's control slave: one in C that needs no operating system, and one for PYNQ."""

from __future__ import annotations

from dataclasses import dataclass

from allo_like.ir import interface
from allo_like.ir.names import Namer, identifier
from hls_backends.board.formats import Format, format_of, role_of
from hls_backends.board.overlay import engine_of
from hls_backends.manifest import FAULTS, Argument, Manifest
from hls_backends.rendering import comment, render


@dataclass(frozen=True)
class _Entry:
    argument: Argument
    #: Unique, and fit to end a name in C.
    label: str
    role: str
    format: Format


def _render(template: str, manifest: Manifest) -> str:
    namer = Namer()
    return render(
        f"board/{template}.j2",
        manifest=manifest,
        top=identifier(manifest.top),
        entries=[_Entry(a, namer.fresh(a.name), role_of(a), format_of(a)) for a in manifest.arguments],
        starts=manifest.control == "s_axilite",
        interface=interface,
        faults=FAULTS,
        comment=comment,
        engine_of=engine_of,
        literal=ascii,
    )


def driver_files(manifest: Manifest) -> dict[str, str]:
    """The register map and the bare-metal driver, two C headers, by name."""
    return {f"{identifier(manifest.top)}_{name}": _render(name, manifest) for name in ("regs.h", "driver.h")}


def pynq_driver(manifest: Manifest) -> str:
    """A module that needs only `pynq` and NumPy."""
    return _render("pynq.py", manifest)
