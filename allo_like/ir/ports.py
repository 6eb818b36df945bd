"""The streams of the top function, and designs that serve them for ever."""

import math
from dataclasses import replace

from allo_like.errors import KernelError
from allo_like.ir.build import TRUE
from allo_like.ir.ends import StreamEnds, has_regions
from allo_like.ir.expr import Const
from allo_like.ir.stmt import Block, Call, Design, For, Get, If, Put, Stmt, Store, While
from allo_like.ir.symbols import Stream
from allo_like.ir.visit import blocks, reachable, walk

_MOST_UNROLLED_STORES = 512


def ports_of(design: Design) -> dict[Stream, bool]:
    """Each stream of the top function, and whether it is an output."""
    streams = [param for param in design.top.params if isinstance(param, Stream)]
    ends = StreamEnds(design).of(design.top_name) if streams else set()
    return {stream: (stream, True) in ends or stream.register == "status" for stream in streams}


def has_processes(design: Design) -> bool:
    """Whether a simulation has to be able to leave code that waits for a stream, and come back."""
    return has_regions(design) or any(isinstance(param, Stream) for param in design.top.params)


def is_endless(stmt: Stmt) -> bool:
    return isinstance(stmt, While) and bool(stmt.condition.lo)


def endless_loops(design: Design) -> list[Stmt]:
    return [stmt for function in reachable(design) for stmt in walk(function.body) if is_endless(stmt)]


def is_free_running(design: Design) -> bool:
    return bool(endless_loops(design))


def forever(design: Design) -> Design:
    """The top function starts again whenever it ends, as a block with no control pins does."""
    top = design.top
    if live := [stream for stream in ports_of(design) if stream.register == "live"]:
        raise KernelError(
            f"with no control, nothing would commit `{live[0].name}` for the next run of `{top.name}`",
            live[0].span,
            remedy="put the body in a `while True`, and call `swap()` in it",
        )
    return design.with_functions(replace(top, body=(While(TRUE, top.body, span=top.span),), dataflow=False))


def polls(design: Design, loop: While) -> bool:
    """Whether a simulation has to let the other processes run after each turn of the loop."""
    return any(tries_in(design, loop.body)) or may_spin(design, loop)


def may_spin(design: Design, loop: While) -> bool:
    """Whether the loop can go round and round while no item moves."""
    return (is_endless(loop) or any(tries_in(design, loop.body))) and not _surely_waits(design, loop.body)


def takes_an_item_a_turn(design: Design, loop: While) -> bool:
    """Whether the loop is endless and pipelined, with the loops inside it unrolled.

    They have to be small, use no stream, and have no directive.
    """

    def size(block: Block, in_loop: bool) -> float:
        total = 0.0
        for stmt in block:
            if isinstance(stmt, For):
                is_plain = (
                    isinstance(stmt.start, Const) and isinstance(stmt.stop, Const) and not stmt.pipeline
                )
                copies = max(stmt.stop.lo - stmt.start.lo, 1) if is_plain and stmt.unroll < 2 else math.inf
                total += copies * (size(stmt.body, in_loop or copies > 1) or 1)
            elif isinstance(stmt, Call):
                total += size(design.functions[stmt.callee].body, in_loop)
            elif isinstance(stmt, While) or (isinstance(stmt, Put | Get) and in_loop):
                return math.inf
            else:
                total += sum(size(inner, in_loop) for inner in blocks(stmt)) or isinstance(stmt, Store)
        return total

    return is_endless(loop) and size(loop.body, False) <= _MOST_UNROLLED_STORES


def idle_turns(design: Design) -> int:
    """After this many turns of a polling loop in which no item moves, a simulation takes it to be waiting."""
    # Every call of a free-running design may end this way. For any other it is an error.
    return 1 << 10 if is_free_running(design) else 1 << 20


def tries_in(design: Design, block: Block) -> list[Put | Get]:
    """Each `try_get` and `try_put`, through any calls."""
    found: list[Put | Get] = []
    for stmt in walk(block):
        if isinstance(stmt, Put | Get) and stmt.moved and not stmt.stream.register:
            found.append(stmt)
        elif isinstance(stmt, Call):
            found += tries_in(design, design.functions[stmt.callee].body)
    return found


def _surely_waits(design: Design, block: Block) -> bool:
    def waits(stmt: Stmt) -> bool:
        match stmt:
            case Put() | Get():
                return not stmt.moved and not stmt.stream.register
            case For():
                return stmt.start.hi < stmt.stop.lo and _surely_waits(design, stmt.body)
            case If():
                return _surely_waits(design, stmt.then) and _surely_waits(design, stmt.otherwise)
            case Call():
                return _surely_waits(design, design.functions[stmt.callee].body)
        return False

    return any(map(waits, block))
