"""Gathers the accesses of an array into groups that one port can serve, a chunk of lanes at a time."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from allo_like.analysis.accesses import Access, Collector
from allo_like.analysis.trips import most_trips
from allo_like.ir.build import TRUE, all_of, any_of, bare, cast, conjuncts, exact, is_op
from allo_like.ir.expr import Expr, Var
from allo_like.ir.interface import item_bytes
from allo_like.ir.linear import Linear
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Block, Design, For, If, Stmt, While
from allo_like.ir.substitute import is_inside
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import blocks, is_straight, loaded_by, transform_expr
from hls_backends.rtl.axi.foresight import Cue, Cues, Foresight
from hls_backends.rtl.axi.ports import extents_of, position


def unchecked(expr: Expr) -> Expr:
    return transform_expr(expr, lambda e: cast(e.operands[0], e.dtype) if is_op(e, Op.IN_BOUNDS) else e)


@dataclass(frozen=True)
class Touch:
    access: Access
    #: The subscripts without their checks, and the element's place in the array.
    index: tuple[Expr, ...]
    place: Linear
    #: The conditions under which it happens that are known ahead, and whether those are all.
    conditions: tuple[Expr, ...]
    certain: bool


@dataclass(frozen=True)
class Chunk:
    first: Linear
    #: The touches of each lane.
    lanes: list[list[Touch]]


@dataclass(frozen=True)
class Group:
    """Touches of one stretch of straight code, at constant distances from each other."""

    array: Buffer
    writes: bool
    #: The loops and branches around the stretch, outermost first.
    around: tuple[Stmt, ...]
    stretch: Block
    touches: tuple[Touch, ...]
    most_lanes: int
    #: Whether the addresses, and how often the stretch runs, are known ahead.
    foreseen: bool
    #: What has to be sent for them to be known, if anything.
    cue: Cue | None = None
    least_lanes: int = 1

    @cached_property
    def chunks(self) -> list[Chunk]:
        """All have as many lanes as the widest needs."""
        by_place: dict[int, list[Touch]] = defaultdict(list)
        for touch in self.touches:
            by_place[touch.place.constant].append(touch)
        starts: list[int] = []
        lanes = self.least_lanes
        for place in sorted(by_place):
            if not starts or place - starts[-1] >= self.most_lanes:
                starts.append(place)
            lanes = max(lanes, place - starts[-1] + 1)
        terms = self.touches[0].place.terms
        return [Chunk(Linear(terms, start), [by_place[start + n] for n in range(lanes)]) for start in starts]

    @property
    def lanes(self) -> int:
        return len(self.chunks[0].lanes)

    @property
    def loops(self) -> list[For]:
        return [stmt for stmt in self.around if isinstance(stmt, For)]

    @property
    def grid(self) -> list[For]:
        return grid_around(self.around)

    @property
    def instances(self) -> int:
        return math.prod(map(most_trips, self.grid))

    @property
    def count(self) -> int:
        """Of requests in a run, at most; huge if there is no telling."""
        endless = any(isinstance(stmt, While) for stmt in self.around)
        return math.prod(map(most_trips, self.loops)) * len(self.chunks) << 32 * endless

    @property
    def step(self) -> int:
        """How many elements the innermost loop moves on by. An address that depends on data counts as 1."""
        moving = [loop for loop in self.loops if most_trips(loop) > 1]
        place = self.touches[0].place
        return place.terms.get(Var(moving[-1].var), 0) if moving and not loaded_by(*place.terms) else 1

    @property
    def sequential(self) -> bool:
        return 0 < self.step <= self.lanes * len(self.chunks)

    @cached_property
    def condition(self) -> list[Expr]:
        """What all the touches need."""
        return [c for c in self.touches[0].conditions if all(c in t.conditions for t in self.touches)]

    def wanted(self, lane: Sequence[Touch]) -> Expr:
        """Whether a lane may be read, given `condition`."""
        return any_of(
            dict.fromkeys(
                all_of(
                    [
                        *(c for c in touch.conditions if c not in self.condition),
                        TRUE if touch.certain else is_inside(self.array, touch.index),
                    ]
                )
                for touch in lane
            )
        )


def grid_around(path: Sequence[Stmt]) -> list[For]:
    return [stmt for stmt in path if isinstance(stmt, For) and stmt.spatial and most_trips(stmt) > 1]


def ids_of(grid: Sequence[For]) -> tuple[Expr, ...]:
    return tuple(exact(Op.SUB, Var(loop.var), loop.start.lo) for loop in grid)


def _stretches(block: Block) -> Iterator[Block]:
    for straight, run in itertools.groupby(block, is_straight):
        if straight:
            yield tuple(run)
        else:
            yield from (found for stmt in run for inner in blocks(stmt) for found in _stretches(inner))


def groups_of(design: Design, body: Block, array: Buffer, bus_bytes: int) -> list[Group]:
    """Only straight statements of `body` use the array."""
    foresee = Foresight(body)
    cues, most_lanes = Cues(body, foresee), bus_bytes // item_bytes(array.dtype)
    stretch_of = {stmt: stretch for stretch in _stretches(body) for stmt in stretch}
    kinds: dict[tuple[Block, bool, object, Cue | None], tuple[Group, list[Touch]]] = {}
    for access in Collector(design, body, through_calls=False).accesses:
        if access.buffer is not array:
            continue
        depth = next(n for n, stmt in enumerate(access.site.path) if stmt in stretch_of)
        around, stretch = access.site.path[:depth], stretch_of[access.site.path[depth]]
        foreseen, cue = _knows(foresee, access) and all(map(foresee.follows, around)), None
        if not (foreseen or access.writes):
            cue = next((cue for cue in cues.around(around) if _knows(cue.foresee, access)), None)
        sight = cue.foresee if cue else foresee
        touch, known = _touch(access, around, sight), _knows(sight, access)
        # Touches share a port only where the distance between them is known.
        kin = frozenset(touch.place.terms.items()) if known else access
        where = array, access.writes, around, stretch if known else (access.stmt,)
        group = Group(*where, (), most_lanes, foreseen or bool(cue), cue)
        kinds.setdefault((stretch, access.writes, kin, cue), (group, []))[1].append(touch)
    return [
        replace(group, touches=near)
        for group, touches in kinds.values()
        for near in _neighbourhoods(touches, most_lanes)
    ]


def _knows(foresee: Foresight, access: Access) -> bool:
    """The address, that is."""
    return all(foresee(unchecked(e)) for e in access.index if e)


def _touch(access: Access, around: Sequence[Stmt], foresee: Foresight) -> Touch:
    written = [unchecked(e) for e in access.index if e]
    index = tuple(bare(foresee(e) or e) for e in written)
    inside = access.site.conditions[sum(isinstance(stmt, If) for stmt in around) :]
    conditions = [foresee(part) for condition in inside for part in conjuncts(condition)]
    certain = None not in conditions and tuple(written) == access.index
    place = position(index, extents_of(access.buffer))
    return Touch(access, index, place, tuple(filter(None, conditions)), certain)


def _neighbourhoods(touches: Sequence[Touch], reach: int) -> Iterator[tuple[Touch, ...]]:
    """Touches that are far apart would break each other's bursts, so they get separate ports."""
    places = sorted({touch.place.constant for touch in touches})
    starts = [places[0], *(b for a, b in itertools.pairwise(places) if b - a > reach), places[-1] + 1]
    for start, stop in itertools.pairwise(starts):
        yield tuple(touch for touch in touches if start <= touch.place.constant < stop)
