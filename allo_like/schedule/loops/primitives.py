"""The primitives that restructure loops. Those that need ISL import it when they are called."""

from __future__ import annotations

from collections.abc import Sequence

from allo_like.errors import ScheduleError
from allo_like.ir.utils import MockBuffer
from allo_like.schedule.base import ScheduleBase, primitive
from allo_like.schedule.handles import Axis, LoopHandle, Target, whole_number
from allo_like.schedule.loops import basic


class LoopPrimitives(ScheduleBase):
    @primitive
    def split(
        self, axis: Axis, factor: int | None = None, nparts: int | None = None
    ) -> tuple[LoopHandle, LoopHandle]:
        """Makes `i` into `i.outer` and `i.inner`: tiles of `factor` iterations, or `nparts` tiles."""
        at = self._loop(axis)
        if (factor is None) == (nparts is None):
            raise ScheduleError("split takes either a factor or nparts", at.loop.span)
        if factor is None:
            factor = max(
                1,
                -(
                    -basic.require_constant_trips(at.loop, "split into nparts")
                    // whole_number(nparts, "nparts", 1)
                ),
            )
        design, outer, inner = basic.split(at, factor)
        self._commit(design, "split")
        return self._loop_handle(at.function, outer), self._loop_handle(at.function, inner)

    @primitive
    def reorder(self, *axes: Axis) -> None:
        """The loops refill the positions that they occupied, in this order."""
        from allo_like.schedule.loops.reorder import reorder

        self._commit(reorder(self._loops(axes)), "reorder")

    @primitive
    def tile(
        self, x: Axis, y: Axis, x_factor: int, y_factor: int
    ) -> tuple[LoopHandle, LoopHandle, LoopHandle, LoopHandle]:
        """Returns `x.outer`, `y.outer`, `x.inner` and `y.inner`, which is their order."""
        x, y = (self._loop_handle(at.function, at.loop.var) for at in self._loops([x, y]))
        y_outer, y_inner = self.split(y, y_factor)
        x_outer, x_inner = self.split(x, x_factor)
        self.reorder(x_outer, y_outer, x_inner, y_inner)
        return x_outer, y_outer, x_inner, y_inner

    @primitive
    def fuse(self, *axes: Axis) -> LoopHandle:
        """Makes consecutive loops, outermost first, into one."""
        from allo_like.schedule.loops.nests import fuse

        cursors = self._loops(axes)
        design, var = fuse(cursors)
        self._commit(design, "fuse")
        return self._loop_handle(cursors[0].function, var)

    @primitive
    def fission(self, axis: Axis, at: int | None = None) -> list[LoopHandle]:
        """Gives each statement of the body a loop of its own; or cuts once, before statement number `at`."""
        from allo_like.schedule.loops.nests import fission

        cursor = self._loop(axis)
        design, counters = fission(cursor, at)
        self._commit(design, "fission")
        return [self._loop_handle(cursor.function, var) for var in counters]

    @primitive
    def jam(self, axis: Axis, factor: int) -> None:
        """Unrolls an outer loop, and merges the copies of the loops inside it."""
        from allo_like.schedule.loops.jamming import jam

        self._commit(jam(self._loop(axis), factor), "jam")

    @primitive
    def skew(self, outer: Axis, inner: Axis, factor: int = 1, wrap: bool = False) -> None:
        """Shifts `inner` by `factor` times `outer`, after which a wavefront can be reordered.

        With `wrap` the loop keeps its range, and what is shifted out at its end comes in at its start.
        """
        from allo_like.schedule.loops.skewing import skew

        around, at = self._loops([outer, inner])
        self._commit(skew(around, at, factor, wrap), "skew")

    @primitive
    def unroll(self, axis: Axis, factor: int = 0) -> None:
        """Gives the hardware `factor` copies of the body; 0 is one for each iteration."""
        self._commit(basic.unroll(self._loop(axis), factor), "unroll")

    @primitive
    def pipeline(
        self, axis: Axis, initiation_interval: int = 1, rewind: bool = False, share: bool = False
    ) -> None:
        """Overlaps the loop's iterations and unrolls the loops inside it. An interval of 0 forbids that.

        In Verilog, the loops of a process that `share` take turns at the same integer multipliers.
        """
        self._commit(basic.pipeline(self._loop(axis), initiation_interval, rewind, share), "pipeline")

    @primitive
    def parallel(self, axis: Axis, units: int = 2) -> None:
        """Checks that the iterations are independent, and has hardware run `units` of them at a time."""
        from allo_like.schedule.loops.parallelism import parallel

        self._commit(parallel(self._loop(axis), units), "parallel")

    @primitive
    def vectorize(self, axis: Axis, factor: int = 0) -> None:
        """Runs `factor` iterations (0 is all) as lanes, and gives each lane its own bank of each array."""
        from allo_like.schedule.loops.parallelism import vectorize

        self._commit(vectorize(self._loop(axis), factor), "vectorize")

    @primitive
    def bind(self, axis: Axis, units: int | str | None = None) -> None:
        """Deals the iterations out to `units` compute units. None, or "blockIdx.x", gives each its own."""
        from allo_like.schedule.loops.parallelism import bind

        self._commit(bind(self._loop(axis), None if isinstance(units, str) else units), "bind")

    @primitive
    def unfold(
        self,
        band_name: str,
        axes: Sequence[int] | int | None = None,
        *,
        axis: Sequence[int] | int | None = None,
    ) -> list[int]:
        """Makes each iteration of the band's loops at these depths a processing element."""
        from allo_like.schedule.loops.parallelism import unfold

        given = axes if axis is None else axis
        if given is None or (axes is not None and axis is not None):
            raise ScheduleError("unfold takes either `axes` or `axis`: the depths of the loops to replicate")
        depths = list(given) if isinstance(given, Sequence) else [given]
        self._commit(unfold(self._band(band_name), depths), "unfold")
        return depths

    @primitive
    def rfactor(
        self, target: Target | Axis, axis: Axis | int | None = None, factor: int | None = None
    ) -> MockBuffer:
        """`rfactor([target,] axis[, factor])` keeps `factor` partial results, and returns their array."""
        from allo_like.schedule.loops.partials import rfactor

        if isinstance(axis, str | LoopHandle) and not isinstance(target, LoopHandle):
            at = self._loop(axis)
            buffer = self._buffer_in(target, at)
        elif isinstance(target, MockBuffer):
            raise ScheduleError(f"rfactor needs the loop that sums into {target.name}")
        else:
            at, buffer = self._loop(target), None
            factor = factor if axis is None else whole_number(axis, "the number of partial results", 1)
        design, name = rfactor(at, buffer, factor)
        self._commit(design, "rfactor")
        return self._buffer_handle(at.function, name)

    @primitive
    def fuse_sum(self, axis: Axis) -> None:
        """Adds all the terms of a reduction loop's float sums at once, and rounds each sum once."""
        from allo_like.schedule.loops.sums import fuse_sum

        self._commit(fuse_sum(self._loop(axis)), "fuse_sum")
