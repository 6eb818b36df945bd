"""`double_buffer`: marks a tile's buffer, once lowering is known to be able to overlap the tiles."""

from dataclasses import replace

from allo_like.errors import ScheduleError
from allo_like.ir.stmt import Declare, Design, For, Function
from allo_like.ir.substitute import with_buffers
from allo_like.ir.symbols import Buffer, Lifetime, Stream
from allo_like.ir.visit import loops_in
from allo_like.lowering.overlap import require_overlap


def _loop_declaring(function: Function, buffer: Buffer) -> For | None:
    for loop in loops_in(function.body):
        if any(isinstance(stmt, Declare) and stmt.buffer is buffer for stmt in loop.body):
            return loop
    return None


def double_buffer(design: Design, function: Function, buffer: Buffer, ahead: int) -> Design:
    doubled = replace(buffer, ahead=ahead)
    function = with_buffers(function, {buffer: doubled})
    loop = _loop_declaring(function, doubled)
    if loop is None or isinstance(buffer, Stream) or buffer.lifetime is not Lifetime.LOCAL:
        raise ScheduleError(
            f"cannot double-buffer {buffer.name}: it is not a local array of a loop's body",
            buffer.span,
            remedy="make one with buffer_at, cache_read or allocate_at",
        )
    design = design.with_functions(function)
    require_overlap(design, loop, doubled)
    return design
