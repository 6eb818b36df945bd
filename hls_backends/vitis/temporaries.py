"""Drops the scalar through which a call's result or a FIFO's item only passes on its way to a variable."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from allo_like.ir.expr import Load
from allo_like.ir.linear import is_affine
from allo_like.ir.stmt import Block, Call, Declare, Get, Stmt, Store, View
from allo_like.ir.symbols import Buffer, Lifetime
from allo_like.ir.visit import expressions, loaded_by, named_buffers, walk, with_blocks


def without_temporaries(body: Block, returns_value: Callable[[str], bool]) -> Block:
    """A call that returns by value may then name its target among its arguments too, unlike any other."""
    mentions = Counter(
        b for stmt in walk(body) for b in (*named_buffers(stmt), *loaded_by(*expressions(stmt)))
    )

    def redirected(source: Stmt, temporary: Buffer, store: Store) -> Stmt | None:
        # It is declared, written and read, and nothing else.
        if (
            mentions[temporary] != 3
            or temporary.lifetime is not Lifetime.LOCAL
            or store.value != Load(temporary)
        ):
            return None
        if isinstance(source, Get) and source.target is temporary and not store.index and not source.moved:
            return replace(source, target=store.buffer)
        if not (isinstance(source, Call) and returns_value(source.callee)):
            return None
        movable = source.args[-1] == View.of(temporary) and all(map(is_affine, store.index))
        return replace(source, args=(*source.args[:-1], View(store.buffer, store.index))) if movable else None

    def tidied(block: Block) -> Block:
        done: list[Stmt] = []
        for stmt in block:
            done.append(with_blocks(stmt, tidied))
            match done[-4:]:
                case [Declare(buffer=temporary), source, Declare() as target, Store() as store]:
                    if target.buffer is store.buffer and (direct := redirected(source, temporary, store)):
                        done[-4:] = [target, direct]
                case [*_, Declare(buffer=temporary), source, Store() as store]:
                    if direct := redirected(source, temporary, store):
                        done[-3:] = [direct]
        return tuple(done)

    return tidied(body)
