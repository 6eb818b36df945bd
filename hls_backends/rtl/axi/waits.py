"""An estimate of what its masters add to the cycles of a core that never stalls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from allo_like.analysis.points import Points, named_values
from allo_like.ir.stmt import Block, For, If, Put
from allo_like.ir.symbols import Stream
from hls_backends.manifest import RoundTrips
from hls_backends.rtl.axi.arguments import Edge
from hls_backends.rtl.axi.masters import Bundle, Geometry

#: The registers of our own that a read passes on its way out and back, and those that a write does.
_READ_CYCLES, _WRITE_CYCLES = 16, 8


@dataclass(frozen=True)
class Waits:
    #: The beats of the busiest channel, below which no run can stay.
    beats: float = 0
    #: Spent gathering the first burst that reads, and sending the last that writes.
    bursts: int = 0
    #: Those that no work hides.
    round_trips: RoundTrips = field(default_factory=RoundTrips)

    def added_to(self, cycles: float) -> float:
        """Without the memory's own latencies, which a call may change."""
        return max(cycles, self.beats) + self.bursts + self.round_trips.cycles(_READ_CYCLES, _WRITE_CYCLES)


def waits_of(edge: Edge, bundles: Mapping[str, Bundle]) -> Waits:
    """`bundles` has the master of each array in memory, by the array's name."""
    puts: Counter[Stream] = Counter()
    _count_puts(edge.body, Points(named=named_values(edge.body)), puts)
    beats: Counter[tuple[str, bool]] = Counter()
    bursts = {False: 0, True: 0}
    # By whether they write. All that stream wait together: for the first read, and for the last write.
    trips = Counter({port.writes for port in edge.ports if not port.blocking})
    for port in edge.ports:
        bundle, requests = bundles[port.array.name], puts[port.requests]
        beats[bundle.name, port.writes] += (
            requests * port.chunk_bytes // bundle.bus if port.sequential else requests
        )
        if port.blocking:
            trips[port.writes] += requests
        else:
            bursts[port.writes] = max(bursts[port.writes], min(requests, Geometry.of(port, bundle.bus).burst))
    for barrier in edge.barriers:
        # The kernel has one release, and each process that reads ahead another.
        trips[True] += puts[barrier.arrival]
        trips[False] += puts[barrier.arrival] * (len(barrier.releases) > 1)
    trips[False] += sum(puts[stream] for stream in edge.cues)
    return Waits(max(beats.values(), default=0), sum(bursts.values()), RoundTrips(trips[False], trips[True]))


def _count_puts(block: Block, points: Points, into: Counter[Stream]) -> None:
    """The block has no `while` loop."""
    for stmt in block:
        if isinstance(stmt, Put):
            into[stmt.stream] += round(points.runs)
        elif isinstance(stmt, For):
            _count_puts(stmt.body, points.inside(stmt), into)
        elif isinstance(stmt, If):
            for arm, runs in zip((stmt.then, stmt.otherwise), points.split(stmt.condition), strict=True):
                _count_puts(arm, runs, into)
