"""The dataflow graph: groups of processes, and the arrays and FIFOs between them."""

from __future__ import annotations

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from allo_like.wording import counted
from hls_backends.reporting.groups import Channel, Group, family, shown
from hls_backends.reporting.layout import Box, Drawing, draw
from hls_backends.reporting.words import percent, shortened
from hls_backends.simulation.report import Report

#: Of a character of the title and of the lines below it, in pixels. The font is monospaced.
_TITLE_WIDTH, _LINE_WIDTH = 7.9, 6.7
_LINE_HEIGHT = 15
_LONGEST_TYPE = 20


@dataclass(eq=False)
class Shape(Box):
    #: "process", "grid", "argument", "array", "fifo" or "link".
    kind: str = ""
    name: str = ""
    title: str = ""
    lines: tuple[str, ...] = ()
    #: The shares of the call in which a process was busy and stalled.
    shares: tuple[float, float] | None = None


def _shape(kind: str, name: str, *lines: str, shares: tuple[float, float] | None = None) -> Shape:
    title, lines = shortened(name), tuple(filter(None, lines))
    padding = 12 if kind in ("fifo", "link") else 22
    width = max([_TITLE_WIDTH * len(title), *(_LINE_WIDTH * len(line) for line in lines)]) + padding
    height = _LINE_HEIGHT * (1 + len(lines)) + padding * 0.7 + 6 * bool(shares)
    return Shape(round(width), round(height), kind=kind, name=name, title=title, lines=lines, shares=shares)


@dataclass(frozen=True)
class Graph:
    shapes: list[Shape]
    #: The kind of what each of the drawing's paths leads to or from.
    kinds: list[str]
    drawing: Drawing


def _process(group: Group, report: Report) -> Shape:
    functions = {node.function for node in group.nodes}
    intervals = [loop.ii for loop in report.loops if loop.process in functions]
    facts = [group.size_text, f"II {max(intervals)}" if intervals else ""]
    shares = None
    if report.timeline and group.busy is not None and group.stalled is not None:
        whole = float(report.timeline.lengths.sum()) * len(group.nodes)
        shares = group.busy.sum() / whole, group.stalled.sum() / whole
    lines = " · ".join(filter(None, facts)), f"{percent(shares[0])} busy" if shares else ""
    return _shape("grid" if group.nodes[1:] else "process", group.name, *lines, shares=shares)


def _array(name: str, report: Report) -> Shape:
    for argument in report.rtl.manifest.arguments:
        if argument.name == name:
            sizes: list[object] = list(argument.packed.shape if argument.packed else argument.shape)
            for dimension, extent in argument.extents:
                sizes[dimension] = extent
            shape = f"[{','.join(map(str, sizes))}]" * bool(sizes)
            where = counted(len(argument.banks), "bank") if argument.banks[1:] else argument.interface
            return _shape(
                "argument",
                name,
                textwrap.shorten(argument.dtype, _LONGEST_TYPE, placeholder=" …") + shape,
                where,
            )
    memories = [memory for memory in report.memories if memory.name == name.rpartition(".")[2].split()[0]]
    facts = [
        counted(m.banks, m.kind.upper() if m.words > 1 else m.kind) for m in memories if m.kind != "port"
    ][:1]
    return _shape("array", shown(name), *facts)


def _streams(groups: Sequence[Group]) -> Iterator[tuple[str, Group | None, Group | None, int]]:
    """How many FIFOs of each stream lead from one group to another."""
    ends: dict[tuple[str, str], list[Group | None]] = defaultdict(lambda: [None, None])
    for group in groups:
        for node in group.nodes:
            for side, used in enumerate((node.puts, node.gets)):
                for end in used:
                    ends[end][side] = group
    tally = Counter((family(stream), writer, reader) for (stream, _), (writer, reader) in ends.items())
    return ((*key, count) for key, count in tally.items())


def graph_of(report: Report, groups: Sequence[Group], channels: Mapping[str, Channel]) -> Graph:
    processes = {group: _process(group, report) for group in groups}
    shapes, edges = list(processes.values()), []
    arrays: dict[str, Shape] = {}

    def array(name: str) -> Shape:
        if name not in arrays:
            arrays[name] = _array(name, report)
        return arrays[name]

    for group, process in processes.items():
        writes = dict.fromkeys(family(name) for node in group.nodes for name in node.writes)
        reads = dict.fromkeys(family(name) for node in group.nodes for name in node.reads)
        edges += [(array(name), process) for name in reads if name not in writes]
        edges += [(process, array(name)) for name in writes]
    for name, writer, reader, count in _streams(groups):
        # The picture of a grid shows the FIFOs inside it.
        if writer is reader:
            continue
        if channel := channels.get(name):
            kind = "fifo" if channel.rows else "link"
            size = f"{count} FIFOs, " * (count > 1) + f"depth {channel.depth}"
            stream = _shape(kind, channel.name, size if channel.rows else counted(count, "link"))
            shapes.append(stream)
        else:
            stream = array(name)
        edges += [(processes[writer], stream)] if writer else []
        edges += [(stream, processes[reader])] if reader else []
    shapes += arrays.values()
    kinds = [head.kind if tail in processes.values() else tail.kind for tail, head in edges]
    return Graph(shapes, kinds, draw(shapes, edges))
