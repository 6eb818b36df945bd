"""Regions of concurrent kernels that talk through streams: `import allo_like.dataflow as df`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from allo_like.concurrency import gather, get_pid, kernel, region, scatter
from allo_like.customize import Schedule
from allo_like.customize import customize as customize_function
from allo_like.ir.stmt import Block, Call, Design, For, While
from allo_like.ir.visit import walk
from allo_like.schedule.handles import LoopHandle, bands_of

if TYPE_CHECKING:
    from allo_like.runtime.module import Module

__all__ = ["build", "customize", "gather", "get_pid", "kernel", "region", "scatter"]

_WITHOUT_MODES = (None, "llvm", "simulator", "verilog")


def customize(
    func: Callable[..., Any] | str,
    enable_tensor: bool = False,
    opt_default: bool = False,
    *,
    global_vars: Mapping[str, Any] | None = None,
    instantiate: Sequence[Any] | None = None,
) -> Schedule:
    """The schedule of a region. `opt_default` pipelines its innermost loops."""
    schedule = customize_function(
        func, enable_tensor=enable_tensor, global_vars=global_vars, instantiate=instantiate
    )
    if opt_default:
        for loop in _innermost_loops(schedule.design):
            schedule.pipeline(loop)
    return schedule


def _innermost_loops(design: Design) -> list[LoopHandle]:
    """Those that have no directive yet. A loop that is unrolled in full counts as straight code."""

    def is_straight(block: Block) -> bool:
        return not any(
            isinstance(stmt, While)
            or (isinstance(stmt, For) and stmt.unroll != 0)
            or (isinstance(stmt, Call) and not is_straight(design.functions[stmt.callee].body))
            for stmt in walk(block)
        )

    return [
        LoopHandle(function, band, name)
        for function in design.functions
        for band, loops in bands_of(design, function).items()
        for name, at in loops.items()
        if at.loop.pipeline is None and at.loop.unroll != 0 and is_straight(at.loop.body)
    ]


def build(
    func: Callable[..., Any] | str,
    target: str | None = "vitis_hls",
    mode: str | None = None,
    project: str | PathLike[str] | None = None,
    configs: Mapping[str, Any] | None = None,
    wrap_io: bool = True,
    enable_tensor: bool = False,
    opt_default: bool = False,
) -> Module:
    """A callable module. The HLS targets default to `mode="csim"` and `project="top.prj"`."""
    if target not in _WITHOUT_MODES:
        mode, project = mode or "csim", project or "top.prj"
    return customize(func, enable_tensor, opt_default).build(target, mode, project, configs, wrap_io)
