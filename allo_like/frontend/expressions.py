"""Expressions, in Python's order of evaluation. Calls go into the block; what comes back is pure."""

import ast
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from allo_like import concurrency, dsl
from allo_like.errors import KernelError, Span
from allo_like.frontend import arithmetic, arrays, bits, registers, streams
from allo_like.frontend.callables import call, in_python, mapped
from allo_like.frontend.constants import NotConstantError, first_items, run_python, varying_python
from allo_like.frontend.context import Context, Destination
from allo_like.frontend.conversions import lanes_of, truth, typed
from allo_like.frontend.instances import Callee, unwrapped
from allo_like.frontend.operations import OPERATIONS, Site, exact_product, transpose
from allo_like.frontend.scopes import Binding, Scope
from allo_like.frontend.sizes import as_values
from allo_like.frontend.source import root_name, spelt_names
from allo_like.frontend.values import (
    Array,
    Fifos,
    Quotient,
    Region,
    Scalar,
    describe,
    is_constant,
    known,
    plain,
)
from allo_like.ir import build
from allo_like.ir.expr import Const, Expr, Load
from allo_like.ir.ops import Op
from allo_like.ir.scalars import BOOL, Lanes, Struct, integer
from allo_like.ir.stmt import If, Stmt
from allo_like.ir.symbols import Stream

_OPERATORS: dict[type[ast.AST], Op] = {
    ast.Add: Op.ADD, ast.Sub: Op.SUB, ast.Mult: Op.MUL, ast.Div: Op.DIV, ast.FloorDiv: Op.FLOORDIV,
    ast.Mod: Op.MOD, ast.Pow: Op.POW, ast.LShift: Op.SHL, ast.RShift: Op.SHR,
    ast.BitAnd: Op.AND, ast.BitOr: Op.OR, ast.BitXor: Op.XOR,
    ast.Lt: Op.LT, ast.LtE: Op.LE, ast.Gt: Op.GT, ast.GtE: Op.GE, ast.Eq: Op.EQ, ast.NotEq: Op.NE,
}  # fmt: skip
#: What Python does with constants that are not numbers, as in `[0] * N` and `T == int8`.
_ON_OBJECTS: dict[type[ast.AST], Callable[[Any, Any], object]] = {
    ast.Add: operator.add, ast.Mult: operator.mul, ast.Mod: operator.mod,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Is: operator.is_, ast.IsNot: operator.is_not,
    ast.In: lambda a, b: a in b, ast.NotIn: lambda a, b: a not in b,
}  # fmt: skip
_COMPILE_TIME_ONLY = (ast.DictComp, ast.SetComp, ast.Set, ast.JoinedStr)
#: Of a comprehension that is compiled item by item.
_MOST_ITEMS = 1 << 16

#: A value, how many statements the block had just after it was evaluated, and its syntax.
_Marked = tuple[object, int, ast.expr]


def evaluate(ctx: Context, node: ast.expr) -> object:
    span = ctx.span(node)
    match node:
        case ast.Constant():
            return node.value
        case ast.Name():
            return _read(ctx, as_values(ctx, ctx.lookup(node.id, span), span), span)
        case ast.Subscript() if _names_streams(ctx, node):
            fifos = evaluate(ctx, node.value)
            assert isinstance(fifos, Fifos)
            return streams.select(ctx, fifos, _stream_key(ctx, node.slice), span)
        case ast.Subscript():
            base, key = in_order(ctx, [node.value, node.slice])
            return as_values(ctx, _subscripted(ctx, base, key, span), span)
        case ast.BinOp():
            return _operators(ctx, node)
        case ast.UnaryOp():
            return _unary(ctx, node, span)
        case ast.Compare():
            return _comparison(ctx, evaluate(ctx, node.left), node.ops, node.comparators, span)
        case ast.BoolOp():
            return _logic(ctx, node.op, node.values, evaluate, span)
        case ast.IfExp():
            test = condition(ctx, node.test)
            return _branch(
                ctx, test, lambda: evaluate(ctx, node.body), lambda: evaluate(ctx, node.orelse), span
            )
        case ast.Call():
            return as_values(ctx, _call(ctx, node, span), span)
        case ast.Attribute():
            return as_values(ctx, _attribute(ctx, _owner(ctx, node), node.attr, span), span)
        case ast.Tuple():
            return tuple(in_order(ctx, node.elts))
        case ast.List():
            return in_order(ctx, node.elts)
        case ast.ListComp() | ast.GeneratorExp():
            return _comprehension(ctx, node)
        case ast.Slice():
            ends = [
                end or ast.copy_location(ast.Constant(None), node)
                for end in (node.lower, node.upper, node.step)
            ]
            return slice(*in_order(ctx, ends))
        case ast.Dict() if all(node.keys):
            names = [run_python(ctx, key) for key in node.keys if key]
            return dict(zip(map(str, names), in_order(ctx, node.values), strict=True))
    if isinstance(node, _COMPILE_TIME_ONLY):
        return run_python(ctx, node)
    remedy = {ast.NamedExpr: "assign on a line of its own", ast.Lambda: "write a `def`"}.get(type(node), "")
    raise KernelError("a kernel cannot use this kind of expression", span, remedy=remedy)


