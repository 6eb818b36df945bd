"""Cycles, area and clock. They do not depend on the machine."""

import math
from collections.abc import Iterator
from typing import Any

from allo_like.designs import catalog
from benchmarks.bench import Bench, Row, Size, label, print_table

_ARRAY_SIZES = [(1, 1, 1), (4, 4, 4), (8, 8, 8), (7, 3, 5), (2, 3, 300), (16, 16, 64)]
#: Each design, and the least number of steps that its datapath needs.
_CYCLES: list[tuple[str, tuple[int, ...], int]] = [
    *(
        (name, size, sum(size) - 2)
        for name in ("systolic_gemm", "systolic_explicit_gemm")
        for size in _ARRAY_SIZES
    ),
    ("systolic_min_plus", (5, 9, 33), 5 + 9 + 33 - 2),
    *(
        (name, size, math.prod(size))
        for name in ("gemm_int", "gemm_int_scalar")
        for size in [(32, 32, 32), (8, 8, 8), (19, 23, 5)]
    ),
    ("fir", (4096, 32), 4096),
    ("fir", (1000, 7), 1000),
]
_PLACED_HEADER = ["Design", "LUT", "FF", "DSP", "BRAM", "MHz", "Seed"]
_PLACED = [
    ("systolic_gemm", (4, 4, 4)),
    ("systolic_explicit_gemm", (4, 4, 4)),
    ("systolic_min_plus", (3, 5, 20)),
    ("gemm_int", (32, 32, 32)),
    ("gemm_int_scalar", (32, 32, 32)),
    ("fir", (4096, 32)),
]


def verified(name: str, size: tuple[int, ...]) -> Any:
    """The design as Verilog, after one call that matched NumPy."""
    example = catalog.load(name, size)
    hw = example.schedule().build(target="verilog")
    example.check(hw)
    return hw


def cycles(bench: Bench) -> None:
    def rows() -> Iterator[Row]:
        for name, size, steps in _CYCLES:
            counted = verified(name, size).cycles
            yield label(name, size), counted, steps, counted - steps

    print_table(["Design", "Cycles", "Steps", "Overhead"], rows())


def _placed(name: str, size: Size, hw: Any) -> Row:
    placed = hw.synthesize(place=True)
    return (
        label(name, size),
        placed.lut,
        placed.ff,
        placed.dsp,
        placed.bram,
        int(placed.fmax_mhz),
        placed.seed,
    )


def area(bench: Bench) -> None:
    print_table(_PLACED_HEADER, (_placed(name, size, verified(name, size)) for name, size in _PLACED))


def closure(bench: Bench) -> None:
    def row(name: str) -> Row:
        hw: Any = catalog.load(name, "medium").schedule().build(target="verilog")
        if hw.synthesize().fits:
            return _placed(name, "medium", hw)
        return _placed(name, "small", catalog.load(name, "small").schedule().build(target="verilog"))

    print_table(_PLACED_HEADER, map(row, catalog.NAMES))
