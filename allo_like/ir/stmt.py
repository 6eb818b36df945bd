"""Statements, functions and designs.

There are no jumps: the front end turns `break`, `continue` and early `return` into flags. Running the
statements in order, with FIFOs as long as they need to be, gives the meaning of a design. Directives
(`pipeline`, `unroll`, `spatial`, `dataflow`, banking) say only how hardware gets there. The one exception
is a `concurrent` region.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from allo_like.errors import Span
from allo_like.ir.expr import Const, Expr, Var
from allo_like.ir.interface import Interface
from allo_like.ir.notes import Notes
from allo_like.ir.scalars import INDEX
from allo_like.ir.symbols import Buffer, Extent, Parameter, Stream, Symbol

if TYPE_CHECKING:
    from allo_like.ir.external import External


@dataclass(frozen=True, slots=True)
class View:
    """Part of a buffer, by reference: a subscript fixes a dimension, and `None` keeps it whole.

    The front end and the primitives fix only leading dimensions, which C++ can pass.
    """

    buffer: Buffer
    index: tuple[Expr | None, ...]

    @staticmethod
    def of(buffer: Buffer, *leading: Expr) -> View:
        return View(buffer, (*leading, *[None] * (len(buffer.shape) - len(leading))))

    @property
    def kept(self) -> tuple[int, ...]:
        """The buffer's dimensions that the view has."""
        return tuple(dim for dim, subscript in enumerate(self.index) if subscript is None)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.buffer.shape[dim] for dim in self.kept)

    def element(self, index: tuple[Expr, ...]) -> tuple[Expr, ...]:
        """The buffer's subscripts of the view's element at `index`."""
        rest = iter(index)
        return tuple(next(rest) if fixed is None else fixed for fixed in self.index)

    def narrowed(self, index: tuple[Expr | None, ...]) -> View:
        """A view of this view."""
        rest = iter(index)
        return View(self.buffer, tuple(next(rest) if fixed is None else fixed for fixed in self.index))


def extent(buffer: Buffer, dim: int) -> Expr:
    return dict(buffer.dynamic).get(dim) or Const(buffer.shape[dim], INDEX)


def lengths(param: Parameter) -> list[tuple[int, Symbol]]:
    """The extents of a parameter that its argument binds, by dimension. A `Dim` is passed as a scalar."""
    sizes = param.dynamic if isinstance(param, Buffer) else ()
    return [(dim, e.symbol) for dim, e in sizes if isinstance(e, Var) and not isinstance(e.symbol, Extent)]


@dataclass(frozen=True, eq=False, slots=True)
class Stmt:
    """Statements compare by identity, and one object stands at one place in a function."""

    span: Span = field(kw_only=True, repr=False)
    notes: Notes = field(default_factory=Notes, init=False, repr=False)


Block = tuple[Stmt, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Declare(Stmt):
    """Brings a buffer into scope for the rest of the block."""

    buffer: Buffer


@dataclass(frozen=True, eq=False, slots=True)
class Store(Stmt):
    """`value` has the buffer's type."""

    buffer: Buffer
    index: tuple[Expr, ...]
    value: Expr


@dataclass(frozen=True, eq=False, slots=True)
class Fill(Stmt):
    """Sets every element of `target` to `value`, which does not read the target."""

    target: View
    value: Expr


@dataclass(frozen=True, slots=True)
class Pipeline:
    """A request for an initiation interval. `ii=0` turns pipelining off."""

    ii: int = 1
    rewind: bool = False
    #: The loop copies, and gets as many lanes as the layouts of its two arrays allow.
    burst: bool = False
    #: Its integer multipliers are units, at which the other such loops of its process take turns.
    share: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class Pragma:
    """A mark for a user's pass to find. It means nothing to the compiler."""

    name: str
    value: str | int | float | None = None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value!r}"


@dataclass(frozen=True, eq=False, slots=True)
class For(Stmt):
    """Counts `var` from `start` up to but not including `stop`; both are evaluated once, on entry."""

    var: Symbol
    start: Expr
    stop: Expr
    body: Block
    #: The name of the nest that starts here; on a function's top-level loop, the band's name.
    label: str = ""
    #: Float sums that this loop carries may be reordered.
    reduction: bool = False
    pipeline: Pipeline | None = None
    #: Copies of the body in hardware; 0 is one for each iteration.
    unroll: int = 1
    #: Each iteration is a process of its own.
    spatial: bool = False
    #: The iterations are independent, and hardware runs this many at a time.
    units: int = 1
    #: The body's statements are processes, and successive iterations overlap.
    dataflow: bool = False
    #: With `dataflow`, on a loop of one iteration: a region. All its processes start together and block
    #: on their FIFOs, so their order in the text means nothing, and items may flow backwards.
    concurrent: bool = False
    #: The function that the loop was inlined from, under whose name a schedule still finds it.
    origin: str = ""
    pragmas: tuple[Pragma, ...] = ()


