"""The records of running processes and their FIFOs, and what they say about a deadlock."""

import ctypes
from collections.abc import Iterator

import numpy as np

from allo_like.errors import DeadlockError
from allo_like.ir.deadlock import Cure, Wait, deadlock, fifo_name, stuck
from allo_like.ir.stmt import Put
from allo_like.mlir.functions import STACK_BUDGET
from allo_like.mlir.processes import FIFO_BYTES, FIFO_FIELDS, Network
from allo_like.mlir.program import Program
from allo_like.mlir.types import item_bytes

#: The status of a run in which no process can go on.
DEADLOCKED = -2
#: Those of a free-running design that is idle, and of one that has ended after all.
PAUSED, ENDED = -3, -4
#: The host's answers when no process can go on.
STOP, GO_ON, PAUSE = range(3)

#: Of a process's stack, beyond its own arrays: for a call of Python, and for one of a user's C++.
_HOST_STACK, _FOREIGN_STACK = 256 << 10, 8 << 20
#: The fields of the C library's `ucontext_t` that `makecontext` reads.
_UCONTEXT = {"uc_link": 8, "ss_sp": 16, "ss_size": 32}
_PROCESS_FIELDS = (
    "next",
    "parent",
    "youngest",
    "children",
    "joined",
    "finished",
    "instance",
    "word",
    "stale",
    "seen",
    "idle",
    "fifo",
    "site",
)


class Fifo(ctypes.Structure):
    _fields_ = [(name, ctypes.c_uint64) for name in FIFO_FIELDS]


class _Process(ctypes.Structure):
    """The addresses of its streams follow it."""

    _fields_ = [*((name, ctypes.c_uint64) for name in _PROCESS_FIELDS), ("registers", ctypes.c_uint64 * 64)]


def runtime_layout(program: Program, network: Network) -> dict[str, object]:
    """The constants of the scheduler's template."""
    offsets = {name: getattr(_Process, name).offset for name in (*_PROCESS_FIELDS, "registers")}
    offsets |= {name: getattr(Fifo, name).offset for name in FIFO_FIELDS}
    most_streams = max(map(len, network.processes.values()), default=0)
    return {
        "offsets": {**offsets, **_UCONTEXT, "streams": ctypes.sizeof(_Process)},
        "record_bytes": ctypes.sizeof(_Process) + 8 * most_streams,
        "stack_bytes": (_FOREIGN_STACK if program.foreign else _HOST_STACK)
        + STACK_BUDGET * program.functions,
        "fifo_bytes": FIFO_BYTES,
        "deadlocked": DEADLOCKED,
        "free_running": network.free_running,
        "paused": PAUSED,
        "ended": ENDED,
        "pause": PAUSE,
    }


def is_idle(network: Network, running: int) -> bool:
    return network.free_running and not _Snapshot(network, running).waits()


class Deadlock:
    """One call's first deadlock, and the search for depths with which the call goes on to its end."""

    def __init__(self, network: Network, running: int) -> None:
        self._network = network
        self._first = list(_Snapshot(network, running).waits())
        self._cure, self._idle = Cure(), False
        #: The rings of the deepened FIFOs, by the addresses of their records.
        self._rings: dict[int, ctypes.Array[ctypes.c_char]] = {}

    def deepen(self, running: int) -> bool:
        """Whether some process can now go on."""
        snapshot = _Snapshot(self._network, running)
        waits = snapshot.waits()
        self._idle = not waits
        wait = self._cure.next_to_deepen(list(waits), len(snapshot.processes)) if waits else None
        if wait is None:
            return False
        fifo = Fifo.from_address(waits[wait])
        ring = ctypes.string_at(fifo.items, fifo.size)
        size = fifo.size + item_bytes(self._network.streams[fifo.stream].dtype)
        larger = self._rings[waits[wait]] = ctypes.create_string_buffer(
            ring[fifo.head :] + ring[: fifo.head], size
        )
        fifo.items, fifo.size = ctypes.addressof(larger), size
        fifo.head, fifo.tail, fifo.room = 0, len(ring), 1
        return True

    def error(self, top: str, finished: bool) -> DeadlockError:
        return deadlock(top, self._first, self._cure.outcome(finished or self._idle))


class _Snapshot:
    def __init__(self, network: Network, running: int) -> None:
        self._network = network
        ring: dict[int, _Process] = {}
        while running not in ring:
            ring[running] = _Process.from_address(running)
            running = ring[running].next
        self._ring = ring
        #: Outer ones first, and then in the order of the text.
        self.processes = sorted(ring, key=lambda at: (len(path := self._path(at)), path))
        self._holders = {end: at for at in self._by_claim() for end in self._ends(at)}

    def _path(self, at: int) -> tuple[int, ...]:
        process = self._ring[at]
        return (*self._path(process.parent), process.instance) if process.parent else ()

    def _name(self, at: int, *inner: str) -> str:
        return ".".join([*(self._network.instances[number].instance for number in self._path(at)), *inner])

    def _by_claim(self) -> list[int]:
        """Of those that hold one end of a FIFO, the innermost unfinished one is the last."""
        started = [at for at in self.processes if self._ring[at].parent]
        return sorted(started, key=lambda at: not self._ring[at].finished)

    def _ends(self, at: int) -> Iterator[tuple[int, bool]]:
        callee = self._network.instances[self._ring[at].instance].callee
        streams, ends = self._network.processes[callee], self._network.ends.of(callee)
        firsts = (ctypes.c_uint64 * len(streams)).from_address(at + ctypes.sizeof(_Process))
        for stream, first in zip(streams, firsts, strict=True):
            for puts in (False, True):
                if (stream, puts) in ends:
                    yield from ((first + FIFO_BYTES * position, puts) for position in range(stream.size))

    def _partner(self, fifo: int, puts: bool) -> str:
        if (at := self._holders.get((fifo, puts))) is None:
            return ""
        while self._ring[at].children:
            at = next(c for c in self.processes if self._ring[c].parent == at and not self._ring[c].finished)
        return self._name(at)

    def waits(self) -> dict[Wait, int]:
        """With the address of each one's FIFO. Left out are those that a later call may end."""
        waits = {}
        for at in self.processes:
            process = self._name(at) or self._network.top
            if address := self._ring[at].fifo:
                fifo, site = Fifo.from_address(address), self._network.sites[self._ring[at].site]
                stream, puts = self._network.streams[fifo.stream], isinstance(site, Put)
                index = [int(n) for n in np.unravel_index(fifo.position, stream.shape)]
                name = self._name(fifo.owner, fifo_name(stream.name, index)) if fifo.owner else stream.name
                partner, depth = self._partner(address, not puts), fifo.fill + fifo.room
                wait = Wait(process, name, puts, fifo.fill, depth, partner, site.span, not fifo.owner)
                waits[wait] = address
            elif loop := self._ring[at].site:
                waits[Wait(process, "", False, 0, 0, "", self._network.polling[loop - 1].span, True)] = 0
        return {wait: waits[wait] for wait in stuck(list(waits))} if self._network.free_running else waits
