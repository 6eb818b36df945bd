"""Smith-Waterman local alignment on a linear systolic array, at one letter of the subject a cycle.

PE q holds letter q of the query and computes row q of the score matrix, so the array works on one
antidiagonal at a time. `best[n]` is the highest score of an alignment that ends at letter n of the subject.
"""

from typing import no_type_check

import numpy as np

import allo_like as allo
import allo_like.dataflow as df
from allo_like.ir.types import Stream, UInt, int32, uint2

from .command import main
from .example import Array, Example, Inputs, Rng, integers

SIZES = {"small": (40, 6), "medium": (2000, 64)}
MATCH, MISMATCH, GAP = 3, -3, -2


def example(N: int, Q: int) -> Example:
    # The recurrence on `left` sets the clock, so scores are no wider than a perfect match needs.
    Score = UInt((MATCH * Q).bit_length())

    @df.region()
    @no_type_check
    def smith_waterman(subject: uint2[N], query: uint2[Q], best: int32[N]):
        letters: Stream[uint2, 2][Q]
        scores: Stream[Score, 2][Q]
        peaks: Stream[Score, 2][Q]

        @df.kernel(mapping=[Q])
        def cell():
            q = df.get_pid()
            own: uint2 = query[q]
            left: Score = 0
            diagonal: Score = 0
            for n in range(N):
                letter: uint2 = subject[n] if q == 0 else letters[q].get()
                up: Score = 0 if q == 0 else scores[q].get()
                entering: Score = max(0, diagonal + (MATCH if letter == own else MISMATCH), up + GAP)
                left = max(entering, left + GAP)
                diagonal = up
                peak: Score = left if q == 0 else max(left, peaks[q].get())
                if q == Q - 1:
                    best[n] = peak
                else:
                    letters[q + 1].put(letter)
                    scores[q + 1].put(left)
                    peaks[q + 1].put(peak)

    def primitives(s: allo.Schedule) -> None:
        s.partition(s.query)
        s.pipeline("cell:n")

    def draw(rng: Rng) -> Inputs:
        subject, query = (rng.integers(0, 4, length).astype(np.uint8) for length in (N, Q))
        # One exact copy, so that the highest score occurs.
        start = rng.integers(max(1, N - Q))
        subject[start : start + Q] = query[:N]
        return subject, query, integers(rng, np.int32, N)

    def reference(subject: Array, query: Array, best: Array) -> None:
        table = np.zeros((Q + 1, N + 1), np.int64)
        for q, n in np.ndindex(Q, N):
            aligned = table[q, n] + (MATCH if query[q] == subject[n] else MISMATCH)
            table[q + 1, n + 1] = np.max([0, aligned, table[q, n + 1] + GAP, table[q + 1, n] + GAP])
        best[:] = table[:, 1:].max(axis=0)

    return Example("smith_waterman", smith_waterman, draw, reference, primitives)


if __name__ == "__main__":
    main(SIZES, example)
