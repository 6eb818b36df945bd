"""Processes and FIFOs in the groups in which they were written, and what each did over a call."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hls_backends.manifest import Node, Rtl, Step
from hls_backends.simulation.report import FifoReport, Report
from hls_backends.simulation.timeline import Timeline

Counts = NDArray[np.float64]

#: Beyond this many groups, those whose names differ only in their last numbers count as one.
_MOST_GROUPS = 48
_POINT = r"(_m?\d+)+"


def until_quiet(timeline: Timeline) -> Timeline:
    """Without the cycles in which the test bench waited to see that nothing moves any more."""
    end = int(np.flatnonzero(timeline.busy.any(axis=0)).max(initial=0)) + 1
    return Timeline(*(getattr(timeline, field.name)[..., :end] for field in fields(timeline)))


def family(name: str) -> str:
    """A hierarchical name without the places of the grids that it is inside."""
    return re.sub(rf"{_POINT}(?=\.)", "", name)


def shown(name: str) -> str:
    """Beside the processes that serve a bus, all of the kernel's own are below one called `main`."""
    return name.removeprefix("main.")


@dataclass(eq=False)
class Group:
    """The processes of one grid, or one process."""

    name: str
    nodes: list[Node]
    #: Cycles, with a row for each node and a column for each bucket. None without a timeline.
    busy: Counts | None = None
    stalled: Counts | None = None

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """Of the box round its points, without the axes along which they do not differ."""
        axes = zip(*(node.point for node in self.nodes), strict=False)
        return tuple(size for axis in axes if (size := len(set(axis))) > 1)

    @property
    def size_text(self) -> str:
        if len(self.nodes) == 1:
            return ""
        is_box = len(self.shape) > 1 and np.prod(self.shape) == len(self.nodes)
        return "\N{MULTIPLICATION SIGN}".join(map(str, self.shape if is_box else ("", len(self.nodes))))

    @property
    def in_step(self) -> bool:
        return all(node.step for node in self.nodes)


def _grid_name(node: Node) -> str:
    return family(node.name.rsplit("_", len(node.point))[0])


def groups_of(rtl: Rtl, timeline: Timeline | None) -> list[Group]:
    """In the order of the source."""
    names = [_grid_name(node) for node in rtl.nodes]
    if len(set(names)) > _MOST_GROUPS:
        names = [re.sub(rf"{_POINT}$", "", name) for name in names]
    members: dict[str, list[int]] = defaultdict(list)
    for number, name in enumerate(names):
        members[name].append(number)
    groups = [Group(shown(name), [rtl.nodes[n] for n in numbers]) for name, numbers in members.items()]
    if timeline:
        busy, stalled = np.stack(list(_activity(rtl, timeline)), axis=1)
        for group, numbers in zip(groups, members.values(), strict=True):
            group.busy, group.stalled = busy[numbers], stalled[numbers]
    return groups


def _activity(rtl: Rtl, timeline: Timeline) -> Iterator[Counts]:
    """Each node's busy and stalled cycles."""
    rows: dict[str, list[int]] = defaultdict(list)
    for row, process in enumerate(rtl.manifest.processes):
        rows[process.name].append(row)
    measured = np.stack([timeline.busy, timeline.stalled], axis=1).astype(np.float64)
    # Two networks that run one after the other may have processes of the same name.
    seen: Counter[str] = Counter()
    for node in rtl.nodes:
        candidates = rows[node.step.group if node.step else node.name]
        own = measured[candidates[min(seen[node.name], len(candidates) - 1)]]
        seen[node.name] += 1
        yield _share_of_group(node.step, *own) if node.step and node.step.period else own


def _share_of_group(step: Step, busy: Counts, stalled: Counts) -> Counts:
    """Only the group is measured. A member runs in a fixed stretch of the cycles in which the group moves."""
    runs, position = np.divmod(np.concatenate([[0], np.cumsum(busy)]), step.period)
    own = np.diff(runs * step.cycles + np.clip(position - step.start, 0, step.cycles))
    is_running = (step.start <= position) & (position < step.start + step.cycles)
    share = np.divide(own, busy, out=is_running[:-1].astype(np.float64), where=busy > 0)
    return np.stack([own, stalled * share])


@dataclass(eq=False)
class Channel:
    """An array of FIFOs."""

    name: str
    fifos: list[FifoReport]
    #: The timeline's rows. Those that lock step has made into registers have none.
    rows: list[int]

    @property
    def depth(self) -> int:
        return max(fifo.depth for fifo in self.fifos)

    @property
    def width(self) -> int:
        return self.fifos[0].width

    def worst(self, figure: str) -> int | None:
        values = [getattr(fifo, figure) for fifo in self.fifos]
        return None if None in values else int(max(values))


def channels_of(report: Report, nodes: Sequence[Node]) -> dict[str, Channel]:
    """By the name of the stream. A top-level stream is no FIFO of the design, and has none."""
    streams = {end.fifo: family(end.stream) for node in nodes for end in (*node.gets, *node.puts)}
    # A link's name has no path.
    streams = {fifo.rpartition(".")[2]: stream for fifo, stream in streams.items()} | streams
    channels: dict[str, Channel] = {}
    for row, fifo in enumerate(report.fifos):
        name = streams.get(fifo.name, fifo.name)
        channel = channels.setdefault(name, Channel(shown(name), [], []))
        channel.fifos.append(fifo)
        channel.rows += [row] * (row < len(report.rtl.manifest.fifos))
    return channels
