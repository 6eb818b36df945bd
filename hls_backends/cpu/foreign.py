"""Compiles a user's C++ function into a library that the JIT's code can call."""

from __future__ import annotations

import ctypes
from pathlib import Path

from allo_like.ir.external import CppFunction
from allo_like.mlir.types import item_bytes
from hls_backends import tools
from hls_backends.cache import cached
from hls_backends.headers import find_headers, missing_headers
from hls_backends.project import write_files
from hls_backends.rendering import render

_FLAGS = ("-std=c++14", "-ffp-contract=off", "-O1", "-w", "-shared", "-fPIC", "-Wl,--no-undefined")


def entry_point(cpp: CppFunction) -> ctypes.c_void_p:
    """Of a function that takes the table of `mlir.foreign.call_out`. Its library is never unloaded."""
    # Hidden symbols keep a function of the user's from resolving to one of the same name in libc.
    command = [tools.require("g++"), *_FLAGS, "-fvisibility=hidden"]
    if cpp.link_hls and cpp.vendor_headers:
        folder = find_headers()
        if folder is None:
            raise missing_headers(cpp.file, cpp.vendor_headers[0])
        command += ["-isystem", str(folder)]
    text = render("external/entry.cpp.j2", cpp=cpp, item_bytes=item_bytes)

    def build(folder: Path) -> None:
        write_files(folder, {"entry.cpp": text})
        finished = tools.run([*command, "entry.cpp", "-o", "entry.so"], cwd=folder, check=False)
        if finished.returncode:
            raise tools.failure(finished, f"compiling {cpp.file}")

    library = ctypes.CDLL(str(cached("ip", [*command, text], build) / "entry.so"))
    return ctypes.cast(library.allo_entry, ctypes.c_void_p)
