"""Building C simulations with g++."""

from __future__ import annotations

from pathlib import Path

from hls_backends import tools
from hls_backends.cache import cached
from hls_backends.headers import find_headers, missing_headers
from hls_backends.project import write_files
from hls_backends.vitis.settings import EXACT_FLAGS
from hls_backends.vitis.sources import VENDOR_HEADERS, Sources

_FLAGS = (*EXACT_FLAGS, "-O1", "-pthread", "-w")


def _precompiled(command: list[str]) -> Path:
    """A header of the ap classes, whose parsing is most of the time that a small kernel takes to compile."""
    text = "".join(f"#include <{name}>\n" for name in ("algorithm", "memory", "vector", *VENDOR_HEADERS))

    def build(folder: Path) -> None:
        write_files(folder, {"ap_types.h": text})
        tools.run([*command, "-x", "c++-header", "ap_types.h"], cwd=folder)

    return cached("csim-headers", [*command, text], build) / "ap_types.h"


def executable(sources: Sources, files: dict[str, str]) -> Path:
    """`files` has `harness.cpp` and all that it includes."""
    command = [tools.require("g++"), *_FLAGS]
    if sources.vendor_headers:
        folder = find_headers()
        if folder is None:
            raise missing_headers("C simulation of this kernel", sources.vendor_headers[0])
        command += ["-isystem", str(folder)]

    def build(folder: Path) -> None:
        write_files(folder, files)
        # Wider numbers need a macro set before the headers are read.
        usual = "ap_int.h" in sources.vendor_headers and sources.widest <= 1024
        first = ["-include", str(_precompiled(command))] if usual else []
        tools.run([*command, *first, "harness.cpp", *sources.user_files, "-o", "csim"], cwd=folder)

    return cached("csim", [*command, *(part for file in files.items() for part in file)], build) / "csim"
