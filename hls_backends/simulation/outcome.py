"""How a simulated call ended, whichever simulator ran it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from hls_backends.simulation.timeline import Timeline


class Stop(IntEnum):
    """Numbered as in `harness.h`."""

    #: Still running at the cycle limit.
    RUNNING = 0
    DONE = 1
    DEADLOCK = 2
    BAD_ADDRESS = 3
    DOUBLE_WRITE = 4
    #: An X on a pin, which only a four-state simulator can see.
    UNKNOWN = 5


@dataclass(frozen=True)
class FifoState:
    fill: int
    peak: int
    writer_stalls: int
    reader_stalls: int
    #: In the last cycle. Bit 0: the writer waited. Bit 1: the reader waited.
    waits: int


@dataclass(frozen=True)
class Outcome:
    stop: Stop
    cycles: int
    #: The number of the pin at fault, and the address on it.
    pin: int
    address: int
    fifos: tuple[FifoState, ...]
    timeline: Timeline | None = None


class Simulator(Protocol):
    """One powered-up copy of a design."""

    #: Whether a call may ask for a waveform.
    traces: bool
    records: bool

    def call(
        self, values: list[NDArray[Any]], max_cycles: int, waveform: Path | None, show: Callable[[str], None]
    ) -> Outcome:
        """Changes `values` in place. `show` gets each line that the design prints, and may raise."""
