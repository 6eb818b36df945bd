"""What the cost model expects of a design."""

from __future__ import annotations

from dataclasses import dataclass

from allo_like.errors import Span


@dataclass(frozen=True)
class Share:
    """One nest's part of a design. Units that nests take turns at are divided among them."""

    name: str
    span: Span
    #: In words.
    plan: str
    #: Over a whole call.
    cycles: int
    multiply_adds: int
    #: That work at once.
    multipliers: int
    dsp: float
    lut: int


@dataclass(frozen=True)
class Estimate:
    #: None if they depend on data.
    cycles: int | None
    dsp: int
    lut: int
    #: In blocks of 18 kbit.
    bram: int
    #: Of the arrays that are arguments, or that several nests use.
    banks: int
    stages: tuple[Share, ...]

    def __str__(self) -> str:
        cycles = "cycles depend on data" if self.cycles is None else f"{self.cycles} cycles"
        lines = [f"estimated: {cycles}, {self.dsp} DSP, {self.lut} LUT, {self.bram} BRAM, {self.banks} banks"]
        lines += [
            f"  {s.name}: {s.cycles} cycles, {s.dsp:.0f} DSP, {s.lut} LUT; {s.plan}" for s in self.stages
        ]
        return "\n".join(lines)
