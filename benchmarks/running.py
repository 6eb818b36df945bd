"""The speed of the CPU target's code, beside the same loops from g++ and beside NumPy."""

import ctypes

import numpy as np

from allo_like.designs import catalog
from benchmarks.bench import CHECKOUT, Bench, Row, label, print_table
from hls_backends import tools

_SIZES = [(1024, 1024, 1024), (300, 700, 450)]


def cpu(bench: Bench) -> None:
    def row(size: tuple[int, int, int]) -> Row:
        example = catalog.load("gemm", size)
        module, (A, B) = example.schedule().build(), example.inputs()
        library = bench.scratch / "gemm_{}_{}_{}.so".format(*size)
        flags = ["-O3", "-march=native", "-ffp-contract=off", "-shared", "-fPIC"]
        flags += [f"-D{name}={value}" for name, value in zip("MNK", size, strict=True)]
        tools.run([tools.require("g++"), *flags, CHECKOUT / "benchmarks/baselines/gemm.cpp", "-o", library])
        baseline, C = ctypes.CDLL(str(library)).gemm, np.empty(size[:2], np.float32)
        contenders = [lambda: module(A, B), lambda: baseline(A.ctypes, B.ctypes, C.ctypes), lambda: A @ B]
        times = [bench.median(work, before=work) for work in contenders]
        np.testing.assert_array_equal(module(A, B), C)
        return [label("gemm", size), *times]

    print_table(["Design", "Seconds", "g++ -O3", "NumPy"], map(row, _SIZES))
