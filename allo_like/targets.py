"""The registry of back ends: entry points in the group `allo_like.targets`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from allo_like.errors import UnknownTargetError
from allo_like.ir.stmt import Design

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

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


@cache
def _registered() -> EntryPoints:
    from importlib.metadata import entry_points

    return entry_points(group="allo_like.targets")


def back_end(target: str) -> Callable[[Design, BuildOptions], Module]:
    if target not in _registered().names:
        known = ", ".join(sorted(_registered().names))
        raise UnknownTargetError(f"there is no target {target!r}", remedy=f"use one of: {known}")
    build: Callable[[Design, BuildOptions], Module] = _registered()[target].load()
    return build
