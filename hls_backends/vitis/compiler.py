"""Building C simulations with g++."""

from __future__ import annotations

import importlib.util
import os
import shutil
from pathlib import Path

from allo_like.errors import MissingExtraError
from hls_backends import tools
from hls_backends.cache import cached
from hls_backends.project import write_files
from hls_backends.vitis.sources import VENDOR_HEADERS, Sources

#: Results depend on these. Newer `hls::stream`s would wait for ever on an empty read.
EXACT_FLAGS = ("-std=c++14", "-ffp-contract=off", "-DALLOW_EMPTY_HLS_STREAM_READS")
_FLAGS = (*EXACT_FLAGS, "-O1", "-pthread", "-w")


def find_headers() -> Path | None:
    """The folder of `ap_int.h`: that of an installed Vitis, else the open one in hls4ml."""
    roots = [Path(root) for name in ("XILINX_HLS", "XILINX_VITIS") if (root := os.environ.get(name))]
    roots += [
        Path(tool).parent.parent for name in ("vitis_hls", "vivado_hls") if (tool := shutil.which(name))
    ]
    folders = [root / "include" for root in roots]
    # Importing hls4ml would take seconds.
    if (spec := importlib.util.find_spec("hls4ml")) and spec.origin:
        folders.append(Path(spec.origin).parent / "templates" / "vivado" / "ap_types")
    return next((folder for folder in folders if (folder / "ap_int.h").is_file()), None)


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
            raise MissingExtraError(
                f"C simulation of this kernel needs {sources.vendor_headers[0]}, and there is no Vitis here",
                remedy='run `pip install "allo-like[csim]"` for the open headers',
            )
        command += ["-isystem", str(folder)]

    def build(folder: Path) -> None:
        write_files(folder, files)
        # Wider numbers need a macro set before the headers are read.
        usual = "ap_int.h" in sources.vendor_headers and sources.widest <= 1024
        first = ["-include", str(_precompiled(command))] if usual else []
        tools.run([*command, *first, "harness.cpp", "-o", "csim"], cwd=folder)

    return cached("csim", [*command, *(part for file in files.items() for part in file)], build) / "csim"
