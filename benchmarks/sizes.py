"""What it costs to set sizes at run time, beside the same kernel with constants; and the video design."""

from collections.abc import Iterator
from functools import partial
from typing import Any, no_type_check

import numpy as np

import allo_like as allo
from allo_like.designs import video
from allo_like.ir.types import int32, uint8, uint12
from benchmarks.bench import Bench, Row, print_table

_MOST = (1080, 1920)
_SHAPES = [(37, 53), _MOST]


def _box(H: Any, W: Any) -> allo.Schedule:
    @no_type_check
    def box(A: uint8[H, W], B: uint12[H - 2, W - 2]):
        for y, x in allo.grid(H - 2, W - 2):
            total: int32 = 0
            for r, c in allo.reduction(3, 3):
                total += A[y + r, x + c]
            B[y, x] = total

    return allo.customize(box)


def _in_hardware(H: Any, W: Any) -> Any:
    s = _box(H, W)
    s.reuse_at(s.reuse_at(s.A, "y"), "x")
    s.pipeline("x")
    return s.build("verilog")


def _arguments(shape: tuple[int, int]) -> tuple[Any, Any]:
    return np.ones(shape, np.uint8), np.zeros((shape[0] - 2, shape[1] - 2), np.uint16)


def _area(hw: Any) -> Row:
    placed = hw.synthesize(place=True)
    return placed.lut, placed.ff, placed.bram, round(placed.fmax_mhz)


def sizes(bench: Bench) -> None:
    def cycles(hw: Any, shape: tuple[int, int]) -> int:
        hw(*_arguments(shape))
        return int(hw.cycles)

    def rows() -> Iterator[Row]:
        fixed = [_in_hardware(*shape) for shape in _SHAPES]
        yield "3x3 box, constants", *map(cycles, fixed, _SHAPES), *_area(fixed[-1])
        hw = _in_hardware(*map(allo.Dim, _MOST))
        yield "3x3 box, `Dim`s", *(cycles(hw, shape) for shape in _SHAPES), *_area(hw)
        hw, counts = video.schedule().build("verilog", configs={"interface": "axi"}), []
        for shape in _SHAPES:
            video.check(hw, *shape)
            counts.append(hw.cycles)
        yield "`video`, with AXI", *counts, *_area(hw)

    print_table(["Design", "Cycles, 37x53", "Cycles, 1080x1920", "LUT", "FF", "BRAM", "MHz"], rows())


def size_speed(bench: Bench) -> None:
    sized = _box(*map(allo.Dim, _MOST)).build()

    def row(shape: tuple[int, int]) -> Row:
        calls = [partial(module, *_arguments(shape)) for module in (_box(*shape).build(), sized)]
        for call in calls:
            call()
        return "x".join(map(str, shape)), *(1e3 * bench.median(call) for call in calls)

    print_table(["Image", "Constants (ms)", "`Dim`s (ms)"], map(row, _SHAPES))
