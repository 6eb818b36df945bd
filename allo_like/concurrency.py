"""The words of concurrent programs. The front end gives them their meaning; `dataflow` exports them."""

import inspect
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar, overload

from allo_like.errors import KernelError

Decorated = TypeVar("Decorated", bound=Callable[..., Any])


@overload
def region() -> Callable[[Decorated], Decorated]: ...
@overload
def region(function: Decorated, /) -> Decorated: ...
def region(function: Callable[..., Any] | None = None, /) -> Callable[..., Any]:
    """Marks a function whose body declares streams, and kernels that all run at once."""
    if function is None:
        return region
    inspect.unwrap(function).is_region = True
    return function


def is_region(function: object) -> bool:
    return hasattr(function, "is_region")


def _compiled_only(name: str) -> KernelError:
    remedy = 'use it in a `@df.region()`, and run that with `df.build(region, target="simulator")`'
    return KernelError(f"`{name}` cannot run as plain Python", remedy=remedy)


def kernel(mapping: Sequence[int], args: Sequence[Any] = ()) -> Callable[[Decorated], Decorated]:
    """Runs a function once at each point of a grid. `args` gives its parameters the region's arrays."""
    raise _compiled_only("kernel")


#: The ids of the instance for which the compiler is running compile-time Python.
INSTANCE: ContextVar[tuple[int, ...] | None] = ContextVar("instance", default=None)


def get_pid() -> Any:
    """This instance's place in its kernel's grid: a compile-time integer for each axis."""
    point = INSTANCE.get()
    if point is None:
        raise _compiled_only("get_pid")
    return point if len(point) > 1 else point[0]


def gather(streams: Any) -> Any:
    """An array of one item from each stream."""
    raise _compiled_only("gather")


def scatter(buffer: Any, streams: Any) -> None:
    """Puts `buffer[k]` into stream `k`."""
    raise _compiled_only("scatter")