def in_order(ctx: Context, nodes: Sequence[ast.expr]) -> list[object]:
    """The values from left to right, each as it was before the calls to its right."""
    marked: list[_Marked] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            items = evaluate(ctx, node.value)
            if not isinstance(items, tuple | list):
                raise KernelError(f"`*` needs a tuple, not {describe(items)}", ctx.span(node))
        else:
            items = [evaluate(ctx, node)]
        marked += [(item, len(ctx.block), node) for item in items]
    return _as_they_were(ctx, marked)


def _as_they_were(ctx: Context, marked: Sequence[_Marked]) -> list[object]:
    if not marked or marked[0][1] == len(ctx.block):
        return [value for value, _, _ in marked]
    # From the right, because a capture moves the statements after it.
    return [arrays.as_of(ctx, value, mark, ctx.span(node)) for value, mark, node in reversed(marked)][::-1]


def _comprehension(ctx: Context, node: ast.ListComp | ast.GeneratorExp) -> object:
    """Python runs the `for`s and the `if`s. Items that need run-time values are compiled one by one."""
    with suppress(NotConstantError):
        return run_python(ctx, ast.copy_location(ast.ListComp(node.elt, node.generators), node))
    span = ctx.span(node)
    names = sorted(name for clause in node.generators for name in spelt_names(clause.target))
    variables = ast.Tuple([ast.Name(name, ast.Load()) for name in names], ast.Load())
    clauses = ast.copy_location(ast.GeneratorExp(variables, node.generators), node)
    rows = first_items(ctx, clauses, _MOST_ITEMS + 1)
    if len(rows) > _MOST_ITEMS:
        cause = f"this comprehension has more than {_MOST_ITEMS} run-time items"
        raise KernelError(cause, span, remedy="each item is a copy: use a `for` loop")
    marked: list[_Marked] = []
    outer = ctx.scope
    for row in rows:
        ctx.program.count_statement(span)
        ctx.scope = Scope(outer, names={n: Binding(plain(v), span) for n, v in zip(names, row, strict=True)})
        marked.append((evaluate(ctx, node.elt), len(ctx.block), node))
    ctx.scope = outer
    return _as_they_were(ctx, marked)


def condition(ctx: Context, node: ast.expr) -> Expr:
    span = ctx.span(node)
    value = (
        _logic(ctx, node.op, node.values, condition, span)
        if isinstance(node, ast.BoolOp)
        else evaluate(ctx, node)
    )
    return _settled(ctx, truth(value, span))


def _settled(ctx: Context, test: Expr) -> Expr:
    """In a kernel, a condition on the ids alone is a constant."""
    outcome = ctx.group.settled(test) if ctx.group else test
    return outcome if isinstance(outcome, Expr) else build.TRUE if outcome else build.FALSE


def _names_streams(ctx: Context, node: ast.expr) -> bool:
    binding = ctx.variable(root_name(node) or "")
    return bool(binding and isinstance(binding.value, Fifos) and not registers.live_register(binding.value))


def _stream_key(ctx: Context, node: ast.expr) -> object:
    """A stream's subscripts are compile-time Python, unless they use a run-time variable."""
    if isinstance(node, ast.Tuple) and not any(isinstance(part, ast.Starred) for part in node.elts):
        return tuple(_stream_key(ctx, part) for part in node.elts)
    is_arithmetic = not any(isinstance(part, ast.Call | ast.Subscript | ast.IfExp) for part in ast.walk(node))
    if not is_arithmetic and not isinstance(node, ast.Slice):
        with suppress(NotConstantError):
            return varying_python(ctx, node)
    return evaluate(ctx, node)


def _read(ctx: Context, value: object, span: Span) -> object:
    if ctx.kernels is None and (register := registers.live_register(value)):
        value = registers.current(ctx, register, span)
    if not isinstance(value, Region):
        return value
    if value.shape:
        return value.at(span)
    load = Load(value.buffer, value.origin, span=span)
    return Quotient(load, ctx.quotients[value.buffer]) if value.buffer in ctx.quotients else load


