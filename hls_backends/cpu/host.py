"""The Python side of a compiled program's prints and faults."""

import ctypes
import sys
from collections.abc import Generator

from allo_like.errors import SimulationError
from allo_like.ir import events
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Assert, Print
from allo_like.mlir import Program
from allo_like.mlir.expressions import event_operands, event_words
from allo_like.mlir.types import WORD, item_bytes
from allo_like.mlir.writer import Event

#: The status of a run that could not allocate an array.
OUT_OF_MEMORY = -1


class Host:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._words: list[int] = []
        self._failure: BaseException | None = None
        writes = self._writes()
        next(writes)
        #: By symbol. They must live as long as the machine code.
        self.callbacks = {
            "allo.operand": ctypes.CFUNCTYPE(None, ctypes.c_uint64)(self._words.append),
            "allo.write": ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int32)(writes.send),
        }

    def _operands(self, event: Event) -> list[int]:
        words = iter(self._words.copy())
        self._words.clear()
        return [
            operand.dtype.wrap(sum(next(words) << WORD * at for at in range(event_words(operand.dtype))))
            for operand in event_operands(event)
        ]

    def _writes(self) -> Generator[bool, int, None]:
        """Takes the number of each print, and yields whether the program may go on.

        A pending Ctrl-C is raised where Python resumes. In a function, that would be before any `try`.
        """
        goes_on = True
        while True:
            try:
                self._write((yield goes_on))
                goes_on = True
            except GeneratorExit:
                return
            except BaseException as failure:
                # No exception can pass through machine code. The program stops, and `error` hands this on.
                self._failure, goes_on = failure, False

    def _write(self, number: int) -> None:
        stmt = self._program.events[number]
        assert isinstance(stmt, Print)
        raws = iter(self._operands(stmt))
        parts = [p if isinstance(p, str) else events.shown(next(raws), p.dtype) for p in stmt.parts]
        sys.stdout.write("".join(parts))

    def error(self, status: int) -> BaseException:
        """Why a run stopped."""
        if status == OUT_OF_MEMORY:
            largest = max(self._program.allocated, key=lambda b: b.size * item_bytes(b.dtype))
            return SimulationError(
                f"there is not enough memory for the local arrays, of which {largest.name} is the largest",
                largest.span,
                remedy="make it smaller",
            )
        event = self._program.events[status - 1]
        if isinstance(event, Print):
            failure, self._failure = self._failure, None
            self._words.clear()
            assert failure is not None
            return failure
        if isinstance(event, Assert):
            return events.failed_assertion(event)
        if event.op is Op.IN_BOUNDS:
            return events.out_of_bounds(event.span, *self._operands(event))
        return events.division_by_zero(event.span)
