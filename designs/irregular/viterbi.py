"""The likeliest states of a hidden Markov model, and their cost. Costs are negative log probabilities."""

import math
from typing import no_type_check

import numpy as np

import allo_like as allo
from allo_like.ir.types import float32, uint8

from ..command import main
from ..example import Array, Example, Inputs, Rng

SIZES = {"small": (11, 7, 5), "medium": (140, 64, 64)}


def example(STEPS: int, STATES: int, SYMBOLS: int) -> Example:
    @no_type_check
    def viterbi(
        seen: uint8[STEPS],
        initial: float32[STATES],
        transition: float32[STATES, STATES],
        emission: float32[STATES, SYMBOLS],
    ) -> (uint8[STEPS], float32):
        came_from: uint8[STEPS, STATES] = 0
        cost = initial + emission[:, seen[0]]
        for t in range(1, STEPS):
            arriving: float32[STATES] = math.inf
            for old, new in allo.grid(STATES, STATES):
                candidate = cost[old] + transition[old, new]
                if candidate < arriving[new]:
                    arriving[new], came_from[t, new] = candidate, old
            cost[:] = arriving + emission[:, seen[t]]

        state: uint8 = 0
        least = cost[0]
        for last in range(1, STATES):
            if cost[last] < least:
                state, least = last, cost[last]
        path: uint8[STEPS] = 0
        for t in range(STEPS - 1, -1, -1):
            path[t] = state
            state = came_from[t, state]
        return path, least

    def draw(rng: Rng) -> Inputs:
        def costs(*shape: int) -> Array:
            exact = -np.log(rng.dirichlet(np.ones(shape[-1]), shape[:-1]))
            # Sums of multiples of 1/256 are exact in float32, so rounding cannot decide between two paths.
            rounded: Array = (np.round(exact * 256) / 256).astype(np.float32)
            return rounded

        return (
            rng.integers(0, SYMBOLS, STEPS, np.uint8),
            costs(STATES),
            costs(STATES, STATES),
            costs(STATES, SYMBOLS),
        )

    def reference(seen: Array, initial: Array, transition: Array, emission: Array) -> tuple[Array, float]:
        cost, paths = initial + emission[:, seen[0]], np.arange(STATES)[:, None]
        for symbol in seen[1:]:
            candidates = cost[:, None] + transition
            paths = np.column_stack([paths[candidates.argmin(axis=0)], np.arange(STATES)])
            cost = candidates.min(axis=0) + emission[:, symbol]
        return paths[cost.argmin()], cost.min()

    return Example("irregular.viterbi", viterbi, draw, reference)


if __name__ == "__main__":
    main(SIZES, example)
