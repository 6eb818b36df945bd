"""`print` and `assert`, which act in simulation only."""

import ast

from allo_like.errors import KernelError, Span
from allo_like.frontend import arrays
from allo_like.frontend.constants import NotConstantError, run_python
from allo_like.frontend.context import Context
from allo_like.frontend.conversions import typed
from allo_like.frontend.expressions import condition, in_order
from allo_like.frontend.values import Array, Subscripts, is_constant
from allo_like.ir import build
from allo_like.ir.ops import Op
from allo_like.ir.sizes import size_expr
from allo_like.ir.stmt import Assert, Block, Print


def print_call(ctx: Context, node: ast.Call) -> None:
    span = ctx.span(node)
    options = {"sep": " ", "end": "\n"}
    for keyword in node.keywords:
        if keyword.arg not in options:
            raise KernelError("`print` takes only `sep` and `end` in a kernel", ctx.span(keyword))
        if (text := run_python(ctx, keyword.value)) is not None:
            options[keyword.arg] = str(text)
    pieces = [_pieces(ctx, arg) for arg in node.args]
    if any(isinstance(arg, ast.Starred) for arg in node.args):
        raise KernelError("`print` cannot take `*` in a kernel", span, remedy="list the values")
    values = iter(in_order(ctx, [piece for group in pieces for piece in group]))
    items: list[object] = []
    for position, group in enumerate(pieces):
        items += [options["sep"]] * bool(position) + [next(values) for _ in group]
    _emit(ctx, [*items, options["end"]], span)


def _pieces(ctx: Context, node: ast.expr) -> list[ast.expr]:
    """The parts of an f-string. Python makes those that have a format, at compile time."""
    if not isinstance(node, ast.JoinedStr):
        return [node]

    def piece(part: ast.expr) -> ast.expr:
        if not isinstance(part, ast.FormattedValue):
            return part
        if not part.format_spec:
            return part.value
        try:
            text = str(run_python(ctx, ast.copy_location(ast.JoinedStr([part]), node)))
        except NotConstantError as error:
            cause = "`print` cannot format a run-time value"
            raise KernelError(cause, error.spans, remedy="leave out what follows the colon") from None
        return ast.copy_location(ast.Constant(text), node)

    return [piece(part) for part in node.values]


def _emit(ctx: Context, items: list[object], span: Span) -> None:
    line: list[object] = []
    for item in items:
        if isinstance(item, Array):
            ctx.emit(_print(line, span), *_rows(ctx, arrays.as_array(ctx, item, span), (), span))
            line = []
        else:
            line.append(item)
    ctx.emit(_print(line, span))


def _print(items: list[object], span: Span) -> Print:
    return Print(tuple(str(item) if is_constant(item) else typed(item, span) for item in items), span=span)


def _rows(ctx: Context, array: Array, index: Subscripts, span: Span) -> Block:
    """Prints `array[index]` as Python prints nested lists."""
    if len(index) == len(array.shape):
        return (_print([array.element(index)], span),)

    def item(position: Subscripts) -> Block:
        comma = build.guarded(build.exact(Op.GT, position[0], 0), (_print([", "], span),), span)
        return comma + _rows(ctx, array, index + position, span)

    name = ctx.fresh_name("print_i")
    loop = build.loop_nest(
        [name], [size_expr(array.shape[len(index)])], item, span, "" if index else ctx.fresh_name("print")
    )
    return _print(["["], span), *loop, _print(["]"], span)


def assertion(ctx: Context, node: ast.Assert) -> None:
    test, span = condition(ctx, node.test), ctx.span(node)
    if test.lo:
        return
    message = ""
    if node.msg:
        try:
            message = str(run_python(ctx, node.msg))
        except KernelError:
            # It depends on run-time values, and the IR's messages are fixed.
            message = ast.unparse(node.msg)
    ctx.emit(Assert(test, message, span=span))
