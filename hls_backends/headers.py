"""Finds the headers of the ap classes."""

from __future__ import annotations

import importlib.util
import os
import shutil
from pathlib import Path

from allo_like.errors import MissingExtraError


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


def missing_headers(user: str, header: str) -> MissingExtraError:
    return MissingExtraError(
        f"{user} needs {header}, and there is no Vitis here",
        remedy='run `pip install "allo-like[csim]"` for the open headers',
    )
