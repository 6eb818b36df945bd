"""FIFO depths, from a timetable in which every process keeps the pace of the slowest and never waits.

Depths that fit one timetable cannot deadlock, and processes that wait for their FIFOs do no worse than it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from allo_like.ir.symbols import Stream
from allo_like.networks.pipeline.processes import Process

Times = NDArray[np.float64]
#: A FIFO's flags are registers, so each end sees the other's moves late.
_SLACK = 2


def timetable(
    processes: Sequence[Process], period: int, latencies: Mapping[Process, int]
) -> dict[Stream, int]:
    """Writers come before their readers."""
    rejoining = _rejoining(processes)
    put: dict[Stream, tuple[Times, int]] = {}
    depths: dict[Stream, int] = {}
    for process in processes:
        pace, now = period / process.nest.iterations, 0.0
        taken: dict[Stream, Times] = {}
        for inlet in process.inlets:
            times, latency = put[inlet.stream]
            order = np.arange(inlet.lead)
            taken[inlet.stream] = (
                np.maximum.accumulate(np.maximum(times[: inlet.lead] + latency - order, now)) + order
            )
            now = float(taken[inlet.stream].max(initial=now - 1)) + 1
        for inlet in process.inlets:
            times, latency = put[inlet.stream]
            now = float((times[inlet.lead :] + latency - inlet.times * pace).max(initial=now))
        for inlet in process.inlets:
            times, latency = put[inlet.stream]
            gets = np.concatenate([taken[inlet.stream], now + inlet.times * pace])
            # In a chain an early writer just waits. Where paths meet again, that would hold up the other.
            puts = times if inlet.stream in rejoining else times + latency
            fill = np.arange(1, len(puts) + 1) - np.searchsorted(gets, puts + 1e-6)
            depths[inlet.stream] = max(_SLACK, min(int(fill.max()) + _SLACK, len(puts)))
        put |= dict.fromkeys(process.sinks, (now + process.nest.result_times * pace, latencies[process]))
    return depths


def _rejoining(processes: Sequence[Process]) -> set[Stream]:
    import networkx

    graph = networkx.Graph()
    for process in processes:
        graph.add_edges_from(
            (process, s) for s in (*process.sinks, *(inlet.stream for inlet in process.inlets))
        )
    graph.remove_edges_from(list(networkx.bridges(graph)))
    return {node for node, degree in graph.degree if degree and isinstance(node, Stream)}
