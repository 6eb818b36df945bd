"""What the command line and the pytest fixture take as a design."""

from __future__ import annotations

import inspect
import re
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any

from allo_like.concurrency import is_region
from allo_like.customize import Kernel, customize
from allo_like.errors import ConfigError
from allo_like.runtime.module import Module
from allo_like.schedule.schedule import Schedule

if TYPE_CHECKING:
    from allo_like.designs.example import Example


@dataclass(frozen=True)
class Subject:
    schedule: Schedule
    #: An example design brings its own inputs, and a NumPy reference.
    example: Example | None = None
    #: The file or module that a command line named.
    home: ModuleType | None = None


def is_example(value: object) -> bool:
    from allo_like.designs.example import Example

    return isinstance(value, Example)


def _is_our_type(annotation: object, scope: dict[str, Any]) -> bool:
    if isinstance(annotation, str):
        root = re.match(r"\w*", annotation.lstrip("'\""))
        annotation = scope.get(root[0] if root else "")
    if isinstance(annotation, tuple):
        return any(_is_our_type(part, scope) for part in annotation)
    kind = annotation if isinstance(annotation, type) else type(annotation)
    return kind.__module__.startswith(("allo_like.ir.", "allo_like.template"))


def is_kernel(value: object) -> bool:
    """A region, or a function with one of the language's types in its signature."""
    if isinstance(value, Kernel) or is_region(value):
        return True
    return inspect.isfunction(value) and any(
        _is_our_type(annotation, value.__globals__) for annotation in value.__annotations__.values()
    )


def needed_arguments(function: Any) -> list[str]:
    return [
        name
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]


def promises_design(value: object) -> bool:
    """Whether a function's annotation says that it returns a schedule or an example design."""
    returned = value.__annotations__.get("return") if inspect.isfunction(value) else None
    name = returned if isinstance(returned, str) else getattr(returned, "__name__", "")
    return name.rpartition(".")[2] in ("Schedule", "Example")


def subject_of(value: Any) -> Subject:
    """Of a kernel, a region, a schedule, an example design, or a function that returns one of these."""
    if isinstance(value, Subject):
        return value
    if isinstance(value, Schedule):
        return Subject(value)
    if is_kernel(value):
        return Subject(customize(value))
    if is_example(value):
        return Subject(value.schedule(), value)
    kinds = "a kernel, a region, a schedule, an example design, or a function that returns one"
    if isinstance(value, Module):
        raise ConfigError(f"a design is {kinds}, not a built module", remedy="leave out the `.build()`")
    if not callable(value) or isinstance(value, type):
        raise ConfigError(f"a design is {kinds}, not a value of the type {type(value).__name__}")
    name = getattr(value, "__name__", "the function")
    if needed := needed_arguments(value):
        # A kernel may spell its types in ways that only the front end understands.
        annotations = getattr(value, "__annotations__", {})
        is_typed = all(annotations.get(each, int) not in (int, "int") for each in needed)
        if is_typed and not promises_design(value):
            return Subject(customize(value))
        raise ConfigError(f"{name} needs arguments", remedy=f"call it: {name}({', '.join(needed)})")
    made = value()
    if made is None:
        raise ConfigError(f"{name} returned nothing", remedy="return the schedule")
    return subject_of(made)
