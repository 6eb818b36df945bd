"""What names mean: a kernel's own scopes, and the Python around it."""

from __future__ import annotations

import ast
import builtins
import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from types import FrameType, FunctionType, ModuleType

import numpy as np

from allo_like.errors import Span
from allo_like.frontend.source import Source, assigned_names, locate
from allo_like.ir.scalars import AlloType, Annotation
from allo_like.ir.sizes import Size
from allo_like.memory import Memory
from allo_like.template import Template

#: What a kernel may take from a caller's locals. Anything else there is more likely a chance match.
_BORROWED = (
    int,
    float,
    np.generic,
    np.ndarray,
    AlloType,
    Annotation,
    Memory,
    Size,
    FunctionType,
    Template,
    ModuleType,
)
#: The parts of this package that call the compiler as any user does.
_USERS = ("allo_like.designs", "allo_like.library")


@dataclass(frozen=True)
class Binding:
    """A variable's `value` is its `Region`. Any other value is never assigned again."""

    value: object
    span: Span
    #: What the name is, if it cannot be assigned.
    role: str = ""


@dataclass(eq=False)
class Scope:
    parent: Scope | None
    #: The outermost scope of a function. Only constants are visible beyond it.
    is_function: bool = False
    names: dict[str, Binding] = field(default_factory=dict)
    #: For each name, the last statement of the block that assigns it; and the statement being compiled.
    last_assignment: dict[str, int] = field(default_factory=dict)
    position: int = -1
    #: Whether the latest `meta_if` here has taken a branch; None if no chain is open.
    meta_taken: bool | None = None

    def enter(self, body: list[ast.stmt]) -> None:
        self.last_assignment = {name: at for at, stmt in enumerate(body) for name in assigned_names(stmt)}

    def assigned_later(self, name: str) -> bool:
        return self.last_assignment.get(name, -1) > self.position

    def chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def local(self, name: str) -> Binding | None:
        for scope in self.chain():
            if name in scope.names or scope.is_function:
                return scope.names.get(name)
        return None


@dataclass(frozen=True, eq=False)
class Definition:
    """A `def`, and where its free names come from."""

    node: ast.FunctionDef
    source: Source
    #: The Python function, or for a `def` inside a kernel the one around it.
    function: FunctionType
    #: The template parameters, each with its bound: None, a value or an expression.
    bounds: Mapping[str, object]
    #: The scope that a `def` inside a kernel stands in.
    scope: Scope | None = None
    #: The locals of the Python functions and classes around the `def`.
    enclosing: frozenset[str] = frozenset()
    #: The template arguments of the kernel that the `def` stands in.
    outer_arguments: tuple[object, ...] = ()
    #: The object of a bound method. Its `self` is a constant, not a parameter.
    receiver: object = None

    @staticmethod
    def of(function: FunctionType, bounds: Mapping[str, object], receiver: object) -> Definition:
        source, node, around = locate(function)
        enclosing = {name for outer in around for name in assigned_names(outer)}
        enclosing.update(arg.arg for outer in around for arg in ast.walk(outer) if isinstance(arg, ast.arg))
        bounds = {**type_parameters(node), **bounds}
        return Definition(node, source, function, bounds, enclosing=frozenset(enclosing), receiver=receiver)


def type_parameters(node: ast.FunctionDef) -> dict[str, object]:
    """Those of `def f[T, N: int32]`, from Python 3.12."""
    return {p.name: getattr(p, "bound", None) for p in getattr(node, "type_params", ())}


class Surroundings:
    """The Python names that one compilation can see."""

    def __init__(self, top: FunctionType, global_vars: Mapping[str, object]) -> None:
        self._top, self._given = top, global_vars
        self._frames: list[FrameType] = []
        frame: FrameType | None = sys._getframe()
        while frame:
            module = str(frame.f_globals.get("__name__"))
            if module.partition(".")[0] != "allo_like" or module.startswith(_USERS):
                self._frames.append(frame)
            frame = frame.f_back
        self._lexical: dict[FunctionType, dict[str, object]] = {}

    def lexical(self, function: FunctionType) -> Mapping[str, object]:
        """The names that hide the function's globals.

        Python keeps no cell for a name that only annotations use, so those come from the frames that ran
        the `def`, while they last.
        """
        if function not in self._lexical:
            names: dict[str, object] = {}
            code = function.__code__
            for frame in self._frames:
                if frame.f_locals is not frame.f_globals and _defines(frame.f_code, code):
                    names = {**frame.f_locals, **names}
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
                with suppress(ValueError):  # The enclosing function has not assigned it yet.
                    names[name] = cell.cell_contents
            if function.__globals__ is self._top.__globals__:
                names.update(self._given)
            self._lexical[function] = names
        return self._lexical[function]

    def callers(self) -> list[Mapping[str, object]]:
        """Their locals, outermost first."""
        return [frame.f_locals for frame in reversed(self._frames)]

    def namespaces(self, function: FunctionType) -> Iterator[Mapping[str, object]]:
        """Python's own order, and only then the callers, innermost first."""
        yield from (self.lexical(function), function.__globals__, vars(builtins), self._given)
        for frame in self._frames:
            yield _borrowed(frame.f_locals)
        yield self._top.__globals__
        if self._frames:
            yield _borrowed(self._frames[0].f_globals)
        yield {"allo": sys.modules["allo_like"]}


def _borrowed(names: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in names.items() if isinstance(value, _BORROWED)}


def _defines(outer: object, code: object) -> bool:
    return inspect.iscode(outer) and any(inner is code or _defines(inner, code) for inner in outer.co_consts)
