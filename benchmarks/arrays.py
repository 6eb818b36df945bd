"""`allo.library.systolic_gemm`: utilisation, area and clock, and the time to build and simulate it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import allo_like as allo
from allo_like.ir.types import float32
from benchmarks.bench import Bench, Row, print_table
from hls_backends.synthesis.flow import time_clocks

Options = dict[str, Any]
_WEIGHT: Options = {"stationary": "weight"}
_PACKED: Options = {"dsp_packing": True}
_FLOAT: Options = {"dtype": float32, "acc": float32}
#: M, N, K, rows and columns.
Shape = tuple[int, int, int, int, int]
_LARGE: Shape = (512, 768, 3072, 16, 16)
_RUNS: list[tuple[Shape, Options]] = [
    ((8, 8, 8, 8, 8), {}),
    *(
        (shape, kind)
        for shape in [(64, 64, 64, 16, 16), (37, 53, 129, 6, 10), _LARGE]
        for kind in ({}, _WEIGHT)
    ),
    (_LARGE, _PACKED),
    (_LARGE, _PACKED | _WEIGHT),
    ((128, 128, 128, 8, 8), _FLOAT),
    ((128, 128, 128, 8, 8), _FLOAT | _WEIGHT),
]


def _label(shape: Shape, options: Options) -> str:
    M, N, K, rows, cols = shape
    kind = [
        str(options.get("dtype", "int8")),
        options.get("stationary", "output"),
        *["packed"] * ("dsp_packing" in options),
    ]
    return f"{M}x{N}x{K} on {rows}x{cols}, {', '.join(kind)}"


def _check(module: Any, shape: Shape, options: Options) -> None:
    M, N, K, _, _ = shape
    rng = np.random.default_rng(0)
    # Small whole numbers keep float sums exact in any order.
    limit, kinds = (8, (np.float32, np.float32)) if "dtype" in options else (128, (np.int8, np.int32))
    A, B = (rng.integers(-limit, limit, size).astype(kinds[0]) for size in ((M, K), (K, N)))
    C = np.ones((M, N), kinds[1])
    module(A, B, C)
    np.testing.assert_array_equal(C, A.astype(np.float64) @ B.astype(np.float64))


def utilisation(bench: Bench) -> None:
    def rows() -> Iterator[Row]:
        for shape, options in _RUNS:
            M, N, K, height, width = shape
            hw: Any = allo.library.systolic_gemm(*shape, **options).build(target="verilog")
            _check(hw, shape, options)
            yield _label(shape, options), hw.cycles, f"{M * N * K / (height * width * hw.cycles):.3%}"

    print_table(["Product", "Cycles", "Utilisation"], rows())


def array_area(bench: Bench) -> None:
    def rows() -> Iterator[Row]:
        for options in ({}, _WEIGHT, _PACKED):
            hw: Any = allo.library.systolic_gemm(*_LARGE, **options).build(
                target="verilog", configs={"device": "u280"}
            )
            area = hw.synthesize()
            yield _label(_LARGE, options), area.dsp, area.lut / 256, area.ff / 256

    print_table(["Design", "DSP", "LUT a PE", "FF a PE"], rows())


def array_clock(bench: Bench) -> None:
    def rows() -> Iterator[Row]:
        plain = (Path(__file__).parent / "baselines" / "plain_array.v").read_text()
        (floor,) = time_clocks({"plain_array.v": plain}, "plain_array", 100).values()
        yield "`baselines/plain_array.v`", floor.fmax_mhz
        hw: Any = allo.library.systolic_gemm(64, 64, 64, 8, 8).build(target="verilog")
        yield _label((64, 64, 64, 8, 8), {}), hw.synthesize(place=True).fmax_mhz

    print_table(["Design", "MHz"], rows())


def array_tools(bench: Bench) -> None:
    small: Shape = (64, 64, 64, 16, 16)

    def build(shape: Shape, target: str, **arguments: Any) -> float:
        return bench.median(lambda: allo.library.systolic_gemm(*shape).build(target, **arguments))

    def rows() -> Iterator[Row]:
        for shape in (small, (100, 90, 70, 12, 20)):
            yield f"Build the simulator, {_label(shape, {})}", build(shape, "simulator")
            simulator = allo.library.systolic_gemm(*shape).build("simulator")
            yield "Run it, and check it", bench.median(partial(_check, simulator, shape, {}))
        large: Shape = (256, 256, 256, 64, 64)
        yield (
            f"Write the HLS project, {_label(large, {})}",
            build(large, "vitis_hls", mode="csyn", project=bench.scratch / "hls"),
        )
        yield "Write the Verilog project", build(large, "verilog", project=bench.scratch / "rtl")

    print_table(["Work", "Seconds"], rows())
