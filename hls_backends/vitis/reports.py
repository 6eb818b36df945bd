"""Reads the reports of Vivado HLS and Vitis HLS. A figure that a report does not give is None."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from allo_like.errors import ToolError


@dataclass(frozen=True)
class Count:
    """Cycles or iterations, which may depend on data."""

    least: int | None
    most: int | None

    def __str__(self) -> str:
        return " to ".join(dict.fromkeys(_shown(bound) for bound in (self.least, self.most)))


@dataclass(frozen=True)
class Area:
    bram_18k: int | None
    dsp: int | None
    ff: int | None
    lut: int | None
    uram: int | None


@dataclass(frozen=True)
class Loop:
    name: str
    trips: Count
    latency: Count
    iteration_latency: Count
    #: Both are None unless it is pipelined.
    ii: int | None
    depth: int | None
    loops: tuple[Loop, ...]


@dataclass(frozen=True)
class Block:
    """The estimates of one RTL module, with those of the modules in it."""

    name: str
    period_ns: float | None
    latency: Count
    average_latency: int | None
    interval: Count
    #: In the tool's words: "no", "none", "dataflow" and others.
    pipeline: str
    area: Area
    loops: tuple[Loop, ...]


@dataclass(frozen=True)
class Pin:
    name: str
    protocol: str
    direction: str
    bits: int | None


@dataclass(frozen=True)
class Pragma:
    kind: str
    options: str
    location: str
    #: "valid" if the tool took it as it stands.
    status: str
    messages: tuple[str, ...]


@dataclass(frozen=True)
class Synthesis:
    """The contents of `csynth.xml`. All of it is the HLS tool's estimate, from before place and route."""

    version: str
    part: str
    target_ns: float | None
    uncertainty_ns: float | None
    top: Block
    available: Area
    pins: tuple[Pin, ...]
    #: Vivado HLS lists neither.
    modules: tuple[Block, ...]
    pragmas: tuple[Pragma, ...]

    @property
    def loops(self) -> list[tuple[str, Loop]]:
        """Every loop with the name of its module, outer ones first."""
        blocks = (
            self.modules
            if any(block.name == self.top.name for block in self.modules)
            else (self.top, *self.modules)
        )
        return [(block.name, loop) for block in blocks for loop in _flattened(block.loops)]

    def __str__(self) -> str:
        top = self.top
        used = (f"{_shown(count)} {name.upper()}" for name, count in vars(top.area).items())
        lines = [
            f"{top.name} on {self.part}, as version {self.version} estimates it",
            f"  latency {top.latency} cycles, interval {top.interval}",
            f"  clock period {_shown(top.period_ns)} ns for a target of {_shown(self.target_ns)} ns",
            f"  {', '.join(used)}",
        ]
        for module, loop in self.loops:
            pace = "not pipelined" if loop.ii is None else f"II {loop.ii}"
            lines.append(f"  {module}/{loop.name}: {loop.trips} iterations, {pace}, {loop.latency} cycles")
        for pragma in (pragma for pragma in self.pragmas if pragma.status != "valid"):
            lines.append(f"  {pragma.location}: {pragma.kind}: {pragma.status}: {' '.join(pragma.messages)}")
        return "\n".join(lines)


@dataclass(frozen=True)
class Cosimulation:
    """The row of `<top>_cosim.rpt` for the language that was simulated. These cycles are measured."""

    language: str
    passed: bool
    latency: Count
    average_latency: int | None
    interval: Count
    average_interval: int | None
    total_cycles: int | None

    def __str__(self) -> str:
        verdict = "passed" if self.passed else "failed"
        cycles = f"latency {self.latency} cycles, interval {self.interval}"
        return f"{self.language} co-simulation {verdict}: {cycles}"


@dataclass(frozen=True)
class VendorReport:
    """What a run of the vendor's tools gave."""

    synthesis: Synthesis | None = None
    cosimulation: Cosimulation | None = None
    #: The binaries and bitstreams that it built.
    products: tuple[Path, ...] = ()

    def __str__(self) -> str:
        parts = [self.synthesis, self.cosimulation, *(f"built {path}" for path in self.products)]
        return "\n".join(str(part) for part in parts if part)


def _shown(number: float | None) -> str:
    return "?" if number is None else str(number)


def _flattened(loops: tuple[Loop, ...]) -> Iterator[Loop]:
    for loop in loops:
        yield loop
        yield from _flattened(loop.loops)


def _integer(text: str | None) -> int | None:
    found = re.fullmatch(r"\s*~?([0-9]+)\s*", text or "")
    return int(found[1]) if found else None


def _real(text: str | None) -> float | None:
    found = re.match(r"\s*([0-9]+(\.[0-9]*)?)", text or "")
    return float(found[1]) if found else None


