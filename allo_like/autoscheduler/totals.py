"""The cost of a whole design, given a plan for each stage. One stage may offer all its plans at once."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from allo_like.autoscheduler.arrays import Array, Dimension
from allo_like.autoscheduler.banks import Tap
from allo_like.autoscheduler.outline import Outline, Overlap, Process, Series
from allo_like.autoscheduler.plans import Plans, Use
from allo_like.autoscheduler.stages import Stage
from allo_like.hardware.devices import Area
from allo_like.hardware.memories import block_ram, lut_ram, ram_area
from allo_like.ir.symbols import Lifetime, Stream

#: A number, or one for each plan of a stage.
Figure = Any
Row = int | slice
#: A stage that is left out costs nothing.
Choice = Mapping[Stage, Row]

#: In a nest that works in place, each pair of accesses costs the compiler as much as so many others.
_QUESTION = 70
#: The first leaves an array to the tools, which would choose LUT RAM too.
SCOPES = ("", "lutram", "bram")
#: LUTs of the block protocol.
_PROTOCOL = 12
#: The estimate of LUTs is raised by this factor, so that synthesis stays below it.
_MARGIN = 1.03


@dataclass
class Part:
    dsp: Figure = 0.0
    lut: Figure = 0.0
    bram: Figure = 0.0

    def add(self, other: Part, copies: Figure = 1) -> None:
        self.dsp = self.dsp + copies * other.dsp
        self.lut = self.lut + copies * other.lut
        self.bram = self.bram + copies * other.bram


class Totals:
    def __init__(self, outline: Outline, tables: Mapping[Stage, Plans], choice: Choice, budget: Area) -> None:
        self._outline, self._tables, self._choice, self._budget = outline, tables, choice, budget
        self._fabric, self._scale = outline.costs.fabric, outline.costs.lut_scale
        #: The banks of each dimension that has several.
        self.banking: dict[Dimension, Figure] = {}
        for stage, row in choice.items():
            for dimension, wanted in tables[stage].wants.items():
                common = np.lcm(self.banking.get(dimension, 1), wanted[row])
                self.banking[dimension] = np.minimum(common, dimension.extent)
        #: The accesses that the compiler has to schedule, counting each bank that one may reach.
        self.accesses: Figure = 0
        #: The work that choosing among banks adds to that.
        self.crossings: Figure = 0
        self._crowded: dict[Array, Figure] = {}
        self.parts = {stage: Part() for stage in choice}
        for process in outline.processes:
            self._process(process)
        self.area = Part(lut=_PROTOCOL)
        for part in self.parts.values():
            self.area.add(part)
        self.banks: Figure = 0
        self.most_banks: Figure = 1
        #: Of each array that may get one, as a place in `SCOPES`.
        self.scopes: dict[Array, Figure] = {}
        for array in outline.arrays.all.values():
            self._array(array)
        self.area.lut = self.area.lut * _MARGIN
        self.cycles = self._cycles(outline.series) + 1

    def banks_along(self, dimension: Dimension) -> Figure:
        return dimension.fixed or self.banking.get(dimension, 1)

    def _cycles(self, part: Series | Overlap | Stage) -> Figure:
        if isinstance(part, Series):
            return sum(map(self._cycles, part.parts), part.overhead)
        if isinstance(part, Overlap):
            return self._overlapped(part)
        return (
            self._tables[part].cycles[self._choice[part]] / len(part.visits) if part in self._choice else 0.0
        )

    def _overlapped(self, overlap: Overlap) -> Figure:
        """Each step takes as long as its slowest process. The first and last steps have only some of them."""
        ends = [self._cycles(process) for process in overlap.processes]
        for number, earlier in enumerate(overlap.after):
            ends[number] = ends[number] + reduce(np.maximum, (ends[other] + 1 for other in earlier), 0)
        pairs = list(zip(overlap.lags, ends, strict=True))
        last, items = max(overlap.lags, default=0), overlap.items

        def step(number: int) -> Figure:
            return (
                reduce(np.maximum, (cycles for lag, cycles in pairs if 0 <= number - lag < items), 0) / items
            )

        edges = sum(map(step, [*range(last), *range(max(items, last), items + last)]))
        return edges + max(items - last, 0) * step(last)

    def _process(self, process: Process) -> None:
        pools: dict[str, list[tuple[Stage, Use]]] = defaultdict(list)
        for stage in (stage for stage in process.stages if stage in self._choice):
            plans, row = self._tables[stage], self._choice[stage]
            wiring = sum(self._wiring(taps, row, process.copies) for taps in plans.taps)
            self.parts[stage].add(
                Part(plans.dsp[row], plans.lut[row] + wiring, plans.bram[row]), process.copies
            )
            for buffer, crowded in plans.crowded.items() if stage.repeats else ():
                for array in self._outline.arrays.behind(buffer):
                    self._crowded[array] = self._crowded.get(array, False) | crowded[row]
            for use in plans.uses.values():
                pools[use.kind].append((stage, use))
        for users in pools.values():
            self._pool(users, process.copies)

    def _pool(self, users: list[tuple[Stage, Use]], processes: int) -> None:
        """Divides the units of one kind, and their multiplexers, among the stages by their operations."""
        rows = [self._choice[stage] for stage, _ in users]
        sizes = [use.size[row] for (_, use), row in zip(users, rows, strict=True)]
        patterns = [use.pattern[row] for (_, use), row in zip(users, rows, strict=True)]
        counts = [use.operations[row] for (_, use), row in zip(users, rows, strict=True)]
        needs = [
            np.ceil(count / self._tables[stage].interval[row])
            for (stage, _), row, count in zip(users, rows, counts, strict=True)
        ]
        for own, ((stage, use), row) in enumerate(zip(users, rows, strict=True)):
            if own == 0 or use.is_sized:
                joins = [
                    (size == sizes[own]) & (count > 0) for size, count in zip(sizes, counts, strict=True)
                ]
                units: Figure = 0
                operations: Figure = 0
                alike: Figure = True
                for joined, need, count, pattern in zip(joins, needs, counts, patterns, strict=True):
                    units, operations = np.maximum(units, need * joined), operations + count * joined
                    alike = alike & (~joined | ((pattern == patterns[own]) & (need == count)))
                # One LUT chooses among three operands.
                extra = operations - units
                multiplexers = (
                    np.minimum(units, extra) + 0.06 * extra + 0.45 * np.maximum(extra - 2 * units, 0)
                )
            bits = np.where(alike, use.distinct_bits[row], use.operand_bits[row])
            whole = Part(units * use.dsp[row], units * use.lut[row] + multiplexers * bits * self._scale)
            self.parts[stage].add(whole, processes * counts[own] / np.maximum(operations, 1))

    def _wiring(self, taps: list[Tap], row: Row, copies: int) -> Figure:
        """LUTs that choose among the banks of one array at run time."""
        buffer, lut = taps[0].reference.buffer, 0
        turns = max(array.turns for array in self._outline.arrays.behind(buffer))
        zeros: list[Figure] = [0] * 4
        accesses, stores, touched, written = zeros
        for tap in taps:
            elements, bits = tap.elements[row], buffer.dtype.bits
            ways, rotates = self._ways(tap, row)
            accesses = accesses + elements * ways * turns
            touched = touched + elements
            self.crossings = self.crossings + copies * elements * (ways - 1)
            if tap.reference.writes:
                stores, written = stores + elements * ways * (ways > 1), written + elements
                data = bits * rotates * 0.5 * ways
            else:
                data = bits * np.maximum(1, (ways * turns - 1) / 2.4)
            lut = lut + (ways * turns > 1) * (20 + elements * (data + ways * turns * (1 + 5 * rotates)))
        self.accesses = self.accesses + copies * accesses
        if not isinstance(stores, int):
            # The compiler asks ISL about each store that may meet another access at a bank.
            banks = math.prod(self.banks_along(reach.dimension) for reach in taps[0].reaches)
            pairs = np.minimum(stores * (accesses - stores) / banks, written * touched)
            self.crossings = self.crossings + copies * pairs * (_QUESTION if len(taps) > 2 else 2)
        return self._scale * lut

    def _ways(self, tap: Tap, row: Row) -> tuple[Figure, Figure]:
        """The banks that one access may reach, and whether different accesses reach the same ones."""
        ways: Figure = 1
        rotates: Figure = False
        for reach in tap.reaches:
            banks, step, extent = self.banks_along(reach.dimension), reach.step[row], reach.dimension.extent
            if not isinstance(banks, int) or banks > 1:
                common = np.where(banks < extent, np.gcd(banks, step), np.where(step, step, extent))
                ways = ways * -(-banks // common)
                rotates = rotates | ((common < banks) & (common < reach.span[row]))
        return ways, rotates

    def _array(self, array: Array) -> None:
        buffer, bits = array.buffer, array.buffer.dtype.bits
        if buffer.lifetime is Lifetime.CONSTANT or not array.copies:
            return
        banks, words = array.turns, 1
        for dimension in array.dimensions:
            count = self.banks_along(dimension)
            banks, words = banks * count, words * -(-dimension.extent // count)
        self.banks, self.most_banks = self.banks + banks * array.copies, np.maximum(self.most_banks, banks)
        # Most banks of an array get the same address, so they share its multiplexer.
        addressing = np.minimum(banks, 6) * np.log2(words + 1) * 0.6 * max(array.users - 1, 0)
        writing = bits * (0.6 + 0.42 * (array.writers - 1)) * (array.writers > 1)
        part = Part(lut=self._scale * (addressing + banks * (writing + 0.5 * (array.users > 1))))
        if isinstance(buffer, Stream):
            lut, bram = ram_area(buffer.depth, bits, self._fabric)
            part = Part(lut=buffer.size * (lut + self._scale * (bits + 20)), bram=buffer.size * bram)
        elif array.is_local:
            part.add(self._storage(array, words), banks)
        self.area.add(part, array.copies)

    def _storage(self, array: Array, words: Figure) -> Part:
        """Of one bank. It is built from whichever takes the smaller part of the budget."""
        buffer, readers = array.buffer, 1 + self._crowded.get(array, False)
        luts = lut_ram(words, buffer.dtype.bits, self._fabric, readers)
        joining, blocks = block_ram(words, buffer.dtype.bits, readers)
        natural = Part(0, *ram_area(words, buffer.dtype.bits, self._fabric, readers))
        # The back end splits an array along a dimension of constant subscripts, unless it has a scope.
        is_split = any(
            dim - len(buffer.shape) not in array.moving and not dimension.is_banked
            for dim, dimension in enumerate(array.dimensions)
        )
        if buffer.memory and buffer.memory.resource in ("LUTRAM", "BRAM"):
            in_blocks = buffer.memory.resource == "BRAM"
        elif buffer.memory or not array.handle or is_split or buffer.data:
            return natural
        else:
            in_blocks = blocks * self._budget.lut < (luts - joining) * self._budget.bram
            self.scopes[array] = np.where(in_blocks, 2, natural.bram > 0)
        return Part(0, np.where(in_blocks, joining, luts), blocks * in_blocks)
