"""The primitives that place and lay out data. Those that need ISL import it when they are called."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING

from allo_like.errors import ScheduleError
from allo_like.ir.symbols import Partition
from allo_like.ir.utils import MockBuffer
from allo_like.memory import Memory
from allo_like.schedule.base import ScheduleBase, primitive
from allo_like.schedule.handles import Axis, Cursor, Target, UnknownNameError
from allo_like.schedule.memory.partition import pack, partition
from allo_like.schedule.memory.scopes import set_scope

if TYPE_CHECKING:
    from allo_like.schedule.memory.buffering import Kind


class MemoryPrimitives(ScheduleBase):
    @primitive
    def partition(
        self,
        target: Target,
        partition_type: int = Partition.Complete,
        dim: int | Sequence[int] = 0,
        factor: int = 0,
    ) -> None:
        """Spreads dimension `dim` (from 1; 0 is all) over `factor` banks."""
        _, buffer = self._buffer(target)
        self._commit(partition(self.design, buffer, partition_type, dim, factor), "partition")

    @primitive
    def set_scope(self, target: Target, scope: str | Memory) -> None:
        """Builds the array from "registers", "lutram", "bram" or "uram". TVM's names work too."""
        self._commit(set_scope(self.design, self._buffer(target)[1], scope), "set_scope")

    @primitive
    def pack(self, target: Target, axis: int, factor: int) -> None:
        """Stores `factor` neighbours along `axis` (from 0) in one word, the first in the low bits."""
        self._commit(pack(self.design, self._buffer(target)[1], axis, factor), "pack")

    @primitive
    def reshape(self, target: Target, shape: Sequence[int] | int, passed_flat: bool = False) -> None:
        """Keeps the elements in row-major order. Callers see the new shape, unless it is `passed_flat`."""
        from allo_like.schedule.memory.shapes import reshape

        self._commit(reshape(self.design, self._buffer(target)[1], shape, passed_flat), "reshape")

    @primitive
    def buffer_at(self, target: Target, axis: Axis) -> MockBuffer:
        """Gives each iteration of `axis` a local copy of the elements that it touches."""
        return self._copy("buffer_at", target, None, self._loop(axis))

    @primitive
    def cache_read(
        self,
        target: Target,
        scope: str | Memory | None = None,
        axis: Axis | None = None,
        pad: float | None = None,
    ) -> MockBuffer:
        """Sends the reads to a copy: one for each iteration of `axis`, or one for the function.

        With `pad`, the copy holds that value where guarded reads would reach outside the array.
        """
        if pad is not None and not isinstance(pad, numbers.Real):
            raise ScheduleError(f"the padding must be a number, not {pad!r}")
        value = None if pad is None else int(pad) if isinstance(pad, numbers.Integral) else float(pad)
        return self._copy("cache_read", target, scope, None if axis is None else self._loop(axis), value)

    @primitive
    def cache_write(
        self, target: Target, scope: str | Memory | None = None, axis: Axis | None = None
    ) -> MockBuffer:
        """Works on a copy and then writes it back: in each iteration of `axis`, or once in the function."""
        return self._copy("cache_write", target, scope, None if axis is None else self._loop(axis))

    def _copy(
        self,
        kind: Kind,
        target: Target,
        scope: str | Memory | None,
        at: Cursor | None,
        pad: float | None = None,
    ) -> MockBuffer:
        from allo_like.schedule.memory.buffering import Region, buffered

        if at:
            region, buffer = Region.body_of(at), self._buffer_in(target, at)
        else:
            function, buffer = self._buffer(target)
            region = Region.of_uses(self.design, function, buffer, reading=kind == "cache_read")
        design, name = buffered(region, buffer, kind, pad)
        self._commit(design, kind)
        copy = self._buffer_handle(region.function, name)
        if scope is not None:
            self.set_scope(copy, scope)
        return copy

    @primitive
    def allocate_at(self, target: Target, axis: Axis) -> None:
        """Moves a local array into the loop, and shrinks it to what one iteration touches."""
        from allo_like.schedule.memory.shapes import allocate_at

        at = self._loop(axis)
        self._commit(allocate_at(at, self._buffer_in(target, at)), "allocate_at")

    @primitive
    def buffer_tile(self, target: Target, *ranges: int | Sequence[int | None] | None) -> None:
        """Sets what each dimension of a local array holds: `(start, extent)`, an extent, or None for all."""
        from allo_like.schedule.memory.shapes import buffer_tile

        self._commit(buffer_tile(self.design, *self._buffer(target), ranges), "buffer_tile")

    @primitive
    def buffer_align(self, target: Target, *alignments: int | Sequence[int] | None) -> None:
        """Rounds each extent of a local array up to a multiple: an integer, or the second of a pair."""
        from allo_like.schedule.memory.shapes import buffer_align

        self._commit(buffer_align(self.design, *self._buffer(target), alignments), "buffer_align")

    @primitive
    def reused_by(self, target: Target, *others: Target) -> None:
        """Puts local arrays in one storage, which each of their names then means."""
        from allo_like.schedule.memory.liveness import reused_by

        functions, buffers = zip(*map(self._buffer, (target, *others)), strict=True)
        if len(set(functions)) > 1:
            raise ScheduleError(
                "only the arrays of one function can share storage",
                [buffer.span for buffer in buffers],
                remedy="declare them in the caller, and pass them in",
            )
        self._commit(reused_by(self.design, functions[0], buffers), "reused_by")

    @primitive
    def mem_unique(self, target: Target) -> None:
        """Keeps every other array out of this one's storage."""
        from allo_like.schedule.memory.liveness import mem_unique

        self._commit(mem_unique(self.design, *self._buffer(target)), "mem_unique")

    @primitive
    def dma_copy(self, target: Axis | Target) -> None:
        """Makes a copy nest one burst: the nest of a loop, or those that fill and drain a buffer."""
        from allo_like.schedule.memory.dma import dma_copies_of, dma_copy

        if isinstance(target, MockBuffer) or (isinstance(target, str) and self._names_array(target)):
            self._commit(dma_copies_of(self.design, *self._buffer(target)), "dma_copy")
        else:
            self._commit(dma_copy(self._loop(target)), "dma_copy")

    def _names_array(self, name: str) -> bool:
        try:
            return bool(self._buffer(name)[1].shape)
        except UnknownNameError:
            return False
