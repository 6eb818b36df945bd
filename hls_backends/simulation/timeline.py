"""What each process and FIFO did over a call, in a number of buckets that does not grow with its length."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hls_backends.manifest import Manifest

#: When this many buckets are full, neighbours merge.
MOST_BUCKETS = 256


@dataclass(frozen=True, eq=False)
class Timeline:
    """Arrays have a column for each bucket, and a row for each process or FIFO of the manifest."""

    #: The cycles in each bucket: one power of two, but for the last.
    lengths: NDArray[np.uint64]
    #: Cycles in which the process moved.
    busy: NDArray[np.uint64]
    #: Cycles in which it did not, and waited for a FIFO, a stream or the memory.
    stalled: NDArray[np.uint64]
    mean_fill: NDArray[np.float64]
    peak_fill: NDArray[np.uint64]


def empty_record(manifest: Manifest) -> NDArray[np.uint64]:
    """What `Timeline` of harness.cpp fills: a row for each bucket."""
    return np.zeros((MOST_BUCKETS, 1 + 2 * len(manifest.processes) + 2 * len(manifest.fifos)), np.uint64)


def timeline_of(record: NDArray[np.uint64], manifest: Manifest) -> Timeline:
    processes, fifos = len(manifest.processes), len(manifest.fifos)
    columns = record[record[:, 0] > 0].T
    (lengths,), busy, stalled, fills, peaks = np.split(columns, np.cumsum([1, processes, processes, fifos]))
    return Timeline(lengths, busy, stalled, fills / lengths, peaks)
