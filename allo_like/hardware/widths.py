"""How many bits a value needs in hardware: no more than its range has, and no more than its users read."""

from __future__ import annotations

from collections.abc import Iterable

from allo_like.ir.expr import Apply, Cast, Expr, Operation
from allo_like.ir.ops import BITWISE, Op
from allo_like.ir.scalars import holding
from allo_like.ir.visit import subexpressions

_LOW_BITS_SUFFICE = BITWISE | {Op.ADD, Op.SUB, Op.NEG, Op.MUL}


def full_width(value: Expr) -> int:
    return holding(value.lo, value.hi).bits


def operand_widths(value: Expr, width: int) -> list[int]:
    """How many low bits of each operand decide the low `width` bits of a value that is plain bits."""
    whole = [full_width(operand) for operand in value.operands]
    if isinstance(value, Cast):
        return [width]
    if isinstance(value, Apply):
        return [param.dtype.bits for param in value.function.params]
    if not isinstance(value, Operation):
        return whole
    if value.op in _LOW_BITS_SUFFICE:
        return [width] * len(whole)
    if value.op is Op.SELECT:
        return [1, width, width]
    count = value.args[-1]
    if value.op is Op.SHL:
        return [max(1, width - max(count.lo, 0)), whole[1]]
    if value.op is Op.SHR:
        return [width + max(count.hi, 0), whole[1]]
    return whole


def used_bits(roots: Iterable[Expr]) -> dict[Expr, int]:
    """How many low bits of each value under the roots matter, before floats and roundings are lowered."""
    listed = list(roots)
    used = {root: full_width(root) for root in listed}
    for value in reversed(list(subexpressions(listed))):
        is_plain = value.is_integer and not (isinstance(value, Cast) and value.overflow != "wrap")
        for operand, wanted in zip(value.operands, operand_widths(value, used[value]), strict=True):
            whole = full_width(operand)
            needed = min(whole, wanted) if is_plain and operand.is_integer else whole
            used[operand] = max(used.get(operand, 0), needed)
    return used
