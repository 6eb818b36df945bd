"""Families of designs that grow in one respect. Each gives a kernel's text, and then schedules it."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import allo_like as allo


@dataclass(frozen=True)
class Family:
    usual: int
    text: Callable[[int], str]
    schedule: Callable[[allo.Schedule, int], object]


def _statements(n: int) -> str:
    """One body that mixes its locals, and reads and writes a wide row."""
    steps = "".join(
        f"        x{k + 1}: int32 = (x{k} ^ x{k // 2}) + A[i, j, {k}]\n        B[i, j, {k}] = x{k + 1}\n"
        for k in range(n // 2)
    )
    return (
        f"def mix(A: int32[16, 16, {n // 2}], B: int32[16, 16, {n // 2}]):\n"
        f"    for i, j in allo.grid(16, 16):\n        x0: int32 = i + j\n{steps}"
    )


def _schedule_statements(s: allo.Schedule, n: int) -> None:
    s.reorder("j", "i")
    s.pipeline("i")


def _loops(n: int) -> str:
    """Stencils that go back and forth between two arrays."""
    nests = "".join(
        f"    for i{k}, j{k} in allo.grid(30, 32):\n"
        f"        {new}[i{k}, j{k}] = {old}[i{k}, j{k}] + {old}[i{k} + 1, j{k}] + {k}\n"
        for k, (new, old) in zip(range(n), itertools.cycle([("A", "B"), ("B", "A")]))
    )
    return f"def sweeps(A: int32[32, 32], B: int32[32, 32]):\n{nests}"


def _schedule_loops(s: allo.Schedule, n: int) -> None:
    for k in range(n):
        s.reorder(f"j{k}", f"i{k}")
        s.pipeline(f"i{k}")


def _lanes(n: int) -> str:
    return (
        f"def update(A: int16[64, {n}], x: int16[64], y: int32[{n}], B: int16[64, {n}]):\n"
        f"    for i, j in allo.grid(64, {n}):\n"
        "        y[j] += A[i, j] * x[i]\n"
        "        B[i, j] = A[i, j] + x[i]\n"
    )


def _schedule_lanes(s: allo.Schedule, n: int) -> None:
    s.partition(s.A, dim=2)
    s.partition(s.B, dim=2)
    s.partition(s.y)
    s.unroll("j")
    s.pipeline("i")


def _stages(n: int) -> str:
    """A chain of functions, each with an array to the next."""
    stages = "".join(
        f"def stage{k}(X: int32[256], Y: int32[256]):\n"
        f"    for i in range(256):\n        Y[i] = X[i] * 3 + {k}\n"
        for k in range(n)
    )
    arrays = "".join(f"    T{k}: int32[256]\n" for k in range(1, n))
    calls = "".join(f"    stage{k}(T{k}, T{k + 1})\n" for k in range(n))
    return f"{stages}def chain(T0: int32[256], T{n}: int32[256]):\n{arrays}{calls}"


def _schedule_stages(s: allo.Schedule, n: int) -> None:
    for k in range(1, n):
        s.to(getattr(s, f"T{k}"), f"stage{k}")


def _grid(n: int) -> str:
    rows = math.isqrt(n)
    cols = n // rows
    return (
        f"def gemm(A: int8[{rows}, 16], B: int8[16, {cols}], C: int32[{rows}, {cols}]):\n"
        f"    for i, j in allo.grid({rows}, {cols}, name='PE'):\n"
        "        for k in range(16):\n"
        "            C[i, j] += A[i, k] * B[k, j]\n"
    )


def _schedule_grid(s: allo.Schedule, n: int) -> None:
    a, b = s.buffer_at(s.A, axis="j"), s.buffer_at(s.B, axis="j")
    pe = s.unfold("PE", [0, 1])
    s.partition(s.C, dim=0)
    s.partition(s.A, dim=1)
    s.partition(s.B, dim=2)
    s.to(a, pe, axis=1, depth=2)
    s.to(b, pe, axis=0, depth=2)


FAMILIES = {
    "Statements": Family(60, _statements, _schedule_statements),
    "Loop nests": Family(10, _loops, _schedule_loops),
    "Unroll factor": Family(64, _lanes, _schedule_lanes),
    "Stages": Family(8, _stages, _schedule_stages),
    "PEs": Family(256, _grid, _schedule_grid),
}
