"""What `dataflow` does once the schedule is complete: it streams the arrays that can be streamed.

This waits for the build, so that until then the other primitives still see arrays.
"""

from contextlib import suppress

from allo_like.analysis.accesses import Collector
from allo_like.errors import ScheduleError
from allo_like.ir.stmt import Declare, Design, Function
from allo_like.ir.symbols import Buffer, Stream
from allo_like.ir.visit import declared_in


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
            if name in design.functions and buffer in declared_in(design.functions[name].body):
                design = stream(design, design.functions[name], buffer, (), -1)
    return design


def _suits_a_fifo(design: Design, function: Function, buffer: Buffer) -> bool:
    """A FIFO moves one item a cycle, and has none of the layout that the user may have asked for."""
    if isinstance(buffer, Stream) or not buffer.shape or buffer.banking or buffer.memory or buffer.packing:
        return False
    accesses = [
        a for a in Collector(design, function.body, through_calls=True).accesses if a.buffer is buffer
    ]
    return not any(getattr(loop, "unroll", 1) != 1 for access in accesses for loop in access.site.loops)
