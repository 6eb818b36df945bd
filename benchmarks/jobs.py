"""Work that is timed inside a fresh process: `python -m benchmarks.jobs CLOCK JOB ARGUMENTS_AS_JSON`."""

import importlib
import json
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.clock import seconds


def import_module(clock: str, name: str) -> list[float]:
    return [seconds(clock, lambda: importlib.import_module(name))]


def build(clock: str, name: str, size: str | list[int], target: str) -> list[float]:
    """Customizes, schedules and builds twice. The first time includes the imports that the package defers."""
    from allo_like.designs import catalog

    example = catalog.load(name, size if isinstance(size, str) else tuple(size))

    return [seconds(clock, lambda: _build(example.schedule(), target)) for _ in range(2)]


def _build(schedule: Any, target: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        options: dict[str, dict[str, Any]] = {
            "llvm": {},
            "vitis_hls": {"mode": "csyn", "project": folder},
            "verilog": {"project": folder},
        }
        schedule.build(target=target, **options[target])


def grow(clock: str, family: str, size: int) -> list[float]:
    """Seconds to customize, to schedule and to build each target, and then the megabytes that they added."""
    import allo_like as allo
    from allo_like.ir import types
    from benchmarks.growing import FAMILIES

    def phases(n: int) -> list[float]:
        text, made = FAMILIES[family].text(n), []
        names = {**vars(types), "allo": allo}
        return [
            seconds(clock, lambda: made.append(allo.customize(text, global_vars=names))),
            seconds(clock, lambda: FAMILIES[family].schedule(made[0], n)),
            *(
                seconds(clock, partial(_build, made[0], target))
                for target in ("vitis_hls", "llvm", "verilog")
            ),
        ]

    phases(4)  # For the imports that the package defers.
    before = _peak_megabytes()
    return [*phases(size), _peak_megabytes() - before]


def _peak_megabytes() -> float:
    # Not `ru_maxrss`, which starts from the parent's.
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


JOBS: dict[str, Callable[..., list[float]]] = {"import": import_module, "build": build, "grow": grow}

if __name__ == "__main__":
    print(json.dumps(JOBS[sys.argv[2]](sys.argv[1], *json.loads(sys.argv[3]))))
