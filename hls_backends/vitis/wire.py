"""Lists of byte strings in a pipe or a file, as `allo_bench.h` reads and writes them."""

from collections.abc import Collection, Sequence
from typing import IO

import numpy as np


def encoded(values: Sequence[np.ndarray]) -> bytes:
    parts = [part for value in values for part in (value.nbytes.to_bytes(8, "little"), value.tobytes())]
    return b"".join([len(values).to_bytes(8, "little"), *parts])


def read(stream: IO[bytes]) -> list[bytes]:
    """Raises `EOFError` if the stream ends first."""

    def take(size: int) -> bytes:
        data = stream.read(size)
        if len(data) < size:
            raise EOFError
        return data

    return [take(int.from_bytes(take(8), "little")) for _ in range(int.from_bytes(take(8), "little"))]


def copy_back(
    values: list[np.ndarray], results: Sequence[bytes], written: Sequence[bool], streams: Collection[int]
) -> None:
    """The entries at the positions `streams` are replaced."""
    for at, (value, data, changed) in enumerate(zip(values, results, written, strict=True)):
        if at in streams:
            values[at] = np.frombuffer(data, value.dtype)
        elif changed:
            value[...] = np.frombuffer(data, value.dtype).reshape(value.shape)
