"""Blocks of statements: branches, meta blocks, nested functions and jumps."""

import ast
from collections.abc import Iterable, Mapping

from allo_like import concurrency, template
from allo_like.errors import KernelError, Span
from allo_like.frontend import arrays, jumps, loops, simulation, variables
from allo_like.frontend.constants import decided, python_failure, python_values, run_python
from allo_like.frontend.context import Context, Destination
from allo_like.frontend.expressions import condition, evaluate
from allo_like.frontend.instances import Callee
from allo_like.frontend.scopes import Definition, type_parameters
from allo_like.frontend.source import assigned_names
from allo_like.frontend.tables import Initialise
from allo_like.frontend.values import Array, Region, constant_integer, describe, type_text
from allo_like.ir import build
from allo_like.ir.expr import Const
from allo_like.ir.sizes import sizes_of
from allo_like.ir.stmt import Declare
from allo_like.ir.symbols import Lifetime
from allo_like.wording import counted

#: The most copies of one block that nested `meta_for`s may make.
MAX_COPIES = 1 << 16
#: Every pass recurses into blocks, and each `elif` is one block deeper.
MAX_NESTING = 128

_META = {name: getattr(template, name) for name in template.__all__ if name.startswith("meta_")}
_STATEMENTS = "a kernel has assignments, calls, `for`, `while`, `if`, `return`, `def` and meta blocks"
_INSTEAD_OF = {
    ast.Raise: 'write `assert condition, "text"`, which simulation checks',
    ast.Match: "write `if` and `elif`",
    ast.Global: "a variable that lasts from call to call is `x: T @ Stateful = c`",
    **dict.fromkeys((ast.Import, ast.ImportFrom), "import it outside the kernel"),
}


def block(ctx: Context, body: list[ast.stmt]) -> None:
    """Compiles statements in the current scope, up to the first that always jumps."""
    scope = ctx.scope
    scope.enter(body)
    for scope.position, node in enumerate(body):
        if jumps.always_skips(ctx.block):
            return
        if ctx.kernels is not None:
            _check_declares(ctx, node)
        ctx.program.count_statement(ctx.span(node))
        _statement(ctx, node)


def _check_declares(ctx: Context, node: ast.stmt) -> None:
    match node:
        case ast.AnnAssign() | ast.FunctionDef() | ast.With() | ast.Pass() | ast.Expr(value=ast.Constant()):
            return
        case ast.Assert():
            return
        case ast.Assign() if not any(map(ctx.scope.local, assigned_names(node))):
            return
    cause = "a region holds only declarations and kernels"
    raise KernelError(cause, ctx.span(node), remedy="move this into a `@df.kernel(mapping=[1])`")


def _scoped_block(ctx: Context, body: list[ast.stmt]) -> None:
    with ctx.scoped():
        block(ctx, body)


def _statement(ctx: Context, node: ast.stmt) -> None:
    match node:
        case ast.Assign():
            variables.assignment(ctx, node)
        case ast.AugAssign():
            variables.augmented_assignment(ctx, node)
        case ast.AnnAssign():
            variables.annotated_assignment(ctx, node)
        case ast.For():
            with loops.for_loop(ctx, node):
                block(ctx, node.body)
        case ast.While():
            with loops.while_loop(ctx, node):
                block(ctx, node.body)
        case ast.If():
            _if(ctx, node)
        case ast.With():
            _meta(ctx, node)
        case ast.Expr(value=ast.Call(func=ast.Name(id=name)) as call) if (
            ctx.lookup(name, ctx.span(call.func)) is print
        ):
            simulation.print_call(ctx, call)
        case ast.Expr():
            evaluate(ctx, node.value)
        case ast.Assert():
            simulation.assertion(ctx, node)
        case ast.Return():
            _return(ctx, node)
        case ast.Break() | ast.Continue():
            if not ctx.loops:
                raise KernelError("this is outside any loop", ctx.span(node))
            if isinstance(node, ast.Break):
                jumps.leave(ctx, ctx.loops[-1], ctx.span(node))
            ctx.emit(jumps.Skip(span=ctx.span(node)))
        case ast.FunctionDef():
            _nested_function(ctx, node)
        case ast.Pass():
            pass
        case _:
            remedy = _INSTEAD_OF.get(type(node), _STATEMENTS)
            raise KernelError("a kernel cannot use this kind of statement", ctx.span(node), remedy=remedy)


def _if(ctx: Context, node: ast.If) -> None:
    if ctx.depth >= MAX_NESTING:
        remedy = "look the value up in a constant array, or write separate `if`s"
        raise KernelError(f"this is over {MAX_NESTING} branches deep", ctx.span(node), remedy=remedy)
    test = condition(ctx, node.test)
    if isinstance(test, Const):
        # The loops of the arm that is left out still count, so that band names do not depend on constants.
        for taken, arm in ((test.raw, node.body), (not test.raw, node.orelse)):
            if taken:
                _scoped_block(ctx, arm)
            else:
                ctx.finished_loops += sum(
                    isinstance(n, ast.For | ast.While) for s in arm for n in ast.walk(s)
                )
        return
    with ctx.nested() as then:
        _scoped_block(ctx, node.body)
    with ctx.nested() as otherwise:
        _scoped_block(ctx, node.orelse)
    ctx.emit(*build.guarded(test, tuple(then), ctx.span(node), tuple(otherwise)))


