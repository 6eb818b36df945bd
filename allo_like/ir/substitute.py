"""Copying IR with variables and buffers replaced: the basis of inlining, unrolling and most primitives."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, replace

from allo_like.errors import Span
from allo_like.ir.build import all_of, bare, cast, counter, exact, guarded, loop_nest, select, with_operands
from allo_like.ir.expr import Const, Expr, Load, Var
from allo_like.ir.linear import is_affine, simplified
from allo_like.ir.ops import Op
from allo_like.ir.stmt import (
    Block,
    Call,
    Declare,
    Design,
    Fill,
    For,
    Function,
    Get,
    If,
    Put,
    Stmt,
    Store,
    View,
    extent,
    lengths,
)
from allo_like.ir.symbols import Buffer, Lifetime, Parameter, Stream, Symbol
from allo_like.ir.visit import (
    declared_in,
    loaded_by,
    mentioned_by,
    subexpressions,
    symbols_in,
    transform,
    with_blocks,
    with_expressions,
)


@dataclass(frozen=True, slots=True)
class Mapped:
    """A buffer seen through any function of the subscripts. It cannot be a call's argument."""

    buffer: Buffer
    element: Callable[[tuple[Expr, ...]], tuple[Expr, ...]]


def tidy(subscript: Expr) -> Expr:
    return simplified(subscript) if subscript.operands and is_affine(subscript) else bare(subscript)


class Substitution:
    """Copies IR. Loop variables and local buffers that the copy defines are fresh.

    Stateful and constant buffers keep their identity: all copies share their contents.
    """

    def __init__(
        self,
        values: Mapping[Symbol, Expr] | None = None,
        views: Mapping[Buffer, View | Mapped] | None = None,
    ) -> None:
        self.values = dict(values or {})
        self.views = dict(views or {})

    def expr(self, root: Expr) -> Expr:
        done: dict[int, Expr] = {}
        for expr in subexpressions([root]):
            if isinstance(expr, Var) and expr.symbol in self.values:
                new = cast(self.values[expr.symbol], expr.dtype)
            elif isinstance(expr, Load):
                index = tuple(done[id(e)] for e in expr.index)
                new = Load(*self._element(expr.buffer, expr.index, index), span=expr.span)
            else:
                new = with_operands(expr, [done[id(e)] for e in expr.operands])
            done[id(expr)] = new
        return done[id(root)]

    def block(self, block: Block) -> Block:
        return tuple(new for stmt in block for new in self._statement(stmt))

    def extents(self, buffer: Buffer) -> tuple[tuple[int, Expr], ...]:
        """The `dynamic` of a copy of the buffer."""
        return tuple((dim, self.expr(size)) for dim, size in buffer.dynamic)

    def redirect(self, old: View, index: tuple[Expr | None, ...]) -> View:
        """What a use of a buffer becomes, given the copies of its subscripts."""
        outer = self.views.get(old.buffer, View.of(old.buffer))
        if isinstance(outer, View):
            return outer.narrowed(index)
        assert None not in index, "inline the calls that take a remapped buffer first"
        return View(outer.buffer, outer.element(tuple(e for e in index if e)))

    def _view(self, old: View, index: tuple[Expr | None, ...]) -> View:
        new = self.redirect(old, index)
        return View(new.buffer, tuple(e and tidy(e) for e in new.index))

    def _element(
        self, buffer: Buffer, old: tuple[Expr, ...], new: tuple[Expr, ...]
    ) -> tuple[Buffer, tuple[Expr, ...]]:
        view = self._view(View(buffer, old), new)
        return view.buffer, view.element(())

    def _statement(self, old: Stmt) -> Block:
        if isinstance(old, Fill) and isinstance(self.views.get(old.target.buffer), Mapped):
            return self.block(fill_loops(old))
        stmt = with_expressions(old, self.expr)
        match stmt:
            case Declare(buffer=buffer):
                if buffer.lifetime is Lifetime.LOCAL:
                    buffer = replace(buffer, dynamic=self.extents(buffer))
                    self.views[stmt.buffer] = View.of(buffer)
                return (Declare(buffer, span=stmt.span),)
            case Store():
                assert isinstance(old, Store)
                return (
                    Store(*self._element(stmt.buffer, old.index, stmt.index), stmt.value, span=stmt.span),
                )
            case Put() | Get():
                assert isinstance(old, Put | Get)
                return self._stream_access(stmt, old.index)
            case Fill():
                assert isinstance(old, Fill)
                return (replace(stmt, target=self._view(old.target, stmt.target.index)),)
            case Call():
                assert isinstance(old, Call)
                pairs = zip(old.args, stmt.args, strict=True)
                args = tuple(
                    self._view(a, b.index) if isinstance(a, View) and isinstance(b, View) else b
                    for a, b in pairs
                )
                return (replace(stmt, args=args),)
            case For():
                start, stop = tidy(stmt.start), tidy(stmt.stop)
                var = counter(stmt.var.name, start, stop, stmt.var.span)
                self.values[stmt.var] = Var(var, span=var.span)
                return (replace(stmt, var=var, start=start, stop=stop, body=self.block(stmt.body)),)
            case If():
                then = self.block(stmt.then) if stmt.condition.hi else ()
                otherwise = () if stmt.condition.lo else self.block(stmt.otherwise)
                return guarded(stmt.condition, then, stmt.span, otherwise)
        return (with_blocks(stmt, self.block),)

    def _stream_access(self, stmt: Put | Get, old_index: tuple[Expr, ...]) -> Block:
        stream, index = self._element(stmt.stream, old_index, stmt.index)
        assert isinstance(stream, Stream)
        before: list[Stmt] = []
        after: list[Stmt] = []

        def written(scalar: Buffer) -> Buffer:
            """A scalar that has become an element needs one in between."""
            target, element = self._element(scalar, (), ())
            if not element:
                return target
            between = replace(scalar)
            before.append(Declare(between, span=stmt.span))
            after.append(Store(target, element, Load(between), span=stmt.span))
            return between

        new = replace(stmt, stream=stream, index=index, moved=stmt.moved and written(stmt.moved))
        if isinstance(new, Get):
            new = replace(new, target=written(new.target))
        return (*before, new, *after)


