"""Finds the design of a module, where the command line names none."""

import ast
import inspect
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from allo_like.errors import ConfigError
from allo_like.schedule.schedule import Schedule
from allo_like.subjects import is_example, is_kernel, needed_arguments, promises_design

_SCHEDULERS = {"customize", "autoschedule"}


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _code_of(module: ModuleType) -> CodeType:
    return compile(Path(inspect.getfile(module)).read_bytes(), "", "exec", dont_inherit=True)


def _returns_a_schedule(function: FunctionType) -> bool:
    """Whether it needs no argument, and each of its `return`s gives what it got from `customize`."""
    if needed_arguments(function) or not _SCHEDULERS & _names_in(function.__code__):
        return False

    def schedules(value: ast.expr | None) -> bool:
        return isinstance(value, ast.Call) and ast.unparse(value.func).rpartition(".")[2] in _SCHEDULERS

    try:
        nodes = list(ast.walk(ast.parse(inspect.getsource(function))))
    except (OSError, SyntaxError):
        # A function that is nested, or part of a statement, has no source that stands alone.
        return False
    held = {ast.unparse(n.targets[0]) for n in nodes if isinstance(n, ast.Assign) and schedules(n.value)}
    results = [node.value for node in nodes if isinstance(node, ast.Return)]
    return bool(results) and all(
        schedules(value) or (value and ast.unparse(value) in held) for value in results
    )


def candidates(module: ModuleType) -> list[list[str]]:
    """Schedules, functions that return one, and kernels that no other calls."""
    values = {name: value for name, value in vars(module).items() if not name.startswith("_")}
    own = {
        name: function
        for name, value in values.items()
        if callable(value) and inspect.isfunction(function := inspect.unwrap(value))
        if function.__module__ == module.__name__
    }
    schedules = {
        id(value): name for name, value in values.items() if isinstance(value, Schedule) or is_example(value)
    }
    tops = {
        name: values[name].top_func_name for name in schedules.values() if isinstance(values[name], Schedule)
    }
    # A schedule of a function that another's design calls is there to be composed.
    inner = {f for name, top in tops.items() for f in values[name].original.functions if f != top}
    kernels = [name for name in own if is_kernel(values[name])]
    called = {used for name in kernels for used in _names_in(own[name].__code__) if used != name}
    return [
        [name for name in schedules.values() if tops.get(name) not in inner],
        [name for name, function in own.items() if promises_design(function)]
        or [name for name, function in own.items() if _returns_a_schedule(function)],
        [name for name in kernels if name not in called],
    ]


def only_design(module: ModuleType, place: str) -> Any:
    schedules, makers, kernels = candidates(module)
    names = schedules or makers or kernels
    if not names:
        raise ConfigError(
            f"{place} has no schedule or kernel at its top level", remedy=f"name one: {place}:NAME"
        )
    if names[1:]:
        raise ConfigError(
            f"{place} has several designs: {', '.join(names)}", remedy=f"name one: {place}:{names[-1]}"
        )
    # The plain kernel would pass for the design, and be many times slower.
    if not (schedules or makers) and "customize" in _names_in(_code_of(module)):
        raise ConfigError(
            f"{place} schedules its kernel where this command cannot see it",
            remedy=f"name a function that returns the schedule, or {place}:{names[0]} for the plain kernel",
        )
    return getattr(module, names[0])
