"""An accelerator design language in Python."""

from importlib import import_module
from typing import Any

from allo_like import backend, dataflow, dsl, frontend, ir, library, template
from allo_like.concurrency import get_pid
from allo_like.cosimulation import cosim
from allo_like.customize import Partition, Schedule, customize, kernel
from allo_like.dsl import *  # noqa: F403
from allo_like.errors import (
    AlloError,
    ConfigError,
    DeadlockError,
    KernelError,
    ScheduleError,
    SimulationError,
    ToolError,
)
from allo_like.ir.sizes import Dim
from allo_like.memory import Memory
from allo_like.template import *  # noqa: F403

__all__ = [
    "AlloError",
    "ConfigError",
    "DeadlockError",
    "Dim",
    "KernelError",
    "Memory",
    "Partition",
    "Schedule",
    "ScheduleError",
    "SimulationError",
    "ToolError",
    "backend",
    "cosim",
    "customize",
    "dataflow",
    "dsl",
    "frontend",
    "get_pid",
    "ir",
    "kernel",
    "library",
    "template",
]
__all__ += dsl.__all__
__all__ += template.__all__


#: Most programs use none of these, and so should not wait for them.
_LAZY = {
    "BudgetError": "autoscheduler",
    "HLSModule": "external.modules",
    "IPModule": "external.ip",
    "Intrinsic": "external.intrinsic",
    "LLVMModule": "external.modules",
    "Process": "external.process",
    "autoschedule": "autoscheduler",
    "explore": "exploration",
    "verify": "equivalence",
}
_SUBMODULES = ("designs", "primitives", "te", "testing", "utils")


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"allo_like.{name}")
    if name in _LAZY:
        return getattr(import_module(f"allo_like.{_LAZY[name]}"), name)
    if name == "__version__":
        return import_module("importlib.metadata").version("allo-like")
    homes = (module.__name__ for module in (ir.types, dataflow, library) if name in module.__all__)
    hint = next((f": it is in {home}" for home in homes), "")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}{hint}")


def __dir__() -> list[str]:
    return [*globals(), *_LAZY, *_SUBMODULES]