@dataclass(frozen=True, eq=False, slots=True)
class While(Stmt):
    condition: Expr
    body: Block


@dataclass(frozen=True, eq=False, slots=True)
class If(Stmt):
    condition: Expr
    then: Block
    otherwise: Block = ()


@dataclass(frozen=True, eq=False, slots=True)
class Call(Stmt):
    """One argument for each of the callee's parameters, then one view for each of its results.

    Types match exactly. Two views of one call never overlap if the callee writes either.
    """

    callee: str
    args: tuple[Expr | View, ...]
    #: In a process network: the instance's name, and the earlier instances that must finish first.
    instance: str = ""
    after: tuple[str, ...] = ()
    #: The names of the arrays that keep it after those.
    why: str = ""
    #: The instance's place in its grid.
    point: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False, slots=True)
class Put(Stmt):
    stream: Stream
    index: tuple[Expr, ...]
    value: Expr
    #: With this scalar it never waits, and stores there whether the item went in.
    moved: Buffer | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Get(Stmt):
    """Moves the oldest item of a FIFO into the scalar `target`."""

    stream: Stream
    index: tuple[Expr, ...]
    target: Buffer
    #: With this scalar it never waits, and stores there whether an item came. If none, `target` is anything.
    moved: Buffer | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Print(Stmt):
    """Writes the parts with nothing between them. Simulation only."""

    parts: tuple[str | Expr, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Assert(Stmt):
    """Simulation only."""

    condition: Expr
    message: str = ""


@dataclass(frozen=True, eq=False, slots=True)
class Function:
    name: str
    params: tuple[Parameter, ...]
    #: The caller owns these and the body writes all of each, so they have no `Declare`.
    results: tuple[Buffer, ...]
    body: Block
    span: Span = field(repr=False)
    #: The top-level statements are processes, which overlap as far as dependences allow.
    dataflow: bool = False
    inline: bool = False
    #: A user's implementation. No pass may inline a function that has one.
    external: External | None = None
    #: A region after lowering; see `For.concurrent`.
    concurrent: bool = False
    #: Of a unit: it adds to the float whose bits are its first operand.
    accumulates: bool = False
    #: Of a unit: its operands are rows of this many, and a lane counts only where the first row has a 1.
    lanes: int = 0
    #: LLVM has to compile it on its own, however few calls it has.
    apart: bool = False
    notes: Notes = field(default_factory=Notes, init=False, repr=False)

    @property
    def is_opaque(self) -> bool:
        """Whether it is C++ alone. A call then reads every array, and writes those that are not `const`."""
        return self.external is not None and self.external.opaque

    @property
    def extents(self) -> tuple[Extent, ...]:
        """The parameters that are `Dim`s."""
        return tuple(param for param in self.params if isinstance(param, Extent))

    @property
    def signature(self) -> tuple[Parameter, ...]:
        """What a `Call`'s arguments bind."""
        return (*self.params, *self.results)

    def views(self, call: Call) -> dict[Buffer, View]:
        """What each array and stream of the signature stands for in a call."""
        pairs = zip(self.signature, call.args, strict=True)
        return {param: arg for param, arg in pairs if isinstance(param, Buffer) and isinstance(arg, View)}


@dataclass(frozen=True, eq=False, slots=True)
class Design:
    #: By name. No two share a symbol or a statement, nor a buffer that is not stateful or constant.
    functions: Mapping[str, Function]
    top_name: str
    #: A primitive has reordered a float sum, so results may differ from the kernel's in their rounding.
    reassociated: bool = False
    #: The user's passes that have yet to run.
    passes: tuple[Callable[[Design], Design], ...] = ()
    #: The pins that the schedule chose for arguments of the top function, by name.
    interfaces: Mapping[str, Interface] = field(default_factory=dict)

    @property
    def top(self) -> Function:
        return self.functions[self.top_name]

    def with_functions(self, *functions: Function) -> Design:
        """Adds functions, or replaces those of the same names."""
        return replace(self, functions={**self.functions, **{f.name: f for f in functions}})
