"""Maps of a grid of PEs. Cells of one colour are one SVG path, so a map's size follows its detail."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from allo_like.wording import counted
from hls_backends.reporting.groups import Counts, Group
from hls_backends.reporting.words import cell, percent
from hls_backends.simulation.timeline import Timeline

#: A row and a column.
Cell = tuple[int, int]

_SHADES = 12
#: Of the palette in the style sheet.
_COLOURS = 8
_FEWEST_PES = 4
_MOST_GRIDS = 4
_MOST_COLUMNS = 64
#: Up to this many cells a side have arrows between them, and up to this many PEs a tooltip each.
_MOST_WITH_ARROWS = 20
_MOST_WITH_TOOLTIPS = 100
_DIRECTIONS = dict(zip(itertools.product((-1, 0, 1), repeat=2), "↖↑↗←↺→↙↓↘", strict=True))


@dataclass(frozen=True)
class Map:
    title: str
    #: The class of its colour: "busy", "stalled" or "start".
    kind: str
    #: Path data by opacity.
    shades: dict[float, str]
    least: str
    most: str


@dataclass(frozen=True)
class Grid:
    group: Group
    rows: int
    columns: int
    #: For each colour: what it stands for, and its path data.
    modules: list[tuple[str, str]]
    #: Path data of the arrows between neighbours, and a line about each stream inside the grid.
    arrows: str
    streams: list[str]
    maps: list[Map]
    #: What is the same in every PE, and so needs no map.
    uniform: list[str]
    tooltips: list[tuple[Cell, str]]

    @property
    def pixels(self) -> float:
        """Of a cell's side."""
        return min(44, 320 * (1 if self.rows > 2 else 2) / max(self.rows, self.columns))


def _cells(group: Group) -> list[Cell]:
    """The last axis runs across, and the others down."""
    points = [node.point for node in group.nodes]
    axes = [axis for axis in zip(*points, strict=False) if len(set(axis)) > 1]
    numbers = [np.unique(axis, return_inverse=True)[1] for axis in axes]
    if len(numbers) == 1:
        return [divmod(int(number), _MOST_COLUMNS) for number in numbers[0]]
    rows = np.ravel_multi_index(numbers[:-1], group.shape[:-1])
    return list(zip(rows.tolist(), numbers[-1].tolist(), strict=True))


def _areas(colours: dict[Cell, int]) -> dict[int, str]:
    paths: dict[int, str] = defaultdict(str)
    ordered = enumerate(sorted(colours))
    for (row, colour, _), run in itertools.groupby(
        ordered, lambda x: (x[1][0], colours[x[1]], x[1][1] - x[0])
    ):
        columns = [column for _, (_, column) in run]
        paths[colour] += f"M{columns[0]} {row}h{len(columns)}v1h-{len(columns)}z"
    return dict(sorted(paths.items()))


def _modules(group: Group, cells: Sequence[Cell]) -> list[tuple[str, str]]:
    counts = Counter(node.function for node in group.nodes).most_common()
    colours = {function: min(number, _COLOURS - 1) for number, (function, _) in enumerate(counts)}
    labels = [f"{function} \N{MULTIPLICATION SIGN}{count}" for function, count in counts]
    if len(labels) > _COLOURS:
        labels[_COLOURS - 1 :] = [counted(len(labels) - _COLOURS + 1, "other")]
    areas = _areas({at: colours[node.function] for at, node in zip(cells, group.nodes, strict=True)})
    return [(labels[colour], path) for colour, path in areas.items()]


def _links(group: Group, cells: Sequence[Cell]) -> Iterator[tuple[str, Cell, Cell]]:
    """Each FIFO inside the grid: its stream, its writer, and the step to its reader."""
    writers = {end: at for at, node in zip(cells, group.nodes, strict=True) for end in node.puts}
    for (row, column), node in zip(cells, group.nodes, strict=True):
        for end in node.gets:
            if at := writers.get(end):
                yield end.stream.rpartition(".")[2], at, (row - at[0], column - at[1])


def _arrow(at: Cell, step: Cell) -> str:
    """A triangle at the edge of the writer's cell."""
    (row, column), (down, right) = at, step
    corners = (
        complex(right, down) / abs(complex(right, down)) * z for z in (-0.07, -0.29 + 0.15j, -0.29 - 0.15j)
    )
    centre = complex(column + 0.5 + right / 2, row + 0.5 + down / 2)
    return "M" + " ".join(f"{(centre + z).real:.2f} {(centre + z).imag:.2f}" for z in corners) + "z"


def _figures(
    group: Group, timeline: Timeline | None
) -> Iterator[tuple[str, str, Counts, Callable[[float], str]]]:
    def whole(value: float) -> str:
        return cell(round(value))

    if group.in_step:
        starts = np.array([node.step.start for node in group.nodes if node.step], np.float64)
        yield "Start cycle in lock step", "start", starts, whole
    if timeline and group.busy is not None and group.stalled is not None:
        if not group.in_step:
            ends = ((group.busy > 0) * np.cumsum(timeline.lengths)).max(axis=1)
            yield "Done by cycle", "start", ends.astype(np.float64), whole
        for title, counts in (("Busy", group.busy), ("Stalled", group.stalled)):
            yield title, title.lower(), counts.sum(axis=1) / float(timeline.lengths.sum()), percent


def _grid(group: Group, timeline: Timeline | None) -> Grid:
    cells = _cells(group)
    rows, columns = (max(axis) + 1 for axis in zip(*cells, strict=True))
    links = list(_links(group, cells))
    hops = dict.fromkeys((at, step) for _, at, step in links if step in _DIRECTIONS and any(step))
    arrows = "".join(itertools.starmap(_arrow, hops)) if max(rows, columns) <= _MOST_WITH_ARROWS else ""
    tally = Counter((stream, _DIRECTIONS.get(step, "⤳")) for stream, _, step in links)
    streams = [f"{stream} {sign} {counted(count, 'link')}" for (stream, sign), count in tally.items()]
    maps, uniform, tips = [], [], [node.name for node in group.nodes]
    for title, kind, values, show in _figures(group, timeline):
        least, most = values.min(), values.max()
        tips = [f"{tip}\n{title}: {show(value)}" for tip, value in zip(tips, values, strict=True)]
        if show(least) == show(most):
            uniform.append(f"{title}: {show(most)}")
            continue
        # Shares are drawn from zero, so that a small difference looks small.
        base = least if kind == "start" else 0
        shades = np.rint((values - base) / (most - base) * (_SHADES - 1)).astype(int).tolist()
        areas = _areas(dict(zip(cells, shades, strict=True)))
        by_opacity = {round((shade + 1) / _SHADES, 2): path for shade, path in areas.items()}
        maps.append(Map(title, kind, by_opacity, show(base), show(most)))
    tooltips = list(zip(cells, tips, strict=True)) if len(cells) <= _MOST_WITH_TOOLTIPS else []
    return Grid(group, rows, columns, _modules(group, cells), arrows, streams, maps, uniform, tooltips)


def grids_of(groups: Sequence[Group], timeline: Timeline | None) -> list[Grid]:
    """The largest ones. A row of PEs that do not talk to each other would show nothing."""

    def is_worth_showing(group: Group) -> bool:
        puts = {end for node in group.nodes for end in node.puts}
        talks = any(end in puts for node in group.nodes for end in node.gets)
        return len(group.nodes) >= _FEWEST_PES and len(group.shape) + talks > 1 and bool(group.shape)

    chosen = sorted(filter(is_worth_showing, groups), key=lambda group: -len(group.nodes))
    return [_grid(group, timeline) for group in chosen[:_MOST_GRIDS]]