def substituted(block: Block, values: Mapping[Symbol, Expr]) -> Block:
    return Substitution(values).block(block)


def fill_loops(fill: Fill) -> Block:
    """The fill as a nest of stores."""
    target = fill.target
    return loop_nest(
        [f"{target.buffer.name}_i{dim}" for dim in target.kept],
        [extent(target.buffer, dim) for dim in target.kept],
        lambda index: (Store(target.buffer, target.element(index), fill.value, span=fill.span),),
        fill.span,
        label=f"{target.buffer.name}_fill",
    )


def is_inside(buffer: Buffer, index: tuple[Expr, ...]) -> Expr:
    tests = [(exact(Op.GE, e, 0), exact(Op.LT, e, extent(buffer, dim))) for dim, e in enumerate(index)]
    return all_of(test for pair in tests for test in pair)


def load_or_zero(buffer: Buffer, index: tuple[Expr, ...], span: Span) -> Expr:
    """The element, or zero if the subscripts are outside the array."""
    return select(is_inside(buffer, index), Load(buffer, index, span=span), Const(0, buffer.dtype))


def captured(name: str, value: Expr, into: list[Stmt], at: Stmt) -> Expr:
    """`value` as it is now. If it reads memory, statements that copy it to a scalar go `into` the list."""
    if not loaded_by(value):
        return value
    scalar = Buffer(name, value.dtype, (), at.span)
    into += [Declare(scalar, span=at.span), Store(scalar, (), value, span=at.span)]
    return Load(scalar, span=value.span)


def captured_bounds(loop: For, into: list[Stmt]) -> tuple[Expr, Expr]:
    """Its start and stop as they are when it begins, since its body may change what they read."""
    name = loop.var.name
    return captured(f"{name}_start", loop.start, into, loop), captured(f"{name}_stop", loop.stop, into, loop)


def binding(callee: Function, args: tuple[Expr | View, ...]) -> Substitution:
    """Maps the callee's parameters to `args`."""
    substitution = Substitution()
    for param, arg in zip(callee.signature, args, strict=True):
        if isinstance(param, Symbol):
            assert isinstance(arg, Expr)
            substitution.values[param] = arg
        else:
            assert isinstance(arg, View)
            substitution.views[param] = arg
            for dim, symbol in lengths(param):
                substitution.values[symbol] = extent(arg.buffer, arg.kept[dim])
    return substitution


