"""Estimates of the units of a fused float sum, for choosing a schedule without building it."""

from __future__ import annotations

from dataclasses import dataclass

from allo_like.hardware.devices import Fabric
from allo_like.hardware.operators import product_dsps
from allo_like.ir.scalars import Float

#: Among delays: the cycle ends here.
_REGISTER = -1.0


@dataclass(frozen=True)
class _Luts:
    """Fitted to Yosys, and erring upwards."""

    #: For each bit of an aligned term: a plain one, and a product.
    lane: tuple[float, float]
    #: In a lane: for each bit of the exponent, and for each DSP after the second.
    exponent: float
    join: float
    #: For each bit of the partial sum.
    scale: float
    accumulate: float


#: By whether a LUT has six inputs.
_LUTS = {True: _Luts((3.0, 6.4), 8, 42, 6.2, 15), False: _Luts((4.8, 10.2), 14, 36, 9.5, 23)}


@dataclass(frozen=True)
class UnitCost:
    dsp: int = 0
    lut: int = 0
    latency: int = 0


@dataclass(frozen=True)
class FusedCost:
    """One sum. Only `accumulate` is on the recurrence."""

    dot: UnitCost
    scale: UnitCost
    accumulate: UnitCost

    @property
    def dsp(self) -> int:
        return self.dot.dsp + self.scale.dsp

    @property
    def lut(self) -> int:
        return self.dot.lut + self.scale.lut + self.accumulate.lut

    @property
    def latency(self) -> int:
        return self.dot.latency + self.scale.latency + self.accumulate.latency


def fused_sum_cost(
    dtype: Float, lanes: int, fabric: Fabric, mhz: float, products: bool = True, scaled: bool = False
) -> FusedCost:
    """Of `lanes` products (or plain terms), times a common factor if `scaled`."""
    digits, levels = dtype.fracs + 1, (lanes - 1).bit_length()
    width, window = digits + 7 + levels, digits + 5
    budget, lean = 1000 / mhz - fabric.register, fabric.lut_inputs >= 6

    def latency(*delays: float) -> int:
        """Of a chain of operators, none split over two cycles. The operands come from a multiplexer."""
        cycles, time = 0, 2 * fabric.mux(32)
        for delay in delays:
            if delay == _REGISTER or time + delay > budget:
                cycles, time = cycles + 1, 0.0
            time += 0 if delay == _REGISTER else delay
        return cycles

    def shift(bits: int, count: int) -> list[float]:
        steps = [min(2, count - done) for done in range(0, count, 2)]
        return [delay for step in steps for delay in [step * fabric.shift_level(bits), *[_REGISTER] * lean]]

    def product(a: int, b: int) -> tuple[int, list[float]]:
        dsp = product_dsps(a, b, a + b, fabric)
        return dsp, [fabric.multiply(min(a, fabric.dsp[0])), *[fabric.add(a + b)] * (dsp - 1).bit_length()]

    small, choice, gate = fabric.add(dtype.exponent + 2), fabric.mux(dtype.exponent), fabric.logic(width)
    zero_test, term = fabric.equal(dtype.exponent // 2), digits * (1 + products) + 3
    lane_dsp, multiplying = product(digits + 4, digits + 1) if products else (0, [])
    dot = latency(
        *[zero_test, gate, *[small] * products, *shift(digits, 2), *multiplying],
        *[zero_test, *[fabric.mux(3)] * (digits // 4 * products), small, choice],
        *[fabric.compare(dtype.exponent), choice] * levels,
        *[small, zero_test, gate, choice, *shift(term, (term // 4 + 2).bit_length())],
        *[gate, fabric.add(width)] * levels,
    )
    scale_dsp, scaling = product(width, digits + 1)
    scale = latency(zero_test, *[zero_test, fabric.mux(digits)] * dtype.fracs.bit_length(), *scaling)
    count = (width + 1).bit_length()
    accumulate = latency(
        *[zero_test, gate, small, choice, zero_test, choice, *shift(width, count), gate, fabric.add(width)],
        *[gate, fabric.add(width), fabric.equal(16), choice, choice, fabric.compare(count), choice],
        *[*shift(width, count), zero_test, gate, gate, gate, fabric.add(dtype.bits)],
    )

    luts = _LUTS[lean]
    lane = luts.lane[products] * window + luts.exponent * dtype.exponent + max(lane_dsp - 2, 0) * luts.join
    scaling_luts = luts.scale * width + max(scale_dsp - 3, 0) * luts.join
    return FusedCost(
        UnitCost(lanes * lane_dsp, round(lanes * lane), dot),
        UnitCost(scale_dsp, round(scaling_luts), scale) if scaled else UnitCost(),
        UnitCost(0, round(luts.accumulate * width), accumulate),
    )
