"""The image: one block of memory that holds all of a call, and that the peers of `sim/peers.v` work from.

In order, it has the `Header`, an `Entry` for each argument, `Counter`s for each master, the host's script,
and the arguments' items. The enumerations give byte offsets of 64-bit words.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hls_backends.manifest import Manifest

#: An address or a limit that is never reached.
NEVER = 1 << 63


class _Words(IntEnum):
    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[int]) -> int:
        return 8 * count


class Header(_Words):
    STOP = auto()
    #: Counted from the start: the last edge, the number of edges, and the last at which something moved.
    CYCLES = auto()
    EDGES = auto()
    LAST_MOVE = auto()
    #: What the host read from register 0, and the design's `FAULTS`.
    CONTROL = auto()
    STATUS = auto()
    SCRIPT = auto()
    MAX_CYCLES = auto()
    READ_LATENCY = auto()
    WRITE_LATENCY = auto()
    #: Chances, out of 256.
    MEMORY_STALLS = auto()
    STREAM_STALLS = auto()
    SEED = auto()


class Entry(_Words):
    #: Where its items are in the image, and their bytes. For an output stream, its room so far.
    DATA = auto()
    SIZE = auto()
    #: The bytes that have passed a stream's pins; for a register, its handshake at the end of the call.
    MOVED = auto()
    #: A sink takes no more than this many bytes.
    LIMIT = auto()
    #: The number of its master, from 1; where that finds it; and an address whose beat gets SLVERR.
    MASTER = auto()
    BUS_ADDRESS = auto()
    FAILS_AT = auto()
    WRITTEN = auto()


class Counter(_Words):
    READ_BEATS = auto()
    READ_BURSTS = auto()
    WRITE_BEATS = auto()
    WRITE_BURSTS = auto()


class Stop(IntEnum):
    """Why the clock has stopped. Where two reasons meet, the later one counts."""

    RUNNING = 0
    #: An output stream needs more room.
    FULL = auto()
    DONE = auto()
    DEADLOCK = auto()
    TIMEOUT = auto()
    #: A peer has printed a line that starts with `FAIL:`.
    FAULT = auto()


class Action(IntEnum):
    """What a step of the script does. Those up to `UNTIL` may begin and end at one edge."""

    END = 0
    #: Until the design is done.
    WAIT = auto()
    #: Until nothing moves.
    DRAIN = auto()
    #: Lets the sources go.
    OPEN = auto()
    #: (cycle)
    UNTIL = auto()
    RESET = auto()
    #: (register, value). `START` counts cycles from its transfer.
    WRITE = auto()
    START = auto()
    #: (register, word of the image)
    READ = auto()
    #: (register, word of the image that holds an address, count of 32-bit words)
    SEND = auto()
    FETCH = auto()


class Step(NamedTuple):
    action: Action
    first: int = 0
    second: int = 0
    third: int = 0


def entries_of(manifest: Manifest) -> range:
    """The offset of each argument's `Entry`."""
    start, size = 8 * len(Header), 8 * len(Entry)
    return range(start, start + size * len(manifest.arguments), size)


def counters_of(manifest: Manifest) -> range:
    start, size = entries_of(manifest).stop, 8 * len(Counter)
    return range(start, start + size * len(manifest.masters), size)


class Row(NamedTuple):
    words: Sequence[int]
    note: str


@dataclass(frozen=True)
class Plan:
    """An image but for the arguments' items."""

    rows: list[Row]
    #: Of the whole image, in bytes.
    size: int

    @property
    def words(self) -> list[int]:
        return [word for row in self.rows for word in row.words]


def room(size: int) -> int:
    """What items of `size` bytes take up. Peers reach eight bytes at a time, at any address."""
    return -(-size // 8) * 8 + 8


class Image:
    def __init__(self, plan: Plan, manifest: Manifest) -> None:
        self._entries = entries_of(manifest)
        self.words = np.zeros(plan.size // 8, np.uint64)
        #: The arguments that hold noise, which the call has to overwrite.
        self.undefined: list[int] = []
        head = plan.words
        self.words[: len(head)] = np.array(head, np.uint64)

    def __getitem__(self, offset: int) -> int:
        return int(self.words[offset // 8])

    def __setitem__(self, offset: int, value: int) -> None:
        self.words[offset // 8] = value

    def entry(self, argument: int, field: Entry) -> int:
        return self[self._entries[argument] + field]

    def span(self, argument: int) -> slice:
        """The bytes of its items."""
        start = self.entry(argument, Entry.DATA)
        return slice(start, start + self.entry(argument, Entry.SIZE))

    def items(self, argument: int) -> NDArray[np.uint8]:
        return self.words.view(np.uint8)[self.span(argument)]

    def enlarge(self, argument: int) -> None:
        """Moves its items to the end, with four times the room."""
        items, entry = self.items(argument), self._entries[argument]
        size = min(4 * len(items), self[entry + Entry.LIMIT])
        self[entry + Entry.DATA], self[entry + Entry.SIZE] = self.words.nbytes, size
        self.words = np.concatenate([self.words, np.zeros(room(size) // 8, np.uint64)])
        self.items(argument)[: len(items)] = items

    def filled(self) -> list[int]:
        """The sinks that have run out of room."""
        return [
            n
            for n in range(len(self._entries))
            if self.entry(n, Entry.MOVED) == self.entry(n, Entry.SIZE) < self.entry(n, Entry.LIMIT) < NEVER
        ]
