"""Which operands get a variable, so that shared ones are written once and no line nests without end."""

from collections import Counter
from collections.abc import Container, Sequence

from allo_like.analysis.effects import surely_inside
from allo_like.ir.build import can_fault, is_op
from allo_like.ir.expr import Cast, Expr, Load, Operation
from allo_like.ir.ops import Op

#: An operand of up to this many nodes reads better repeated than named.
_REPEATABLE = 10
_DEEPEST = 40


def worth_naming(roots: Sequence[Expr], named: Container[Expr]) -> list[Expr]:
    """The nodes to compute ahead of `roots`, operands first. None can fault where `roots` would not."""
    order, uses = _nodes(roots, named)
    if sum(uses.values()) <= _REPEATABLE:
        return []
    always = always_evaluated(roots, named)
    sizes: dict[Expr, int] = {}
    depths: dict[Expr, int] = {}
    risky: set[Expr] = set()
    chosen = []
    for node in order:
        own = not (isinstance(node, Cast) and node.keeps_value)
        size = own + sum(sizes.get(operand, 1) for operand in node.operands)
        depth = 1 + max((depths.get(operand, 0) for operand in node.operands), default=0)
        wanted = (uses[node] > 1 and size > _REPEATABLE) or depth > _DEEPEST
        may_fault = _is_unsafe(node) or not risky.isdisjoint(node.operands)
        if wanted and (node in always or not may_fault):
            chosen.append(node)
            continue
        sizes[node], depths[node] = size, depth
        if may_fault:
            risky.add(node)
    return chosen


def _is_unsafe(node: Expr) -> bool:
    """Whether the node itself, its operands aside, may be evaluated only under its guards."""
    if isinstance(node, Load):
        return not surely_inside(node.buffer, node.index)
    return isinstance(node, Operation) and can_fault(node)


def _nodes(roots: Sequence[Expr], named: Container[Expr]) -> tuple[list[Expr], Counter[Expr]]:
    """Equal nodes count as one, unlike in `visit.subexpressions`."""
    order: list[Expr] = []
    uses: Counter[Expr] = Counter()
    pending = [(root, False) for root in reversed(roots)]
    while pending:
        node, expanded = pending.pop()
        if expanded:
            order.append(node)
        elif node not in named:
            uses[node] += 1
            if uses[node] == 1:
                pending += [(node, True), *((operand, False) for operand in reversed(node.operands))]
    return order, uses


def always_evaluated(roots: Sequence[Expr], named: Container[Expr]) -> set[Expr]:
    found: set[Expr] = set()
    pending = list(roots)
    while pending:
        node = pending.pop()
        if node not in found and node not in named:
            found.add(node)
            pending += node.operands[:1] if is_op(node, Op.SELECT) else node.operands
    return found
