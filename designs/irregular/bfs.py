"""Breadth-first search of a directed graph in compressed sparse rows: each node's distance from a source."""

from typing import no_type_check

import numpy as np

from allo_like.ir.types import int32

from ..command import main
from ..example import Array, Example, Inputs, Rng

SIZES = {"small": (45, 130), "medium": (256, 4096)}
UNREACHED = -1


def example(NODES: int, EDGES: int) -> Example:
    @no_type_check
    def bfs(starts: int32[NODES + 1], targets: int32[EDGES], source: int32) -> int32[NODES]:
        distance: int32[NODES] = UNREACHED
        queue: int32[NODES] = 0
        distance[source] = 0
        queue[0] = source
        head: int32 = 0
        tail: int32 = 1
        while head < tail:
            node = queue[head]
            head += 1
            further: int32 = distance[node] + 1
            for edge in range(starts[node], starts[node + 1]):
                neighbour = targets[edge]
                if distance[neighbour] != UNREACHED:
                    continue
                distance[neighbour] = further
                queue[tail] = neighbour
                tail += 1
        return distance

    def draw(rng: Rng) -> Inputs:
        origins = np.sort(rng.integers(0, NODES, EDGES))
        starts = np.searchsorted(origins, np.arange(NODES + 1)).astype(np.int32)
        return starts, rng.integers(0, NODES, EDGES, np.int32), int(rng.choice(origins))

    def reference(starts: Array, targets: Array, source: int) -> Array:
        adjacent = np.zeros((NODES, NODES), bool)
        adjacent[np.repeat(np.arange(NODES), np.diff(starts)), targets] = True
        distance = np.full(NODES, UNREACHED)
        distance[source] = 0
        for level in range(NODES):
            distance[adjacent[distance == level].any(axis=0) & (distance == UNREACHED)] = level + 1
        return distance

    return Example("irregular.bfs", bfs, draw, reference)


if __name__ == "__main__":
    main(SIZES, example)
