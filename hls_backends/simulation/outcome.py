"""How a simulated call ended, whichever simulator ran it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from hls_backends.simulation.image import Image
from hls_backends.simulation.timeline import Timeline


@dataclass(frozen=True)
class FifoState:
    fill: int
    peak: int
    writer_stalls: int
    reader_stalls: int
    #: In the last cycle. Bit 0: the writer waited. Bit 1: the reader waited.
    waits: int


@dataclass(frozen=True)
class Traffic:
    """What passed the pins of one AXI master."""

    read_beats: int
    read_bursts: int
    write_beats: int
    write_bursts: int


@dataclass(frozen=True)
class Outcome:
    """What was measured."""

    fifos: tuple[FifoState, ...]
    timeline: Timeline | None = None
    #: By bundle.
    traffic: dict[str, Traffic] = field(default_factory=dict)


@dataclass(frozen=True)
class Watch:
    """What to make of a call while it runs."""

    #: Gets each line that the design or a peer prints, and may raise.
    show: Callable[[str], None]
    waveform: Path | None = None
    timeline: bool = False


class Simulator(Protocol):
    """One powered-up copy of a design."""

    #: Whether a call may ask for a waveform.
    traces: bool

    def call(self, image: Image, watch: Watch) -> Outcome:
        """Runs until the image says why it has stopped. Gives output streams the room that they need."""
