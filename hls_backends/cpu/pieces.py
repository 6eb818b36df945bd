"""Cuts a long run of loop nests into functions, since LLVM's time grows with the square of a function."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from allo_like.ir.names import unused_name
from allo_like.ir.stmt import Block, Call, Declare, Design, For, Function, Stmt, While
from allo_like.ir.symbols import Lifetime
from allo_like.ir.visit import buffers_in, walk, with_blocks
from allo_like.lowering.grids import processes

#: Of one piece. A block stays whole up to twice as many.
_MOST_LOOPS = 12


def in_pieces(design: Design) -> Design:
    cutter = _Cutter(design)
    cut = [replace(function, body=cutter.block(function.body)) for function in design.functions.values()]
    return design.with_functions(*cut, *cutter.pieces.values())


class _Cutter:
    def __init__(self, design: Design) -> None:
        self._design = design
        self.pieces: dict[str, Function] = {}
        self._counts: dict[str, int] = {}

    def block(self, block: Block) -> Block:
        if self._loops(block) <= 2 * _MOST_LOOPS:
            return block
        declarations = {stmt.buffer: stmt for stmt in block if isinstance(stmt, Declare)}
        work = (with_blocks(stmt, self.block) for stmt in block if not isinstance(stmt, Declare))
        runs = list(self._runs(work))
        if len(runs) == 1:
            return (*declarations.values(), *runs[0])
        users = Counter(buffer for run in runs for buffer in buffers_in(run))
        calls = []
        for run in runs:
            own = [declarations.pop(b) for b in buffers_in(run) if users[b] == 1 and b in declarations]
            calls.append(self._outlined((*own, *run)))
        return (*declarations.values(), *calls)

    def _loops(self, block: Block) -> int:
        """With those of the callees that LLVM may inline."""
        callees = [s.callee for s in walk(block) if isinstance(s, Call) and s.callee not in self.pieces]
        for name in callees:
            if name not in self._counts:
                self._counts[name] = self._loops(self._design.functions[name].body)
        own = sum(isinstance(stmt, For | While) for stmt in walk(block))
        return own + sum(self._counts[name] for name in callees)

    def _runs(self, statements: Iterator[Stmt]) -> Iterator[Block]:
        run: list[Stmt] = []
        loops = 0
        for stmt in statements:
            if loops >= _MOST_LOOPS:
                yield tuple(run)
                run, loops = [], 0
            run.append(stmt)
            loops += self._loops((stmt,))
        yield tuple(run)

    def _outlined(self, run: Block) -> Call:
        design = self._design.with_functions(*self.pieces.values())
        span = run[0].span
        # A callee may reach a stateful buffer too, and a parameter promises that nothing else does.
        state = (Declare(b, span=span) for b in buffers_in(run) if b.lifetime is Lifetime.STATEFUL)
        (process,) = processes(design, [], (*state, *run), span, leading_views=True)
        name = unused_name(f"{design.top_name}_piece{len(self.pieces)}", design.functions)
        self.pieces[name] = replace(process.function, name=name, apart=True)
        return Call(name, process.instances[()], span=span)
