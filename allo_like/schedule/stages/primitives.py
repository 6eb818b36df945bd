"""The primitives that join stages: by FIFOs, by overlapping them, or by moving one into another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from allo_like.errors import ScheduleError
from allo_like.ir.stmt import For, Function
from allo_like.ir.substitute import inline_calls
from allo_like.ir.symbols import Buffer, Stream
from allo_like.ir.utils import MockBuffer
from allo_like.ir.visit import (
    buffers_in,
    calls_of,
    loops_in,
    map_bodies,
    pruned,
    reachable,
    statements_of,
)
from allo_like.schedule import handles
from allo_like.schedule.base import ScheduleBase, primitive
from allo_like.schedule.handles import Axis, LoopHandle, Target, whole_number
from allo_like.schedule.stages.overlap import streamed_where_possible


class StagePrimitives(ScheduleBase):
    @primitive
    def to(self, target: Target, dst: str | Sequence[int], axis: int | None = None, depth: int = -1) -> None:
        """Makes a local array into FIFOs: to the stage named `dst`, or among the PEs of an `unfold`."""
        from allo_like.schedule.stages import relay, streaming

        function, buffer = self._buffer(target)
        depth = -1 if depth == -1 else whole_number(depth, "the depth of a FIFO (or -1)", 1)
        if isinstance(dst, str):
            self._require_stage(function, dst)
        elif not isinstance(dst, Sequence) or not dst:
            raise ScheduleError(f"dst is a stage's name or what unfold returned, not {dst!r}", buffer.span)
        if isinstance(buffer, Stream):
            for fifo in self._forks_to(function, buffer, dst) if depth != -1 else ():
                self.fifo_depth(self._buffer_handle(function, fifo.name), depth)
            return
        axes = [] if isinstance(dst, str) else [whole_number(d, "an unfolded axis", 0) for d in dst]
        grid = relay.grid_around(function, buffer)
        if axes and grid:
            if axis not in axes or len(axes) != len(grid):
                raise ScheduleError(
                    f"cannot relay {buffer.name} along axis {axis}: the unfolded axes are {axes}"
                )
            design = relay.relay(self.design, function, buffer, sorted(axes).index(axis), depth)
        elif len(axes) > len(buffer.shape):
            raise ScheduleError(f"{buffer.name} needs a dimension for each of the axes {axes}", buffer.span)
        else:
            selecting = axes if max(axes, default=0) < len(buffer.shape) else range(len(axes))
            design = streaming.stream(self.design, function, buffer, selecting, depth)
        self._commit(design, "to")

    relay = to

    @primitive
    def fifo_depth(self, target: Target, depth: int) -> None:
        """Sets the depth of each FIFO of a stream."""
        from allo_like.schedule.stages.sizing import streams_of, with_depths

        place = self._place(target)
        design = self.design if place in streams_of(self.design) else streamed_where_possible(self.design)
        if place not in streams_of(design):
            raise handles.unknown("stream", place[1], place[0], (name for _, name in streams_of(design)))
        self._commit(
            with_depths(design, {place: whole_number(depth, "the depth of a FIFO", 1)}), "fifo_depth"
        )

    def size_fifos(self, *args: Any, configs: Mapping[str, Any] | None = None) -> dict[str, int]:
        """Gives each stream the smallest depth that keeps full throughput, and returns the depths.

        It simulates the Verilog on `args`, or on zeros; pass typical ones if the timing depends on data.
        """
        from allo_like.schedule.stages.sizing import smallest_depths

        found = smallest_depths(streamed_where_possible(self.design), args, configs or {})
        depths = {
            name if func == self.top_func_name else f"{func}:{name}": d for (func, name), d in found.items()
        }
        for name, depth in depths.items():
            self.fifo_depth(name, depth)
        return depths

    def _place(self, target: Target) -> tuple[str, str]:
        if isinstance(target, MockBuffer):
            return self._naming.function(target.func), target.name
        return self._resolved(target, "stream")

    def _forks_to(self, function: Function, stream: Stream, dst: object) -> list[Buffer]:
        """Of the FIFOs that one array has become, those that reach the stage `dst`."""
        names = {dst, self._naming.function(dst)} if isinstance(dst, str) else set()
        used = buffers_in([loop for loop in loops_in(function.body) if {loop.label, loop.origin} & names])
        return [fifo for fifo in used if isinstance(fifo, Stream) and fifo.span == stream.span] or [stream]

    def _require_stage(self, function: Function, name: str) -> None:
        calls = [call.callee for call in calls_of(function)]
        loops = (stmt for stmt in statements_of(function) if isinstance(stmt, For))
        stages = [*calls, *(named for loop in loops for named in (loop.label, loop.origin) if named)]
        if name not in stages and self._naming.function(name) not in stages:
            raise handles.unknown("stage", name, function.name, stages)

    @primitive
    def compute_at(self, from_loop: Axis, target_loop: Axis) -> None:
        """Moves the band of `from_loop` into `target_loop`, each iteration to where it is first needed."""
        from allo_like.schedule.stages.fusion import compute_at

        owners = [self._loop(axis).function.name for axis in (from_loop, target_loop)]
        if owners[0] != owners[1]:
            # Nests can only meet in one function. Their loops keep the names that they had in the callees.
            design = self.design
            callees = [
                name
                for name, other in (owners, owners[::-1])
                if design.functions[other] not in reachable(replace(design, top_name=name))
            ]
            merged = map_bodies(
                design, lambda f: inline_calls(design, f.body, lambda call: call.callee in callees)
            )
            self.design = pruned(merged)
        self._commit(compute_at(self._loop(from_loop), self._loop(target_loop)), "compute_at")

    @primitive
    def reuse_at(self, target: Target, axis: Axis) -> MockBuffer:
        """Reads each element once, into a window that slides along `axis`. Returns the window."""
        from allo_like.schedule.stages.reuse import reuse_at

        at = self._loop(axis)
        design, name = reuse_at(at, self._buffer_in(target, at))
        self._commit(design, "reuse_at")
        return self._buffer_handle(at.function, name)

    @primitive
    def dataflow(self, axis: LoopHandle | str | None = None) -> None:
        """Overlaps the stages of a function (by name), or of a loop's successive iterations."""
        if isinstance(axis, LoopHandle) or (axis is not None and self._names_only_a_loop(axis)):
            at = self._loop(axis)
            self._commit(at.replaced_by(replace(at.loop, dataflow=True)), "dataflow")
        else:
            self._commit(self.design.with_functions(replace(self._function(axis), dataflow=True)), "dataflow")

    def _names_only_a_loop(self, name: str) -> bool:
        if self._naming.function(name) in self.design.functions:
            return False
        try:
            self._loop(name)
        except handles.UnknownNameError:
            return False
        return True

    @primitive
    def double_buffer(self, target: Target, preload: int = 1) -> None:
        """Fills the next tile of a buffer while the last is in use. `preload` tiles are filled ahead."""
        from allo_like.schedule.stages.doubling import double_buffer

        ahead = max(1, whole_number(preload, "preload", 0))
        self._commit(double_buffer(self.design, *self._buffer(target), ahead), "double_buffer")

    @primitive
    def inline(self, axis: str | None = None) -> None:
        """Dissolves a function in its callers' hardware, so that its stages become theirs."""
        self._commit(self.design.with_functions(replace(self._function(axis), inline=True)), "inline")
