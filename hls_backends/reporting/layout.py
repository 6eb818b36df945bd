"""Draws a directed graph in layers, after Sugiyama: rank, order, place."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import networkx

_MARGIN = 6
_GAP_BETWEEN_LAYERS = 34
_GAP_IN_LAYER = 14
_SWEEPS = 4
#: A wider drawing is turned to run downwards.
_WIDEST = 1350


@dataclass(eq=False)
class Box:
    width: float
    height: float
    #: Of its centre.
    x: float = 0
    y: float = 0


@dataclass(frozen=True)
class Drawing:
    width: float
    height: float
    #: SVG path data for each edge, from its tail to its head.
    paths: list[str]


def draw(boxes: Sequence[Box], edges: Sequence[tuple[Box, Box]]) -> Drawing:
    """Sets each box's position."""
    ranks = _ranks(boxes, edges)
    chains = []
    for tail, head in edges:
        # An edge that skips layers keeps a lane free in each.
        first, last = sorted((tail, head), key=ranks.__getitem__)
        lanes = {Box(0, 0): rank for rank in range(ranks[first] + 1, ranks[last])}
        ranks |= lanes
        chains.append([first, *lanes, last])
    layers: list[list[Box]] = [[] for _ in range(max(ranks.values()) + 1)]
    for box, rank in ranks.items():
        layers[rank].append(box)
    turned = sum(max(box.width for box in layer) + _GAP_BETWEEN_LAYERS for layer in layers) > _WIDEST
    # Everything is worked out from left to right, on a mirror image if need be.
    _mirror(boxes if turned else ())
    width, depths = _place_layers(layers, _GAP_BETWEEN_LAYERS * (0.75 if turned else 1))
    height = _place_in_layers(layers, chains)
    paths = [
        _path([(box, depths[ranks[box]]) for box in chain], chain[0] is not tail, turned)
        for chain, (tail, _) in zip(chains, edges, strict=True)
    ]
    _mirror(boxes if turned else ())
    return Drawing(height, width, paths) if turned else Drawing(width, height, paths)


def _mirror(boxes: Sequence[Box]) -> None:
    for box in boxes:
        box.width, box.height, box.x, box.y = box.height, box.width, box.y, box.x


def _ranks(boxes: Sequence[Box], edges: Sequence[tuple[Box, Box]]) -> dict[Box, int]:
    graph = networkx.DiGraph()
    graph.add_nodes_from(sorted(boxes, key=lambda box: any(head is box for _, head in edges)))
    graph.add_edges_from(edges)
    # In this order only the edges that close a cycle point backwards.
    order = {box: n for n, box in enumerate(reversed(list(networkx.dfs_postorder_nodes(graph))))}
    forward = networkx.DiGraph(tuple(sorted(edge, key=order.__getitem__)) for edge in edges)
    forward.add_nodes_from(boxes)
    ranks = dict.fromkeys(boxes, 0)
    for box in order:
        ranks[box] = max((ranks[tail] + 1 for tail in forward.pred[box]), default=0)
    for box in reversed(order):
        if forward.out_degree(box) >= max(forward.in_degree(box), 1):
            ranks[box] = min(ranks[head] for head in forward.succ[box]) - 1
    used = sorted(set(ranks.values()))
    return {box: used.index(rank) for box, rank in ranks.items()}


def _place_layers(layers: list[list[Box]], gap: float) -> tuple[float, list[float]]:
    """The whole width, and each layer's."""
    left, widths = float(_MARGIN), [max(box.width for box in layer) for layer in layers]
    for layer, width in zip(layers, widths, strict=True):
        for box in layer:
            box.x = left + width / 2
        left += width + gap
    return left - gap + _MARGIN, widths


def _place_in_layers(layers: list[list[Box]], chains: list[list[Box]]) -> float:
    """Moves each box towards the mean of its neighbours, forwards and backwards in turn. Gives the height."""
    before: dict[Box, list[Box]] = defaultdict(list)
    after: dict[Box, list[Box]] = defaultdict(list)
    for tail, head in (pair for chain in chains for pair in itertools.pairwise(chain)):
        before[head].append(tail)
        after[tail].append(head)
    for layer in layers:
        _stack(dict.fromkeys(layer, 0.0))
    for sweep, neighbours in [(layers, before), (layers[::-1], after)] * _SWEEPS:
        for layer in sweep:
            layer.sort(key=lambda box: box.y)
            _stack({box: fmean(other.y for other in neighbours[box] or [box]) for box in layer})
    boxes = [box for layer in layers for box in layer]
    top = min(box.y - box.height / 2 for box in boxes) - _MARGIN
    for box in boxes:
        box.y -= top
    return max(box.y + box.height / 2 for box in boxes) + _MARGIN


def _stack(wanted: dict[Box, float]) -> None:
    """As near to the wanted places as boxes can be without overlapping, by pooling those that collide."""
    boxes = sorted(wanted, key=wanted.__getitem__)
    steps = ((a.height + b.height) / 2 + _GAP_IN_LAYER for a, b in itertools.pairwise(boxes))
    offsets = dict(zip(boxes, itertools.accumulate(steps, initial=0.0), strict=True))

    def shift(pool: list[Box]) -> float:
        return fmean(wanted[box] - offsets[box] for box in pool)

    pools: list[list[Box]] = []
    for box in boxes:
        pools.append([box])
        while pools[1:] and shift(pools[-2]) > shift(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    for pool in pools:
        moved = shift(pool)
        for box in pool:
            box.y = moved + offsets[box]


def _path(chain: list[tuple[Box, float]], backwards: bool, turned: bool) -> str:
    """Straight through each layer, whose width comes with each box, and curved between them."""
    stretches = [[(box.x - width / 2, box.y), (box.x + width / 2, box.y)] for box, width in chain]
    (first, _), (last, _) = chain[0], chain[-1]
    stretches[0][0] = first.x + first.width / 2, first.y
    stretches[-1][1] = last.x - last.width / 2, last.y
    if backwards:
        # Beside the edge that may join the same boxes the other way.
        stretches = [[(x, y + 6) for x, y in reversed(stretch)] for stretch in reversed(stretches)]

    def at(x: float, y: float) -> str:
        return f"{y:.0f} {x:.0f}" if turned else f"{x:.0f} {y:.0f}"

    path = f"M{at(*stretches[0][0])}L{at(*stretches[0][1])}"
    for (_, (x0, y0)), ((x1, y1), end) in itertools.pairwise(stretches):
        # The curve ends early, so that the arrowhead sits on a straight line.
        x1 -= (x1 - x0) / 5
        middle = (x0 + x1) / 2
        path += f"C{at(middle, y0)} {at(middle, y1)} {at(x1, y1)}L{at(*end)}"
    return path