def _subscripted(ctx: Context, base: object, key: object, span: Span) -> object:
    if isinstance(base, Scalar):
        whole = typed(base, span)
        field = bits.field(whole.dtype, key, span)
        if isinstance(lanes := field.dtype, Lanes):
            word = replace(field, dtype=integer(lanes.bits, False)).read(whole)
            return lanes_of(word, lanes.lane, lanes.shape, span)
        return field.read(whole)
    if isinstance(base, Fifos):
        return streams.select(ctx, base, key, span)
    if not isinstance(base, Array):
        if isinstance(base, Callee) or any(unwrapped(base)):
            key = ctx.group.settled(key) if ctx.group else key
            callee = ctx.program.callee(base)
            assert callee
            return replace(callee, arguments=key if isinstance(key, tuple) else (key,))
        constant = (
            slice(*map(known, (key.start, key.stop, key.step))) if isinstance(key, slice) else known(key)
        )
        if is_constant(constant):
            return in_python(operator.getitem, (base, constant), span)
        base = arrays.as_array(ctx, base, span)
    return arrays.select(ctx, base, key, span).value()


def _owner(ctx: Context, node: ast.Attribute) -> object:
    """`W.max` is that of the `Dim`, whatever size it stands for in this function."""
    if node.attr in ("min", "max"):
        with suppress(NotConstantError):
            return run_python(ctx, node.value)
    return evaluate(ctx, node.value)


def _attribute(ctx: Context, base: object, name: str, span: Span) -> object:
    if isinstance(base, Array):
        length = base.length if isinstance(base, Region) else None
        properties: dict[str, Callable[[], object]] = {
            "shape": lambda: (length,) if length else base.shape,
            "ndim": lambda: len(base.shape),
            "size": lambda: length or reduce(operator.mul, base.shape, 1),
            "dtype": lambda: arrays.element_type(base),
            "T": lambda: transpose(Site(ctx, span, "T", Destination()), base),
            "copy": lambda: OPERATIONS[dsl.copy](Site(ctx, span, "copy", Destination()), base),
        }
    elif isinstance(base, Fifos):
        raise KernelError(streams.METHODS, span)
    elif isinstance(base, Expr) and isinstance(base.dtype, Struct) and name in base.dtype.fields:
        return _subscripted(ctx, base, name, span)
    elif isinstance(base, Scalar) and (name == "reverse" or not is_constant(base)):
        properties = {"reverse": lambda: bits.reverse(base, span), "dtype": lambda: typed(base, span).dtype}
    else:
        return in_python(getattr, (base, name), span)
    if name not in properties:
        remedy = f"it has {', '.join(properties)}" + ", bitcast()" * (not isinstance(base, Array))
        raise KernelError(f"{describe(base)} has no attribute `{name}`", span, remedy=remedy)
    return properties[name]()


def _operators(ctx: Context, node: ast.BinOp) -> object:
    # A loop down the left side, because a sum of a thousand terms is a tree that deep.
    spine = [node]
    while isinstance(spine[-1].left, ast.BinOp):
        spine.append(spine[-1].left)
    value = evaluate(ctx, spine[-1].left)
    for step in reversed(spine):
        value = operate(ctx, step.op, value, step.right, ctx.span(step), ctx.destinations.pop(step, None))
    return value


def operate(
    ctx: Context,
    op: ast.operator,
    left: object,
    node: ast.expr,
    span: Span,
    destination: Destination | None = None,
) -> object:
    """`left op node`."""
    mark = len(ctx.block)
    right = evaluate(ctx, node)
    left = arrays.as_of(ctx, left, mark, span)
    if isinstance(op, ast.MatMult):
        return exact_product(Site(ctx, span, "matmul", destination or Destination()), left, right)
    return _binary(ctx, op, left, right, span)


def _binary(ctx: Context, op: ast.operator | ast.cmpop, left: object, right: object, span: Span) -> object:
    operands = (left, right)
    on_numbers = type(op) in _OPERATORS and all(isinstance(v, Scalar | np.ndarray) for v in operands)
    if not on_numbers and type(op) in _ON_OBJECTS and is_constant(known(operands)):
        return in_python(_ON_OBJECTS[type(op)], [known(left), known(right)], span)
    if isinstance(op, ast.In | ast.NotIn) and isinstance(right, tuple | list | set):
        found = build.any_of(truth(arithmetic.apply(Op.EQ, (left, item), span), span) for item in right)
        return found if isinstance(op, ast.In) else build.negation(found)
    if type(op) not in _OPERATORS:
        raise KernelError("`is` and `in` cannot be used on these run-time values", span, remedy="use `==`")
    return mapped(ctx, _OPERATORS[type(op)], operands, span)


