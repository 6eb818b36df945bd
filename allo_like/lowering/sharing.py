"""Lets the local arrays of one process share a RAM when they are never in use together.

Arrays share only if no pipeline and no run of straight-line code touches both, so they never compete
for a port, and sharing costs no cycle.
"""

from __future__ import annotations

from dataclasses import replace

from allo_like.ir.stmt import Block, Declare, Design, Function, Stmt, View
from allo_like.ir.substitute import redirected
from allo_like.ir.symbols import Buffer, Lifetime, Stream
from allo_like.ir.visit import (
    buffers_in,
    declared_in,
    expressions,
    is_straight,
    loaded_by,
    map_bodies,
    replaced,
    walk,
    with_blocks,
)
from allo_like.lowering.layouts import bank_count


def share_rams(design: Design) -> Design:
    """Runs after outlining and unrolling, when it is known what runs at once."""

    def shared(function: Function) -> Block:
        few = sum(map(_may_share, declared_in(function.body))) < 2
        return function.body if function.dataflow or few else _shared(function.body)

    return map_bodies(design, shared)


def _may_share(buffer: Buffer) -> bool:
    is_ram = not isinstance(buffer, Stream) and bank_count(buffer) < buffer.size
    return is_ram and buffer.lifetime is Lifetime.LOCAL and not buffer.unique


def _shared(block: Block) -> Block:
    block = tuple(with_blocks(stmt, _shared) for stmt in block)
    lives = _live_ranges(block)
    rams: list[list[Buffer]] = []
    for buffer, live in lives.items():
        free = (ram for ram in rams if _kind(ram[0]) == _kind(buffer) and lives[ram[-1]].stop <= live.start)
        if ram := next(free, None):
            ram.append(buffer)
        else:
            rams.append([buffer])
    views: dict[Buffer, View] = {}
    declarations: list[Stmt] = []
    for ram in (ram for ram in rams if len(ram) > 1):
        names = dict.fromkeys(name for buffer in ram for name in (buffer.name, *buffer.sharers))
        storage = replace(ram[0], sharers=tuple(names)[1:])
        declarations.append(Declare(storage, span=storage.span))
        views |= dict.fromkeys(ram, View.of(storage))
    if not views:
        return block
    gone: dict[Stmt, Block] = {s: () for s in walk(block) if isinstance(s, Declare) and s.buffer in views}
    return (*declarations, *redirected(replaced(block, gone), views))


def _kind(buffer: Buffer) -> object:
    return buffer.dtype, buffer.shape, buffer.banking, buffer.packing, buffer.memory


def _live_ranges(block: Block) -> dict[Buffer, range]:
    """In steps, earliest first. A statement with a loop or a call is a step, and so is a run of others."""
    own = set(filter(_may_share, declared_in(block)))
    lives: dict[Buffer, range] = {}
    step = 0

    def use(buffers: list[Buffer]) -> None:
        for buffer in (buffer for buffer in buffers if buffer in own):
            lives[buffer] = range(lives[buffer].start if buffer in lives else step, step + 1)

    for stmt in (stmt for stmt in block if own and not isinstance(stmt, Declare)):
        if not is_straight(stmt):
            # Its bounds or its condition are worked out along with the statements before it.
            use(loaded_by(*expressions(stmt)))
            step += 1
            use(buffers_in([stmt]))
            step += 1
        else:
            use(buffers_in([stmt]))
    # What stands around a lone loop may be flattened into its pipeline.
    return lives if step > 2 else {}
