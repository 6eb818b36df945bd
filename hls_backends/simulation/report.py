"""What the compiler decided about a design, and what its last call measured."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hls_backends.manifest import LoopReport, MemoryReport, Rtl
from hls_backends.simulation.conditions import Conditions
from hls_backends.simulation.outcome import Outcome, Traffic
from hls_backends.simulation.printout import text_of
from hls_backends.simulation.timeline import Timeline

if TYPE_CHECKING:
    from hls_backends.synthesis import Synthesis


@dataclass(frozen=True)
class FifoReport:
    """The measured fields are None before the first call."""

    name: str
    width: int
    depth: int
    peak: int | None = None
    #: Cycles in which the writer waited for room, and the reader for an item.
    writer_stalls: int | None = None
    reader_stalls: int | None = None

    @property
    def stalls(self) -> int | None:
        if self.writer_stalls is None or self.reader_stalls is None:
            return None
        return self.writer_stalls + self.reader_stalls


@dataclass(frozen=True, repr=False)
class Report:
    """It prints as text, and shows in a notebook as the page that `save` writes."""

    top: str
    device: str
    frequency_mhz: float
    #: Of the last call, if it finished.
    cycles: int | None
    loops: tuple[LoopReport, ...]
    fifos: tuple[FifoReport, ...]
    memories: tuple[MemoryReport, ...]
    notes: tuple[str, ...]
    estimated_cycles: int | None
    estimated_dsp: int
    estimated_mhz: float
    rtl: Rtl = field(compare=False)
    #: Of the last call, if it was recorded.
    timeline: Timeline | None = field(compare=False)
    #: What each AXI master moved in the last call, by bundle.
    traffic: Mapping[str, Traffic]
    #: The last result of `synthesize`.
    area: Synthesis | None
    #: Why the last call did not finish.
    failure: str
    #: Further tables for the page, by title.
    tables: Mapping[str, Sequence[Any]] = field(compare=False)

    def html(self) -> str:
        """One page that needs no other file."""
        from hls_backends.reporting.page import page

        return page(self)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes the page. It replaces an earlier report, and no other file."""
        from hls_backends.reporting.page import save

        save(self.html(), Path(path))
        return Path(path)

    def _repr_html_(self) -> str:
        from hls_backends.reporting.page import framed

        return framed(self.html(), f"Report of {self.top}")

    def data(self) -> dict[str, Any]:
        """The figures, for JSON."""
        from hls_backends.reporting.tables import record_of

        plain = "top device frequency_mhz cycles estimated_cycles estimated_dsp estimated_mhz notes"
        return {
            **{name: getattr(self, name) for name in plain.split()},
            **{name: list(map(record_of, getattr(self, name))) for name in ("loops", "fifos", "memories")},
            "traffic": {bundle: asdict(traffic) for bundle, traffic in self.traffic.items()},
            "area": self.area and asdict(self.area),
            "tables": {title: list(map(record_of, rows)) for title, rows in self.tables.items()},
        }

    def __repr__(self) -> str:
        return text_of(self)


def report_of(
    rtl: Rtl,
    outcome: Outcome | None,
    cycles: int | None,
    area: Synthesis | None,
    failure: str,
    tables: Mapping[str, Sequence[Any]],
    conditions: Conditions,
) -> Report:
    manifest = rtl.manifest
    latencies = rtl.round_trips.cycles(conditions.read_latency, conditions.write_latency)
    measured = [(s.peak, s.writer_stalls, s.reader_stalls) for s in outcome.fifos] if outcome else None
    return Report(
        top=manifest.top,
        device=manifest.device,
        frequency_mhz=manifest.frequency_mhz,
        cycles=cycles,
        loops=rtl.loops,
        fifos=tuple(
            FifoReport(fifo.name, fifo.width, fifo.depth, *(measured[n] if measured else ()))
            for n, fifo in enumerate(manifest.fifos)
        )
        + tuple(FifoReport(link.name, link.width, link.depth, link.peak, 0, 0) for link in rtl.links),
        memories=rtl.memories,
        notes=tuple(dict.fromkeys(rtl.notes)),
        estimated_cycles=rtl.estimated_cycles and rtl.estimated_cycles + latencies,
        estimated_dsp=rtl.estimated_dsp,
        estimated_mhz=rtl.estimated_mhz,
        rtl=rtl,
        timeline=outcome.timeline if outcome else None,
        traffic=dict(outcome.traffic) if outcome else {},
        area=area,
        failure=failure,
        tables=dict(tables),
    )
