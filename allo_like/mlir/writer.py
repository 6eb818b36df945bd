"""The text of one function, and what the functions of a module share."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from allo_like.analysis.effects import Effects
from allo_like.ir.expr import Operation
from allo_like.ir.external import CppFunction
from allo_like.ir.names import Namer
from allo_like.ir.stmt import Assert, Design, Function, Print
from allo_like.ir.symbols import Buffer
from allo_like.mlir.types import Layout, integer_literal

#: What the program tells its host about: a print, or an operation or assertion that can fault.
Event = Print | Assert | Operation

#: The C functions that compiled code may call.
_RESERVED = (
    *("aligned_alloc", "calloc", "free", "malloc", "bcmp", "memcmp", "memcpy", "memmove", "memset"),
    *("sqrt", "sqrtf", "getcontext", "makecontext", "setcontext", "pthread_create", "pthread_join"),
)


@dataclass
class Shared:
    design: Design
    effects: Effects
    names: Namer = field(default_factory=lambda: Namer(_RESERVED))
    #: The program names an event by its position here.
    events: list[Event] = field(default_factory=list)
    #: Of the parameters that take views.
    layouts: dict[Buffer, Layout] = field(default_factory=dict)
    #: The constant and stateful buffers, and the functions of `Apply` nodes, as they are met.
    tables: dict[Buffer, None] = field(default_factory=dict)
    applied: list[Function] = field(default_factory=list)
    #: The buffers that lie on the heap.
    allocated: list[Buffer] = field(default_factory=list)
    #: The functions that are C++ alone, by the symbol under which the host provides each.
    foreign: dict[str, CppFunction] = field(default_factory=dict)

    #: Whether unrolled loops become vectors, and parallel ones threads. Only the CPU's own schedule asks.
    tuned: bool = False
    #: Globals and functions that the text of a function turns out to need.
    definitions: list[str] = field(default_factory=list)

    def symbol(self, named: Function | Buffer) -> str:
        return "@" + self.names.name(named, named.name)


class Writer:
    def __init__(self) -> None:
        self.names = Namer()
        # Constants and storage come first, so that the whole body sees them.
        self._constant_lines: list[str] = []
        self._prologue: list[str] = []
        self._body: list[str] = []
        self._constants: dict[tuple[str, str], str] = {}
        self._numbers = itertools.count()
        self._indent = ""

    @property
    def lines(self) -> list[str]:
        return [*self._constant_lines, *self._prologue, *self._body]

    def line(self, text: str) -> None:
        self._body.append(self._indent + text)

    def fresh(self, hint: str = "") -> str:
        return f"%{self.names.fresh(hint) if hint else next(self._numbers)}"

    def value(self, operation: str, hint: str = "") -> str:
        name = self.fresh(hint)
        self.line(f"{name} = {operation}")
        return name

    def hoisted(self, operation: str, hint: str) -> str:
        name = self.fresh(hint)
        self._prologue.append(f"{name} = {operation}")
        return name

    @contextmanager
    def region(self, opening: str, closing: str = "}") -> Iterator[None]:
        """With no `closing`, the next region's opening closes this one."""
        self.line(f"{opening} {{")
        self._indent += "  "
        yield
        self._indent = self._indent[:-2]
        if closing:
            self.line(closing)

    def constant(self, text: str, of_type: str) -> str:
        if (text, of_type) not in self._constants:
            is_short = len(text) <= 12 and not of_type.startswith("f")
            hint = f"c{text.replace('-', 'm')}_{of_type}".removesuffix("_index") if is_short else "cst"
            name = self._constants[text, of_type] = self.fresh(text if of_type == "i1" else hint)
            self._constant_lines.append(
                f"{name} = arith.constant {text}" + f" : {of_type}" * (of_type != "i1")
            )
        return self._constants[text, of_type]

    def integer(self, value: int, width: int) -> str:
        text = ("false", "true")[value & 1] if width == 1 else integer_literal(value, width)
        return self.constant(text, f"i{width}")

    def index(self, value: int) -> str:
        return self.constant(str(value), "index")
