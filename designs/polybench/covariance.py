"""The covariances of M variables over N observations. The data is centred in place."""

from typing import no_type_check

import numpy as np

import allo_like as allo
from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, Inputs, Rng, uniform

SIZES = {"small": (10, 13), "medium": (240, 260)}


def example(M: int, N: int) -> Example:
    @no_type_check
    def covariance(data: float32[N, M]) -> float32[M, M]:
        total: float32[M] = 0.0
        for k in allo.reduction(N):
            for j in range(M):
                total[j] += data[k, j]
        data -= total / N
        cov: float32[M, M] = 0.0
        for i in range(M):
            for j in range(i, M):
                for k in allo.reduction(N):
                    cov[i, j] += data[k, i] * data[k, j]
                cov[i, j] /= N - 1
                cov[j, i] = cov[i, j]
        return cov

    def draw(rng: Rng) -> Inputs:
        return (uniform(rng, N, M, low=0.0),)

    def reference(data: Array) -> Array:
        cov = np.cov(data, rowvar=False)
        data -= data.mean(axis=0)
        return cov

    return Example("polybench.covariance", covariance, draw, reference)


if __name__ == "__main__":
    main(SIZES, example)
