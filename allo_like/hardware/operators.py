"""Estimates of the area and the latency of operators, as the Verilog back end builds them.

The LUTs are fitted to Yosys and err upwards. Tests hold the DSPs and the latencies to the back end's.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache

from allo_like.hardware.devices import Area, Fabric
from allo_like.hardware.widths import full_width, used_bits
from allo_like.ir.expr import Cast, Const, Expr, Operation
from allo_like.ir.ops import BITWISE, COMPARISONS, DIVISIONS, Op
from allo_like.ir.scalars import Float

#: A factor of data with more nonzero digits than this is worth a DSP.
MOST_DIGITS = 3

#: For `float32`: DSPs of 27x18 bits, LUTs of six inputs, and the delay in 32-bit additions.
_FLOAT_UNITS = {
    Op.ADD: (0, 480, 11),
    Op.MUL: (2, 360, 13),
    Op.DIV: (0, 1350, 49),
    Op.SQRT: (0, 680, 35),
    Op.EXP: (4, 1450, 33),
    Op.LOG: (6, 950, 40),
    Op.LOG2: (6, 950, 40),
    Op.LOG10: (6, 950, 40),
    Op.SIN: (12, 1500, 55),
    Op.COS: (12, 1500, 55),
    Op.TAN: (19, 2250, 65),
    Op.TANH: (8, 1350, 35),
    Op.POW: (15, 1950, 85),
    Op.MOD: (33, 3600, 140),
    Op.FLOORDIV: (33, 5400, 210),
}


@dataclass(frozen=True)
class OperatorCost:
    area: Area
    #: With a fraction for logic that chains within a cycle.
    cycles: float = 0.0
    #: The kind of unit, if operations can take turns at one.
    unit: str = ""
    #: The bits of such a unit's operands, each of which then needs a multiplexer.
    operand_bits: int = 0
    #: It is a product that DSPs compute.
    multiplies: bool = False


def signed_digits(factor: int) -> Iterator[tuple[int, int]]:
    """`(sign, shift)` of the fewest powers of two that add up to `factor`."""
    shift = 0
    while factor:
        if factor & 1:
            sign = 2 - (factor & 3)
            yield sign, shift
            factor -= sign
        factor >>= 1
        shift += 1


def product_dsps(a: int, b: int, width: int, fabric: Fabric) -> int:
    """For the low `width` bits of a product of signed factors with `a` and `b` bits."""
    b, a = sorted((min(a, width), min(b, width)))
    wide, narrow = fabric.dsp
    if b < 2 or (a <= wide and b <= narrow):
        return int(b >= 2 and min(width, a + b) >= fabric.narrowest_product)
    return _dsps_after(a, b, width, fabric, *product_cut(a, b, width, fabric))


def folded_digits(bits: int, divisor: int, fabric: Fabric) -> range:
    """Where the upper digits of a dividend start, if they are to be added to the rest, each times a weight.

    That keeps the remainder, and shortens the product by a reciprocal, whose area is the square of its width.
    """
    digit = fabric.dsp[0] - 1
    places = range(digit + divisor.bit_length(), bits, digit)
    return places if len(places) > 1 else range(0)


@cache
def product_cut(a: int, b: int, width: int, fabric: Fabric) -> tuple[bool, int]:
    """Where to split a product that one DSP cannot take: whether in the wider factor `a`, and the bit."""
    wide, narrow = fabric.dsp
    cuts = [(False, narrow - 1)] if a <= wide else [(True, wide - 1), (True, narrow - 1)]
    every_piece = replace(fabric, narrowest_product=1)
    return min(cuts, key=lambda cut: _dsps_after(a, b, width, every_piece, *cut))


def _dsps_after(a: int, b: int, width: int, fabric: Fabric, splits_wider: bool, cut: int) -> int:
    whole, split = (b, a) if splits_wider else (a, b)
    high = product_dsps(whole, split - cut, width - cut, fabric) if width > cut else 0
    return product_dsps(whole, cut + 1, width, fabric) + high


def area_of(roots: Iterable[Expr], fabric: Fabric) -> Area:
    """Of hardware that gives all these values in every cycle. Loads and their subscripts cost nothing."""
    costs = Costs(fabric, 100).of_values(used_bits(roots))
    return sum((cost.area for cost in costs.values()), Area())


@dataclass(frozen=True)
class Costs:
    """The operators of one fabric at one clock."""

    fabric: Fabric
    mhz: float

    @property
    def lut_scale(self) -> float:
        """How many of the fabric's LUTs do the work of one with six inputs."""
        return 1.0 if self.fabric.lut_inputs == 6 else 1.8

    @property
    def control_scale(self) -> float:
        """The same for counters and sums with their multiplexers: a carry chain is alike on all fabrics."""
        return math.sqrt(self.lut_scale)

    def cycles(self, nanoseconds: float) -> float:
        return nanoseconds / (1000 / self.mhz - self.fabric.register)

    @property
    def through_ram(self) -> int:
        """The cycles that a load and a store add to a recurrence. At a fast clock, wires take some."""
        fabric = self.fabric
        return 2 + int(2.1 * self.cycles(fabric.ram_answer + 2 * fabric.mux(32) + fabric.ram_setup))

    def of_values(self, used: Mapping[Expr, int]) -> dict[Expr, OperatorCost]:
        return {
            value: self._operation(value, bits) if isinstance(value, Operation) else self._cast(value)
            for value, bits in used.items()
            if isinstance(value, Operation | Cast)
        }

    def float_unit(self, op: Op, dtype: Float) -> OperatorCost:
        dsp, lut, additions = _FLOAT_UNITS[op]
        digits = dtype.fracs + 1
        if op is Op.MUL:
            dsp = product_dsps(digits + 1, digits + 1, 2 * digits, self.fabric)
        else:
            dsp = math.ceil(dsp * max(digits / 24, 0.8) ** 2.6 * (1 if self.fabric.dsp[0] > 18 else 1.5))
        growth = max(digits / 24, dtype.bits / 32)
        lut_growth = growth ** (1 if growth < 1 else 1.3 if op in (Op.ADD, Op.MUL) else 2.2)
        slower = growth ** (0.4 if op in (Op.ADD, Op.MUL) else 1.2)
        operands = 2 if op in (Op.ADD, Op.MUL, Op.POW, *DIVISIONS) else 1
        name = f"{dtype} {op.name.lower()}"
        unit = self._unit(name, Area(dsp, lut * lut_growth), additions * slower, operands * dtype.bits)
        return replace(unit, multiplies=op is Op.MUL)

    def _unit(self, name: str, area: Area, additions: float, operand_bits: int) -> OperatorCost:
        latency = round(1 + self.cycles(additions * self.fabric.add(32)))
        # A value that waits for three cycles or more does so in LUTs.
        waiting = 1 + 0.02 * min(max(latency - 2, 0), 10)
        return OperatorCost(Area(area.dsp, area.lut * self.lut_scale * waiting), latency, name, operand_bits)

    def _logic(self, luts: float, nanoseconds: float, dsp: int = 0) -> OperatorCost:
        return OperatorCost(Area(dsp, luts * self.lut_scale), self.cycles(nanoseconds))

    def _cast(self, value: Cast) -> OperatorCost:
        source, result = value.value.dtype, value.dtype
        if isinstance(source, Float) or isinstance(result, Float):
            unit = self._unit(f"{source} to {result}", Area(0, 4 * (source.bits + result.bits)), 4, 0)
            return OperatorCost(unit.area, unit.cycles)
        plain = value.overflow == "wrap" and (value.rounding == "floor" or source.fracs <= result.fracs)
        return self._logic(0, 0) if plain else self._logic(source.bits + result.bits, self.fabric.add(32))

    def _operation(self, value: Operation, width: int) -> OperatorCost:
        op, first, last, fabric = value.op, value.args[0], value.args[-1], self.fabric
        widest = max(map(full_width, value.args))
        constant = any(isinstance(arg, Const) for arg in value.args)
        if isinstance(first.dtype, Float) and (op in _FLOAT_UNITS or op is Op.SUB):
            halves = op is Op.DIV and isinstance(last, Const) and not last.raw % (1 << first.dtype.fracs)
            return self.float_unit(Op.ADD if op is Op.SUB else Op.MUL if halves else op, first.dtype)
        if op in (*COMPARISONS, Op.MIN, Op.MAX):
            test = widest * (2 if isinstance(first.dtype, Float) else 1) * (0.5 if constant else 1)
            chooses = op in (Op.MIN, Op.MAX)
            return self._logic(test + width * chooses, fabric.compare(widest) + fabric.mux(width) * chooses)
        if op is Op.MUL:
            return self._product(first, last, width)
        if op in DIVISIONS:
            return self._division(value, width)
        if op in (Op.ADD, Op.SUB) or (op in (Op.NEG, Op.ABS) and not isinstance(first.dtype, Float)):
            # A carry chain takes one LUT a bit, whatever their size.
            return self._logic(width * (1 / self.lut_scale + (op is Op.ABS)), fabric.add(width))
        if op is Op.SELECT or (op in BITWISE and not constant):
            return self._logic(width, fabric.mux(width))
        if op in (Op.SHL, Op.SHR) and not isinstance(last, Const):
            levels = min(full_width(last), max(width, widest).bit_length())
            return self._logic(
                0.7 * (width * levels + max(widest - width, 0)), fabric.shift_level(width) * levels
            )
        return self._logic(0, 0)

    def _product(self, a: Expr, b: Expr, width: int) -> OperatorCost:
        for factor in (a, b):
            if isinstance(factor, Const):
                digits = sum(shift < width for _, shift in signed_digits(factor.raw))
                if digits <= MOST_DIGITS:
                    return self._logic(width * max(digits - 1, 0), self.fabric.add(width) * (digits > 1))
        if any(factor.lo >= -1 and factor.hi <= 1 and factor.hi - factor.lo == 1 for factor in (a, b)):
            return self._logic(width, self.fabric.mux(width))
        bits = [full_width(factor) + (factor.lo >= 0) for factor in (a, b)]
        dsp = product_dsps(bits[0], bits[1], width, self.fabric)
        pieces = product_dsps(bits[0], bits[1], width, replace(self.fabric, narrowest_product=1))
        delay = self.fabric.multiply(max(bits)) + self.fabric.add(width) * (pieces - 1).bit_length()
        in_luts = (pieces - dsp) * min(width, self.fabric.narrowest_product - 1) ** 2
        logic = self._logic(0.6 * width * max(pieces - 1, 0) + in_luts, delay, dsp)
        operand_bits = min(sum(bits), dsp * sum(self.fabric.dsp)) if dsp == 1 else dsp * sum(self.fabric.dsp)
        return OperatorCost(logic.area, logic.cycles, operand_bits=operand_bits, multiplies=True)

    def _division(self, value: Operation, width: int) -> OperatorCost:
        dividend, divisor = value.args
        bits = full_width(dividend)
        if not isinstance(divisor, Const):
            name = f"{bits}-bit {value.op.name.lower()} by {full_width(divisor)} bits"
            area = Area(0, 1.6 * bits * (full_width(divisor) + 2))
            return self._unit(name, area, 1.8 * bits, bits + full_width(divisor))
        if abs(divisor.raw) & (abs(divisor.raw) - 1) == 0:
            return self._logic(bits * (value.op is Op.DIV and dividend.lo < 0), 0)
        if bits <= 12:
            return self._logic(bits * bits, 3 * self.fabric.add(2 * bits))
        dsp, depth = 0, 1
        if value.op is Op.MOD and (places := folded_digits(bits, divisor.raw, self.fabric)):
            bits, depth = places.start + len(places).bit_length(), 2
            dsp = len(places) * product_dsps(places.step + 1, full_width(divisor) + 1, bits, self.fabric)
        dsp += product_dsps(bits + 1, bits + 2, 2 * bits + 1, self.fabric)
        delay = self.fabric.multiply(bits) + 3 * self.fabric.add(2 * bits)
        return self._logic(bits * (dsp + 3), depth * delay, dsp)
