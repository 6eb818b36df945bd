"""What a process that runs ahead of the kernel can know: by itself, or once the kernel has given it a cue."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from allo_like.analysis.effects import is_total
from allo_like.ir.expr import Expr, Load
from allo_like.ir.stmt import Block, Declare, For, If, Stmt, Store
from allo_like.ir.symbols import Buffer, Lifetime, Stream
from allo_like.ir.visit import blocks, declared_in, loaded_by, named_buffers, transform_expr, walk


def _assignments(block: Block) -> Counter[Buffer]:
    return Counter(b for stmt in walk(block) if not isinstance(stmt, Declare) for b in named_buffers(stmt))


class Foresight:
    """Tells which values of a block depend on no data but the `given` scalars, which hold still in it."""

    def __init__(self, body: Block, given: Collection[Buffer] = ()) -> None:
        self._given = given
        self._known: dict[Expr, Expr] = {}
        assignments = _assignments(body)
        for block in (body, *(inner for stmt in walk(body) for inner in blocks(stmt))):
            own = {s.buffer for s in block if isinstance(s, Declare) and s.buffer.lifetime is Lifetime.LOCAL}
            for store in (stmt for stmt in block if isinstance(stmt, Store) and not stmt.index):
                if store.buffer in own and assignments[store.buffer] == 1 and (value := self(store.value)):
                    self._known[Load(store.buffer)] = value

    def __call__(self, expr: Expr) -> Expr | None:
        """The expression over counters, scalar parameters and given scalars, if it can be written so."""
        plain = transform_expr(expr, lambda e: self._known.get(e, e)) if self._known else expr
        return plain if all(b in self._given for b in loaded_by(plain)) and is_total(plain) else None

    def follows(self, stmt: Stmt) -> bool:
        """Whether it knows how often the statement's blocks run."""
        if isinstance(stmt, For):
            return bool(self(stmt.start) and self(stmt.stop))
        return isinstance(stmt, If) and bool(self(stmt.condition))


@dataclass(frozen=True)
class Cue:
    """On reaching a loop, the kernel sends its bounds and the scalars that the addresses in it depend on.

    That costs a round trip each time, and not for each element. The numbers are depths among the statements
    around the access.
    """

    loop: int
    #: The outermost that data decides. From there down to the loop, the process ahead only waits for cues.
    blind: int
    foresee: Foresight


class Cues:
    """The cues that the places in one body could have."""

    def __init__(self, body: Block, foresee: Foresight) -> None:
        self._body, self._foresee = body, foresee
        self._inside: dict[For, Foresight] = {}

    def around(self, path: Sequence[Stmt]) -> Iterator[Cue]:
        """The outermost first, since it is given least often."""
        followed = len(list(itertools.takewhile(self._foresee.follows, path)))
        for depth, loop in enumerate(path):
            blind = min(followed, depth)
            # A FIFO of cues has one writer and one reader.
            has_grid = any(isinstance(stmt, For) and stmt.spatial for stmt in path[blind:])
            if isinstance(loop, For) and not (has_grid or any(map(starts_processes, path[blind:depth]))):
                foresee = self._foresight_in(loop, path[:depth])
                if all(map(foresee.follows, path[depth + 1 :])):
                    yield Cue(depth, blind, foresee)

    def _foresight_in(self, loop: For, outer: Sequence[Stmt]) -> Foresight:
        if loop not in self._inside:
            # Another kernel of a region could change a scalar that is not this kernel's own.
            kernels = [inner for x, inner in itertools.pairwise([*outer, loop]) if _is_region(x)]
            changed = {*_assignments(loop.body), *declared_in(loop.body)}
            scalars = {b for b in declared_in(kernels[-1:] or self._body) if not b.shape} - changed
            self._inside[loop] = Foresight(loop.body, scalars)
        return self._inside[loop]


def _is_region(stmt: Stmt) -> bool:
    return isinstance(stmt, For) and stmt.concurrent


def starts_processes(stmt: Stmt) -> bool:
    """Whether its iterations, or the statements of one of its blocks, run side by side."""
    local = (inner.buffer for block in blocks(stmt) for inner in block if isinstance(inner, Declare))
    has_stages = any(isinstance(buffer, Stream) or buffer.ahead for buffer in local)
    return has_stages or (isinstance(stmt, For) and (stmt.spatial or stmt.dataflow or stmt.units > 1))
