"""Checks the IR's own rules. A failure is a fault of the pass that it names, never of the user.

Each node remembers that it has passed, so only what a pass has made is looked at.
"""

from collections import Counter
from operator import attrgetter
from typing import NamedTuple

from allo_like.errors import InternalError, Span
from allo_like.ir.expr import Apply, Const, Expr, Load, Operation
from allo_like.ir.notes import remembered
from allo_like.ir.ops import BITWISE, COMPARISONS, SHIFTS, Op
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
from allo_like.ir.visit import (
    blocks,
    calls_of,
    expressions,
    named_buffers,
    names_in,
    statements_of,
    subexpressions,
    symbols_in,
)


def verify(design: Design, after: str) -> Design:
    for function in design.functions.values():
        try:
            _check_function(function)
            for call in calls_of(function):
                _check_call(call, design.functions.get(call.callee))
        except _BrokenRuleError as broken:
            rule, span = broken.args
            where = f"in {function.name}, after {after}"
            raise InternalError(f"invalid IR {where}: {rule}\n{span.excerpt()}") from None
    return design


class _BrokenRuleError(Exception):
    pass


def _require(holds: object, rule: str, span: Span) -> None:
    if not holds:
        raise _BrokenRuleError(rule, span)


class _Names(NamedTuple):
    """What a statement asks of the scope that it stands in."""

    #: These have to be in it.
    free: tuple[Parameter, ...]
    #: Its locals and loop variables, which must not be.
    bound: tuple[Parameter, ...]


@remembered
def _check_function(function: Function) -> None:
    statements = statements_of(function)
    if len(set(statements)) < len(statements):
        ((repeated, _),) = Counter(statements).most_common(1)
        raise _BrokenRuleError("one statement stands in two places", repeated.span)
    scope = {*function.signature, *(size for param in function.signature for _, size in lengths(param))}
    for param in function.signature:
        if isinstance(param, Buffer):
            _require(scope.issuperset(_checked_extents(param)), "an extent is not in scope", param.span)
    for name in _checked_block(function.body, scope).free:
        raise _BrokenRuleError(f"{name.name} is not in scope", _first_use(function.body, name).span)


def _first_use(block: Block, name: Parameter) -> Stmt:
    """Of a name that is free in the block."""
    stmt = next(stmt for stmt in block if name in _checked_statement(stmt).free)
    inner = (part for part in blocks(stmt) if name in _checked_block(part, set()).free)
    return next((_first_use(part, name) for part in inner), stmt)


def _checked_block(block: Block, scope: set[Parameter]) -> _Names:
    """`scope` has what the block's owner defines for it, and gains the block's declarations."""
    free: dict[Parameter, None] = {}
    bound: list[Parameter] = []
    for stmt in block:
        uses, binds = _checked_statement(stmt)
        if not scope.isdisjoint(binds):
            name = next(name for name in binds if name in scope)
            twice = "declared" if isinstance(name, Buffer) else "bound"
            raise _BrokenRuleError(f"{name.name} is {twice} twice", stmt.span)
        if not scope.issuperset(uses):
            free.update((name, None) for name in uses if name not in scope)
        bound += binds
        if isinstance(stmt, Declare):
            scope.add(stmt.buffer)
    return _Names(tuple(free), tuple(bound))


@remembered
def _checked_statement(stmt: Stmt) -> _Names:
    if isinstance(stmt, Declare):
        buffer, is_local = stmt.buffer, stmt.buffer.lifetime is Lifetime.LOCAL
        _require(is_local or len(buffer.data) == buffer.size, "wrong amount of data", stmt.span)
        return _Names(tuple(_checked_extents(buffer)), (buffer,) if is_local else ())
    free: list[Parameter] = [*named_buffers(stmt)]
    for root in expressions(stmt):
        for expr in () if root.verified else subexpressions([root], skip=attrgetter("verified")):
            _check_expression(expr, stmt.span)
            object.__setattr__(expr, "verified", True)
        if not isinstance(root, Const):
            for names in names_in(root):
                free += names
    _check_types(stmt)
    bound: tuple[Parameter, ...] = (stmt.var,) if isinstance(stmt, For) else ()
    for inner in [_checked_block(block, set(bound)) for block in blocks(stmt)]:
        free += inner.free
        bound += inner.bound
    return _Names(tuple(free), bound)


