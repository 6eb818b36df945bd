"""The rows of the timeline, as SVG paths 1000 wide and 100 high."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hls_backends.manifest import Rtl
from hls_backends.reporting.groups import Channel, Counts, Group, shown
from hls_backends.simulation.timeline import Timeline

#: The members of a small grid get rows of their own while there are at most this many rows.
_MOST_MEMBERS, _MOST_ROWS = 8, 16
_MOST_TICKS = 8


@dataclass(frozen=True)
class Row:
    """Two areas, of which `front` covers the foot of `back`."""

    name: str
    size: str
    front: str
    back: str
    #: Of the whole call.
    busy: float = 0
    stalled: float = 0


def _area(heights: Counts, timeline: Timeline) -> str:
    edges = 1000 * np.cumsum(timeline.lengths) / float(timeline.lengths.sum())
    # Anything above nothing stays visible.
    tops = 100 - np.where(heights > 0, np.clip(np.rint(100 * heights), 4, 100), 0).astype(int)
    steps = itertools.groupby(zip(tops, edges, strict=True), lambda step: step[0])
    return "M0 100" + "".join(f"V{top}H{list(run)[-1][1]:.4g}" for top, run in steps) + "V100z"


def _activity(name: str, size: str, busy: Counts, stalled: Counts, timeline: Timeline) -> Row:
    lengths = timeline.lengths.astype(np.float64)
    front, back = (_area(counts / lengths, timeline) for counts in (busy, busy + stalled))
    return Row(name, size, front, back, busy.sum() / lengths.sum(), stalled.sum() / lengths.sum())


def process_rows(groups: Sequence[Group], rtl: Rtl, timeline: Timeline) -> list[Row]:
    """In the order in which they get busy."""
    rows = sum(len(group.nodes) if len(group.nodes) <= _MOST_MEMBERS else 1 for group in groups)
    found: list[tuple[float, Row]] = []

    def add(members: Iterable[tuple[str, str, Counts, Counts]], busy: Counts) -> None:
        first = int((busy > 0).argmax()) if busy.any() else math.inf
        found.extend((first, _activity(*member, timeline)) for member in members)

    for group in groups:
        assert group.busy is not None and group.stalled is not None
        mean = group.busy.mean(axis=0)
        if rows <= _MOST_ROWS and 1 < len(group.nodes) <= _MOST_MEMBERS:
            names = [shown(node.name) for node in group.nodes]
            add(zip(names, itertools.repeat(""), group.busy, group.stalled, strict=False), mean)
        else:
            add([(group.name, group.size_text, mean, group.stalled.mean(axis=0))], mean)
    # A process that touches no array and no FIFO is no node of the graph.
    known = {node.name for node in rtl.nodes}
    for process, *counts in zip(rtl.manifest.processes, timeline.busy, timeline.stalled, strict=True):
        if process.name not in known and counts[0].any():
            busy, stalled = np.array(counts, np.float64)
            add([(process.name, "", busy, stalled)], busy)
    return [row for _, row in sorted(found, key=lambda pair: pair[0])]


def fill_row(channel: Channel, timeline: Timeline) -> Row:
    """The mean fill of the channel's FIFOs in front of their highest, as shares of the depth."""
    mean = timeline.mean_fill[channel.rows].mean(axis=0) / channel.depth
    peak = timeline.peak_fill[channel.rows].max(axis=0) / channel.depth
    return Row(channel.name, "", _area(mean, timeline), _area(peak, timeline))


def ticks(timeline: Timeline) -> Iterator[tuple[int, float]]:
    """Round numbers of cycles, each with its place in percent."""
    total = int(timeline.lengths.sum())
    steps = (digit * 10**power for power in itertools.count() for digit in (1, 2, 5))
    step = next(step for step in steps if total <= step * (_MOST_TICKS if total < 10**6 else 5))
    return ((cycle, round(100 * cycle / total, 2)) for cycle in range(0, total, step) if cycle < 0.95 * total)
