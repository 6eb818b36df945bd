"""The state of compiling one function: its names, and the block that statements go into."""

from __future__ import annotations

import ast
import difflib
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from allo_like.errors import KernelError, Span
from allo_like.frontend.scopes import Binding, Scope
from allo_like.frontend.source import spelt_names
from allo_like.frontend.values import Extents, Region, is_constant, plain, sized
from allo_like.ir.expr import Expr, Load
from allo_like.ir.scalars import AlloType
from allo_like.ir.sizes import storage_for
from allo_like.ir.stmt import Declare, Stmt, Store
from allo_like.ir.symbols import Buffer, Stream
from allo_like.ir.visit import loaded_by

if TYPE_CHECKING:
    from allo_like.frontend.groups import Group
    from allo_like.frontend.instances import Instance, Program
    from allo_like.frontend.sizes import Meanings

Node = ast.expr | ast.stmt | ast.arg | ast.keyword


@dataclass(frozen=True)
class Destination:
    """Where the value of an expression goes, so that a call or an operation can build it in place."""

    names: Sequence[str | None] = ()
    dtype: AlloType | None = None

    def name(self, dtype: AlloType, position: int = 0, count: int = 1) -> str | None:
        """The variable that one of `count` results will become, if it needs no conversion."""
        return self.names[position] if len(self.names) == count and self.dtype in (None, dtype) else None


@dataclass
class Exit:
    """A loop or a function that a jump can leave. Its flag is 1 until one does."""

    name: str
    flag: Buffer | None = None
    #: For a loop: a `return` leaves it too.
    returns: bool = False


@dataclass
class Context:
    program: Program
    instance: Instance
    scope: Scope
    block: list[Stmt] = field(default_factory=list)

    meanings: Meanings = ()
    results: list[Buffer] = field(default_factory=list)
    function: Exit = field(default_factory=lambda: Exit("running"))
    loops: list[Exit] = field(default_factory=list)
    #: How many run-time branches and loops are open.
    depth: int = 0
    #: Whether a `return` has been compiled.
    has_returned: bool = False
    #: The loop statements finished so far, which number the bands.
    finished_loops: int = 0
    #: The product of the counts of the open `meta_for`s.
    copies: int = 1
    destinations: dict[ast.expr, Destination] = field(default_factory=dict)
    #: Temporaries that hold a result and that no name refers to yet.
    unclaimed: set[Buffer] = field(default_factory=set)
    #: Variables with no annotation that started as a truncated quotient, and its place.
    quotients: dict[Buffer, Span] = field(default_factory=dict)
    #: Variables with no annotation that started as an integer.
    untyped_integers: set[Buffer] = field(default_factory=set)
    #: The ROMs of constant arrays that have no name in the kernel.
    tables: dict[Hashable, Buffer] = field(default_factory=dict)
    #: In a region's own body: the kernels so far, each with the scope that it stands in.
    kernels: list[tuple[ast.FunctionDef, Scope]] | None = None
    #: In a kernel: the instances being compiled, and the region, whose variables the kernel sees.
    group: Group | None = None
    region: Context | None = None
    #: For each live register that has been used, the copy that holds its value between swaps.
    registers: dict[Stream, Buffer] = field(default_factory=dict)
    _ended: dict[str, Span] = field(default_factory=dict)
    _counts: dict[Hashable, int] = field(default_factory=dict)
    _spelt: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._spelt.update(spelt_names(self.instance.definition.node))

    def span(self, node: Node) -> Span:
        return self.instance.definition.source.span(node)

    def emit(self, *stmts: Stmt) -> None:
        self.block.extend(stmts)

    @contextmanager
    def nested(self) -> Iterator[list[Stmt]]:
        """Collects the statements of a block that runs under a condition or in a loop."""
        outer, self.block = self.block, []
        self.depth += 1
        yield self.block
        self.depth -= 1
        self.block = outer

    @contextmanager
    def scoped(self) -> Iterator[Scope]:
        outer = self.scope
        inner = self.scope = Scope(outer)
        yield inner
        self._ended.update((name, binding.span) for name, binding in inner.names.items())
        self.scope = outer

    def bind(self, name: str, value: object, span: Span, role: str = "") -> None:
        self.scope.names[name] = Binding(value, span, role)

    def introduce(self, name: str, value: object, span: Span, role: str) -> None:
        """Binds a name that may not hide a local."""
        if (old := self.scope.local(name)) and name != "_":
            raise KernelError(f"{role} cannot reuse the name `{name}`", [span, old.span], remedy="rename one")
        self.bind(name, value, span, role)

    def variable(self, name: str) -> Binding | None:
        return self.scope.local(name) or (self.region.scope.local(name) if self.region else None)

    def lookup(self, name: str, span: Span) -> object:
        if binding := self.variable(name):
            return binding.value
        if name in self._ended:
            raise KernelError(
                f"`{name}` is used after the end of the block that declared it",
                [span, self._ended[name]],
                remedy="declare it before that block: each loop, branch and meta block is a scope",
            )
        for scope in self.scope.chain():
            if binding := scope.names.get(name):
                if not is_constant(sized(binding.value)):
                    cause = f"a nested function cannot use `{name}`, a variable of the function around it"
                    raise KernelError(cause, span, remedy="pass it as an argument")
                return binding.value
        return self.free(name, span)

    def free(self, name: str, span: Span, otherwise: object = None) -> object:
        """What the Python around the kernel means by the name."""
        for names in self.program.surroundings.namespaces(self.instance.definition.function):
            if name in names:
                return plain(names[name])
        if otherwise is None:
            raise KernelError(f"`{name}` is not defined", span, remedy=self._suggestion(name))
        return otherwise

    def _suggestion(self, name: str) -> str:
        visible = [n for scope in self.scope.chain() for n in scope.names]
        close = difflib.get_close_matches(name, [*visible, *self.instance.definition.function.__globals__], 1)
        return f"did you mean `{close[0]}`?" if close else "define or import it, or pass it in `global_vars`"

    def occurrence(self, key: Hashable) -> int:
        """How many times this has been asked about `key` before."""
        self._counts[key] = self._counts.get(key, -1) + 1
        return self._counts[key]

    def fresh_name(self, hint: str) -> str:
        """A name that neither the source nor the compiler has used in this function."""
        name = hint
        while name in self._spelt:
            name = f"{hint}_{self.occurrence(hint) + 1}"
        self._spelt.add(name)
        return name

    def declare(self, buffer: Buffer) -> Region:
        self.emit(Declare(buffer, span=buffer.span))
        return Region.of(buffer)

    def temporary(
        self, hint: str, dtype: AlloType, shape: Extents, span: Span, name: str | None = None
    ) -> Region:
        """Storage for a result. `name` is the variable that it will become, if that is known."""
        region = self.declare(Buffer(name or self.fresh_name(hint), dtype, span=span, **storage_for(shape)))
        if name:
            self.unclaimed.add(region.buffer)
        return region

    def captured(self, value: Expr, hint: str) -> Expr:
        """`value` as it is now, whatever is stored later."""
        if not loaded_by(value) or (self.group and self.group.column(value)):
            return value
        buffer = self.temporary(hint, value.dtype, (), value.span).buffer
        self.emit(Store(buffer, (), value, span=value.span))
        return Load(buffer, span=value.span)
