"""An M by N output-stationary systolic array, written in two ways.

Row i of A enters from the west and column j of B from the north. Each processing element (PE) hands both
on, and folds the K pairs that pass it into C[i, j].
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, no_type_check

import numpy as np
import typer

import allo_like as allo
from allo_like.ir.types import index, int8, int32

from .command import chosen, run
from .example import Array, Example, Inputs, Rng, integers

SIZES = {"small": (3, 5, 7), "medium": (16, 16, 64)}


@dataclass(frozen=True)
class Body:
    """What a PE computes."""

    name: str
    #: Folds one pair into the running result, which begins as `start`.
    step: Callable[..., Any]
    start: int
    #: The same in NumPy, from operands of shapes (M, K, 1) and (K, N).
    reference: Callable[[Array, Array], Any]


@no_type_check
def multiply_add(total: int32, a: int8, b: int8) -> int32:
    return total + a * b


@no_type_check
def min_plus(best: int32, a: int8, b: int8) -> int32:
    return min(best, a + b)


@no_type_check
def add_distance(total: int32, a: int8, b: int8) -> int32:
    return total + abs(a - b)


MULTIPLY_ADD = Body("gemm", multiply_add, 0, lambda a, b: (a * b).sum(axis=1))
MIN_PLUS = Body("min_plus", min_plus, 2**31 - 1, lambda a, b: (a + b).min(axis=1))
ABSOLUTE_DIFFERENCES = Body("sad", add_distance, 0, lambda a, b: np.abs(a - b).sum(axis=1))
BODIES = {body.name: body for body in (MULTIPLY_ADD, MIN_PLUS, ABSOLUTE_DIFFERENCES)}


def relayed(M: int, N: int, K: int, body: Body = MULTIPLY_ADD) -> Example:
    """A plain loop nest. The schedule derives the feeders, the links and the drains."""
    step, START = body.step, body.start

    @no_type_check
    def systolic(A: int8[M, K], B: int8[K, N]) -> int32[M, N]:
        C: int32[M, N] = START
        for i, j in allo.grid(M, N, name="PE"):
            for k in allo.reduction(K):
                C[i, j] = step(C[i, j], A[i, k], B[k, j])
        return C

    def primitives(s: allo.Schedule) -> None:
        row = s.buffer_at(s.A, "j")
        column = s.buffer_at(s.B, "j")
        grid = s.unfold("PE", [0, 1])
        s.partition(s.C)
        s.relay(row, grid, axis=1, depth=2)
        s.relay(column, grid, axis=0, depth=2)

    return _example(f"systolic_{body.name}", systolic, primitives, body, M, N, K)


def explicit(M: int, N: int, K: int, body: Body = MULTIPLY_ADD) -> Example:
    """The links are arrays in the kernel. The schedule makes them FIFOs."""
    step, START = body.step, body.start

    @no_type_check
    def pe(
        west: int8[K], north: int8[K], east: int8[K], south: int8[K], C: int32[M, N], i: index, j: index
    ) -> None:
        result: int32 = START
        for k in range(K):
            a: int8 = west[k]
            b: int8 = north[k]
            east[k] = a
            south[k] = b
            result = step(result, a, b)
        C[i, j] = result

    @no_type_check
    def systolic(A: int8[M, K], B: int8[K, N]) -> int32[M, N]:
        C: int32[M, N]
        across: int8[M, N + 1, K]
        down: int8[M + 1, N, K]
        for k in range(K, name="feed"):
            for i in range(M):
                across[i, 0, k] = A[i, k]
            for j in range(N):
                down[0, j, k] = B[k, j]
        for i, j in allo.grid(M, N, name="PE"):
            pe(across[i, j], down[i, j], across[i, j + 1], down[i + 1, j], C, i, j)
        east_edge: int8[M]
        south_edge: int8[N]
        for k in range(K, name="drain"):
            for i in range(M):
                east_edge[i] = across[i, N, k]
            for j in range(N):
                south_edge[j] = down[M, j, k]
        return C

    def primitives(s: allo.Schedule) -> None:
        s.partition(s.A, dim=1)
        s.partition(s.B, dim=2)
        s.partition(s.C)
        grid = s.unfold("PE", [0, 1])
        # One feeder and one drain serve all the lanes, so the FIFOs absorb the skew between them.
        s.to(s.across, grid, axis=1, depth=M + 1)
        s.to(s.down, grid, axis=0, depth=N + 1)

    return _example(f"systolic_explicit_{body.name}", systolic, primitives, body, M, N, K)


def _example(
    name: str,
    kernel: Callable[..., Any],
    primitives: Callable[[allo.Schedule], None],
    body: Body,
    M: int,
    N: int,
    K: int,
) -> Example:
    def draw(rng: Rng) -> Inputs:
        return integers(rng, np.int8, M, K), integers(rng, np.int8, K, N)

    return Example(name, kernel, draw, lambda A, B: body.reference(A[:, :, None], B), primitives)


class Form(StrEnum):
    RELAYED = "relayed"
    EXPLICIT = "explicit"


def main(
    size: Annotated[
        tuple[int, int, int],
        typer.Option(metavar="M N K", help="Rows and columns of PEs, and pairs for each."),
    ] = (4, 4, 4),
    project: Annotated[Path, typer.Option(metavar="DIR", help="Receives both projects.")] = Path(
        "build/systolic"
    ),
    form: Annotated[Form, typer.Option(help="Links derived by the schedule, or written out.")] = Form.RELAYED,
    body: Annotated[str, typer.Option(help=f"What a PE computes: {', '.join(BODIES)}.")] = MULTIPLY_ADD.name,
) -> None:
    """Write a systolic array as a Vitis HLS project and as Verilog, and check the Verilog against NumPy."""
    if min(size) < 1:
        raise typer.BadParameter("M, N and K must be at least 1", param_hint="--size")
    example = (relayed if form is Form.RELAYED else explicit)(*size, chosen(BODIES, body, "--body"))
    s = example.schedule()
    s.build(target="vitis_hls", mode="csyn", project=project / "hls")
    print(f"Vitis HLS project: {project / 'hls'}")
    hw: Any = s.build(target="verilog", project=project / "verilog")
    print(f"Verilog project:   {project / 'verilog'}")
    print("Simulating under Verilator...", flush=True)
    example.check(hw)
    print(f"\n{hw.report}\n")
    print("PASS: the {} x {} array (K = {}) matches NumPy in {} cycles".format(*size, hw.cycles))


if __name__ == "__main__":
    run(main)
