"""Live registers. Each is an input stream of one word, of which a kernel keeps the latest that it took."""

from allo_like.errors import KernelError, Span
from allo_like.frontend import streams
from allo_like.frontend.context import Context
from allo_like.frontend.values import Fifos, Region
from allo_like.ir.expr import Expr, Load
from allo_like.ir.ports import is_endless
from allo_like.ir.scalars import BOOL
from allo_like.ir.stmt import Block, Call, Function, Get, If, View
from allo_like.ir.symbols import Banking, Buffer, Partition, Stream
from allo_like.ir.visit import buffers_in, named_buffers, walk


def live_register(value: object) -> Stream | None:
    return value.stream if isinstance(value, Fifos) and value.stream.register == "live" else None


def current(ctx: Context, register: Stream, span: Span) -> Region:
    """The kernel's own copy, which the register's name stands for."""
    if ctx.kernels is not None:
        raise KernelError("a region cannot use a register itself", span, remedy="do this in a `@df.kernel`")
    if register not in ctx.registers:
        assert register.item
        name = ctx.fresh_name(f"{register.name}_active")
        banking = tuple(Banking(dim, Partition.Complete, size) for dim, size in enumerate(register.block))
        ctx.registers[register] = Buffer(name, register.item, register.block, span, banking=banking)
    return Region.of(ctx.registers[register]).at(span)


def swap(ctx: Context, register: Stream, span: Span) -> Expr:
    """Gives whether there was a new value."""
    active = current(ctx, register, span)
    word = ctx.temporary(f"{register.name}_next", register.dtype, (), span).buffer
    fresh = ctx.temporary(f"{register.name}_fresh", BOOL, (), span).buffer
    taken = streams.unpacked(ctx, Load(word, span=span), active, span)
    ctx.emit(Get(register, (), word, fresh, span=span), If(Load(fresh, span=span), taken, span=span))
    return Load(fresh, span=span)


def handed_on(ctx: Context, value: object) -> object:
    """The register itself, if the value is all of one. It is the argument for a `Live` parameter."""
    for register, active in ctx.registers.items():
        if (isinstance(value, Region) and value.view() == View.of(active)) or (
            isinstance(value, Load) and value == Load(active)
        ):
            return _fifos(register)
    return value


def check_keeps(function: Function, span: Span) -> None:
    """A second call would wait for a second value."""
    takes_one = any(isinstance(p, Stream) and p.register == "live" for p in function.params)
    if takes_one and not any(map(is_endless, walk(function.body))):
        cause = f"`{function.name}` has no `while True` of its own, so it cannot take a live register"
        raise KernelError(cause, span, remedy="call `swap()` here, and pass the value as a plain argument")


def _fifos(register: Stream) -> Fifos:
    assert register.item
    return Fifos(Region.of(register), register.item, register.block)


def with_first_values(ctx: Context, body: Block) -> Block:
    """A kernel begins by waiting for a value of each register that it uses."""
    used = buffers_in(body) if ctx.registers else []
    with ctx.nested() as first:
        for register, active in (pair for pair in ctx.registers.items() if pair[1] in used):
            for call in (s for s in walk(body) if isinstance(s, Call) and register in named_buffers(s)):
                cause = f"`{register.name}` is used here, and also handed to `{call.callee}`"
                raise KernelError(cause, [active.span, call.span], remedy="use it in one of the two")
            streams.get_into(ctx, _fifos(register), ctx.declare(active), active.span)
    return (*first, *body)