def _meta(ctx: Context, node: ast.With) -> None:
    (item, *inner), span = node.items, ctx.span(node)
    body: list[ast.stmt] = [ast.copy_location(ast.With(inner, node.body), node)] if inner else node.body
    call = item.context_expr
    kind = _meta_kind(ctx, call.func) if isinstance(call, ast.Call) else None
    if kind is None or not isinstance(call, ast.Call):
        raise KernelError(f"`with` takes one of {', '.join(f'`allo.{name}(...)`' for name in _META)}", span)
    counts = {"meta_else": (0,), "meta_for": (1, 2, 3)}.get(kind, (1,))
    if call.keywords or len(call.args) not in counts:
        raise KernelError(f"`{kind}` takes {' or '.join(map(str, counts))} positional arguments", span)
    if kind == "meta_for":
        bounds = [
            constant_integer(run_python(ctx, arg), "a bound of `meta_for`", ctx.span(arg))
            for arg in call.args
        ]
        _meta_for(ctx, bounds, item.optional_vars, body, span)
        return
    if item.optional_vars:
        raise KernelError(f"`{kind}` has no value for `as`", span)
    scope = ctx.scope
    if kind != "meta_if" and scope.meta_taken is None:
        raise KernelError(f"this `{kind}` follows no `meta_if` in its block", span)
    earlier = kind != "meta_if" and bool(scope.meta_taken)
    taken = not earlier and (kind == "meta_else" or _holds(ctx, call.args[0]))
    scope.meta_taken = None if kind == "meta_else" else earlier or taken
    if taken:
        _scoped_block(ctx, body)


def _meta_kind(ctx: Context, node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute) and node.attr in _META:
        return node.attr
    function = run_python(ctx, node)
    return next((name for name, meta in _META.items() if function is meta), None)


def _holds(ctx: Context, node: ast.expr) -> bool:
    values = python_values(ctx, node)
    try:
        outcomes = [bool(decided(value)) for value in values]
    except Exception as error:
        raise python_failure(error, ctx.span(node)) from error
    return bool(ctx.group.agreed(outcomes) if ctx.group else outcomes[0])


def _meta_for(
    ctx: Context, bounds: list[int], target: ast.expr | None, body: list[ast.stmt], span: Span
) -> None:
    if bounds[2:] == [0]:
        raise KernelError("the step of a loop cannot be zero", span)
    if not isinstance(target, ast.Name | None):
        raise KernelError("`meta_for` binds one plain name", ctx.span(target))
    outer, values = ctx.copies, range(*bounds)
    if values[MAX_COPIES // outer :]:
        remedy = "use a `for` loop, with `unroll=` if it should be unrolled in hardware"
        raise KernelError(f"`meta_for` would copy this block over {MAX_COPIES} times", span, remedy=remedy)
    ctx.copies *= len(values)
    for value in values:
        with ctx.scoped():
            if target:
                ctx.introduce(target.id, value, ctx.span(target), "a `meta_for` variable")
            block(ctx, body)
    ctx.copies = outer


def _nested_function(ctx: Context, node: ast.FunctionDef) -> None:
    heads = [d.func if isinstance(d, ast.Call) else d for d in node.decorator_list]
    if any(run_python(ctx, head) is concurrency.kernel for head in heads):
        if ctx.kernels is None:
            remedy = "define it directly in a function that has `@df.region()`"
            raise KernelError("a kernel belongs to a region", ctx.span(node), remedy=remedy)
        ctx.kernels.append((node, ctx.scope))
        return
    outer = ctx.instance.definition
    bounds = {**type_parameters(node), **_decorator_bounds(ctx, node.decorator_list)}
    definition = Definition(
        node, outer.source, outer.function, bounds, ctx.scope, outer_arguments=ctx.instance.arguments
    )
    ctx.introduce(node.name, Callee(definition), ctx.span(node), "a nested function")


def _decorator_bounds(ctx: Context, decorators: Iterable[ast.expr]) -> Mapping[str, object]:
    bounds: dict[str, object] = {}
    for node in decorators:
        decorator = run_python(ctx, node)
        if not isinstance(decorator, template.TemplateDecorator):
            raise KernelError("a function inside a kernel takes only `@allo.generic(...)`", ctx.span(node))
        bounds.update(decorator.bounds)
    return bounds


def _return(ctx: Context, node: ast.Return) -> None:
    span, results = ctx.span(node), ctx.results
    if node.value and len(results) == 1:
        ctx.destinations[node.value] = Destination((), results[0].dtype)
    value = evaluate(ctx, node.value) if node.value else None
    values = () if value is None else value if isinstance(value, tuple) else (value,)
    if len(values) != len(results):
        raise KernelError(
            f"the function declares {counted(len(results), 'result')}, but this returns {len(values)}",
            span,
            remedy="annotate each result, as in `-> int32` or `-> (int32, float32[N])`",
        )
    for position, part in enumerate(values):
        _give_result(ctx, position, part, span)
    if ctx.loops:
        jumps.leave(ctx, ctx.function, span)
    for loop in ctx.loops:
        loop.returns = True
    ctx.has_returned = True
    ctx.emit(jumps.Skip(span=span))


def _give_result(ctx: Context, position: int, value: object, span: Span) -> None:
    result = ctx.results[position]
    shape = sizes_of(result)
    if not isinstance(value, list):
        value = arrays.operand(ctx, value, span)
        if (value.shape if isinstance(value, Array) else ()) != shape:
            raise KernelError(f"the result is {type_text(result.dtype, shape)}, not {describe(value)}", span)
    if isinstance(value, Region) and ctx.depth == 0 and not ctx.has_returned and result.memory is None:
        # The only `return` of a local: that local is the result, and nothing is copied.
        buffer = value.buffer
        whole = sizes_of(buffer) == shape and value.view() is not None
        is_local = any(isinstance(s, Declare | Initialise) and s.buffer is buffer for s in ctx.block)
        is_free = buffer.lifetime is Lifetime.LOCAL and buffer not in ctx.results
        if whole and is_local and is_free and buffer.dtype == result.dtype:
            ctx.results[position] = buffer
            return
    arrays.assign(ctx, Region.of(result), value, span)
