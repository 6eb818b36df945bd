"""Knuth-Morris-Pratt search: how often a pattern occurs in a text, overlaps included, and where first."""

from typing import no_type_check

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from allo_like.ir.types import int32, uint8

from ..command import main
from ..example import Array, Example, Inputs, Rng

SIZES = {"small": (5, 300), "medium": (4, 32411)}
NOWHERE = -1


def example(PATTERN: int, TEXT: int) -> Example:
    @no_type_check
    def advance(pattern: uint8[PATTERN], border: int32[PATTERN], matched: int32, letter: uint8) -> int32:
        """The length of the longest prefix of the pattern that ends with this letter."""
        while pattern[matched] != letter:
            if matched == 0:
                return 0
            matched = border[matched - 1]
        return matched + 1

    @no_type_check
    def kmp(pattern: uint8[PATTERN], text: uint8[TEXT]) -> (int32, int32):
        # The length of the longest proper prefix of pattern[: i + 1] that is also its suffix.
        border: int32[PATTERN] = 0
        for i in range(1, PATTERN):
            border[i] = advance(pattern, border, border[i - 1], pattern[i])
        count: int32 = 0
        first: int32 = NOWHERE
        matched: int32 = 0
        for i in range(TEXT):
            matched = advance(pattern, border, matched, text[i])
            if matched == PATTERN:
                if count == 0:
                    first = i + 1 - PATTERN
                count += 1
                matched = border[PATTERN - 1]
        return count, first

    def draw(rng: Rng) -> Inputs:
        # With two letters, partial and overlapping matches are common.
        letters = np.frombuffer(b"ab", np.uint8)
        return rng.choice(letters, PATTERN), rng.choice(letters, TEXT)

    def reference(pattern: Array, text: Array) -> tuple[int, int]:
        found = np.flatnonzero((sliding_window_view(text, PATTERN) == pattern).all(axis=1))
        return len(found), min(found.tolist(), default=NOWHERE)

    return Example("irregular.kmp", kmp, draw, reference)


if __name__ == "__main__":
    main(SIZES, example)
