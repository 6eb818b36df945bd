"""Estimates of the units of a fused float sum, for choosing a schedule without building it."""

from __future__ import annotations

import math
from dataclasses import dataclass

from allo_like.hardware.devices import Fabric
from allo_like.ir.scalars import Float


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
    significand, levels = dtype.fracs + 1, (lanes - 1).bit_length()
    width = significand + 6 + levels
    size = dtype.bits / 32 * (1.6 if fabric.name == "ecp5" else 1)
    budget = 1000 / mhz - fabric.register

    def cycles(nanoseconds: float) -> int:
        return math.ceil(1.2 * nanoseconds / budget)

    tree = levels * (fabric.compare(8) + fabric.mux(8) + fabric.add(width) + fabric.logic(width))
    front = 2 * fabric.multiply(significand) + 4 * fabric.add(width) if products else 2 * fabric.add(width)
    dot = UnitCost(
        lanes * products * _multipliers(significand + 3, significand, fabric),
        round(lanes * size * (240 if products else 130)),
        cycles(tree + front),
    )
    scale = UnitCost(_multipliers(width, significand, fabric), round(200 * size), cycles(12 * fabric.add(8)))
    accumulate = UnitCost(0, round(520 * size), cycles(18 * fabric.add(width)))
    return FusedCost(dot, scale if scaled else UnitCost(), accumulate)


def _multipliers(a: int, b: int, fabric: Fabric) -> int:
    wide, narrow = (bits - 1 for bits in fabric.dsp)
    return min(math.ceil(x / wide) * math.ceil(y / narrow) for x, y in ((a, b), (b, a)))
