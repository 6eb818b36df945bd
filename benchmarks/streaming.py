"""Free-running designs: samples a cycle, area, and the speed of a simulated stream beside NumPy."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from allo_like.designs import catalog
from benchmarks.bench import Bench, Row, label, print_table

_FILTERS = [(8, 2, 6, 3), (32, 4, 32, 2)]
_AXI = {"interface": "axi", "control": "none"}


def streaming(bench: Bench) -> None:
    def rows() -> Iterator[Row]:
        for filters in _FILTERS:
            example = catalog.load("decimator", (16384, *filters))
            hw = example.schedule().build(target="verilog", configs=_AXI)
            example.check(hw)
            # Routing the larger one takes many minutes.
            area = hw.synthesize(place=filters == _FILTERS[0])
            clock = round(area.fmax_mhz) if filters == _FILTERS[0] else "not placed"
            samples = len(example.inputs()[0])
            yield label("decimator", filters), samples, hw.cycles, area.lut, area.ff, area.dsp, clock

    print_table(["Design", "Samples", "Cycles", "LUT", "FF", "DSP", "MHz"], rows())


def stream_speed(bench: Bench) -> None:
    def row(samples: int) -> Row:
        example = catalog.load("decimator", (samples, *_FILTERS[-1]))
        s, inputs = example.schedule(), example.inputs()
        modules = [s.build(), s.build("vitis_hls", "csim"), s.build("verilog")]
        for module in modules:
            example.check(module)
        wide = [np.asarray(value, np.int64) for value in inputs]
        calls = [*(partial(module, *inputs) for module in modules), partial(example.reference, *wide)]
        return len(inputs[0]), *(len(inputs[0]) / bench.median(call) / 1e6 for call in calls)

    print_table(["Samples a call", "CPU", "C++", "Verilator", "NumPy"], map(row, (1_000, 1_000_000)))