def inlined(call: Call, callee: Function) -> tuple[Block, Block]:
    """Statements that do what the call does: those that read its arguments, and the rest."""
    setup: list[Stmt] = []
    args: list[Expr | View] = []
    for param, arg in zip(callee.signature, call.args, strict=True):
        if isinstance(arg, View):
            index = tuple(
                None if e is None else captured(f"{param.name}_at", e, setup, call) for e in arg.index
            )
            args.append(View(arg.buffer, index))
        else:
            args.append(captured(param.name, arg, setup, call))

    def marked(stmt: Stmt) -> Stmt:
        return replace(stmt, origin=stmt.origin or callee.name) if isinstance(stmt, For) else stmt

    return tuple(setup), transform(binding(callee, tuple(args)).block(callee.body), marked)


def inline_calls(design: Design, block: Block, wanted: Callable[[Call], bool] = lambda _: True) -> Block:
    """Inlines the wanted calls, and the wanted calls that this uncovers. External functions stay."""

    def expand(stmt: Stmt) -> Stmt | Block:
        if isinstance(stmt, Call) and wanted(stmt) and not design.functions[stmt.callee].external:
            setup, body = inlined(stmt, design.functions[stmt.callee])
            return (*setup, *inline_calls(design, body, wanted))
        return stmt

    return transform(block, expand)


def with_buffers(function: Function, new: Mapping[Buffer, Buffer]) -> Function:
    """The function with some of its buffers exchanged for others of the same shape and type."""

    def parameter(old: Parameter) -> Parameter:
        return new.get(old, old) if isinstance(old, Buffer) else old

    return replace(
        function,
        params=tuple(map(parameter, function.params)),
        results=tuple(new.get(result, result) for result in function.results),
        body=exchanged(function.body, new),
    )


def exchanged(block: Block, new: Mapping[Buffer, Buffer]) -> Block:
    """The block with other buffers, in their declarations too. Statements that use none stay as they are."""
    return _Exchange(new).block(block)


def deepened(block: Block, fifos: Container[Buffer]) -> Block:
    """The block in which those of its FIFOs have room for all their items."""
    deeper: dict[Buffer, Buffer] = {
        stream: replace(stream, depth=stream.capacity)
        for stream in declared_in(block)
        if stream in fifos and isinstance(stream, Stream) and stream.depth < stream.capacity
    }
    return exchanged(block, deeper) if deeper else block


def redirected(block: Block, views: Mapping[Buffer, View | Mapped]) -> Block:
    """The block with its uses of some buffers sent elsewhere. Its loops and locals keep their identity."""
    return _Renaming(views=views).block(block)


class _Renaming(Substitution):
    def _statement(self, old: Stmt) -> Block:
        if isinstance(old, Declare):
            return (old,)
        if isinstance(old, For):
            return (with_blocks(with_expressions(old, self.expr), self.block),)
        return super()._statement(old)


class _Exchange(_Renaming):
    def __init__(self, new: Mapping[Buffer, Buffer]) -> None:
        super().__init__(views={old: View.of(buffer) for old, buffer in new.items()})

    def _statement(self, old: Stmt) -> Block:
        if self.views.keys().isdisjoint(mentioned_by(old)):
            return (old,)
        if isinstance(old, Declare):
            return (replace(old, buffer=self.views[old.buffer].buffer),)
        return super()._statement(old)


def cloned(function: Function, name: str) -> Function:
    """A copy that shares nothing with the original but its stateful and constant buffers."""
    substitution = Substitution()

    def symbol(old: Symbol) -> Symbol:
        if old not in substitution.values:
            substitution.values[old] = Var(replace(old))
        var = substitution.values[old]
        assert isinstance(var, Var)
        return var.symbol

    def buffer(old: Buffer) -> Buffer:
        for size in symbols_in(*(size for _, size in old.dynamic)):
            symbol(size)
        new = replace(old, dynamic=substitution.extents(old))
        substitution.views[old] = View.of(new)
        return new

    params = tuple(symbol(p) if isinstance(p, Symbol) else buffer(p) for p in function.params)
    results = tuple(map(buffer, function.results))
    return replace(
        function, name=name, params=params, results=results, body=substitution.block(function.body)
    )
