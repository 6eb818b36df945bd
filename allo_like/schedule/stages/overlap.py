"""What `dataflow` does once the schedule is complete: it streams the arrays that can be streamed.

This waits for the build, so that until then the other primitives still see arrays.
"""

from contextlib import suppress

from allo_like.analysis.accesses import Collector
from allo_like.errors import ScheduleError
from allo_like.ir.stmt import Declare, Design, For, Function
from allo_like.ir.symbols import Buffer, Stream
from allo_like.ir.visit import declaration_of, mentioned_by


def streamed_where_possible(design: Design) -> Design:
    wanted = [
        (function.name, stmt.buffer)
        for function in design.functions.values()
        for stmt in function.body
        if function.dataflow and isinstance(stmt, Declare) and _suits_a_fifo(design, function, stmt.buffer)
    ]
    for name, buffer in wanted:
        from allo_like.schedule.stages.streaming import stream

        # A refusal means that the stages have to stay in order, which the report then says.
        with suppress(ScheduleError):
            if name in design.functions and declaration_of(design.functions[name], buffer):
                design = stream(design, design.functions[name], buffer, (), -1)
    return design


def _suits_a_fifo(design: Design, function: Function, buffer: Buffer) -> bool:
    """A FIFO moves one item a cycle, and has none of the layout that the user may have asked for."""
    if isinstance(buffer, Stream) or not buffer.shape or buffer.banking or buffer.memory or buffer.packing:
        return False
    users = tuple(stmt for stmt in function.body if buffer in mentioned_by(stmt))
    accesses = [a for a in Collector(design, users, through_calls=True).accesses if a.buffer is buffer]
    return not any(isinstance(x, For) and x.unroll != 1 for access in accesses for x in access.site.loops)
