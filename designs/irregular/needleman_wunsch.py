"""The best global alignment of two sequences: its score, and both sequences with gaps put in.

The aligned sequences end at the last element, and zeros pad them on the left. Of equally good moves, the
traceback takes a pair of letters first, then a letter of `a` alone.
"""

from typing import no_type_check

import numpy as np

from allo_like.ir.types import int32, uint2, uint8

from ..command import main
from ..example import Array, Example, Inputs, Rng

SIZES = {"small": (13, 17), "medium": (128, 128)}
MATCH, MISMATCH, GAP = 1, -1, -1
BOTH, ONLY_A, ONLY_B = range(3)
DASH = ord("-")


def example(M: int, N: int) -> Example:
    @no_type_check
    def needleman_wunsch(a: uint8[M], b: uint8[N]) -> (int32, uint8[M + N], uint8[M + N]):
        scores: int32[N + 1] = 0
        moves: uint2[M + 1, N + 1] = BOTH
        for j in range(1, N + 1):
            scores[j], moves[0, j] = j * GAP, ONLY_B
        for i in range(1, M + 1):
            diagonal: int32 = (i - 1) * GAP
            left: int32 = i * GAP
            moves[i, 0] = ONLY_A
            for j in range(1, N + 1):
                above = scores[j]
                paired = diagonal + (MATCH if a[i - 1] == b[j - 1] else MISMATCH)
                best: int32 = max(max(paired, above + GAP), left + GAP)
                moves[i, j] = BOTH if best == paired else ONLY_A if best == above + GAP else ONLY_B
                scores[j], diagonal, left = best, above, best

        aligned_a: uint8[M + N] = 0
        aligned_b: uint8[M + N] = 0
        row, column = M, N
        for k in range(M + N - 1, -1, -1):
            if row == 0 and column == 0:
                break
            move = moves[row, column]
            row -= move != ONLY_B
            column -= move != ONLY_A
            aligned_a[k] = DASH if move == ONLY_B else a[row]
            aligned_b[k] = DASH if move == ONLY_A else b[column]
        return scores[N], aligned_a, aligned_b

    def draw(rng: Rng) -> Inputs:
        letters = np.frombuffer(b"ACGT", np.uint8)
        return rng.choice(letters, M), rng.choice(letters, N)

    return Example("irregular.needleman_wunsch", needleman_wunsch, draw, _reference)


def _reference(a: Array, b: Array) -> tuple[int, Array, Array]:
    """Keeps every score, a row at a time, and finds the moves again from the scores."""
    gains = np.where(a[:, None] == b, MATCH, MISMATCH)
    gaps = GAP * np.arange(len(b) + 1)
    table = [gaps]
    for gain in gains:
        last = table[-1]
        entering = np.append(last[0] + GAP, np.maximum(last[:-1] + gain, last[1:] + GAP))
        table.append(np.maximum.accumulate(entering - gaps) + gaps)

    aligned = np.zeros((len(a) + len(b), 2), np.uint8)
    i, j, k = len(a), len(b), len(aligned)
    while i or j:
        k -= 1
        if i and j and table[i][j] == table[i - 1][j - 1] + gains[i - 1, j - 1]:
            i, j, aligned[k] = i - 1, j - 1, (a[i - 1], b[j - 1])
        elif i and table[i][j] == table[i - 1][j] + GAP:
            i, aligned[k] = i - 1, (a[i - 1], DASH)
        else:
            j, aligned[k] = j - 1, (DASH, b[j - 1])
    return int(table[-1][-1]), aligned[:, 0], aligned[:, 1]


if __name__ == "__main__":
    main(SIZES, example)
