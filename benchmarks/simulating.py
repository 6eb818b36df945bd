"""From Python to a verified result, and the speed of simulation, beside Verilator alone."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import allo_like as allo
from allo_like.designs import catalog
from benchmarks.bench import CHECKOUT, Bench, Row, label, print_table, python
from benchmarks.hardware import verified
from hls_backends import tools
from hls_backends.cache import cache_root
from hls_backends.project import write_files
from hls_backends.simulation.verilator import find_verilator

_ARRAYS = [
    ("relayed", (4, 4, 4)),
    ("explicit", (4, 4, 4)),
    ("relayed", (7, 3, 50)),
    ("relayed", (16, 16, 64)),
]
_LONG_RUNS = [("gemm_int", (128, 128, 128)), ("systolic_gemm", (4, 4, 100_000)), ("fir", (1_000_000, 32))]
_BUS_RUNS = [("fir", (1_000, 8)), ("fir", (200_000, 8)), ("gemm_int", (64, 64, 64))]


def _build_bare(files: Mapping[str, str], top: str, folder: Path, level: str) -> Path:
    """A program that only clocks the design: Verilator, and then g++ on its model and its runtime."""
    verilator = find_verilator()
    shutil.rmtree(folder, ignore_errors=True)
    write_files(folder, files)
    options = ["--cc", "--prefix", "Vtop", "--top-module", top, "-Wno-fatal"]
    tools.run([verilator.program, *options, *files], folder, verilator.link_into(folder))
    sources = [path.name for path in sorted((folder / "obj_dir").glob("*.cpp"))]
    sources += ["verilated.cpp", "verilated_threads.cpp"]
    (folder / "model.h").write_text("".join(f'#include "{name}"\n' for name in sources))
    includes = ["-I.", "-Iobj_dir", "-Iverilator-root/include", "-Iverilator-root/include/vltstd"]
    main = CHECKOUT / "benchmarks/baselines/clock_loop.cpp"
    tools.run([tools.require("g++"), "-std=c++17", level, "-pthread", *includes, main, "-o", "bare"], folder)
    return folder / "bare"


def _remover(folder: Path) -> Callable[[], None]:
    return partial(shutil.rmtree, folder, ignore_errors=True)


def turnaround(bench: Bench) -> None:
    def row(form: str, size: tuple[int, ...]) -> Row:
        project = bench.scratch / "project"
        options = ["--form", form, "--size", *map(str, size), "--project", str(project)]
        main_job = partial(python, "-m", "allo_like.designs.systolic", *options)
        main_job()
        name = "systolic_gemm" if form == "relayed" else "systolic_explicit_gemm"
        hw = verified(name, size)
        return [
            label(name, size),
            bench.median(main_job, before=_remover(cache_root())),
            bench.median(main_job, before=_remover(cache_root() / "verilator-model")),
            bench.median(main_job),
            bench.median(
                lambda: tools.run([_build_bare(hw.rtl.files, hw.manifest.top, bench.scratch / "bare", "-O0")])
            ),
        ]

    header = ["Design", "Empty cache", "Runtime built", "Model cached", "Verilator alone"]
    print_table(header, (row(*array) for array in _ARRAYS))


def simulation(bench: Bench) -> None:
    def row(name: str, size: tuple[int, ...]) -> Row:
        hw, inputs = verified(name, size), catalog.load(name, size).inputs()
        bare = partial(tools.run, [_build_bare(hw.rtl.files, hw.manifest.top, bench.scratch / "bare", "-O2")])
        ours = hw.cycles / bench.median(lambda: hw(*inputs))
        theirs = int(bare().stdout) / bench.median(bare)
        return label(name, size), hw.cycles, ours / 1e6, theirs / 1e6

    header = ["Design", "Cycles", "Million cycles a second", "Verilator alone"]
    print_table(header, (row(*run) for run in _LONG_RUNS))


def array_simulation(bench: Bench) -> None:
    """The 16 x 16 arrays beside one with no memories, feeders or checks."""
    rng = np.random.default_rng(0)

    def operands(M: int, N: int, K: int) -> list[Any]:
        return [rng.integers(-128, 128, shape, np.int8) for shape in ((M, K), (K, N))]

    def row(name: str, schedule: allo.Schedule, inputs: list[Any]) -> Row:
        def cold() -> None:
            schedule.build("verilog")(*inputs)

        empty = bench.median(cold, before=_remover(cache_root()))
        warm = bench.median(cold, before=_remover(cache_root() / "verilator-model"))
        hw: Any = schedule.build("verilog")
        hw(*inputs)
        run = bench.median(partial(hw, *inputs))
        return name, hw.cycles / run / 1e6, empty - run, warm - run

    def rows() -> Iterator[Row]:
        files = {"plain_grid.v": (CHECKOUT / "benchmarks/baselines/plain_grid.v").read_text()}
        build = bench.median(partial(_build_bare, files, "plain_grid", bench.scratch / "bare", "-Os"))
        bare = partial(tools.run, [bench.scratch / "bare/bare"])
        yield "`baselines/plain_grid.v`", int(bare().stdout) / bench.median(bare) / 1e6, build, ""
        size = (16, 16, 200_000)
        yield row(
            label("systolic_gemm", size), catalog.load("systolic_gemm", size).schedule(), operands(*size)
        )
        tiled = allo.library.systolic_gemm(256, 256, 1024, 16, 16)
        inputs = [*operands(256, 256, 1024), np.zeros((256, 256), np.int32)]
        yield row("`library.systolic_gemm` 256x256x1024", tiled, inputs)

    print_table(["Design", "Million cycles a second", "Build, empty cache", "Runtime built"], rows())


def buses(bench: Bench) -> None:
    def row(name: str, size: tuple[int, ...]) -> Row:
        example, project = catalog.load(name, size), bench.scratch / "project"
        build, inputs = partial(example.schedule().build, "verilog"), example.inputs()
        speeds = []
        for configs in ({}, {"interface": "axi"}):
            hw: Any = build(configs=configs)
            example.check(hw)
            speeds.append(hw.cycles / bench.median(partial(hw, *inputs)) / 1e6)
        writes = [
            bench.median(
                partial(build, project=project, configs=configs | {"vectors": drawn}), _remover(project)
            )
            for drawn in (False, True)
        ]
        return [label(name, size), hw.cycles, *speeds, *writes]

    header = ["Design", "Cycles on AXI", "RAM ports", "AXI", "Build, no vectors", "With vectors"]
    print_table(header, (row(*run) for run in _BUS_RUNS))
