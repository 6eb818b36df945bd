"""How often a loop runs, and the limits on replicating its body."""

from allo_like.ir.expr import Apply
from allo_like.ir.linear import Linear, linear
from allo_like.ir.sizes import is_size
from allo_like.ir.stmt import Block, Call, Design, Fill, For, While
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


def most_steps(design: Design, block: Block | None = None) -> int:
    """Roughly how many statements a call runs. A loop whose length depends on data counts a hundred times."""
    total = 0
    for stmt in design.top.body if block is None else block:
        inner = [design.functions[stmt.callee].body] if isinstance(stmt, Call) else blocks(stmt)
        repeats = most_trips(stmt) if isinstance(stmt, For) else 1
        if isinstance(stmt, While) or repeats >= UNBOUNDED // 2:
            repeats = 100
        own = stmt.target.buffer.size if isinstance(stmt, Fill) and not stmt.target.buffer.is_unbounded else 1
        units = (e.function for e in subexpressions(expressions(stmt)) if isinstance(e, Apply))
        own += sum(most_steps(design, unit.body) for unit in units)
        total += own + repeats * sum(most_steps(design, part) for part in inner)
    return total
