"""A kernel that is one product, as an output-stationary systolic array.

A tile drives each operand into a whole row of multipliers, over wires that the delay table does not price.
An array hands it from neighbour to neighbour, and pays by filling and draining for each tile.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from allo_like.autoscheduler.bodies import Reference
from allo_like.autoscheduler.naming import handle_at, place_of
from allo_like.autoscheduler.outline import Outline
from allo_like.autoscheduler.stages import Stage
from allo_like.autoscheduler.tiles import tight_factors
from allo_like.hardware.devices import Area
from allo_like.hardware.estimates import Estimate, Share
from allo_like.ir.symbols import Partition
from allo_like.ir.utils import MockBuffer
from allo_like.lowering.grids import MOST_VARIANTS
from allo_like.schedule.schedule import Schedule

#: Of an array that covers the whole result. One that works through tiles has at most `MOST_VARIANTS`.
_MOST_PES = 1024
#: LUTs of a PE beside its operators: for any, for each bit of a sum that starts again or is finished there,
#: and for its guards in a partial tile.
_PE, _SUM_BIT, _GUARDS = 8, 1.3, 50
#: LUTs that feed a row or a column tile by tile, and for each bit of its operand.
_FEEDER, _FEEDER_BIT = 50, 2.5
#: Cycles of a tile beyond its terms and its skew.
_RESTART = 2


@dataclass(frozen=True)
class Grid:
    outline: Outline
    stage: Stage
    #: The operand that all of a row uses, and the one that all of a column does.
    operands: tuple[Reference, Reference]
    rows: int
    columns: int

    @property
    def cycles(self) -> int:
        (height, _), (width, _), (terms, _) = self.stage.lengths
        tiles = math.ceil(height / self.rows) * math.ceil(width / self.columns)
        return tiles * (terms + self.rows + self.columns + _RESTART) + 1

    @property
    def area(self) -> Area:
        (height, _), (width, _), _ = self.stage.lengths
        is_tiled, is_uneven = (
            (height, width) != (self.rows, self.columns),
            height % self.rows + width % self.columns,
        )
        restarts = is_tiled + (len(self.stage.band[1].body) > 1)
        own = (
            _PE
            + restarts * _SUM_BIT * self.stage.recurrences[0].buffer.dtype.bits
            + _GUARDS * bool(is_uneven)
        )
        sides = zip((self.rows, self.columns), self.operands, strict=True)
        feeders = sum(count * (_FEEDER + _FEEDER_BIT * operand.buffer.dtype.bits) for count, operand in sides)
        operators = sum((operator.cost.area for operator in self.stage.body.operators), Area())
        count, scale = self.rows * self.columns, self.outline.costs.control_scale
        return operators * count + Area(lut=scale * (own * count + feeders * is_tiled))

    def _banks(self) -> dict[tuple[MockBuffer, int], int]:
        """Each row and each column of PEs gets its own banks of every array."""
        counts = dict(zip((loop.var for loop in self.stage.band), (self.rows, self.columns), strict=False))
        return {
            dimension.target: counts[symbol]
            for reference in self.stage.body.references
            for dim, dimension in enumerate(self.outline.arrays.dimensions(reference.buffer))
            for symbol in reference.strides(dim)
            if symbol in counts and dimension.target
        }

    def apply(self, schedule: Schedule) -> None:
        function, place = self.stage.function.name, place_of(self.stage, self.stage.band[0])
        loops = handle_at(schedule, function, place), handle_at(schedule, function, place + 1)
        *_, pe = schedule.tile(*loops, self.rows, self.columns)
        row, column = (schedule.buffer_at(MockBuffer(function, x.buffer.name), pe) for x in self.operands)
        axes = schedule.unfold(f"{function}:{pe.band}", [2, 3])
        for (array, dim), count in self._banks().items():
            schedule.partition(array, Partition.Cyclic, dim=dim, factor=count)
        schedule.relay(row, axes, axis=3, depth=2)
        schedule.relay(column, axes, axis=2, depth=2)

    def estimate(self, cycles: int, dsp: int) -> Estimate:
        stage, lut = self.stage, math.ceil(self.area.lut)
        work = stage.products * math.prod(length for length, _ in stage.lengths)
        plan, multipliers = f"{self.rows} by {self.columns} systolic array", self.rows * self.columns
        share = Share(
            stage.name, stage.loops[0].span, plan, cycles, work, stage.products * multipliers, dsp, lut
        )
        counts = self._banks()
        banks = sum(
            math.prod(counts.get(each.target, 1) for each in array.dimensions if each.target)
            for array in self.outline.arrays.all.values()
        )
        return Estimate(cycles, dsp, lut, 0, banks, (share,))


def fastest_grid(outline: Outline, budget: Area) -> Grid | None:
    """None unless the design is one nest that suits an array, and one fits."""
    operands = _operands(outline)
    if operands is None:
        return None
    (stage,) = outline.stages
    (height, _), (width, _), _ = stage.lengths
    # In a partial tile, a PE with more to do than its sum would have to store its operands first.
    is_bare = len(stage.band[1].body) == 1
    shapes = [
        (rows, columns)
        for rows in sorted(tight_factors(height) - {1})
        for columns in sorted(tight_factors(width) - {1})
        if rows * columns <= (_MOST_PES if (rows, columns) == (height, width) else MOST_VARIANTS)
        if is_bare or height % rows == width % columns == 0
    ]
    grids = (Grid(outline, stage, operands, *shape) for shape in shapes)
    return min((grid for grid in grids if grid.area.fits(budget)), key=lambda g: g.cycles, default=None)


def _operands(outline: Outline) -> tuple[Reference, Reference] | None:
    """Two free loops around a sum of one cycle, whose two operands each stand still along one of them."""
    if len(outline.stages) != 1:
        return None
    (stage,) = outline.stages
    if not stage.is_open or not len(stage.loops) == len(stage.band) == 3 or stage.rigid:
        return None
    row, column, term = (loop.var for loop in stage.band)
    arrays, references = outline.arrays, stage.body.references
    is_free = all(not a.is_local and all(d.fixed is None for d in a.dimensions) for a in arrays.all.values())
    is_plain = all(
        len(reference.offsets) == 1 and list(reference.strides(dim).values()) == [1]
        for reference in references
        for dim in range(len(reference.subscripts))
    )
    sums = [(r.carriers, r.in_place and r.cycles < 1) for r in stage.recurrences]
    is_once = (
        [visit.runs for visit in stage.visits] == [1] and stage.is_exact and len(stage.band[0].body) == 1
    )
    if not (is_free and is_plain and is_once) or sums != [(frozenset([term]), True)]:
        return None
    moving = [reference for reference in references if term in reference.symbols]
    moving.sort(key=lambda reference: column in reference.symbols)
    if [set(reference.symbols) for reference in moving] != [{row, term}, {column, term}]:
        return None
    first, second = moving
    uses = [reference.buffer for reference in references]
    return (first, second) if uses.count(first.buffer) == uses.count(second.buffer) == 1 else None
