"""The Python side of a compiled program's prints, faults and deadlocks."""

import ctypes
import sys
from collections.abc import Callable, Generator

from allo_like.errors import SimulationError
from allo_like.ir import events
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Assert, Print
from allo_like.mlir import Program
from allo_like.mlir.expressions import event_operands, event_words
from allo_like.mlir.types import WORD, bytes_of
from allo_like.mlir.writer import Event
from hls_backends.cpu.processes import ENDED, GO_ON, PAUSE, PAUSED, STOP, Deadlock, is_idle

#: The status of a run that could not allocate an array.
OUT_OF_MEMORY = -1


class Host:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._words: list[int] = []
        self._failure: BaseException | None = None
        self._deadlock: Deadlock | None = None
        writes, deepens = self._served(self._write), self._served(self._deepen)
        next(writes)
        next(deepens)
        #: By symbol. They must live as long as the machine code.
        self.callbacks = {
            "allo.operand": ctypes.CFUNCTYPE(None, ctypes.c_uint64)(self._words.append),
            "allo.write": ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int32)(writes.send),
            "allo.stuck": ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_uint64)(deepens.send),
        }

    def _operands(self, event: Event) -> list[int]:
        words = iter(self._words.copy())
        self._words.clear()
        return [
            operand.dtype.wrap(sum(next(words) << WORD * at for at in range(event_words(operand.dtype))))
            for operand in event_operands(event)
        ]

    def _served(self, serve: Callable[[int], int]) -> Generator[int, int, None]:
        """Takes the argument of each request, and yields whether the program may go on.

        A pending Ctrl-C is raised where Python resumes. In a function, that would be before any `try`.
        """
        goes_on = GO_ON
        while True:
            try:
                goes_on = serve((yield goes_on))
            except GeneratorExit:
                return
            except BaseException as failure:
                # No exception can pass through machine code. The program stops, and `outcome` hands this on.
                self._failure, goes_on = failure, STOP

    def _write(self, number: int) -> bool:
        stmt = self._program.events[number]
        assert isinstance(stmt, Print)
        raws = iter(self._operands(stmt))
        parts = [p if isinstance(p, str) else events.shown(next(raws), p.dtype) for p in stmt.parts]
        # After a deadlock the program runs on only to find the cure.
        if parts and not self._deadlock:
            sys.stdout.write("".join(parts))
        return True

    def _deepen(self, running: int) -> int:
        assert self._program.network
        if not self._deadlock and is_idle(self._program.network, running):
            return PAUSE
        self._deadlock = self._deadlock or Deadlock(self._program.network, running)
        return GO_ON if self._deadlock.deepen(running) else STOP

    def outcome(self, top: str, status: int) -> BaseException | None:
        """What went wrong in the run that has just ended, if anything did."""
        status = 0 if status in (PAUSED, ENDED) else status
        if not (status or self._deadlock):
            return None
        failure, deadlock, self._failure, self._deadlock = self._failure, self._deadlock, None, None
        error = failure or (deadlock.error(top, finished=not status) if deadlock else self._fault(status))
        self._words.clear()
        return error

    def _fault(self, status: int) -> SimulationError:
        if status == OUT_OF_MEMORY and not self._program.allocated:
            return SimulationError(
                "there is not enough memory for the processes", remedy="make the grids smaller"
            )
        if status == OUT_OF_MEMORY:
            largest = max(self._program.allocated, key=bytes_of)
            return SimulationError(
                f"there is not enough memory for the local arrays, of which {largest.name} is the largest",
                largest.span,
                remedy="make it smaller",
            )
        event = self._program.events[status - 1]
        assert not isinstance(event, Print)
        if isinstance(event, Assert):
            return events.failed_assertion(event)
        if event.op is Op.IN_BOUNDS:
            return events.out_of_bounds(event.span, *self._operands(event))
        return events.division_by_zero(event.span)
