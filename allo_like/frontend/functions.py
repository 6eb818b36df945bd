"""One function: its parameters, its body, and what can be settled only when the body is complete."""

from dataclasses import replace

from allo_like.concurrency import is_region
from allo_like.errors import KernelError
from allo_like.frontend import arrays, jumps, regions, registers, statements, streams
from allo_like.frontend.context import Context
from allo_like.frontend.instances import Alias, Layout, Parameter
from allo_like.frontend.sizes import resolved_shape
from allo_like.frontend.source import assigned_names
from allo_like.frontend.tables import Initialise
from allo_like.frontend.values import Extents, Fifos, Region, checked_shape
from allo_like.ir import build, symbols
from allo_like.ir.expr import Const, Expr, Var
from allo_like.ir.scalars import INDEX
from allo_like.ir.sizes import storage_for
from allo_like.ir.stmt import Block, Declare, Function, Stmt, View
from allo_like.ir.substitute import redirected
from allo_like.ir.symbols import UNBOUNDED, Buffer, Lifetime, Symbol
from allo_like.ir.visit import buffers_in, transform, walk


def compile_function(ctx: Context, layout: Layout, name: str) -> Function:
    instance = ctx.instance
    node = instance.definition.node
    span = ctx.span(node)
    params = _bind_parameters(ctx, dict(layout))
    for position, result in enumerate(instance.results):
        hint = f"result_{position}" if len(instance.results) > 1 else "result"
        storage = storage_for(resolved_shape(ctx, result.shape, span))
        ctx.results.append(
            Buffer(ctx.fresh_name(hint), result.dtype, span=span, memory=result.memory, **storage)
        )
    if instance.definition.scope is None and is_region(instance.definition.function):
        regions.compile_region(ctx)
    else:
        statements.block(ctx, node.body)
    if ctx.results and not jumps.always_skips(ctx.block):
        cause = f"`{node.name}` declares a result, but can reach its end without a `return`"
        raise KernelError(cause, span, remedy="return a value on every path")
    body = _with_initialisers(ctx, jumps.without_skips(ctx, ctx.block))
    body = tuple(stmt for stmt in body if not (isinstance(stmt, Declare) and stmt.buffer in ctx.results))
    return Function(
        name,
        tuple(params),
        tuple(ctx.results),
        (*_tables(ctx, body), *jumps.raised(ctx.function), *registers.with_first_values(ctx, body)),
        span,
    )


def _bind_parameters(ctx: Context, aliases: dict[int, Alias]) -> list[symbols.Parameter]:
    params: list[symbols.Parameter] = []
    carriers: dict[int, Buffer] = {}
    assigned = assigned_names(ctx.instance.definition.node)
    for position, parameter in enumerate(ctx.instance.parameters):
        name, type, span = parameter.name, parameter.type, parameter.span
        value: object
        if alias := aliases.get(position):
            if alias.carrier == position:
                carriers[position] = _array_parameter(ctx, parameter, alias.shape)
                params.append(carriers[position])
            origin: list[Expr] = []
            for lo, hi in alias.origin:
                if lo < hi:
                    params.append(offset := Symbol(ctx.fresh_name(f"{name}_at"), INDEX, span, (lo, hi)))
                origin.append(Var(offset, span=span) if lo < hi else build.as_expr(lo))
            value = Region(carriers[alias.carrier], tuple(origin), alias.axes, span)
        elif type.shape or type.depth:
            params.append(buffer := _array_parameter(ctx, parameter, resolved_shape(ctx, type.shape, span)))
            value = Region.of(buffer)
        else:
            params.append(symbol := Symbol(name, type.dtype, span))
            value = Var(symbol, span=span)
            if name in assigned:
                variable = ctx.declare(Buffer(name, type.dtype, (), span))
                arrays.assign(ctx, variable, value, span)
                value = variable
        if type.depth and isinstance(value, Region):
            value = Fifos(value, type.dtype, type.block)
        ctx.introduce(name, value, span, "a parameter")
    return params


def _array_parameter(ctx: Context, parameter: Parameter, shape: Extents) -> Buffer:
    name, span = parameter.name, parameter.span
    if parameter.type.depth:
        return streams.storage(name, parameter.type, checked_shape(shape, span), span)
    buffer = Buffer(name, parameter.type.dtype, span=span, memory=parameter.type.memory, **storage_for(shape))
    if shape != (UNBOUNDED,):
        return buffer
    length = Symbol(ctx.fresh_name(f"{name}_len"), INDEX, span, (0, UNBOUNDED))
    return replace(buffer, dynamic=((0, Var(length)),))


def _tables(ctx: Context, body: Block) -> Block:
    """Asking what an expression's type would be can make a ROM that nothing reads in the end."""
    used = set(buffers_in(body)) if ctx.tables else set()
    return tuple(Declare(rom, span=rom.span) for rom in ctx.tables.values() if rom in used)


def _with_initialisers(ctx: Context, body: Block) -> Block:
    """An array of constants is a ROM if nothing writes it, and otherwise is copied from one."""
    if not any(isinstance(stmt, Initialise) for stmt in walk(body)):
        return body
    written = ctx.program.effects.writes(body) | set(ctx.results)
    roms: dict[Buffer, View] = {}

    def expand(stmt: Stmt) -> Stmt | Block:
        if not isinstance(stmt, Initialise):
            return stmt
        buffer = stmt.buffer
        rom = replace(buffer, lifetime=Lifetime.CONSTANT, data=stmt.data)
        if buffer not in written:
            roms[buffer] = View.of(rom)
            return Declare(rom, span=stmt.span)
        with ctx.nested() as copy:
            target = ctx.declare(buffer)
            if len(set(stmt.data)) == 1:
                arrays.assign(ctx, target, Const(stmt.data[0], buffer.dtype), stmt.span)
            else:
                source = ctx.declare(replace(rom, name=ctx.fresh_name(f"{buffer.name}_init"), memory=None))
                arrays.assign(ctx, target, source, stmt.span)
        return tuple(copy)

    return redirected(transform(body, expand), roms)
