"""How often a loop runs, and the limits on replicating its body."""

from allo_like.ir.linear import Linear, linear
from allo_like.ir.stmt import For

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


def most_trips(loop: For) -> int:
    return max(min(trips(loop).hi, loop.stop.hi - loop.start.lo), 0)
