"""The files of `$readmemh` and `$writememh`, without a Python loop over their words."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)


def digits(octets: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Two characters for each byte of the last axis, the lower digit first."""
    nibbles = np.stack([octets & 15, octets >> 4], axis=-1)
    return _DIGITS[nibbles].reshape(*octets.shape[:-1], 2 * octets.shape[-1])


def lines(rows: NDArray[np.uint8]) -> str:
    """A line for each row of digits, of which the first is the lowest."""
    return np.pad(rows[:, ::-1], ((0, 0), (0, 1)), constant_values=ord("\n")).tobytes().decode()


def parsed(text: bytes) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """The bytes of a file's words, little-endian, and which of them have an X or a Z, which reads as 0."""
    lowest_first = b"".join(line[::-1] for line in text.splitlines() if not line.startswith(b"//"))
    pairs = np.frombuffer(lowest_first, np.uint8).reshape(-1, 2)
    known = np.isin(pairs, _DIGITS)
    nibbles = np.searchsorted(_DIGITS, pairs) * known
    return (nibbles[:, 0] | nibbles[:, 1] << 4).astype(np.uint8), ~(known[:, 0] & known[:, 1])