def _count(parent: Element, path: str) -> Count:
    """Written as `7`, as `1 ~ 94`, or with children `range/min` and `range/max`."""
    if parent.find(f"{path}/range") is not None:
        return Count(*(_integer(parent.findtext(f"{path}/range/{end}")) for end in ("min", "max")))
    ends = parent.findtext(path, "").strip().removeprefix("~").split("~")
    return Count(_integer(ends[0]), _integer(ends[-1]))


def _area(parent: Element, path: str) -> Area:
    def used(*tags: str) -> int | None:
        return _integer(next(filter(None, (parent.findtext(f"{path}/{tag}") for tag in tags)), None))

    return Area(used("BRAM_18K"), used("DSP", "DSP48E"), used("FF"), used("LUT"), used("URAM"))


def _loops(parent: Element | None) -> tuple[Loop, ...]:
    """A loop's tag is its label, so only its contents tell it from its parent's figures."""
    return tuple(
        Loop(
            node.findtext("Name") or node.tag,
            _count(node, "TripCount"),
            _count(node, "Latency"),
            _count(node, "IterationLatency"),
            _integer(node.findtext("PipelineII")),
            _integer(node.findtext("PipelineDepth")),
            _loops(node),
        )
        for node in (() if parent is None else parent)
        if node.find("TripCount") is not None
    )


def _block(name: str, node: Element) -> Block:
    overall = "PerformanceEstimates/SummaryOfOverallLatency"

    def cycles(tag: str) -> int | None:
        return _integer(node.findtext(f"{overall}/{tag}"))

    if node.find(f"{overall}/Interval-min") is None:
        interval = _count(node, f"{overall}/PipelineInitiationInterval")
    else:
        interval = Count(cycles("Interval-min"), cycles("Interval-max"))
    return Block(
        name,
        _real(node.findtext("PerformanceEstimates/SummaryOfTimingAnalysis/EstimatedClockPeriod")),
        Count(cycles("Best-caseLatency"), cycles("Worst-caseLatency")),
        cycles("Average-caseLatency"),
        interval,
        node.findtext("PerformanceEstimates/PipelineType") or node.findtext(f"{overall}/PipelineType", ""),
        _area(node, "AreaEstimates/Resources"),
        _loops(node.find("PerformanceEstimates/SummaryOfLoopLatency")),
    )


def _unreadable(path: str | PathLike[str], why: object) -> ToolError:
    return ToolError(
        f"cannot read the report {path}: {why}", remedy="see the tool's log for a step that failed"
    )


def _contents(path: str | PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise _unreadable(path, error.strerror) from None


def read_synthesis(path: str | PathLike[str]) -> Synthesis:
    """Of `csynth.xml`, or of a module's `<name>_csynth.xml`."""
    try:
        root = ElementTree.fromstring(_contents(path))
    except ElementTree.ParseError as error:
        raise _unreadable(path, error) from None
    if root.tag != "profile" or root.find("PerformanceEstimates") is None:
        raise _unreadable(path, "it is no report of synthesis")
    return Synthesis(
        version=root.findtext("ReportVersion/Version", ""),
        part=root.findtext("UserAssignments/Part", ""),
        target_ns=_real(root.findtext("UserAssignments/TargetClockPeriod")),
        uncertainty_ns=_real(root.findtext("UserAssignments/ClockUncertainty")),
        top=_block(root.findtext("UserAssignments/TopModelName", ""), root),
        available=_area(root, "AreaEstimates/AvailableResources"),
        pins=tuple(
            Pin(
                n.findtext("name", ""),
                n.findtext("IOProtocol", ""),
                n.findtext("Dir", ""),
                _integer(n.findtext("Bits")),
            )
            for n in root.iterfind("InterfaceSummary/RtlPorts")
        ),
        modules=tuple(_block(n.findtext("Name", ""), n) for n in root.iterfind("ModuleInformation/Module")),
        pragmas=tuple(map(_pragma, root.iterfind("PragmaReport/Pragma"))),
    )


def _pragma(node: Element) -> Pragma:
    kind, options, location, status = (node.get(key, "") for key in ("type", "options", "location", "status"))
    return Pragma(kind, options, location, status, tuple(m.get("msg_body", "") for m in node.iterfind("Msg")))


def read_cosimulation(path: str | PathLike[str]) -> Cosimulation:
    """Of `<top>_cosim.rpt`."""
    for line in _contents(path).decode(errors="replace").splitlines():
        match [cell.strip() for cell in line.strip().strip("|").split("|")]:
            case [language, "Pass" | "Fail" as status, *cells] if len(cells) >= 6:
                # Vivado HLS has no column for the total.
                n = [*map(_integer, cells), None]
                return Cosimulation(
                    language, status == "Pass", Count(n[0], n[2]), n[1], Count(n[3], n[5]), n[4], n[6]
                )
    raise _unreadable(path, "no language was simulated")
