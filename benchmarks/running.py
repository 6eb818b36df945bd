"""The speed of the CPU target's code, beside the same loops from g++."""

import ctypes
import re
import statistics
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import allo_like as allo
from allo_like.designs import catalog
from allo_like.designs.example import Example
from benchmarks.bench import Bench, Row, label, print_table
from benchmarks.clock import seconds
from hls_backends import tools

_FLAGS = ["-O3", "-march=native", "-ffp-contract=off", "-D__SYNTHESIS__", "-shared", "-fPIC"]
_GEMMS = [(1024, 1024, 1024), (300, 700, 450)]
#: Calls in each repeat, so that a short one is timed often enough.
_CALLS = 5


def _baseline(bench: Bench, s: allo.Schedule) -> Callable[[list[Any]], object]:
    """The kernel as the HLS target writes it, with `__restrict` on each array. It takes raw arguments."""
    code = str(s.build(target="vhls"))
    head = re.search(rf"void ({s.top_func_name}\w*)\((.*?)\) {{", code, re.DOTALL)
    assert head
    params = re.sub(r"(\w+)\[\d+\]", r"(*__restrict \1)", head[2])
    source, library = (bench.scratch / f"baseline{len(code)}_{id(s)}.{suffix}" for suffix in ("cpp", "so"))
    source.write_text(code.replace(head[0], f'extern "C" void baseline({params}) {{'))
    tools.run([tools.require("g++"), *_FLAGS, source, "-o", library])
    function = ctypes.CDLL(str(library)).baseline
    return lambda values: function(
        *(v.ctypes if v.ndim else ctypes.c_float(v.view(np.float32)) for v in values)
    )


def _compared(bench: Bench, example: Example, s: allo.Schedule) -> tuple[float, float, float]:
    """Seconds to compile, to run, and for g++'s code to run. Each call gets the same inputs."""
    built: list[Any] = []
    compiling = seconds(bench.clock, lambda: built.append(s.build()))
    module, times, outputs = built[0], [], []
    given = module.bind(*example.inputs()).values
    for run in (module.run, _baseline(bench, s)):
        values, samples = [value.copy() for value in given], []
        for _ in range(_CALLS * bench.repeats):
            for value, first in zip(values, given, strict=True):
                value[...] = first
            samples.append(seconds(bench.clock, lambda: run(values)))  # noqa: B023
        times.append(statistics.median(samples))
        outputs.append(values)
    # The C++ calls the C library's `exp`, whose last bit may differ.
    if "exp(" not in s.loops_text:
        np.testing.assert_equal(outputs[0], outputs[1])
    return compiling, times[0], times[1]


def polybench(bench: Bench) -> None:
    ratios: list[float] = []

    def rows() -> Iterator[Row]:
        for name in catalog.POLYBENCH:
            example = catalog.load(name, "medium")
            compiling, ours, theirs = _compared(bench, example, allo.customize(example.kernel))
            ratios.append(theirs / ours)
            yield f"`{name.partition('.')[2]}`", compiling, 1000 * ours, 1000 * theirs, ratios[-1]
        yield "Geometric mean", "", "", "", statistics.geometric_mean(ratios)

    print_table(["Kernel", "Compile, s", "Run, ms", "g++, ms", "Times faster"], rows())


def cpu(bench: Bench) -> None:
    def rows() -> Iterator[Row]:
        for size in _GEMMS:
            example = catalog.load("gemm", size)
            A, B = example.inputs()
            numpy = bench.median(lambda: A @ B)  # noqa: B023
            for form, s in (("plain", allo.customize(example.kernel)), ("scheduled", example.schedule())):
                yield f"{label('gemm', size)}, {form}", *_compared(bench, example, s), numpy

    print_table(["Design", "Compile", "Run", "g++", "NumPy"], rows())
