"""A report as text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hls_backends.manifest import LoopReport, MemoryReport

if TYPE_CHECKING:
    from hls_backends.simulation.report import FifoReport, Report

_LOOP = ("loop", "process", "line", "II", "asked", "depth", "iterations", "limited by")
_FIFO = ("FIFO", "count", "width", "depth", "peak", "writer stalls", "reader stalls")
_MEMORY = ("memory", "kind", "banks", "words", "width")


def text_of(report: Report) -> str:
    cycles = (
        "cycles depend on data" if report.estimated_cycles is None else f"{report.estimated_cycles} cycles"
    )
    lines = [
        f"{report.top} on {report.device} at {report.frequency_mhz:g} MHz",
        f"estimated: {cycles}, {report.estimated_dsp} DSP, {report.estimated_mhz:.0f} MHz",
    ]
    if report.cycles is not None:
        lines.append(f"last call: {report.cycles} cycles")
    if report.area:
        lines.append(f"synthesised for {report.area}".partition(", limited by")[0])
    lines += _table(_LOOP, [_loop_row(loop) for loop in report.loops])
    lines += _table(_FIFO, _fifo_rows(report.fifos))
    lines += _table(_MEMORY, [_memory_row(memory) for memory in report.memories])
    lines += [""] * bool(report.notes) + [f"note: {note}" for note in report.notes]
    return "\n".join(lines)


def _loop_row(loop: LoopReport) -> tuple[object, ...]:
    place = (".".join(loop.loops), loop.process, loop.span.line)
    return *place, loop.ii, loop.requested_ii, loop.depth, loop.iterations, loop.limit


def _memory_row(memory: MemoryReport) -> tuple[object, ...]:
    kind = memory.kind if memory.resource == "auto" else f"{memory.kind} ({memory.resource})"
    return " + ".join([memory.name, *memory.sharers]), kind, memory.banks, memory.words, memory.width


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
