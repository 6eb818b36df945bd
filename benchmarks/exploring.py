"""A sweep of `allo.explore`: its search alone, then measured by one process and by all, then resumed."""

import os
import shutil
import sysconfig
from functools import partial
from pathlib import Path

from benchmarks.bench import Bench, Row, label, print_table
from hls_backends import tools
from hls_backends.cache import cache_root

#: With the DSP budget of the largest design.
_SWEEPS = [("gemm_int", (16, 16, 16), 24), ("polybench.gemm", (32, 32, 32), 40)]


def _forget() -> None:
    """Verilator's runtime stays."""
    for kind in ("measured", "verilator-model"):
        shutil.rmtree(cache_root() / kind, ignore_errors=True)


def _row(bench: Bench, name: str, size: tuple[int, ...], dsp: int) -> Row:
    program = str(Path(sysconfig.get_path("scripts"), "allo-like"))
    words = [
        program,
        "tune",
        name,
        "--size",
        ",".join(map(str, size)),
        "--device=u280",
        f"--dsp={dsp}",
        "--front",
    ]

    def tune(*options: str) -> object:
        return tools.run([*words, *options], bench.scratch)

    tune()
    searching = bench.median(partial(tune, "--no-simulate"))
    cold = [bench.median(partial(tune, f"--jobs={jobs}"), _forget) for jobs in (1, os.cpu_count() or 1)]
    return [label(name, size), searching, *cold, bench.median(tune)]


def sweeps(bench: Bench) -> None:
    header = ["Design", "Estimates alone", "One process", "A process a core", "Resumed"]
    print_table(header, (_row(bench, *sweep) for sweep in _SWEEPS))
