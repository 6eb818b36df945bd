"""`double_buffer`: marks a tile's buffer, once lowering is known to be able to overlap the tiles."""

from dataclasses import replace

from allo_like.errors import ScheduleError
from allo_like.ir.build import loop_nest
from allo_like.ir.ports import is_endless
from allo_like.ir.stmt import Block, Declare, Design, Function, Stmt, While
from allo_like.ir.substitute import with_buffers
from allo_like.ir.symbols import Buffer, Lifetime, Stream
from allo_like.ir.visit import loops_in, transform
from allo_like.lowering.overlap import require_overlap

#: An endless loop overlaps this many turns, drains, and goes on.
_TURNS = 1 << 30


def _declares(block: Block, buffer: Buffer) -> bool:
    return any(isinstance(stmt, Declare) and stmt.buffer is buffer for stmt in block)


def _with_counted_turns(function: Function, buffer: Buffer) -> Function:
    """Tiles need a counter, so an endless loop that declares the buffer gets a `for` around its body."""

    def counted(stmt: Stmt) -> Stmt:
        if isinstance(stmt, While) and is_endless(stmt) and _declares(stmt.body, buffer):
            return replace(
                stmt, body=loop_nest([f"{buffer.name}_turn"], [_TURNS], lambda _: stmt.body, stmt.span)
            )
        return stmt

    return replace(function, body=transform(function.body, counted))


def double_buffer(design: Design, function: Function, buffer: Buffer, ahead: int) -> Design:
    doubled = replace(buffer, ahead=ahead)
    function = _with_counted_turns(with_buffers(function, {buffer: doubled}), doubled)
    loop = next((loop for loop in loops_in(function.body) if _declares(loop.body, doubled)), None)
    if loop is None or isinstance(buffer, Stream) or buffer.lifetime is not Lifetime.LOCAL:
        raise ScheduleError(
            f"cannot double-buffer {buffer.name}: it is not a local array of a loop's body",
            buffer.span,
            remedy="make one with buffer_at, cache_read or allocate_at, in a `for` or a `while True`",
        )
    design = design.with_functions(function)
    require_overlap(design, loop, doubled)
    return design
