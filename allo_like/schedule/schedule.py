"""The schedule that users hold: a design, and the primitives that replace it by a better one."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from allo_like.analysis.effort import bounded
from allo_like.analysis.limits import check_limits
from allo_like.analysis.ports import as_built
from allo_like.errors import ConfigError, KernelError, ScheduleError
from allo_like.ir.printer import python_text
from allo_like.ir.utils import MockBuffer
from allo_like.lowering.bursts import widen_bursts
from allo_like.schedule import handles
from allo_like.schedule.base import Naming, primitive
from allo_like.schedule.extensions.passes import Pass, checked_pass, run_passes
from allo_like.schedule.extensions.primitives import ExtensionPrimitives
from allo_like.schedule.handles import LoopHandle, Table
from allo_like.schedule.interfaces import InterfacePrimitives
from allo_like.schedule.loops.primitives import LoopPrimitives
from allo_like.schedule.memory.primitives import MemoryPrimitives
from allo_like.schedule.module_text import ModuleText
from allo_like.schedule.pes import with_own_pe
from allo_like.schedule.script import script
from allo_like.schedule.stages.overlap import streamed_where_possible
from allo_like.schedule.stages.primitives import StagePrimitives
from allo_like.targets import BuildOptions, back_end

if TYPE_CHECKING:
    from allo_like.runtime.module import Module

#: How alike an unknown name and a method have to be, for the method to be suggested.
_LIKE_A_METHOD = 0.8


class Schedule(LoopPrimitives, StagePrimitives, ExtensionPrimitives, MemoryPrimitives, InterfacePrimitives):
    """Each primitive applies at once, or raises `ScheduleError` and leaves the schedule as it was.

    `s.X` is a handle to the top function's array `X`.
    """

    @property
    def module(self) -> ModuleText:
        """The design as upstream MLIR."""
        return ModuleText(self.design, self.original)

    @property
    def script(self) -> str:
        """The Python that recreates the schedule."""
        return script(self)

    @property
    def loops_text(self) -> str:
        """The design as it stands, written like a kernel."""
        return python_text(self.design)

    def __str__(self) -> str:
        """The script, then the loops that it gives as a comment."""
        return "\n".join([self.script, *(f"# {line}".rstrip() for line in self.loops_text.splitlines())])

    def __getattr__(self, name: str) -> MockBuffer:
        if name.startswith("__") or name == "design":
            raise AttributeError(name)
        try:
            handles.find_buffer(self.design, self.top_func_name, name)
        except handles.UnknownNameError as error:
            if close := difflib.get_close_matches(name, dir(Schedule), 1, _LIKE_A_METHOD):
                error.remedy += f". Or did you mean `s.{close[0]}`?"
            raise
        return MockBuffer(self.top_func_name, name)

    def get_loops(self, func: str | None = None) -> Table[Table[LoopHandle]]:
        """Handles by band and loop: `loops["S_i_j_0"]["j"]` or `loops.S_i_j_0.j`."""
        func = func or self.top_func_name
        if not isinstance(func, str):
            raise ScheduleError(f"get_loops takes the name of a function, not {func!r}")
        bands = {
            band: Table("loop", f"band {band}", {name: LoopHandle(func, band, name) for name in members})
            for band, members in handles.bands_of(with_own_pe(self.design, func), func).items()
        }
        return Table("band", func, bands)

    @primitive
    def compose(
        self,
        schs: Schedule | Callable[..., Any] | Sequence[Schedule | Callable[..., Any]],
        id: object = None,
        instantiate: Sequence[object] | None = None,
    ) -> None:
        """Replays other schedules on the functions of the same names, which end in `_<id>` if one is given.

        A library function stands for its stock schedule at the template arguments `instantiate`.
        """
        for given in schs if isinstance(schs, Sequence) else [schs]:
            stock = getattr(inspect.unwrap(given), "stock_schedule", None) if callable(given) else None
            other = stock(instantiate) if stock else given
            if not isinstance(other, Schedule):
                named = getattr(other, "__name__", other)
                raise ScheduleError(
                    f"compose takes schedules and library functions, not {named!r}",
                    remedy="pass allo.customize(...)",
                )
            suffix = "" if id is None else f"_{id}"
            with self._named(Naming(other.top_func_name, suffix + self._naming.suffix)):
                handles.bands_of(self.design, self._naming.function(None))
                for step in other.steps:
                    getattr(self, step.primitive)(*step.args, **step.kwargs)

    def build(
        self,
        target: str | None = None,
        mode: str | None = None,
        project: str | PathLike[str] | None = None,
        configs: Mapping[str, Any] | None = None,
        wrap_io: bool = True,
        use_memory: bool = False,
        passes: Sequence[Pass] = (),
    ) -> Module:
        """A callable module for `target`. `use_memory` changes nothing: `@ Memory` always applies.

        `passes` run after those of `add_pass`, for this build alone.
        """
        design = run_passes(
            self.design, map(checked_pass, passes if isinstance(passes, Sequence) else [passes])
        )
        if not isinstance(project, str | PathLike | None):
            raise ConfigError(f"project is the path of a folder, not {project!r}")
        if not isinstance(configs, Mapping | None):
            raise ConfigError(f"configs is a dict, not {configs!r}")
        design, original = (as_built(d, configs or {}) for d in (design, self.original))
        folder = None if project is None else Path(project)
        options = BuildOptions(target or "llvm", mode, folder, dict(configs or {}), wrap_io, original)
        with bounded(f"build {design.top_name}", KernelError, design.top.span):
            check_limits(design)
            module = back_end(options.target)(widen_bursts(streamed_where_possible(design)), options)
        # A user's own target may return anything that can be called.
        if self.cost_estimate and hasattr(module, "tables"):
            module.tables["Stages, as the autoscheduler estimates them"] = self.cost_estimate.stages
        return module
