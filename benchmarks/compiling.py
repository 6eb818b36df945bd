"""How long the compiler takes, each time in a fresh process."""

from collections.abc import Iterator

from benchmarks.bench import Bench, Row, Size, label, print_table
from benchmarks.growing import FAMILIES

_DESIGNS: list[tuple[str, Size]] = [
    ("systolic_explicit_gemm", (4, 4, 4)),
    ("systolic_explicit_gemm", (16, 16, 16)),
    ("systolic_explicit_gemm", (32, 32, 32)),
    ("systolic_explicit_sad", (5, 23, 100)),
    ("systolic_gemm", (4, 4, 4)),
    ("systolic_gemm", (32, 32, 32)),
    ("gemm", (1024, 1024, 1024)),
    ("fir", (4096, 32)),
    ("polybench.three_mm", "medium"),
    ("irregular.aes", "medium"),
]
_TARGETS = {"HLS": "vitis_hls", "Verilog": "verilog", "CPU": "llvm"}


def imports(bench: Bench) -> None:
    rows = ((f"`import {name}`", *bench.job("import", name)) for name in ("allo_like", "numpy"))
    print_table(["Statement", "Seconds"], rows)


def builds(bench: Bench) -> None:
    rows = (
        [
            label(name, size),
            *(time for target in _TARGETS.values() for time in bench.job("build", name, size, target)),
        ]
        for name, size in _DESIGNS
    )
    print_table(["Design", *(column for title in _TARGETS for column in (title, "again"))], rows)


def scaling(bench: Bench) -> None:
    def rows() -> Iterator[Row]:
        for name, family in FAMILIES.items():
            usual, large = (bench.job("grow", name, family.usual * factor) for factor in (1, 10))
            yield f"{name}: {family.usual}", *usual
            yield str(family.usual * 10), *large
            yield "ratio", *(f"{b / a:.1f}" if a else "" for a, b in zip(usual, large, strict=True))

    print_table(["Design", "Customize", "Schedule", "HLS", "CPU", "Verilog", "MB"], rows())
