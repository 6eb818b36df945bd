"""Compile-time programming: template parameters, and branches and loops that the compiler runs."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from types import FunctionType
from typing import Any, TypeVar

from allo_like.errors import KernelError

__all__ = ["generic", "meta_elif", "meta_else", "meta_for", "meta_if"]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_NEVER_WRAPPED = "_allo_never_wrapped"


class Template:
    """A function with template parameters. `f[int32, 8]` gives them values."""

    def __init__(
        self, function: Callable[..., Any], bounds: dict[str, object], arguments: tuple[object, ...] = ()
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        #: Each parameter's bound, or None.
        self.bounds = bounds
        self.arguments = arguments

    def __getitem__(self, arguments: object) -> Template:
        listed = arguments if isinstance(arguments, tuple) else (arguments,)
        return Template(inspect.unwrap(self), self.bounds, listed)

    # Without this, `__getitem__` would make a template an endless sequence.
    __iter__ = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Runs the function as plain Python."""
        function = inspect.unwrap(self)
        if len(self.arguments) < len(self.bounds):
            call = f"{function.__name__}[{', '.join(self.bounds)}](...)"
            raise KernelError(
                f"`{function.__name__}` needs template arguments", remedy=f"call it as `{call}`"
            )
        names = {**function.__globals__, **dict(zip(self.bounds, self.arguments, strict=False))}
        bound = FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
        bound.__kwdefaults__ = function.__kwdefaults__
        return bound(*args, **kwargs)


@dataclass(frozen=True)
class TemplateDecorator:
    bounds: dict[str, object]

    def __call__(self, function: Callable[..., Any]) -> Template:
        return Template(function, self.bounds)


def generic(*names: str, **bounded: object) -> TemplateDecorator:
    """`@generic("T", N=int32)` on `def f(...)` means `def f[T, N: int32](...)`, which needs Python 3.12."""
    listed = [*names, *bounded]
    if not all(isinstance(name, str) and name.isidentifier() for name in listed):
        raise KernelError("`generic` takes the parameters' names", remedy='write `@allo.generic("T", "N")`')
    if len(set(listed)) < len(listed):
        raise KernelError(f"a template parameter is repeated in {listed}", remedy="give each its own name")
    return TemplateDecorator({**dict.fromkeys(names), **bounded})


def refuses_to_wrap(*parameters: str) -> Callable[[_Function], _Function]:
    """For the library: a constant that is passed for one of these must be in the range of its type."""

    def marked(function: _Function) -> _Function:
        vars(function)[_NEVER_WRAPPED] = parameters
        return function

    return marked


def never_wrapped(function: Callable[..., Any]) -> tuple[str, ...]:
    return getattr(function, _NEVER_WRAPPED, ())


def _compiled_only(name: str) -> KernelError:
    # A context manager can neither skip nor repeat its block.
    return KernelError(
        f"`{name}` cannot run as plain Python", remedy="compile the kernel: `allo.customize(kernel).build()`"
    )


def meta_if(condition: object) -> AbstractContextManager[None]:
    """`with meta_if(c):` compiles its block only if Python finds `c` true at compile time."""
    raise _compiled_only("meta_if")


def meta_elif(condition: object) -> AbstractContextManager[None]:
    """Continues the latest `meta_if` of the same block."""
    raise _compiled_only("meta_elif")


def meta_else() -> AbstractContextManager[None]:
    """Ends the latest `meta_if` of the same block."""
    raise _compiled_only("meta_else")


def meta_for(*bounds: int) -> AbstractContextManager[int]:
    """`with meta_for([start,] stop[, step]) as i:` compiles its block once for each constant `i`."""
    raise _compiled_only("meta_for")
