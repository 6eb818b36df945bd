"""Kernels for the tests of the loop and stage primitives."""

import numpy as np

import allo_like as allo
from allo_like.ir.types import float32, int16, int32

TARGETS = ["llvm", "vitis_hls", "verilog"]


def inputs(s, seed=0):
    rng = np.random.default_rng(seed)
    return [
        rng.uniform(-1, 1, p.shape).astype(np.float32)
        if p.dtype == float32
        else rng.integers(-99, 99, p.shape)
        for p in s.design.top.params
    ]


def agreed_cycles(s, targets=TARGETS):
    """Start to done, once the targets have agreed with the unscheduled kernel."""
    return allo.cosim(s, *inputs(s), targets=targets).cycles


def cycles(s):
    return agreed_cycles(s, ["verilog"])


def estimate(s):
    return s.build("verilog").report.estimated_cycles


def gemm(A: int16[8, 12], B: int16[12, 16]) -> int32[8, 16]:
    C: int32[8, 16] = 0
    for i, j in allo.grid(8, 16):
        for k in allo.reduction(12):
            C[i, j] += A[i, k] * B[k, j]
    return C


def scale(A: int32[10, 24], B: int32[10, 24]):
    for i, j in allo.grid(10, 24):
        B[i, j] = A[i, j] * 3 + i


def seidel(A: int32[10, 12]):
    for i in range(1, 9):
        for j in range(1, 11):
            A[i, j] = A[i - 1, j + 1] + A[i, j - 1]


def prefix(A: int32[16], B: int32[16]):
    for i in range(1, 16):
        B[i] = A[i - 1] * 2
        A[i] = B[i] + 1


def dot(a: float32[4096], b: float32[4096]) -> float32:
    total: float32 = 0
    for k in allo.reduction(4096):
        total += a[k] * b[k]
    return total


def ordered_sum(a: float32[8, 8]) -> float32:
    total: float32 = 0
    for i in range(8):
        for k in range(8):
            total += a[i, k]
    return total


def two_stages(A: int32[12, 16]) -> int32[12, 16]:
    B: int32[12, 16]
    for i, j in allo.grid(12, 16, name="first"):
        B[i, j] = A[i, j] * 5
    C: int32[12, 16]
    for y, x in allo.grid(12, 16, name="second"):
        C[y, x] = B[y, x] + 1
    return C


def transposing(A: int32[4, 4]) -> int32[4, 4]:
    B: int32[4, 4]
    for i, j in allo.grid(4, 4, name="first"):
        B[i, j] = A[i, j] * 5
    C: int32[4, 4]
    for y, x in allo.grid(4, 4, name="second"):
        C[y, x] = B[x, y] + 1
    return C


def mirror(A: int32[32, 128], B: int32[32, 128]):
    for t in range(32):
        for j in range(128):
            B[t, j] = A[t, j] * A[t, 127 - j]
