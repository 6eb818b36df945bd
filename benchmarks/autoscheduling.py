"""What `allo.autoschedule` reaches: cycles from Verilator, with results checked, and area from Yosys."""

from collections.abc import Iterator, Mapping
from typing import Any

import allo_like as allo
from allo_like.designs import catalog
from allo_like.designs.example import Example
from allo_like.ir.visit import loops_in
from allo_like.schedule.handles import bands_of
from benchmarks.bench import Bench, Row, print_table
from benchmarks.clock import seconds

#: At this clock no operator of the U280 has fewer stages than it needs for 100 MHz on the default device.
_CONFIGS = {"device": "u280", "frequency": 300}
#: Stream-HLS's cycles, DSPs and LUTs from Vitis 2023.2 on a U280, under each DSP budget.
_PUBLISHED = {
    220: {
        "gemm": (330_053, 194, "13k"),
        "two_mm": (378_254, 222, "16k"),
        "three_mm": (601_511, 227, "17k"),
        "atax": (15_855, 202, "17k"),
        "bicg": (8_033, 201, "13k"),
        "gesummv": (3_177, 218, "15k"),
        "mvt": (8_041, 202, "17k"),
    },
    2560: {
        "gemm": (24_051, 2_552, "151k"),
        "two_mm": (36_352, 1_942, "160k"),
        "three_mm": (49_092, 2_507, "160k"),
        "atax": (2_180, 1_502, "106k"),
        "bicg": (1_112, 1_501, "90k"),
        "gesummv": (673, 922, "76k"),
        "mvt": (667, 2_306, "198k"),
    },
}


def _searched(bench: Bench, example: Example, budget: Mapping[str, Any]) -> tuple[allo.Schedule, float]:
    found: list[allo.Schedule] = []
    time = seconds(bench.clock, lambda: found.append(allo.autoschedule(example.kernel, **_CONFIGS, **budget)))
    return found[0], time


def _simulated(example: Example, schedule: allo.Schedule) -> Any:
    hw: Any = schedule.build("verilog", configs=_CONFIGS)
    example.check(hw)
    return hw


def _pipelined(example: Example) -> allo.Schedule:
    schedule = allo.customize(example.kernel)
    for function in schedule.design.functions:
        for band, loops in bands_of(schedule.design, function).items():
            for name in (name for name, at in loops.items() if not loops_in(at.loop.body)):
                schedule.pipeline(schedule.get_loops(function)[band][name])
    return schedule


def _against_published(bench: Bench, dsp: int, lut: int) -> None:
    def rows() -> Iterator[Row]:
        for name, published in _PUBLISHED[dsp].items():
            example = catalog.load(f"polybench.{name}", "medium")
            schedule, time = _searched(bench, example, {"dsp": dsp, "lut": lut})
            hw, estimate = _simulated(example, schedule), schedule.cost_estimate
            assert estimate
            area = hw.synthesize(flatten=False)
            yield (
                name,
                hw.cycles,
                area.dsp,
                area.lut,
                area.bram,
                estimate.banks,
                estimate.lut,
                time,
                *published,
            )

    ours = ["Cycles", "DSP", "LUT", "BRAM", "Banks", "Estimated LUT", "Search, s"]
    print_table(["Kernel", *ours, "Stream-HLS: cycles", "DSP", "LUT"], rows())


def small_share(bench: Bench) -> None:
    _against_published(bench, 220, 32_000)


def large_share(bench: Bench) -> None:
    _against_published(bench, 2560, 370_000)


def suite(bench: Bench) -> None:
    def rows() -> Iterator[Row]:
        for name in catalog.POLYBENCH + catalog.IRREGULAR:
            example = catalog.load(name, "small")
            schedule, time = _searched(bench, example, {"dsp": 32, "lut": 12_000})
            plain, found = (_simulated(example, each).cycles for each in (_pipelined(example), schedule))
            assert schedule.cost_estimate
            yield name, plain, found, schedule.cost_estimate.cycles or "-", time

    print_table(["Design", "Innermost loops pipelined", "Autoscheduled", "Estimated", "Search, s"], rows())
