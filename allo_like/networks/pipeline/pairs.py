"""Two narrow products on one DSP: neighbouring channels multiply the same operand, each by its own weight."""

from __future__ import annotations

from dataclasses import dataclass

from allo_like.hardware.devices import Fabric
from allo_like.hardware.operators import product_dsps
from allo_like.ir.build import cast, exact, is_op
from allo_like.ir.expr import Const, Expr
from allo_like.ir.ops import Op
from allo_like.ir.scalars import Int, holding
from allo_like.ir.visit import symbols_in
from allo_like.networks.stages import Stage


def _signed_bits(value: Expr) -> int:
    return holding(min(value.lo, -1), value.hi).bits


@dataclass(frozen=True)
class Pairing:
    """The factors of a stage's term."""

    shared: Expr
    own: Expr
    #: Those of a product, and so how far apart the two stand.
    bits: int

    def factor(self, low: Expr, high: Expr) -> Expr:
        return exact(Op.ADD, exact(Op.SHL, high, self.bits), low)

    def products(self, shared: Expr, low: Expr, high: Expr) -> tuple[Expr, Expr]:
        """A negative low product has borrowed from the high one."""
        both = exact(Op.MUL, shared, self.factor(low, high))
        borrowed = exact(Op.AND, exact(Op.SHR, both, self.bits - 1), 1)
        return cast(both, Int(self.bits)), exact(Op.ADD, exact(Op.SHR, both, self.bits), borrowed)


def pairing_of(stage: Stage, fabric: Fabric) -> Pairing | None:
    """None unless the device's DSP is wide enough for two of the stage's products."""
    term = stage.value
    if not (stage.op is Op.ADD and stage.space and is_op(term, Op.MUL) and term.is_integer):
        return None
    for shared, own in (term.operands, term.operands[::-1]):
        if stage.space[-1] not in symbols_in(shared) and not isinstance(shared, Const):
            pairing = Pairing(shared, own, _signed_bits(term))
            wide, narrow = _signed_bits(pairing.factor(own, own)), _signed_bits(shared)
            if product_dsps(wide, narrow, wide + narrow, fabric) == 1:
                return pairing
    return None
