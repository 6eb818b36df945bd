"""The schedule that users hold: a design, and the primitives that replace it by a better one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from allo_like.errors import ScheduleError
from allo_like.ir.printer import python_text
from allo_like.ir.stmt import Call, Design
from allo_like.ir.symbols import Partition, Stream
from allo_like.ir.utils import MockBuffer
from allo_like.ir.verify import verify
from allo_like.ir.visit import walk
from allo_like.schedule import handles, loops
from allo_like.schedule.handles import Axis, LoopHandle, Table, Target
from allo_like.schedule.partition import partition
from allo_like.targets import BuildOptions, back_end

if TYPE_CHECKING:
    from allo_like.runtime.module import Module


class Schedule:
    """Each primitive applies at once, or raises `ScheduleError` and leaves the schedule as it was.

    `s.X` is a handle to the top function's array `X`. The primitives that need ISL import it when called.
    """

    def __init__(self, design: Design, inst_list: Sequence[object] = ()) -> None:
        #: The kernel as written, which every later design agrees with.
        self.original = design
        self.design = design
        self.inst_list = list(inst_list)

    @property
    def top_func_name(self) -> str:
        return self.design.top_name

    @property
    def module(self) -> str:
        """The design as upstream MLIR."""
        from allo_like.mlir import mlir_text

        return mlir_text(self.design)

    def __str__(self) -> str:
        return python_text(self.design)

    def __getattr__(self, name: str) -> MockBuffer:
        if name.startswith("__") or name == "design":
            raise AttributeError(name)
        handle = MockBuffer(self.top_func_name, name)
        handles.find_buffer(self.design, handle)
        return handle

    def _commit(self, design: Design, primitive: str) -> None:
        self.design = verify(design, after=primitive)

    def get_loops(self, func: str | None = None) -> Table[Table[LoopHandle]]:
        """Handles by band and loop: `loops["S_i_j_0"]["j"]` or `loops.S_i_j_0.j`."""
        func = func or self.top_func_name
        bands = {
            band: Table("loop", f"band {band}", {name: LoopHandle(func, band, name) for name in members})
            for band, members in handles.bands_of(self.design, func).items()
        }
        return Table("band", func, bands)

    def split(self, axis: Axis, factor: int) -> None:
        """Makes `i` into `i.outer` and `i.inner`, which has `factor` iterations."""
        self._commit(loops.split(handles.find_loop(self.design, axis), factor), "split")

    def reorder(self, *axes: Axis) -> None:
        """The loops refill the positions that they occupied, in this order."""
        from allo_like.schedule.reorder import reorder

        if not axes:
            raise ScheduleError("reorder needs the loops, outermost first")
        self._commit(reorder(handles.find_loops(self.design, axes)), "reorder")

    def unroll(self, axis: Axis, factor: int = 0) -> None:
        """Gives the hardware `factor` copies of the body; 0 is one for each iteration."""
        self._commit(loops.unroll(handles.find_loop(self.design, axis), factor), "unroll")

    def pipeline(self, axis: Axis, initiation_interval: int = 1, rewind: bool = False) -> None:
        """Overlaps the loop's iterations and unrolls the loops inside it. An interval of 0 forbids that."""
        at = handles.find_loop(self.design, axis)
        self._commit(loops.pipeline(at, initiation_interval, rewind), "pipeline")

    def partition(
        self,
        target: Target,
        partition_type: int = Partition.Complete,
        dim: int | Sequence[int] = 0,
        factor: int = 0,
    ) -> None:
        """Spreads dimension `dim` (from 1; 0 is all) over `factor` banks."""
        _, buffer = handles.find_buffer(self.design, target)
        self._commit(partition(self.design, buffer, partition_type, dim, factor), "partition")

    def buffer_at(self, target: Target, axis: Axis) -> MockBuffer:
        """Gives each iteration of `axis` a local copy of the elements that it touches."""
        from allo_like.schedule.buffering import buffer_at

        at = handles.find_loop(self.design, axis)
        function, buffer = handles.find_buffer(self.design, target)
        if function is not at.function:
            raise ScheduleError(
                f"{buffer.name} belongs to {function.name}, but the loop to {at.function.name}",
                at.loop.span,
                remedy=f"name the array as {at.function.name} knows it: MockBuffer({at.function.name!r}, ...)",
            )
        design, name = buffer_at(at, buffer)
        self._commit(design, "buffer_at")
        return MockBuffer(function.name, name)

    def unfold(
        self,
        band_name: str,
        axes: Sequence[int] | int | None = None,
        *,
        axis: Sequence[int] | int | None = None,
    ) -> list[int]:
        """Makes each iteration of the band's loops at these depths a processing element."""
        given = axes if axis is None else axis
        if given is None or (axes is not None and axis is not None):
            raise ScheduleError("unfold takes either `axes` or `axis`: the depths of the loops to replicate")
        depths = list(given) if isinstance(given, Sequence) else [given]
        self._commit(loops.unfold(handles.find_band(self.design, band_name), depths), "unfold")
        return depths

    def to(self, target: Target, dst: str | Sequence[int], axis: int | None = None, depth: int = -1) -> None:
        """Makes a local array into FIFOs: to the stage named `dst`, or among the PEs that `unfold` returned."""
        from allo_like.schedule import relay, streaming

        function, buffer = handles.find_buffer(self.design, target)
        depth = -1 if depth == -1 else handles.whole_number(depth, "the depth of a FIFO (or -1)", 1)
        if isinstance(dst, str):
            calls = [stmt.callee for stmt in walk(function.body) if isinstance(stmt, Call)]
            bands = handles.bands_of(self.design, function.name).values()
            stages = [
                name for at in bands for c in at.values() for name in (c.loop.label, c.loop.origin) if name
            ]
            if dst not in (*calls, *stages):
                raise handles.unknown("stage", dst, function.name, (*calls, *stages))
        if isinstance(buffer, Stream):
            return
        axes = [] if isinstance(dst, str) else [handles.whole_number(d, "an unfolded axis", 0) for d in dst]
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

    def build(
        self,
        target: str | None = None,
        mode: str | None = None,
        project: str | PathLike[str] | None = None,
        configs: Mapping[str, Any] | None = None,
        wrap_io: bool = True,
        use_memory: bool = False,
    ) -> Module:
        """A callable module for `target`. `use_memory` changes nothing: `@ Memory` always applies."""
        folder = None if project is None else Path(project)
        options = BuildOptions(target or "llvm", mode, folder, dict(configs or {}), wrap_io, self.original)
        return back_end(options.target)(self.design, options)
