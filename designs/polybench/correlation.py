"""Pearson's correlations of M variables over N observations. The columns are normalised in place."""

from typing import no_type_check

import numpy as np

import allo_like as allo
from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, Inputs, Rng, uniform

SIZES = {"small": (10, 13), "medium": (240, 260)}
#: A variable that deviates no more than this counts as constant, and is not scaled up.
FLAT = 0.1


def example(M: int, N: int) -> Example:
    @no_type_check
    def correlation(data: float32[N, M]) -> float32[M, M]:
        total: float32[M] = 0.0
        for k in allo.reduction(N):
            for j in range(M):
                total[j] += data[k, j]
        data -= total / N
        squares: float32[M] = 0.0
        for k in allo.reduction(N):
            for j in range(M):
                squares[j] += data[k, j] * data[k, j]
        norm: float32[M] = 0.0
        for j in range(M):
            deviation = allo.sqrt(squares[j] / N)
            norm[j] = allo.sqrt(float(N)) * (deviation if deviation > FLAT else 1.0)
        data /= norm
        corr: float32[M, M] = 0.0
        for i in range(M):
            corr[i, i] = 1.0
            for j in range(i + 1, M):
                for k in allo.reduction(N):
                    corr[i, j] += data[k, i] * data[k, j]
                corr[j, i] = corr[i, j]
        return corr

    def draw(rng: Rng) -> Inputs:
        data = uniform(rng, N, M, low=0.0, high=4.0)
        data[:, M // 2] *= FLAT / 4
        return (data,)

    def reference(data: Array) -> Array:
        deviation = data.std(axis=0)
        data[:] = (data - data.mean(axis=0)) / (np.sqrt(N) * np.where(deviation > FLAT, deviation, 1.0))
        corr: Array = data.T @ data
        np.fill_diagonal(corr, 1.0)
        return corr

    return Example("polybench.correlation", correlation, draw, reference)


if __name__ == "__main__":
    main(SIZES, example)
