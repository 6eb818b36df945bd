"""Finds the processes that provably run at one rate, and when each has to start.

If every cycle of each process is known in advance, and each FIFO is read in the same rhythm as it is
written, then starting the processes at fixed offsets gives each item a fixed time in flight. The FIFOs
become plain registers, and nothing ever waits.
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from allo_like.ir.stmt import Call
from allo_like.ir.symbols import Stream
from hls_backends.rtl.graph import Bank, Kind

if TYPE_CHECKING:
    from hls_backends.rtl.tempo import Beats

#: A longer shift register costs more than the FIFO that it would replace.
_LONGEST_LINE = 256


@dataclass(frozen=True)
class Link:
    bank: Bank
    writer: Call
    reader: Call
    puts: Beats
    gets: Beats

    def delay(self, offsets: Mapping[Call, int]) -> int:
        return offsets[self.reader] + self.gets.first - offsets[self.writer] - self.puts.first

    def in_flight(self, offsets: Mapping[Call, int]) -> int:
        """At most."""
        return min(max(1, math.ceil(self.delay(offsets) / self.puts.least_gap)), self.puts.length)


@dataclass(frozen=True)
class Ensemble:
    offsets: dict[Call, int]
    links: list[Link]


def components(users: Mapping[Bank, Sequence[Call]]) -> Iterator[list[Call]]:
    """The groups of processes that FIFOs join."""
    banks: dict[Call, list[Bank]] = defaultdict(list)
    for bank, calls in users.items():
        for call in calls:
            banks[call].append(bank)
    seen: set[Call] = set()
    for call in banks:
        if call not in seen:
            members = [call]
            seen.add(call)
            for member in members:
                fresh = dict.fromkeys(
                    other for bank in banks[member] for other in users[bank] if other not in seen
                )
                seen.update(fresh)
                members += fresh
            yield members


def ensemble(beats: Mapping[Call, Mapping[tuple[Bank, Kind], Beats]]) -> Ensemble | None:
    """None if the processes cannot keep step within the FIFOs' declared depths."""
    ends: dict[Bank, list[tuple[Kind, Call, Beats]]] = defaultdict(list)
    for call, own in beats.items():
        for (bank, kind), rhythm in own.items():
            ends[bank].append((kind, call, rhythm))
    same_rhythm = cache(lambda puts, gets: puts.pattern.is_equal(gets.pattern))
    links = []
    for bank, both in ends.items():
        if sorted(kind.name for kind, _, _ in both) != [Kind.GET.name, Kind.PUT.name]:
            return None
        (_, reader, gets), (_, writer, puts) = sorted(both, key=lambda end: end[0].name)
        if not same_rhythm(puts, gets):
            return None
        links.append(Link(bank, writer, reader, puts, gets))
    offsets = _offsets(list(beats), links)
    if offsets is None:
        return None
    for link in links:
        assert isinstance(link.bank.buffer, Stream)
        crowd = link.in_flight(offsets)
        if crowd > link.bank.buffer.depth or (crowd > 1 and link.delay(offsets) > _LONGEST_LINE):
            return None
    return Ensemble(offsets, links)


def _offsets(calls: list[Call], links: list[Link]) -> dict[Call, int] | None:
    """Each as early as its inputs allow; but one with no input as late as its readers allow."""
    outgoing: dict[Call, list[Link]] = defaultdict(list)
    for link in links:
        outgoing[link.writer].append(link)
    offsets, hops = dict.fromkeys(calls, 0), dict.fromkeys(calls, 0)
    pending, queued = deque(calls), set(calls)
    while pending:
        queued.remove(call := pending.popleft())
        for link in outgoing[call]:
            if (short := 1 - link.delay(offsets)) > 0:
                offsets[link.reader] += short
                hops[link.reader] = hops[call] + 1
                if hops[link.reader] >= len(calls):
                    return None  # An item comes round a loop of FIFOs too late.
                if link.reader not in queued:
                    queued.add(link.reader)
                    pending.append(link.reader)
    readers = {link.reader for link in links}
    for call in calls:
        if call not in readers:
            offsets[call] += min((link.delay(offsets) - 1 for link in outgoing[call]), default=0)
    return offsets
