"""Gauss-Seidel sweeps of nine-point averages: each point sees the new values above it and to its left."""

from typing import no_type_check

import numpy as np

from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, uniform

SIZES = {"small": (3, 10), "medium": (100, 400)}


def example(STEPS: int, N: int) -> Example:
    @no_type_check
    def seidel_2d(A: float32[N, N]):
        for _ in range(STEPS):
            for i in range(1, N - 1):
                for j in range(1, N - 1):
                    above = A[i - 1, j - 1] + A[i - 1, j] + A[i - 1, j + 1]
                    below = A[i + 1, j - 1] + A[i + 1, j] + A[i + 1, j + 1]
                    # The value just computed comes last, which keeps the recurrence short.
                    A[i, j] = (above + below + A[i, j] + A[i, j + 1] + A[i, j - 1]) / 9.0

    def reference(A: Array) -> None:
        # A row's new values satisfy new[j] - new[j - 1] / 9 = known[j].
        solver = np.linalg.inv(np.eye(N - 1) - np.eye(N - 1, k=-1) / 9)
        for _ in range(STEPS):
            for i in range(1, N - 1):
                known = (np.convolve(A[i - 1] + A[i + 1], np.ones(3), "valid") + A[i, 1:-1] + A[i, 2:]) / 9
                A[i, :-1] = solver @ np.append(A[i, 0], known)

    return Example("polybench.seidel_2d", seidel_2d, lambda rng: (uniform(rng, N, N),), reference)


if __name__ == "__main__":
    main(SIZES, example)
