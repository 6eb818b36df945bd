"""Changes to a kernel's statements, collected first and made at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from allo_like.ir.build import TRUE, once
from allo_like.ir.expr import Const, Expr
from allo_like.ir.scalars import AlloType
from allo_like.ir.stmt import Block, Declare, Stmt, Store
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import transform, with_blocks, with_replacements


@dataclass
class Edits:
    """Until they are applied, each statement is still the object that an analysis found."""

    before: dict[Stmt, list[Stmt]] = field(default_factory=lambda: defaultdict(list))
    after: dict[Stmt, list[Stmt]] = field(default_factory=lambda: defaultdict(list))
    #: These come just before the statement, and read what it reads.
    checks: dict[Stmt, list[Stmt]] = field(default_factory=lambda: defaultdict(list))
    loads: dict[Stmt, dict[Expr, Expr]] = field(default_factory=lambda: defaultdict(dict))
    #: What stands for a store, given its value.
    stores: dict[Stmt, Callable[[Expr], Block]] = field(default_factory=dict)
    _enclosed: dict[Stmt, tuple[list[Stmt], list[Stmt]]] = field(default_factory=dict)

    def enclose(self, stmt: Stmt, first: Stmt | None = None, last: Stmt | None = None) -> None:
        """Adds statements around a loop or a branch, in the same process even if that is a stage."""
        for added, new in zip(self._enclosed.setdefault(stmt, ([], [])), (first, last), strict=True):
            added += [new] if new else []

    def applied(self, block: Block) -> Block:
        result: list[Stmt] = []
        for old in block:
            loads = self.loads.get(old, {})
            new = with_blocks(with_replacements(old, loads) if loads else old, self.applied)
            if old in self._enclosed:
                first, last = self._enclosed[old]
                new = once("cued", (*first, new, *last), old.span)
            result += self.before.get(old, ())
            result += transform(
                tuple(self.checks.get(old, ())), partial(with_replacements, replacements=loads)
            )
            result += self.stores[old](new.value) if old in self.stores and isinstance(new, Store) else [new]
            result += self.after.get(old, ())
        return tuple(result)


def scalar(name: str, dtype: AlloType, at: Stmt, into: list[Stmt], first: int | None = None) -> Buffer:
    """A new local, declared at the end of `into`."""
    buffer = Buffer(name, dtype, (), at.span)
    into.append(Declare(buffer, span=at.span))
    into += [] if first is None else [Store(buffer, (), Const(first, dtype), span=at.span)]
    return buffer


def stamp(token: Buffer, at: Stmt) -> Stmt:
    return Store(token, (), TRUE, span=at.span)
