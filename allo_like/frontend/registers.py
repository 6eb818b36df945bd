"""Live registers. Each is an input stream of one word, of which a kernel keeps the latest that it took."""

from allo_like.errors import KernelError, Span
from allo_like.frontend.context import Context
from allo_like.frontend.conversions import lanes_of
from allo_like.frontend.values import Fifos
from allo_like.ir.expr import Expr, Load
from allo_like.ir.scalars import BOOL
from allo_like.ir.stmt import Block, Declare, Get, If, Store
from allo_like.ir.symbols import Buffer, Stream


def live_register(value: object) -> Stream | None:
    stream = value.region.buffer if isinstance(value, Fifos) else None
    return stream if isinstance(stream, Stream) and stream.register == "live" else None


def _active(ctx: Context, register: Stream, span: Span) -> Buffer:
    if ctx.kernels is not None:
        raise KernelError("a region cannot use a register itself", span, remedy="do this in a `@df.kernel`")
    if register not in ctx.registers:
        ctx.registers[register] = Buffer(ctx.fresh_name(f"{register.name}_active"), register.dtype, (), span)
    return ctx.registers[register]


def current(ctx: Context, register: Stream, span: Span) -> object:
    """What the register's name stands for in an expression."""
    word = Load(_active(ctx, register, span), span=span)
    assert register.item
    return lanes_of(word, register.item, register.block, span) if register.block else word


def swap(ctx: Context, register: Stream, span: Span) -> Expr:
    """Gives whether there was a new value."""
    active = _active(ctx, register, span)
    word = ctx.temporary(f"{register.name}_next", register.dtype, (), span).buffer
    fresh = ctx.temporary(f"{register.name}_fresh", BOOL, (), span).buffer
    taken = Store(active, (), Load(word, span=span), span=span)
    ctx.emit(Get(register, (), word, fresh, span=span), If(Load(fresh, span=span), (taken,), span=span))
    return Load(fresh, span=span)


def first_values(ctx: Context) -> Block:
    """What a kernel begins with: it waits for a value of each register that it uses."""
    return tuple(
        stmt
        for register, active in ctx.registers.items()
        for stmt in (Declare(active, span=active.span), Get(register, (), active, span=active.span))
    )