def _checked_extents(buffer: Buffer) -> list[Symbol]:
    for dim, size in buffer.dynamic:
        fits = dim < len(buffer.shape) and size.hi <= buffer.shape[dim]
        _require(fits, f"{buffer.name} has no room for its extents", buffer.span)
    return symbols_in(*(size for _, size in buffer.dynamic))


def _check_types(stmt: Stmt) -> None:
    match stmt:
        case Store():
            _check_element(stmt.buffer, stmt.index, False, stmt.span)
            _require(stmt.value.dtype == stmt.buffer.dtype, "a store needs a cast", stmt.span)
            _require(stmt.buffer.lifetime is not Lifetime.CONSTANT, "a ROM is written", stmt.span)
        case Fill():
            _require(stmt.value.dtype == stmt.target.buffer.dtype, "a fill needs a cast", stmt.span)
        case Put() | Get():
            _check_element(stmt.stream, stmt.index, True, stmt.span)
            item = stmt.value if isinstance(stmt, Put) else stmt.target
            _require(item.dtype == stmt.stream.dtype, "an item needs a cast", stmt.span)
        case If() | While() | Assert():
            _require(stmt.condition.fits(BOOL), "a condition is not one bit", stmt.span)
        case For():
            _require(stmt.start.is_integer and stmt.stop.is_integer, "bounds are integers", stmt.span)


def _check_element(buffer: Buffer, index: tuple[Expr, ...], is_stream: bool, span: Span) -> None:
    _require(isinstance(buffer, Stream) == is_stream, f"wrong kind of access to {buffer.name}", span)
    _require(len(index) == len(buffer.shape), f"wrong number of subscripts of {buffer.name}", span)
    _require(all(e.is_integer for e in index), "a subscript is not an integer", span)


def _check_call(call: Call, callee: Function | None) -> None:
    if callee is None:
        raise _BrokenRuleError(f"no function {call.callee}", call.span)
    signature = callee.signature
    if call.notes.get(_check_call) == signature:
        return
    _require(len(signature) == len(call.args), "wrong number of arguments", call.span)
    for param, arg in zip(signature, call.args, strict=True):
        if isinstance(param, Symbol):
            matches = isinstance(arg, Expr) and arg.dtype == param.dtype
        else:
            matches = (
                isinstance(arg, View)
                and (type(arg.buffer), arg.buffer.dtype) == (type(param), param.dtype)
                and (arg.shape == param.shape or param.is_unbounded)
            )
        _require(matches, f"the argument for {param.name} has another type", call.span)
    call.notes[_check_call] = signature


def _check_expression(expr: Expr, span: Span) -> None:
    match expr:
        case Const():
            _require(expr.dtype.wrap(expr.raw) == expr.raw, "a constant is outside its type", span)
        case Load():
            _check_element(expr.buffer, expr.index, False, span)
        case Apply():
            types = [param.dtype for param in expr.function.params]
            _require(types == [arg.dtype for arg in expr.args], "an operand needs a cast", span)
        case Operation():
            _require(_well_typed(expr), f"wrong operand types of {expr.op.value}", span)


def _well_typed(node: Operation) -> bool:
    args = node.args
    if node.op is Op.BITCAST:
        return args[0].dtype.bits == node.dtype.bits
    if node.op in (Op.SELECT, Op.NOT) and not args[0].fits(BOOL):
        return False
    if node.op in BITWISE or node.op in SHIFTS:
        return all(arg.is_integer for arg in args) and (node.op in BITWISE or args[1].lo >= 0)
    types = [arg.dtype for arg in (args[1:] if node.op is Op.SELECT else args)]
    if node.op not in COMPARISONS:
        types.append(node.dtype)
    return len(set(types)) == 1 or not any(isinstance(dtype, Float) for dtype in types)
