"""Puts the page together. It has no script, and loads nothing."""

from __future__ import annotations

import html
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import jinja2

from allo_like.errors import AlloError
from allo_like.hardware.devices import Area, device_named
from allo_like.wording import counted
from hls_backends import rendering
from hls_backends.reporting import charts, words
from hls_backends.reporting.graph import graph_of
from hls_backends.reporting.grids import grids_of
from hls_backends.reporting.groups import Channel, channels_of, groups_of, until_quiet
from hls_backends.reporting.listing import excerpts_of
from hls_backends.reporting.tables import columns_of
from hls_backends.simulation.report import Report

#: Near the start of every page, so that a page is told from a user's file.
_MARK = '<meta name="generator" content="allo-like">'
_MOST_FINDINGS_OF_A_KIND = 3
#: A smaller share of the call is no reason to look at a FIFO.
_NOTABLE_STALL = 0.05


@cache
def _template() -> jinja2.Template:
    environment = rendering.environment().overlay(autoescape=True)
    helpers = (columns_of, counted, words.cell, words.duration, words.percent)
    return environment.get_template("report/page.html.j2", globals={f.__name__: f for f in helpers})


def _findings(report: Report, channels: Sequence[Channel]) -> Iterator[str]:
    """What costs cycles, the most costly of each kind first."""
    slow = [loop for loop in report.loops if loop.ii > loop.requested_ii]
    slow.sort(key=lambda loop: (loop.requested_ii - loop.ii) * (loop.iterations or 1))
    sentences = dict.fromkeys(
        f"Loop {loop.name} ({Path(loop.span.file).name}:{loop.span.line}) has II {loop.ii}, "
        f"not {loop.requested_ii}: {loop.limit}"
        for loop in slow
    )
    yield from list(sentences)[:_MOST_FINDINGS_OF_A_KIND]
    if report.cycles:
        waits = sorted(((c.worst("writer_stalls") or 0, c.name) for c in channels), reverse=True)
        for cycles, name in waits[:_MOST_FINDINGS_OF_A_KIND]:
            if cycles >= _NOTABLE_STALL * report.cycles:
                share = words.percent(min(cycles / report.cycles, 1))
                yield f"A full FIFO of {name} holds up its writer for {share} of the call"
    if report.area and report.area.fmax_mhz and report.area.fmax_mhz < report.frequency_mhz:
        yield f"The routed design reaches {report.area.fmax_mhz:.0f} MHz, not {report.frequency_mhz:g}"


def _resources(report: Report, capacity: Area) -> list[tuple[str, int, float | None]]:
    """What the design uses, and how much the device has."""
    if (area := report.area) is None:
        return [("DSP", report.estimated_dsp, capacity.dsp)]
    rows: list[tuple[str, int, float | None]] = [
        ("LUT", area.lut, capacity.lut),
        ("FF", area.ff, None),
        ("DSP", area.dsp, capacity.dsp),
        ("BRAM (18 kbit)", area.bram, capacity.bram),
    ]
    return [*rows, ("URAM", area.uram, None)] if area.uram else rows


def page(report: Report) -> str:
    if report.timeline and report.rtl.manifest.free_running and not report.failure:
        report = replace(report, timeline=until_quiet(report.timeline))
    rtl, timeline = report.rtl, report.timeline
    groups, channels = groups_of(rtl, timeline), channels_of(report, rtl.nodes)
    fifos = [channel for channel in channels.values() if channel.rows]
    device = device_named(report.area.device if report.area else report.device)
    resources = _resources(report, device.capacity)
    overflows = [
        f"{'It needs' if report.area else 'The estimate is'} {used:,} {name}, "
        f"and the {device.name} has {most:,.0f}"
        for name, used, most in resources
        if most and used > most
    ]
    return _template().render(
        mark=_MARK,
        report=report,
        device=device,
        resources=resources,
        findings=[*_findings(report, fifos), *overflows],
        groups=groups,
        graph=graph_of(report, groups, channels) if groups else None,
        grids=grids_of(groups, timeline),
        channels=list(channels.values()),
        ticks=list(charts.ticks(timeline)) if timeline else [],
        process_rows=charts.process_rows(groups, rtl, timeline) if timeline else [],
        fill_rows=[(channel, charts.fill_row(channel, timeline)) for channel in fifos] if timeline else [],
        excerpts=list(excerpts_of(report.loops)),
    )


def framed(text: str, title: str) -> str:
    """For a notebook, whose styles and the page's must not meet."""
    style = "width:100%;height:760px;border:1px solid #8884;border-radius:8px;resize:vertical"
    return (
        f'<iframe sandbox title="{html.escape(title)}" style="{style}" srcdoc="{html.escape(text)}"></iframe>'
    )


def save(text: str, path: Path) -> None:
    """All at once, and never over a file that is no report."""
    data = text.encode(errors="backslashreplace")
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)
            return
        if path.is_file() and (held := path.read_bytes()) and _MARK.encode() not in held:
            raise AlloError(f"{path} exists, and is no report", remedy="delete it, or choose another name")
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".allo-like-{os.getpid()}.draft")
        try:
            draft.write_bytes(data)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise AlloError(f"cannot write the report {path}: {error.strerror}") from None
