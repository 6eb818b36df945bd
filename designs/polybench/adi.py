"""Heat diffusion on a square whose edge is held at 1, by the alternating direction implicit method.

Each half step is explicit along one axis and solves a tridiagonal system along the other.
"""

from typing import no_type_check

import numpy as np

from allo_like.ir.types import float32

from ..command import main
from ..example import Array, Example, uniform

SIZES = {"small": (3, 7), "medium": (100, 200)}


def example(STEPS: int, N: int) -> Example:
    # Half of diffusivity * dt / dx**2, along each axis.
    RX, RY = N * N / STEPS, N * N / STEPS / 2

    @no_type_check
    def adi(u: float32[N, N]):
        v: float32[N, N] = 1.0
        # Elimination leaves x[j] = p[j] x[j + 1] + q[j] along each line.
        p: float32[N, N] = 0.0
        q: float32[N, N] = 1.0
        for _ in range(STEPS):
            for i in range(1, N - 1):
                for j in range(1, N - 1):
                    known = RY * (u[j, i - 1] + u[j, i + 1]) + (1.0 - 2.0 * RY) * u[j, i]
                    pivot = 1.0 + 2.0 * RX - RX * p[i, j - 1]
                    p[i, j] = RX / pivot
                    q[i, j] = (known + RX * q[i, j - 1]) / pivot
                for j in range(N - 2, 0, -1):
                    v[j, i] = p[i, j] * v[j + 1, i] + q[i, j]
            for i in range(1, N - 1):
                u[i, 0] = 1.0
                u[i, N - 1] = 1.0
                for j in range(1, N - 1):
                    known = RX * (v[i - 1, j] + v[i + 1, j]) + (1.0 - 2.0 * RX) * v[i, j]
                    pivot = 1.0 + 2.0 * RY - RY * p[i, j - 1]
                    p[i, j] = RY / pivot
                    q[i, j] = (known + RY * q[i, j - 1]) / pivot
                for j in range(N - 2, 0, -1):
                    u[i, j] = p[i, j] * u[i, j + 1] + q[i, j]

    def reference(u: Array) -> None:
        v = np.ones((N, N))
        for _ in range(STEPS):
            v[:, 1:-1] = _half_step(u, implicit=RX, explicit=RY)
            u[1:-1] = _half_step(v.T, implicit=RY, explicit=RX).T

    # The systems' condition number grows with RX, and the rounding error with it.
    return Example(
        "polybench.adi",
        adi,
        lambda rng: (uniform(rng, N, N, low=0.0),),
        reference,
        tolerance=1e-5 + 1e-6 * RX,
    )


def _half_step(field: Array, implicit: float, explicit: float) -> Array:
    """The inner columns after a step that is explicit along the rows and implicit along the columns."""
    n = len(field)
    known = field[:, 1:-1] + explicit * np.diff(field, 2, axis=1)
    known[[0, -1]] = 1.0
    system = np.eye(n)
    system[1:-1] -= implicit * np.diff(np.eye(n), 2, axis=0)
    return np.linalg.solve(system, known)


if __name__ == "__main__":
    main(SIZES, example)
