"""Matrix products C = A B of an M by K and a K by N matrix."""

from collections.abc import Callable
from typing import Any, no_type_check

import numpy as np

import allo_like as allo
from allo_like.ir.types import float32, int32

from .command import main
from .example import Array, Example, Inputs, Rng, integers, uniform

SIZES = {"small": (10, 14, 11), "medium": (32, 32, 32), "large": (1024, 1024, 1024)}


def row_buffered(M: int, N: int, K: int) -> Example:
    """In float32. With `j` innermost, neighbouring iterations add to different sums of a buffered row."""

    @no_type_check
    def gemm(A: float32[M, K], B: float32[K, N]) -> float32[M, N]:
        C: float32[M, N] = 0.0
        for i, j in allo.grid(M, N):
            for k in allo.reduction(K):
                C[i, j] += A[i, k] * B[k, j]
        return C

    def primitives(s: allo.Schedule) -> None:
        s.reorder("k", "j")
        s.buffer_at(s.C, axis="i")
        s.pipeline("j")

    def draw(rng: Rng) -> Inputs:
        return uniform(rng, M, K), uniform(rng, K, N)

    return Example("gemm", gemm, draw, np.matmul, primitives)


def sum_in_element(M: int, N: int, K: int) -> Example:
    """In int32, adding straight into `C[i, j]`."""

    @no_type_check
    def gemm_int(A: int32[M, K], B: int32[K, N]) -> int32[M, N]:
        C: int32[M, N] = 0
        for i, j, k in allo.grid(M, N, K):
            C[i, j] += A[i, k] * B[k, j]
        return C

    return _integer_example(gemm_int, M, N, K)


def sum_in_scalar(M: int, N: int, K: int) -> Example:
    """In int32, adding into a scalar that is stored once."""

    @no_type_check
    def gemm_int_scalar(A: int32[M, K], B: int32[K, N]) -> int32[M, N]:
        C: int32[M, N] = 0
        for i, j in allo.grid(M, N):
            total: int32 = 0
            for k in allo.reduction(K):
                total += A[i, k] * B[k, j]
            C[i, j] = total
        return C

    return _integer_example(gemm_int_scalar, M, N, K)


def _integer_example(kernel: Callable[..., Any], M: int, N: int, K: int) -> Example:
    def draw(rng: Rng) -> Inputs:
        return integers(rng, np.int32, M, K), integers(rng, np.int32, K, N)

    def reference(A: Array, B: Array) -> Array:
        wrapped: Array = (A @ B).astype(np.int32)
        return wrapped

    return Example(kernel.__name__, kernel, draw, reference, lambda s: s.pipeline("k"))


if __name__ == "__main__":
    main(SIZES, row_buffered, sum_in_element, sum_in_scalar)
