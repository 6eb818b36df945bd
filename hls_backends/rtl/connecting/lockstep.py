"""Finds the processes that provably run at one rate, and when each has to start.

If every cycle of each process is known in advance, and each FIFO is read in the same rhythm as it is
written, then starting the processes at fixed offsets gives each item a fixed time in flight. The FIFOs
become plain registers, and none of these processes ever waits for another.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from allo_like.ir.stmt import Call
from allo_like.ir.symbols import Stream
from hls_backends.rtl.scheduling.banks import Bank
from hls_backends.rtl.scheduling.graph import Kind

if TYPE_CHECKING:
    from hls_backends.rtl.planning.tempo import Beats

#: A longer shift register costs more than the FIFO that it would replace.
_LONGEST_LINE = 256
#: A smaller group between other processes is better off with its FIFOs' slack than without their area.
_FEWEST_WITH_BORDER = 4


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
        return int(min(max(1, math.ceil(self.delay(offsets) / self.puts.least_gap)), self.puts.length))


@dataclass(frozen=True)
class Ensemble:
    offsets: dict[Call, int]
    links: list[Link]
    #: The FIFOs to and from other processes, which stay FIFOs.
    border: frozenset[Bank]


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


def ensembles(
    users: Mapping[Bank, Sequence[Call]],
    beats: Mapping[Call, Mapping[tuple[Bank, Kind], Beats]],
    may_stop: bool,
) -> Iterator[Ensemble]:
    """Among processes that FIFOs join. Those in `beats` can keep step; without `may_stop`, all must."""
    links = _links(beats)
    for members in components({bank: (link.writer, link.reader) for bank, link in links.items()}):
        inside = set(members)
        own = [link for link in links.values() if link.writer in inside]
        others = {bank: calls for bank, calls in users.items() if bank not in links or calls[0] not in inside}
        border = frozenset(bank for bank, calls in others.items() if not inside.isdisjoint(calls))
        # A group that moves as one has no slack inside, which a second path round it might have needed.
        if border and not (may_stop and len(members) >= _FEWEST_WITH_BORDER):
            continue
        if not _has_one_path(others, inside):
            # The rest may do without the processes at which several FIFOs leave.
            exits = Counter(call for bank in border if len(users[bank]) > 1 for call in users[bank])
            rest = {call: beats[call] for call in members if exits[call] < 2}
            yield from ensembles(users, rest, may_stop) if len(rest) < len(members) else ()
            continue
        offsets = _offsets(members, own)
        if offsets is not None and all(_fits(link, offsets) for link in own):
            yield Ensemble(offsets, own, border)


def _has_one_path(fifos: Mapping[Bank, Sequence[Call]], inside: set[Call]) -> bool:
    """Whether no two of the FIFOs that leave the group are joined outside it."""
    beyond = {bank: [call for call in calls if call not in inside] for bank, calls in fifos.items()}
    part_of = {call: number for number, part in enumerate(components(beyond)) for call in part}
    leaving = [beyond[bank] for bank, calls in fifos.items() if len(calls) == 2 > len(beyond[bank])]
    return all(leaving) and len({part_of[calls[0]] for calls in leaving}) == len(leaving)


def _links(beats: Mapping[Call, Mapping[tuple[Bank, Kind], Beats]]) -> dict[Bank, Link]:
    """The FIFOs that are read in the rhythm in which they are written."""
    ends = {end: (call, rhythm) for call, own in beats.items() for end, rhythm in own.items()}
    same_rhythm = cache(lambda puts, gets: puts.is_like(gets))
    links = {}
    for (bank, kind), (writer, puts) in ends.items():
        if kind is Kind.PUT and (bank, Kind.GET) in ends:
            reader, gets = ends[bank, Kind.GET]
            if same_rhythm(puts, gets):
                links[bank] = Link(bank, writer, reader, puts, gets)
    return links


def _fits(link: Link, offsets: Mapping[Call, int]) -> bool:
    """Within the declared depth, so that lock step never hides a deadlock that other targets would have."""
    assert isinstance(link.bank.buffer, Stream)
    crowd = link.in_flight(offsets)
    return crowd <= link.bank.buffer.depth and (crowd == 1 or link.delay(offsets) <= _LONGEST_LINE)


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
