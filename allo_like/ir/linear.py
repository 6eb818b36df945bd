"""Integer expressions as sums of multiples, which makes subscripts comparable and keeps them short."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from allo_like.errors import GENERATED, Span
from allo_like.ir.build import as_expr, bare, exact, is_op
from allo_like.ir.expr import Const, Expr, Operation, Var
from allo_like.ir.ops import Op
from allo_like.ir.symbols import Symbol
from allo_like.ir.visit import subexpressions, symbols_in


@dataclass(frozen=True, slots=True)
class Linear:
    """`sum(coefficient * atom) + constant`.

    An atom is a variable, a `//` or `%` of a simplified sum by a positive constant, or anything else.
    """

    terms: Mapping[Expr, int]
    constant: int = 0

    def __add__(self, other: Linear | int) -> Linear:
        if isinstance(other, int):
            return Linear(self.terms, self.constant + other)
        terms = dict(self.terms)
        for atom, coefficient in other.terms.items():
            terms[atom] = terms.get(atom, 0) + coefficient
        return Linear({atom: c for atom, c in terms.items() if c}, self.constant + other.constant)

    def __sub__(self, other: Linear | int) -> Linear:
        return self + other * -1

    def __mul__(self, factor: int) -> Linear:
        terms = {atom: c * factor for atom, c in self.terms.items() if factor}
        return Linear(terms, self.constant * factor)

    def __floordiv__(self, divisor: int) -> Linear:
        whole, rest = self._split(divisor)
        if rest.lo // divisor == rest.hi // divisor:
            return whole + rest.lo // divisor
        return whole + Linear({exact(Op.FLOORDIV, rest.expr(), divisor): 1})

    def __mod__(self, divisor: int) -> Linear:
        _, rest = self._split(divisor)
        if rest.lo // divisor == rest.hi // divisor:
            return rest - rest.lo // divisor * divisor
        return Linear({exact(Op.MOD, rest.expr(), divisor): 1})

    def _split(self, divisor: int) -> tuple[Linear, Linear]:
        """`(whole, rest)` with `self == whole * divisor + rest`."""
        whole = {atom: c // divisor for atom, c in self.terms.items() if c % divisor == 0}
        rest = {atom: c for atom, c in self.terms.items() if c % divisor}
        return Linear(whole, self.constant // divisor), Linear(rest, self.constant % divisor)

    def __hash__(self) -> int:
        return hash((frozenset(self.terms.items()), self.constant))

    @property
    def lo(self) -> int:
        return self.constant + sum(c * (atom.lo if c > 0 else atom.hi) for atom, c in self.terms.items())

    @property
    def hi(self) -> int:
        return self.constant + sum(c * (atom.hi if c > 0 else atom.lo) for atom, c in self.terms.items())

    @property
    def stride(self) -> int:
        """All values are congruent to `constant` modulo this; 0 for a constant."""
        return math.gcd(*self.terms.values())

    def expr(self, span: Span = GENERATED) -> Expr:
        def order(term: tuple[Expr, int]) -> tuple[bool, int, float]:
            atom, coefficient = term
            return (
                coefficient < 0,
                -abs(coefficient),
                atom.symbol.serial if isinstance(atom, Var) else math.inf,
            )

        total: Expr | None = None
        constant = self.constant
        for atom, coefficient in sorted(self.terms.items(), key=order):
            if total is None and coefficient < 0:
                total, constant = as_expr(constant), 0
            term = atom if abs(coefficient) == 1 else exact(Op.MUL, atom, abs(coefficient), span=span)
            op = Op.ADD if coefficient > 0 else Op.SUB
            total = term if total is None else exact(op, total, term, span=span)
        if total is None:
            return as_expr(constant)
        return bare(exact(Op.ADD if constant > 0 else Op.SUB, total, abs(constant), span=span))


def linear(expr: Expr) -> Linear:
    """`expr` is an integer."""
    if expr.form is None:
        # Operands first, since an unrolled sum is far deeper than Python's stack.
        for node in subexpressions([expr], skip=lambda node: node.form is not None or not node.is_integer):
            object.__setattr__(node, "form", _linear(bare(node)))
    assert isinstance(expr.form, Linear)
    return expr.form


def _linear(expr: Expr) -> Linear:
    if isinstance(expr, Const) or (isinstance(expr, Var) and expr.lo == expr.hi):
        return Linear({}, expr.lo)
    decomposed = None
    if isinstance(expr, Operation) and expr.op in _LINEAR and all(a.is_integer for a in expr.args):
        decomposed = _decompose(expr, *map(linear, expr.args))
    return Linear({expr: 1}) if decomposed is None else decomposed


_LINEAR = frozenset({Op.ADD, Op.SUB, Op.NEG, Op.MUL, Op.DIV, Op.FLOORDIV, Op.MOD, Op.SHL, Op.SHR, Op.AND})


def _decompose(node: Operation, left: Linear, right: Linear | None = None) -> Linear | None:
    op = node.op
    if right is None:
        return left * -1
    if op in (Op.ADD, Op.SUB):
        return left + right if op is Op.ADD else left - right
    if op is Op.MUL and not left.terms:
        return right * left.constant
    if right.terms:
        return None
    amount = right.constant
    if op is Op.MUL:
        return left * amount
    if op is Op.SHL and 0 <= amount < node.dtype.bits:
        shifted = left * (1 << amount)
        return shifted if node.dtype.lo <= shifted.lo and shifted.hi <= node.dtype.hi else None
    if op is Op.SHR and 0 <= amount < 64:
        return left // (1 << amount)
    if amount <= 0:
        return None
    if op is Op.FLOORDIV or (op is Op.DIV and left.lo >= 0):
        return left // amount
    if op is Op.MOD:
        return left % amount
    return left % (amount + 1) if op is Op.AND and amount & (amount + 1) == 0 else None


def simplified(expr: Expr) -> Expr:
    """The same integer, as a short sum. The type may differ."""
    return linear(expr).expr(expr.span)


def quotient_parts(atom: Expr) -> tuple[Linear, int] | None:
    """`(dividend, divisor)` if the atom is a `//` or `%` by a positive constant."""
    if (is_op(atom, Op.FLOORDIV) or is_op(atom, Op.MOD)) and all(a.is_integer for a in atom.operands):
        dividend, divisor = atom.operands
        if isinstance(divisor, Const) and divisor.raw > 0:
            return linear(dividend), divisor.raw
    return None


def step_along(expr: Expr, var: Symbol) -> int | None:
    """What a step of `var` adds to an integer, if that is a constant."""
    terms = linear(expr).terms
    others = (atom for atom in terms if atom != Var(var))
    return None if var in symbols_in(*others) else terms.get(Var(var), 0)


def is_affine(expr: Expr) -> bool:
    """Whether `expr` is built from variables and constants by sums, multiples, `//` and `%`."""
    return expr.is_integer and all(_is_affine_atom(atom) for atom in linear(expr).terms)


def _is_affine_atom(atom: Expr) -> bool:
    return isinstance(atom, Var) or (quotient_parts(atom) is not None and is_affine(atom.operands[0]))


def differ(a: tuple[Expr | None, ...], b: tuple[Expr | None, ...]) -> bool:
    """Whether two lists of subscripts, evaluated together, surely name different elements."""
    for left, right in zip(a, b, strict=True):
        if left is not None and right is not None:
            ours, theirs = linear(left), linear(right)
            gap = Linear({}, ours.constant - theirs.constant) if ours.terms == theirs.terms else ours - theirs
            if gap.lo > 0 or gap.hi < 0 or (gap.stride and gap.constant % gap.stride):
                return True
    return False
