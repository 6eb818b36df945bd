"""The primitives that place and lay out data."""

from __future__ import annotations

from collections.abc import Sequence

from allo_like.ir.symbols import Partition
from allo_like.ir.utils import MockBuffer
from allo_like.memory import Memory
from allo_like.schedule.base import ScheduleBase, primitive
from allo_like.schedule.handles import Axis, Target
from allo_like.schedule.partition import partition
from allo_like.schedule.scopes import set_scope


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
    def buffer_at(self, target: Target, axis: Axis) -> MockBuffer:
        """Gives each iteration of `axis` a local copy of the elements that it touches."""
        from allo_like.schedule.buffering import buffer_at

        at = self._loop(axis)
        design, name = buffer_at(at, self._buffer_in(target, at))
        self._commit(design, "buffer_at")
        return self._buffer_handle(at.function, name)
