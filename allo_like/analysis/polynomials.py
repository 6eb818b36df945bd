"""Polynomials in run-time sizes, in a form that is equal for equal ones in any function of a design."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import partial, reduce

from allo_like.ir.build import as_expr, exact, is_op
from allo_like.ir.expr import Expr
from allo_like.ir.linear import Linear, linear
from allo_like.ir.ops import Op
from allo_like.ir.printer import expr_text

#: The factors of a term, in the order of their text.
Monomial = tuple[Expr, ...]


class Polynomial:
    """A factor is an atom of `linear`. Two are one if they read alike, since `Dim`s have unique names."""

    def __init__(self, terms: Iterable[tuple[Monomial, int]]) -> None:
        self._factors: dict[tuple[str, ...], Monomial] = {}
        sums: dict[tuple[str, ...], int] = defaultdict(int)
        for factors, coefficient in terms:
            ordered = tuple(sorted(factors, key=expr_text))
            self._factors[key := tuple(map(expr_text, ordered))] = ordered
            sums[key] += coefficient
        self._coefficients = {key: coefficient for key, coefficient in sorted(sums.items()) if coefficient}

    @staticmethod
    def of(value: Expr | int | Polynomial) -> Polynomial:
        if isinstance(value, Polynomial):
            return value
        form = linear(as_expr(value))
        total = Polynomial([((), form.constant)])
        for atom, coefficient in form.terms.items():
            if is_op(atom, Op.MUL):
                total += Polynomial.of(atom.operands[0]) * Polynomial.of(atom.operands[1]) * coefficient
            else:
                total += Polynomial([((atom,), coefficient)])
        return total

    @property
    def _terms(self) -> list[tuple[Monomial, int]]:
        return [(self._factors[key], coefficient) for key, coefficient in self._coefficients.items()]

    @property
    def constant(self) -> int:
        return self._coefficients.get((), 0)

    @property
    def has_sizes(self) -> bool:
        return any(self._coefficients)

    def linear(self) -> Linear:
        """With each product as one atom."""
        products = {reduce(partial(exact, Op.MUL), factors): c for factors, c in self._terms if factors}
        return Linear(products, self.constant)

    def __add__(self, other: Polynomial | int) -> Polynomial:
        return Polynomial([*self._terms, *Polynomial.of(other)._terms])

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self + Polynomial.of(other) * -1

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        return Polynomial(((*a, *b), m * n) for a, m in self._terms for b, n in Polynomial.of(other)._terms)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self._coefficients == other._coefficients

    def __hash__(self) -> int:
        return hash(tuple(self._coefficients.items()))
