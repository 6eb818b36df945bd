"""The registry of back ends: entry points in the group `allo_like.targets`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import distribution, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

from allo_like.errors import UnknownTargetError
from allo_like.ir.stmt import Design

if TYPE_CHECKING:
    from allo_like.runtime.module import Module


@dataclass(frozen=True)
class BuildOptions:
    """The arguments of `Schedule.build`."""

    target: str = "llvm"
    mode: str | None = None
    project: Path | None = None
    configs: Mapping[str, Any] = field(default_factory=dict)
    wrap_io: bool = True
    #: The kernel before any primitive, for test benches to compare with.
    original: Design | None = None


_GROUP = "allo_like.targets"
CPU_TARGETS = ("llvm", "simulator")


@cache
def back_end(target: str) -> Callable[[Design, BuildOptions], Module]:
    # Our own come first, which spares most builds a look at every installed package.
    targets = distribution("allo-like").entry_points.select(group=_GROUP)
    if target not in targets.names:
        targets = entry_points(group=_GROUP)
    if target not in targets.names:
        known = ", ".join(sorted(targets.names))
        raise UnknownTargetError(f"there is no target {target!r}", remedy=f"use one of: {known}")
    build: Callable[[Design, BuildOptions], Module] = targets[target].load()
    return build


def reference_module(design: Design, interpreted: bool) -> Module:
    """What other targets are compared with: the interpreter, which starts sooner, or the CPU target."""
    from allo_like.runtime.interpreted import InterpretedModule

    return InterpretedModule(design) if interpreted else back_end("llvm")(design, BuildOptions())
