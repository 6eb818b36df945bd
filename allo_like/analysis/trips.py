"""How often a loop runs, and the limits on replicating its body."""

from collections.abc import Callable
from functools import cache

from allo_like.ir.expr import Apply
from allo_like.ir.linear import Linear, linear
from allo_like.ir.sizes import is_size
from allo_like.ir.stmt import Block, Call, Design, Fill, For, Function, While
from allo_like.ir.symbols import UNBOUNDED
from allo_like.ir.visit import blocks, expressions, subexpressions

#: Of one loop's body, by unrolling.
MOST_COPIES = 1 << 14
#: Of processing elements in one grid.
MOST_INSTANCES = 1 << 16


def trips(loop: For) -> Linear:
    """Negative where the loop does not run."""
    return linear(loop.stop) - linear(loop.start)


def constant_trips(loop: For) -> int | None:
    count = trips(loop)
    return None if count.terms else max(count.constant, 0)


def is_settled(count: Linear) -> bool:
    """Whether it is one number throughout a call: a constant, or a function of `Dim`s."""
    return all(map(is_size, count.terms))


def has_constant_bounds(loop: For) -> bool:
    return loop.start.lo == loop.start.hi and loop.stop.lo == loop.stop.hi


def most_trips(loop: For) -> int:
    return max(min(trips(loop).hi, loop.stop.hi - loop.start.lo), 0)


def steps(design: Design, block: Block, repeats: Callable[[For | While], int]) -> int:
    """Roughly how many statements the block runs, if each loop takes so many turns."""
    total = 0
    for stmt in block:
        inner = [design.functions[stmt.callee].body] if isinstance(stmt, Call) else blocks(stmt)
        own = stmt.target.buffer.size if isinstance(stmt, Fill) and not stmt.target.buffer.is_unbounded else 1
        own += sum(_unit_steps(e.function) for e in subexpressions(expressions(stmt)) if isinstance(e, Apply))
        turns = repeats(stmt) if isinstance(stmt, For | While) else 1
        total += own + turns * sum(steps(design, part, repeats) for part in inner)
    return total


@cache
def _unit_steps(unit: Function) -> int:
    return most_steps(Design({unit.name: unit}, unit.name))


def most_steps(design: Design) -> int:
    """Of a call. A loop whose length depends on data counts a hundred times."""

    def is_open(loop: For) -> bool:
        return most_trips(loop) >= UNBOUNDED // 2

    def repeats(loop: For | While) -> int:
        match loop:
            case For() if not is_open(loop):
                return most_trips(loop)
            case While(body=(For() as turns,)) if is_open(turns) and has_constant_bounds(turns):
                # An endless loop that `double_buffer` has given a counter is still one loop.
                return 1
        return 100

    return steps(design, design.top.body, repeats)
