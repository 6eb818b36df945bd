"""One stage as a process: one pipelined nest that takes operands in, computes and hands results on."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from allo_like.ir import build
from allo_like.ir.build import exact
from allo_like.ir.expr import Expr, Load, Var
from allo_like.ir.linear import linear
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Block, Declare, For, Pipeline, Put, Stmt, Store
from allo_like.ir.substitute import load_or_zero, substituted, tidy
from allo_like.ir.symbols import Banking, Buffer, Packing, Partition, Stream
from allo_like.ir.visit import symbols_in, transform_expr
from allo_like.networks.pipeline.folding import Folding, is_tabulated
from allo_like.networks.pipeline.inlets import Inlet, inlet_for, word_of
from allo_like.networks.pipeline.timing import Nest, bounds, grid_of
from allo_like.networks.stages import counter, extent_of, loads_in, loop_over, loops


class Process:
    """`sources` has the FIFO of each load of another stage's array, and `sinks` those of its own readers."""

    def __init__(
        self, folding: Folding, nest: Nest, sources: Mapping[Load, Stream], sinks: Sequence[Stream]
    ) -> None:
        self.folding, self.nest, self.stage, self.sinks = folding, nest, folding.stage, sinks
        self.span = self.stage.span
        self.inlets: list[Inlet] = []
        #: The cyclic banks that it needs of arrays outside it, by array and dimension.
        self.banks: dict[tuple[Buffer, int], int] = {}
        self._declarations: list[Stmt] = []
        self._values: dict[Expr, Expr] = {}
        for load in loads_in(self.stage.value):
            lanes = self._lanes_of(load)
            if load in sources:
                self.inlets.append(inlet_for(sources[load], lanes, nest, self.span))
                self._values |= self.inlets[-1].values
            elif is_tabulated(load):
                self._tabulate(lanes)
            else:
                self._spread(load.buffer, [lane.index for lane in lanes])
                if folding.words * folding.width > self.stage.target.size:
                    self._values |= {lane: load_or_zero(lane.buffer, lane.index, self.span) for lane in lanes}
        self.loop = self._loop()

    @property
    def cycles(self) -> int:
        """Of its nest, with the idle iterations."""
        return self.nest.iterations * self.folding.interval

    def _resolved(self, expr: Expr) -> Expr:
        return transform_expr(expr, lambda node: self._values.get(node, node))

    def _lanes_of(self, load: Load) -> list[Load]:
        lanes = (lane.expr(load) for terms in self.nest.lanes for lane in terms)
        indices = (tuple(build.bare(self._resolved(e)) for e in lane.operands) for lane in lanes)
        return [Load(load.buffer, index, span=load.span) for index in dict.fromkeys(indices)]

    def _tabulate(self, lanes: Sequence[Load]) -> None:
        """A ROM with a word for each iteration that reads other constants."""
        source = lanes[0].buffer
        used = set(symbols_in(*(subscript for lane in lanes for subscript in lane.index)))
        variables = [var for var in self.nest.loops if var in used]
        grid, shape = grid_of(variables), (*map(extent_of, variables), len(lanes))
        data = np.array(source.data, np.int64 if source.dtype.signed else np.uint64).reshape(source.shape)
        table = np.empty(shape, data.dtype)
        for number, lane in enumerate(lanes):
            places = zip(lane.index, source.shape, strict=True)
            table[..., number] = data[tuple(np.clip(bounds(linear(e), grid)[0], 0, n - 1) for e, n in places)]
        packing = Packing(-1, len(lanes)) if len(lanes) > 1 else None
        rom = replace(source, shape=shape, data=tuple(table.ravel().tolist()), packing=packing)
        self._declarations.append(Declare(rom, span=self.span))
        for number, lane in enumerate(lanes):
            self._values[lane] = Load(rom, (*map(Var, variables), build.as_expr(number)), span=self.span)

    def _spread(self, buffer: Buffer, indices: Sequence[tuple[Expr, ...]]) -> None:
        for dim, subscripts in enumerate(zip(*indices, strict=True)):
            if (count := len(set(subscripts))) > 1:
                self.banks[buffer, dim] = math.lcm(count, self.banks.get((buffer, dim), 1))

    def _terms(self) -> Iterator[Sequence[Expr]]:
        """Those of each result of an iteration."""

        def in_lanes(expr: Expr, result: int) -> list[Expr]:
            return [self._resolved(lane.expr(expr)) for lane in self.nest.lanes[result]]

        pairing, count = self.folding.pairing, len(self.nest.lanes)
        if pairing:
            for low in range(0, count - 1, 2):
                factors = (
                    in_lanes(pairing.shared, low),
                    in_lanes(pairing.own, low),
                    in_lanes(pairing.own, low + 1),
                )
                yield from zip(*map(pairing.products, *factors), strict=True)
        for result in range(count - count % 2 if pairing else 0, count):
            yield in_lanes(self.stage.value, result)

    def _compute(self) -> Block:
        stage, nest, span = self.stage, self.nest, self.span
        dtype, shape = stage.target.dtype, (*map(extent_of, nest.turns), len(nest.lanes))
        banking = (Banking(len(nest.turns), Partition.Complete, len(nest.lanes)),)
        sums = Buffer(f"{stage.name}_sums", dtype, shape, span, banking=banking)
        self._declarations += [Declare(sums, span=span)] * bool(nest.fold)
        is_first = build.all_of(exact(Op.EQ, Var(var), 0) for var in nest.fold)
        is_last = build.all_of(exact(Op.EQ, Var(var), extent_of(var) - 1) for var in nest.fold)
        body: list[Stmt] = []
        results: list[Expr] = []
        for number, (value, *others) in enumerate(self._terms()):
            kept = Load(sums, (*map(Var, nest.turns), build.as_expr(number)), span=span)
            if stage.op:
                value = stage.folded(build.select(is_first, stage.start, kept), value, *others)
            result = Buffer(f"{stage.name}_{number}", dtype, (), span)
            body += [Declare(result, span=span), Store(result, (), value, span=span)]
            body += [Store(sums, kept.index, Load(result), span=span)] * bool(nest.fold)
            results.append(Load(result))
        return (*body, *build.guarded(is_last, self._hand_on(results), span))

    def _hand_on(self, results: Sequence[Expr]) -> Block:
        stage, span = self.stage, self.span
        if self.sinks:
            word = word_of(results)
            return tuple(Put(stream, (), word, span=span) for stream in self.sinks)
        indices = [tuple(tidy(lanes[0].expr(e)) for e in stage.index) for lanes in self.nest.lanes]
        self._spread(stage.target, indices)
        return tuple(Store(stage.target, *pair, span=span) for pair in zip(indices, results, strict=True))

    def _loop(self) -> For:
        nest, span, name = self.nest, self.span, self.stage.name
        work = (*(stmt for inlet in self.inlets for stmt in inlet.reads), *self._compute())
        variables = []
        for var, trips in zip((*nest.loops, counter(f"{name}_beat", 1, span)), nest.trips, strict=True):
            if trips > extent_of(var):
                padded = counter(var.name, trips, span)
                is_busy = exact(Op.LT, Var(padded), extent_of(var))
                work, var = build.guarded(is_busy, substituted(work, {var: Var(padded)}), span), padded
            variables += [var] * (trips > 1)
        body = (*work, *(stmt for inlet in self.inlets for stmt in inlet.refill))
        if variables:
            innermost = replace(loop_over(variables[-1], body), pipeline=Pipeline(self.folding.interval))
            body = loops(variables[:-1], (innermost,))
        body = (*self._declarations, *(stmt for inlet in self.inlets for stmt in inlet.setup), *body)
        return replace(build.once(f"{name}_id", body, span), label=name, spatial=True)
