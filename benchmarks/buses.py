"""Designs behind AXI masters, with 64 cycles of read latency, beside the same designs on RAM ports."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import allo_like as allo
from benchmarks.bench import Bench, Row, print_table

_AXI = {"interface": "axi", "read_latency": 64}
_ADD = """
def add(A: int32[N], B: int32[N], C: int32[N]):
    for i in range(N):
        C[i] = A[i] + B[i]
"""
_ROW_SUMS = """
def row_sums(starts: int32[ROWS + 1], values: int32[1 << 20], totals: int32[ROWS]):
    for row in range(ROWS):
        total: int32 = 0
        for k in range(starts[row], starts[row + 1]):
            total += values[k]
        totals[row] = total
"""


def on_chip_bytes(hw: Any) -> int:
    """Of every RAM, register array and FIFO, those of lock step and of the masters included."""
    report = hw.report
    bits = sum(m.banks * m.words * m.width for m in report.memories if m.kind != "port")
    bits += sum(fifo.depth * fifo.width for fifo in hw.manifest.fifos)
    return int(bits + sum(link.peak * link.width for link in hw.rtl.links)) // 8


def _product(hw: Any, M: int, N: int, K: int, requantises: bool) -> int:
    rng = np.random.default_rng(0)
    A, B = rng.integers(-128, 128, (M, K)), rng.integers(-128, 128, (K, N))
    expected, C = A @ B, np.zeros((M, N), np.int32)
    if requantises:
        extra = (rng.integers(-9999, 9999, N), *allo.library.multipliers(rng.uniform(1e-4, 2e-3, N)), -5)
        expected = allo.library.requantized(expected, *extra, allo.ir.types.int8)
    hw(A, B, C, *(extra if requantises else ()))
    np.testing.assert_array_equal(C, expected)
    return int(hw.cycles)


def products(bench: Bench) -> None:
    def rows() -> Iterator[Row]:
        sized = allo.Dim(256, name="M"), allo.Dim(256, name="N"), allo.Dim(256, name="K")
        designs: list[tuple[str, tuple[Any, Any, Any], list[tuple[int, int, int]]]] = [
            ("int32 result", (256, 256, 256), [(256, 256, 256)]),
            ("int32 result", (100, 330, 500), [(100, 330, 500)]),
            ("requantised, one netlist", sized, [(1, 1, 1), (37, 53, 129), (256, 256, 256)]),
        ]
        for name, sizes, shapes in designs:
            requantises = sizes is sized
            s = allo.library.systolic_gemm(
                *sizes, epilogue=allo.library.requantizer() if requantises else None
            )
            rams, masters = (s.build(target="verilog", configs=configs) for configs in (None, _AXI))
            for M, N, K in shapes:
                floor, cycles = (_product(hw, M, N, K, requantises) for hw in (rams, masters))
                busy = f"{M * N * K / (256 * cycles):.1%}"
                yield f"{M}x{N}x{K}, {name}", floor, cycles, busy, on_chip_bytes(masters) / 1024

    print_table(
        ["int8 product on 16x16", "Cycles on RAMs", "Cycles on AXI", "Utilisation", "KiB on chip"], rows()
    )


def vector_adds(bench: Bench) -> None:
    def rows() -> Iterator[Row]:
        for length, lanes in ((65536, 1), (65536, 16), (1001, 4), (1_000_003, 16)):
            s = allo.customize(_ADD, global_vars={"N": length})
            s.unroll("i", lanes)
            hw: Any = s.build(target="verilog", configs={**_AXI, "device": "u280"})
            A, B, C = np.arange(length), np.arange(length) * 3, np.zeros(length, np.int32)
            hw(A, B, C)
            np.testing.assert_array_equal(C, A + B)
            beats = min(traffic.read_beats + traffic.write_beats for traffic in hw.traffic.values())
            area = hw.synthesize()
            yield (
                f"{length:,} int32, {32 * lanes} bits",
                beats,
                hw.cycles,
                f"{beats / hw.cycles:.3f}",
                area.lut,
                area.bram,
            )

    print_table(["Vector add", "Beats a bus", "Cycles", "Beats a cycle", "LUT", "BRAM"], rows())


def sparse_rows(bench: Bench) -> None:
    def rows() -> Iterator[Row]:
        count, values = 100, np.arange(1 << 20, dtype=np.int32) % 1000
        s = allo.customize(_ROW_SUMS, global_vars={"ROWS": count})
        modules: list[Any] = [s.build(target="verilog", configs=configs) for configs in (None, _AXI)]
        for length in (4, 100, 10_000):
            starts = np.arange(count + 1) * length
            for hw in modules:
                hw(starts, values, totals := np.zeros(count, np.int32))
                np.testing.assert_array_equal(totals, values[: starts[-1]].reshape(count, length).sum(axis=1))
            yield f"{count} rows of {length:,}", *(hw.cycles for hw in modules)

    print_table(["Sums of sparse rows", "Cycles on RAMs", "Cycles on AXI"], rows())
