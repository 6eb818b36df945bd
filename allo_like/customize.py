"""From a kernel to its schedule."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from allo_like.analysis.balance import check_streams
from allo_like.analysis.bounds import check_bounds
from allo_like.analysis.effort import bounded
from allo_like.analysis.limits import check_limits
from allo_like.errors import KernelError
from allo_like.frontend import elaborate
from allo_like.frontend.values import identity
from allo_like.ir.symbols import Partition
from allo_like.ir.verify import verify
from allo_like.schedule.schedule import Schedule
from allo_like.template import Template

__all__ = ["Partition", "Schedule", "customize", "kernel"]


def customize(
    fn: Callable[..., Any] | str,
    verbose: bool = False,
    enable_tensor: bool = False,
    lower_linalg: bool = False,
    global_vars: Mapping[str, Any] | None = None,
    instantiate: Sequence[Any] | None = None,
    context: object = None,
    typing_rule_set: str = "default",
    unroll: bool = True,
) -> Schedule:
    """Compiles a function, or its source text. `verbose` prints the result.

    `enable_tensor`, `lower_linalg`, `context`, `typing_rule_set` and `unroll` choose among Allo's internal
    forms. There is one form here, so they change nothing.
    """
    design = elaborate(fn, instantiate=instantiate, global_vars=global_vars)
    with bounded(f"check {design.top_name}", KernelError, design.top.span):
        check_limits(verify(design, after="the front end"))
        check_bounds(design)
        check_streams(design)
    schedule = Schedule(design, instantiate or ())
    if verbose:
        print(schedule)
    return schedule


class Kernel:
    """A function that runs compiled for the CPU. It compiles on the first call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._instances: dict[Hashable, Kernel] = {}
        self._parameters = list(inspect.signature(function).parameters.values())

    @functools.cached_property
    def _compiled(self) -> Callable[..., Any]:
        return customize(self._function).build()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        defaults = {p.name: p.default for p in self._parameters[len(args) :] if p.default is not p.empty}
        return self._compiled(*args, **(defaults | kwargs))

    def __getitem__(self, arguments: object) -> Kernel:
        """Of a template. Each list of arguments compiles once."""
        if (key := identity(arguments)) not in self._instances:
            function = self._function
            template = function if isinstance(function, Template) else Template(function, {})
            self._instances[key] = Kernel(template[arguments])
        return self._instances[key]

    # Without this, `__getitem__` would make a kernel an endless sequence.
    __iter__ = None


def kernel(function: Callable[..., Any]) -> Kernel:
    return Kernel(function)
