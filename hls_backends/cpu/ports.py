"""Top-level streams as FIFOs whose rings are the caller's arrays."""

import ctypes
from collections.abc import Mapping

import numpy as np

from allo_like.ir.stmt import Function
from allo_like.ir.symbols import Stream
from allo_like.mlir.types import WORD, item_bytes
from allo_like.runtime.ports import room_for
from allo_like.runtime.raw import Array
from hls_backends.cpu.arguments import padded
from hls_backends.cpu.processes import Fifo


class Ports:
    """The records stay where they are, since a free-running design holds their addresses between calls."""

    def __init__(self, function: Function, ports: Mapping[Stream, bool]) -> None:
        self._ports = [
            (function.signature.index(stream), stream, is_output, Fifo(stream=number))
            for number, (stream, is_output) in enumerate(ports.items())
        ]
        self._rings: dict[Stream, Array] = {}

    def load(self, values: list[Array]) -> list[Array]:
        """The arguments, with the address of a record for each stream."""
        arguments = values.copy()
        for at, stream, is_output, fifo in self._ports:
            entry, size = values[at], item_bytes(stream.dtype)
            if is_output:
                # The system gives memory only to the pages that are written.
                count = 1 if stream.register else room_for(entry)
                ring: Array = np.empty(count * size, np.uint8)
                fifo.fill, fifo.room = 0, count
            else:
                ring = padded(entry, stream) if stream.dtype.bits > WORD else entry
                fifo.fill, fifo.room = entry.size, 0
            fifo.head, fifo.tail, fifo.size, fifo.items = 0, 0, ring.nbytes, ring.ctypes.data
            self._rings[stream], arguments[at] = ring, np.array(ctypes.addressof(fifo), np.uint64)
        return arguments

    def unload(self, values: list[Array]) -> None:
        for at, stream, is_output, fifo in self._ports:
            entry, ring, size = values[at], self._rings.pop(stream), item_bytes(stream.dtype)
            if not is_output:
                values[at] = entry[entry.size - fifo.fill :]
                continue
            items = ring[: fifo.fill * size].reshape(fifo.fill, size)[:, : entry.itemsize]
            values[at] = items.copy().reshape(-1).view(entry.dtype)
