"""The streams of the top function, and designs that serve them for ever."""

from dataclasses import replace

from allo_like.errors import KernelError
from allo_like.ir.build import TRUE
from allo_like.ir.ends import StreamEnds, has_regions
from allo_like.ir.stmt import Block, Call, Design, For, Get, If, Put, Stmt, While
from allo_like.ir.symbols import Stream
from allo_like.ir.visit import reachable, walk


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
    """Whether the loop can go round while no item moves, so that a simulation has to watch it."""
    return any(tries_in(design, loop.body)) or (is_endless(loop) and not _surely_waits(design, loop.body))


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