def _unary(ctx: Context, node: ast.UnaryOp, span: Span) -> object:
    if isinstance(node.op, ast.Not):
        return build.negation(condition(ctx, node.operand))
    value = evaluate(ctx, node.operand)
    if isinstance(node.op, ast.Invert):
        return arrays.elementwise(ctx, lambda item: arithmetic.invert(item, span), [value], span)
    return mapped(ctx, Op.NEG, [value], span) if isinstance(node.op, ast.USub) else value


def _comparison(
    ctx: Context, left: object, ops: Sequence[ast.cmpop], nodes: Sequence[ast.expr], span: Span
) -> object:
    mark = len(ctx.block)
    right = evaluate(ctx, nodes[0])
    holds = _binary(ctx, ops[0], arrays.as_of(ctx, left, mark, span), right, span)
    if len(ops) == 1:
        return holds
    rest = partial(_comparison, ctx, right, ops[1:], nodes[1:], span)
    return _branch(ctx, truth(holds, span), lambda: truth(rest(), span), lambda: build.FALSE, span)


def _logic(
    ctx: Context,
    op: ast.boolop,
    nodes: Sequence[ast.expr],
    operand: Callable[[Context, ast.expr], object],
    span: Span,
) -> object:
    """As in Python, the value is that of the operand that decides."""
    value = operand(ctx, nodes[0])
    for node in nodes[1:]:
        test = truth(value, span)
        is_and = isinstance(op, ast.And)
        if isinstance(value, Expr) and value.dtype == BOOL:
            value = build.FALSE if is_and else build.TRUE
        go_on, decided = partial(operand, ctx, node), partial(plain, value)
        value = _branch(ctx, test, go_on if is_and else decided, decided if is_and else go_on, span)
    return value


def _branch(
    ctx: Context, test: Expr, yes: Callable[[], object], no: Callable[[], object], span: Span
) -> object:
    """Only the chosen arm runs."""
    test = _settled(ctx, test)
    if isinstance(test, Const):
        return yes() if test.raw else no()
    blocks: list[list[Stmt]] = []
    values: list[object] = []
    for arm in (yes, no):
        with ctx.nested() as block:
            values.append(arm())
        blocks.append(block)
    chosen = arrays.elementwise(ctx, lambda a, b: arithmetic.choose(test, a, b, span), values, span)
    if not any(blocks):
        return chosen
    if isinstance(chosen, Array):
        result = ctx.temporary("choice", arrays.element_type(chosen), chosen.shape, span)
    else:
        result = ctx.temporary("choice", typed(chosen, span).dtype, (), span)
    for block, value in zip(blocks, values, strict=True):
        with ctx.nested() as stores:
            arrays.assign(ctx, result, value, span)
        block += stores
    ctx.emit(If(test, tuple(blocks[0]), tuple(blocks[1]), span=span))
    if isinstance(chosen, Quotient):
        return Quotient(result.element(()), chosen.span)
    return result.value()


def _swapped(ctx: Context, node: ast.Call) -> Stream | None:
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="swap"), args=[], keywords=[]):
            binding = ctx.variable(name)
            return registers.live_register(binding.value) if binding else None
    return None


def _call(ctx: Context, node: ast.Call, span: Span) -> object:
    if isinstance(node.func, ast.Attribute) and node.func.attr == "get_pid":
        function: object = concurrency.get_pid
    elif register := _swapped(ctx, node):
        return registers.swap(ctx, register, span)
    elif isinstance(node.func, ast.Attribute):
        base, name = evaluate(ctx, node.func.value), node.func.attr
        if isinstance(base, Fifos):
            destination = ctx.destinations.pop(node, Destination())
            return streams.method(ctx, base, name, *arguments(ctx, node), destination, span)
        if isinstance(base, Scalar) and name == "bitcast" and len(node.args) <= 1 and not node.keywords:
            return bits.bitcast(base, next(iter(in_order(ctx, node.args)), None), span)
        function = _attribute(ctx, base, name, ctx.span(node.func))
        if name in ("copy", "reverse") and not is_constant(function) and not (node.args or node.keywords):
            return function
    else:
        function = evaluate(ctx, node.func)
        if isinstance(node.func, ast.Name) and isinstance(function, Expr | Array):
            # Allo's programs write `max = max(max, x)`.
            function = ctx.free(node.func.id, ctx.span(node.func), otherwise=function)
    return call(ctx, node, function, partial(arguments, ctx, node))


def arguments(ctx: Context, node: ast.Call) -> tuple[list[object], dict[str, object]]:
    names = [keyword.arg for keyword in node.keywords if keyword.arg]
    if len(names) < len(node.keywords):
        raise KernelError("a kernel cannot use `**` in a call", ctx.span(node), remedy="name each argument")
    values = in_order(ctx, [*node.args, *(keyword.value for keyword in node.keywords)])
    split = len(values) - len(names)
    return values[:split], dict(zip(names, values[split:], strict=True))
