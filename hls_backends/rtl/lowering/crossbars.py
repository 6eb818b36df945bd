"""Refuses a process whose accesses would each have to reach a great many banks."""

import math
from collections.abc import Iterator

from allo_like.errors import KernelError, Span
from allo_like.ir.expr import Expr, Load
from allo_like.ir.linear import linear
from allo_like.ir.stmt import Block, Design, Get, Put, Store
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import all_expressions, walk
from allo_like.lowering.layouts import bank_ranges, locate

#: Of paths between an access and a bank, in one process.
MOST_PATHS = 1 << 20


def check_crossbars(design: Design) -> Design:
    for function in design.functions.values():
        paths = 0
        for buffer, index, span in _accesses(function.body):
            paths += math.prod(_ways(bank_ranges(buffer, dim), e) for dim, e in enumerate(index))
            if paths > MOST_PATHS:
                raise KernelError(
                    f"the unrolled accesses need more than {MOST_PATHS} paths to banks, "
                    f"since each of these may reach many banks of {buffer.name}",
                    span,
                    remedy="unroll less, use fewer banks, or partition so that each copy has its own",
                )
    return design


def _accesses(body: Block) -> Iterator[tuple[Buffer, tuple[Expr, ...], Span]]:
    for stmt in walk(body):
        if isinstance(stmt, Store | Put | Get):
            yield stmt.buffer if isinstance(stmt, Store) else stmt.stream, stmt.index, stmt.span
    loads = (e for e in all_expressions(body) if isinstance(e, Load) and e.index)
    yield from ((load.buffer, load.index, load.span) for load in dict.fromkeys(loads))


def _ways(ranges: list[range], subscript: Expr) -> int:
    """Roughly how many banks the subscript may reach."""
    if len(ranges) == 1:
        return 1
    form = linear(subscript)
    bank = locate(ranges, form)[0]
    if not bank.terms:
        return 1
    apart = math.gcd(form.stride, len(ranges)) if ranges[0].step > 1 else bank.stride
    return -(-min(len(ranges), bank.hi - bank.lo + 1) // apart)
