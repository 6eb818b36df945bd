"""One operator as gates."""

from __future__ import annotations

from collections.abc import Callable

from allo_like.errors import InternalError
from allo_like.hardware.devices import Fabric
from allo_like.hardware.widths import full_width
from allo_like.ir.build import as_expr
from allo_like.ir.expr import Cast, Const, Expr, Operation
from allo_like.ir.ops import BITWISE, COMPARISONS, Op
from allo_like.ir.scalars import holding
from hls_backends.rtl import netlist
from hls_backends.rtl.netlist import Net
from hls_backends.rtl.scheduling.timing import join_position, shift_steps

#: The low bits of an operand, extended by its sign if it has fewer.
Operand = Callable[[Expr, int], Net]


def is_wiring(net: Net) -> bool:
    return not isinstance(net, netlist.Gate) or (net.op in ("{}", "{{}}") and all(map(is_wiring, net.args)))


def gates(value: Expr, width: int, operand: Operand, fabric: Fabric) -> Net:
    """The low `width` bits of the value."""
    if isinstance(value, Cast):
        return operand(value.value, width)
    assert isinstance(value, Operation)
    op, first, last = value.op, value.args[0], value.args[-1]
    if join := join_position(value):
        high, low, position = join
        if width <= position:
            return operand(low, width)
        return netlist.joined(
            netlist.part(operand(high, width), position, width - position), operand(low, position)
        )
    if op is Op.AND and isinstance(last, Const) and last.raw & (1 << width) - 1 == (1 << width) - 1:
        return operand(first, width)
    if op in (Op.ADD, Op.SUB) or op in BITWISE:
        return netlist.gate(op.value, operand(first, width), operand(last, width))
    if op is Op.MUL:
        return _product(first, last, width, operand)
    if op is Op.SELECT:
        return netlist.mux(operand(first, 1), operand(value.args[1], width), operand(last, width))
    if op is Op.NOT:
        return netlist.invert(operand(first, 1))
    if op is Op.REVERSE:
        whole = operand(first, value.dtype.bits)
        return netlist.joined(*(netlist.part(whole, whole.width - width + bit, 1) for bit in range(width)))
    if op in COMPARISONS:
        return _comparison(op, first, last, operand)
    if op in (Op.SHL, Op.SHR):
        if fabric.lut_inputs >= 6 and shift_steps(last)[0].hi in (2, 3) and 0 <= last.lo < last.hi:
            return _four_way_shift(op, first, last, width, operand)
        return _shift(op, first, last, width, operand)
    raise InternalError(f"{op.value} reached the datapath\n{value.span.excerpt()}")


def _product(a: Expr, b: Expr, width: int, operand: Operand) -> Net:
    signed = a.lo < 0 or b.lo < 0
    # Each operand at its own width, so that synthesis sees what fits one DSP.
    left, right = (operand(x, min(width, full_width(x) + (signed and x.lo >= 0))) for x in (a, b))
    return netlist.product(left, right, width, signed)


def _comparison(op: Op, a: Expr, b: Expr, operand: Operand) -> Net:
    if op in (Op.LT, Op.GE) and isinstance(b, Const) and b.raw == 0:
        negative = netlist.part(operand(a, full_width(a)), full_width(a) - 1, 1)
        return negative if op is Op.LT else netlist.invert(negative)
    common = holding(min(a.lo, b.lo), max(a.hi, b.hi))
    signed = common.signed and op not in (Op.EQ, Op.NE)
    return netlist.gate(op.value, operand(a, common.bits), operand(b, common.bits), signed)


def _shift(op: Op, value: Expr, count: Expr, width: int, operand: Operand) -> Net:
    if isinstance(count, Const):
        if op is Op.SHR:
            low = min(count.raw, full_width(value))
            return netlist.part(operand(value, low + width), low, width)
        zeros = netlist.bits(0, min(count.raw, width))
        return zeros if zeros.width == width else netlist.joined(operand(value, width - zeros.width), zeros)
    amount = operand(count, full_width(count))
    if op is Op.SHL:
        return netlist.gate("<<", operand(value, width), amount)
    signed = value.lo < 0
    reached = min(full_width(value), width + count.hi)
    return netlist.gate(">>>" if signed else ">>", operand(value, reached), amount, signed)


def _four_way_shift(op: Op, value: Expr, count: Expr, width: int, operand: Operand) -> Net:
    """One LUT a bit. The cases are paired so that no two bits have a multiplexer in common.

    Synthesis would share it, and so take two LUTs a bit.
    """
    place = shift_steps(count)[1]
    low, high = (netlist.part(operand(count, place + 2), place + bit, 1) for bit in (0, 1))
    by = [_shift(op, value, as_expr(steps << place), width, operand) for steps in range(4)]
    inner, outer = netlist.mux(high, by[2], by[1]), netlist.mux(high, by[3], by[0])
    return netlist.mux(netlist.gate("^", high, low), inner, outer)
