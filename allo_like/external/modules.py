"""Allo's names for building `s.module`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any

from allo_like.errors import ConfigError
from allo_like.ir.visit import pruned
from allo_like.schedule.handles import function_named
from allo_like.schedule.module_text import ModuleText
from allo_like.schedule.schedule import Schedule

if TYPE_CHECKING:
    from allo_like.runtime.module import Module


def LLVMModule(module: ModuleText | Schedule, top_func_name: str) -> Module:
    """A function of the module, compiled for the CPU."""
    return _schedule(module, top_func_name).build()


def HLSModule(
    module: ModuleText | Schedule,
    top_func_name: str,
    platform: str = "vivado_hls",
    mode: str | None = None,
    project: str | PathLike[str] | None = None,
    configs: Mapping[str, Any] | None = None,
    wrap_io: bool = True,
) -> Module:
    """A function of the module, built for the target `platform`."""
    return _schedule(module, top_func_name).build(platform, mode, project, configs, wrap_io)


def _schedule(module: object, top: str) -> Schedule:
    if not isinstance(module, ModuleText | Schedule):
        raise ConfigError(
            f"a module is `s.module` or the result of `unify`, not {type(module).__name__}",
            remedy="pass the object itself: MLIR text is written here, and never read",
        )
    design = pruned(replace(module.design, top_name=function_named(module.design, top).name))
    # A primitive may have changed a callee's signature, so only the top function has a reference.
    schedule = Schedule(module.original if top == module.design.top_name else design)
    schedule.design = design
    return schedule
