"""Checks the IR's own rules. A failure is a fault of the pass that it names, never of the user."""

from operator import attrgetter

from allo_like.errors import InternalError, Span
from allo_like.ir.expr import Apply, Const, Expr, Load, Operation
from allo_like.ir.ops import BITWISE, COMPARISONS, Op
from allo_like.ir.scalars import BOOL, Float
from allo_like.ir.stmt import (
    Assert,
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
    While,
    lengths,
)
from allo_like.ir.symbols import Buffer, Lifetime, Parameter, Stream, Symbol
from allo_like.ir.visit import blocks, expressions, named_buffers, names_in, subexpressions, symbols_in


def verify(design: Design, after: str, before: Design | None = None) -> Design:
    """`before` is the verified design that the pass started from. What it has kept needs no second look."""
    old = before.functions if before else {}
    calls_hold = all(
        name in design.functions and design.functions[name].signature == function.signature
        for name, function in old.items()
    )
    for name, function in design.functions.items():
        if not (calls_hold and old.get(name) is function):
            _Verifier(design, function, after).run()
    return design


class _Verifier:
    def __init__(self, design: Design, function: Function, after: str) -> None:
        self.design, self.function, self.after = design, function, after
        self.scope: set[Parameter] = set(function.signature)
        self.seen: set[Stmt] = set()

    def run(self) -> None:
        self.scope.update(symbol for param in self.function.signature for _, symbol in lengths(param))
        for param in self.function.signature:
            if isinstance(param, Buffer):
                self.extents(param)
        self.block(self.function.body)

    def require(self, holds: object, rule: str, span: Span) -> None:
        if not holds:
            where = f"in {self.function.name}, after {self.after}"
            raise InternalError(f"invalid IR {where}: {rule}\n{span.excerpt()}")

    def extents(self, buffer: Buffer) -> None:
        for dim, size in buffer.dynamic:
            fits = dim < len(buffer.shape) and size.hi <= buffer.shape[dim]
            self.require(fits, f"{buffer.name} has no room for its extents", buffer.span)
            self.require(self.scope.issuperset(symbols_in(size)), "an extent is not in scope", buffer.span)

    def block(self, block: Block) -> None:
        declared: list[Buffer] = []
        for stmt in block:
            self.require(stmt not in self.seen, "one statement stands in two places", stmt.span)
            self.seen.add(stmt)
            if isinstance(stmt, Declare):
                buffer = stmt.buffer
                local = buffer.lifetime is Lifetime.LOCAL
                self.require(not local or buffer not in self.scope, "declared twice", stmt.span)
                self.require(local or len(buffer.data) == buffer.size, "wrong amount of data", stmt.span)
                self.extents(buffer)
                if buffer not in self.scope:
                    declared.append(buffer)
                    self.scope.add(buffer)
            self.statement(stmt)
        self.scope.difference_update(declared)

    def statement(self, stmt: Stmt) -> None:
        named: list[Parameter] = [*named_buffers(stmt)]
        for root in expressions(stmt):
            # A pass leaves most expressions as they were, and only their scope can have changed.
            for expr in () if root.verified else subexpressions([root], skip=attrgetter("verified")):
                self.expression(expr, stmt.span)
                object.__setattr__(expr, "verified", True)
            if not isinstance(root, Const):
                for names in names_in(root):
                    named += names
        for name in named:
            if name not in self.scope:
                self.require(False, f"{name.name} is not in scope", stmt.span)
        match stmt:
            case Store():
                self.element(stmt.buffer, stmt.index, False, stmt.span)
                self.require(stmt.value.dtype == stmt.buffer.dtype, "a store needs a cast", stmt.span)
                self.require(stmt.buffer.lifetime is not Lifetime.CONSTANT, "a ROM is written", stmt.span)
            case Fill():
                self.require(stmt.value.dtype == stmt.target.buffer.dtype, "a fill needs a cast", stmt.span)
            case Put() | Get():
                self.element(stmt.stream, stmt.index, True, stmt.span)
                item = stmt.value if isinstance(stmt, Put) else stmt.target
                self.require(item.dtype == stmt.stream.dtype, "an item needs a cast", stmt.span)
            case If() | While() | Assert():
                self.require(stmt.condition.fits(BOOL), "a condition is not one bit", stmt.span)
            case For():
                self.require(stmt.start.is_integer and stmt.stop.is_integer, "bounds are integers", stmt.span)
                self.require(stmt.var not in self.scope, "a loop variable is bound twice", stmt.span)
                self.scope.add(stmt.var)
            case Call():
                self.call(stmt)
        for inner in blocks(stmt):
            self.block(inner)
        if isinstance(stmt, For):
            self.scope.remove(stmt.var)

    def element(self, buffer: Buffer, index: tuple[Expr, ...], is_stream: bool, span: Span) -> None:
        self.require(isinstance(buffer, Stream) == is_stream, f"wrong kind of access to {buffer.name}", span)
        self.require(len(index) == len(buffer.shape), f"wrong number of subscripts of {buffer.name}", span)
        self.require(all(e.is_integer for e in index), "a subscript is not an integer", span)

    def call(self, call: Call) -> None:
        self.require(call.callee in self.design.functions, f"no function {call.callee}", call.span)
        signature = self.design.functions[call.callee].signature
        self.require(len(signature) == len(call.args), "wrong number of arguments", call.span)
        for param, arg in zip(signature, call.args, strict=True):
            if isinstance(param, Symbol):
                matches = isinstance(arg, Expr) and arg.dtype == param.dtype
            else:
                matches = (
                    isinstance(arg, View)
                    and (type(arg.buffer), arg.buffer.dtype) == (type(param), param.dtype)
                    and (arg.shape == param.shape or param.is_unbounded)
                )
            self.require(matches, f"the argument for {param.name} has another type", call.span)

    def expression(self, expr: Expr, span: Span) -> None:
        match expr:
            case Const():
                self.require(expr.dtype.wrap(expr.raw) == expr.raw, "a constant is outside its type", span)
            case Load():
                self.element(expr.buffer, expr.index, False, span)
            case Apply():
                types = [param.dtype for param in expr.function.params]
                self.require(types == [arg.dtype for arg in expr.args], "an operand needs a cast", span)
            case Operation():
                self.require(_well_typed(expr), f"wrong operand types of {expr.op.value}", span)


def _is_count(count: Expr) -> bool:
    # A count is never negative where it is used, but a loop counter's range ignores the guards around it.
    return count.lo >= 0 or (count.hi >= 0 and bool(symbols_in(count)))


def _well_typed(node: Operation) -> bool:
    args = node.args
    if node.op is Op.BITCAST:
        return args[0].dtype.bits == node.dtype.bits
    if node.op in (Op.SELECT, Op.NOT) and not args[0].fits(BOOL):
        return False
    if node.op in BITWISE or node.op in (Op.SHL, Op.SHR):
        return all(arg.is_integer for arg in args) and (node.op in BITWISE or _is_count(args[1]))
    types = [arg.dtype for arg in (args[1:] if node.op is Op.SELECT else args)]
    if node.op not in COMPARISONS:
        types.append(node.dtype)
    return len(set(types)) == 1 or not any(isinstance(dtype, Float) for dtype in types)
