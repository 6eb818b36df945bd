"""Searches for an input on which two expressions differ."""

import random

from allo_like.ir import events
from allo_like.ir.build import constant, with_operands
from allo_like.ir.expr import Const, Expr, Load, Var
from allo_like.ir.printer import expr_text
from allo_like.ir.scalars import Float
from allo_like.ir.symbols import Lifetime
from allo_like.ir.visit import subexpressions
from allo_like.schedule.extensions.symbolic import Element, table_entry

_WITNESS_TRIES = 24
_MOST_SHOWN = 16


def _is_unknown(node: Expr) -> bool:
    if isinstance(node, Load) and node.buffer.lifetime is Lifetime.CONSTANT:
        return False
    return isinstance(node, Load | Var)


def _draw(unknown: Expr, attempt: int, source: random.Random) -> Const:
    """Small numbers first, which a reader can follow."""
    dtype = unknown.dtype
    if isinstance(dtype, Float):
        return constant(source.randint(1, 9) if attempt < 2 else source.randint(-999, 999) / 10, dtype)
    lo, hi = unknown.lo, unknown.hi
    if attempt < _WITNESS_TRIES // 3 and lo <= 9 and hi >= 1:
        lo, hi = max(lo, 1 if attempt < 2 else -9), min(hi, 9)
    return Const(source.randint(lo, hi), dtype)


def _evaluated(root: Expr, values: dict[Expr, Const]) -> Expr:
    """A constant, unless an operator faults or is the math library's."""
    done: dict[int, Expr] = {}
    for node in subexpressions([root]):
        new = values.get(node) or with_operands(node, [done[id(operand)] for operand in node.operands])
        done[id(node)] = (table_entry(new) if isinstance(new, Load) else None) or new
    return done[id(root)]


def _label(unknown: Expr, alike: bool) -> str:
    if alike and isinstance(unknown, Load) and unknown.index:
        return f"all of {unknown.buffer.name}"
    return expr_text(unknown)


def differing_input(element: Element, expected: Expr, got: Expr) -> str:
    """In words; empty if none was found."""
    nodes = subexpressions([expected, got], skip=_is_unknown)
    # What only a subscript uses does not change a value here.
    operands = (operand for node in nodes for operand in node.operands)
    unknowns = list(dict.fromkeys(filter(_is_unknown, (expected, got, *operands))))
    source, dtype = random.Random(0), element[0].dtype
    # Where there are too many elements to list, one value for each array may do.
    for alike in [True] * (len(unknowns) > _MOST_SHOWN) + [False]:
        labels = {unknown: _label(unknown, alike) for unknown in unknowns}
        for attempt in range(_WITNESS_TRIES):
            drawn = {label: _draw(unknown, attempt, source) for unknown, label in labels.items()}
            values = {unknown: drawn[label] for unknown, label in labels.items()}
            ours, theirs = _evaluated(expected, values), _evaluated(got, values)
            if isinstance(ours, Const) and isinstance(theirs, Const) and ours.raw != theirs.raw:
                inputs = sorted(f"{label} = {events.shown(v.raw, v.dtype)}" for label, v in drawn.items())
                listed = ", ".join(inputs[:_MOST_SHOWN] + ["..."] * (len(inputs) > _MOST_SHOWN))
                right, wrong = (events.shown(value.raw, dtype) for value in (ours, theirs))
                return f"with {listed or 'any input'}, the nest gives {right} and the intrinsic {wrong}"
    return ""
