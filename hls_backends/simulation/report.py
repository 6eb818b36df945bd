"""What the compiler decided about a design, and what its last call measured."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hls_backends.manifest import LoopReport, MemoryReport, Rtl
from hls_backends.simulation.conditions import Conditions
from hls_backends.simulation.outcome import Outcome, Traffic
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
        cycles = (
            "cycles depend on data" if self.estimated_cycles is None else f"{self.estimated_cycles} cycles"
        )
        lines = [
            f"{self.top} on {self.device} at {self.frequency_mhz:g} MHz",
            f"estimated: {cycles}, {self.estimated_dsp} DSP, {self.estimated_mhz:.0f} MHz",
        ]
        if self.cycles is not None:
            lines.append(f"last call: {self.cycles} cycles")
        if self.area:
            lines.append(f"synthesised for {self.area}".partition(", limited by")[0])
        lines += _table(
            ("loop", "process", "line", "II", "asked", "depth", "iterations", "limited by"),
            [
                (
                    ".".join(x.loops),
                    x.process,
                    x.span.line,
                    x.ii,
                    x.requested_ii,
                    x.depth,
                    x.iterations,
                    x.limit,
                )
                for x in self.loops
            ],
        )
        lines += _table(
            ("FIFO", "count", "width", "depth", "peak", "writer stalls", "reader stalls"),
            _fifo_rows(self.fifos),
        )
        lines += _table(
            ("memory", "kind", "banks", "words", "width"),
            [
                (
                    " + ".join([x.name, *x.sharers]),
                    x.kind if x.resource == "auto" else f"{x.kind} ({x.resource})",
                    x.banks,
                    x.words,
                    x.width,
                )
                for x in self.memories
            ],
        )
        lines += [""] * bool(self.notes) + [f"note: {note}" for note in self.notes]
        return "\n".join(lines)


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


def _fifo_rows(fifos: Sequence[FifoReport]) -> list[tuple[object, ...]]:
    """One row for each array of FIFOs, with the worst figures of its members."""
    arrays: dict[tuple[str, int, int], list[FifoReport]] = {}
    for fifo in fifos:
        arrays.setdefault((re.sub(r"(_\d+)+$", "_*", fifo.name), fifo.width, fifo.depth), []).append(fifo)
    rows: list[tuple[object, ...]] = []
    for (name, width, depth), members in arrays.items():
        columns = zip(*((x.peak, x.writer_stalls, x.reader_stalls) for x in members), strict=True)
        worst = [None if None in column else max(column) for column in columns]
        rows.append((name if members[1:] else members[0].name, len(members), width, depth, *worst))
    return rows


def _table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    """Text goes left and numbers right."""
    if not rows:
        return []
    cells = [headings, *(["-" if cell is None else str(cell) for cell in row] for row in rows)]
    formats = [
        f"{'<' if isinstance(first, str) else '>'}{max(map(len, column))}"
        for first, column in zip(rows[0], zip(*cells, strict=True), strict=True)
    ]
    lines = ["  ".join(map(format, row, formats)).rstrip() for row in cells]
    return ["", *lines]
