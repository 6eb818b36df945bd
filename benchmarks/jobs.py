"""Work that is timed inside a fresh process: `python -m benchmarks.jobs CLOCK JOB ARGUMENTS_AS_JSON`."""

import importlib
import json
import sys
import tempfile
from collections.abc import Callable
from typing import Any

from benchmarks.clock import seconds


def import_module(clock: str, name: str) -> list[float]:
    return [seconds(clock, lambda: importlib.import_module(name))]


def build(clock: str, name: str, size: str | list[int], target: str) -> list[float]:
    """Customizes, schedules and builds twice. The first time includes the imports that the package defers."""
    from allo_like.designs import catalog

    example = catalog.load(name, size if isinstance(size, str) else tuple(size))

    def once() -> None:
        with tempfile.TemporaryDirectory() as folder:
            options: dict[str, dict[str, Any]] = {
                "llvm": {},
                "vitis_hls": {"mode": "csyn", "project": folder},
                "verilog": {"project": folder},
            }
            example.schedule().build(target=target, **options[target])

    return [seconds(clock, once), seconds(clock, once)]


JOBS: dict[str, Callable[..., list[float]]] = {"import": import_module, "build": build}

if __name__ == "__main__":
    print(json.dumps(JOBS[sys.argv[2]](sys.argv[1], *json.loads(sys.argv[3]))))
