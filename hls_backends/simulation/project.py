"""The files of a Verilog project."""

from __future__ import annotations

import json
import math

from hls_backends.board import board_files
from hls_backends.manifest import Rtl
from hls_backends.simulation.bench import model_files, render_bench
from hls_backends.simulation.calls import Call


def project_files(rtl: Rtl, call: Call) -> dict[str, str]:
    """All but the test vectors, by path."""
    arrays = call.arrays
    is_fixed = not any(array.is_stream or array.is_dynamic for array in arrays)
    sizes = [math.prod(array.argument.shape) * array.item_bytes for array in arrays]
    (main,) = render_bench(rtl, "main.cpp", plan=call.plan(sizes) if is_fixed else None).values()
    manifest = json.dumps(rtl.manifest, default=vars, indent=1) + "\n"
    board = {f"board/{name}": text for name, text in board_files(rtl.manifest).items()}
    return model_files(rtl) | board | {"sim/main.cpp": main, "manifest.json": manifest}
