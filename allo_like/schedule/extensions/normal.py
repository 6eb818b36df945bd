"""A normal form of expressions, in which spellings that surely give one value become equal.

Integer sums are free of order, and of the casts that their result's own width would undo. Floats may only
swap the operands of one `+` or `*`, since anything more could round differently.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from allo_like.ir.expr import Cast, Const, Expr, Load, Operation, Var
from allo_like.ir.ops import Op
from allo_like.ir.scalars import Float
from allo_like.ir.symbols import Lifetime
from allo_like.ir.visit import subexpressions

#: Coefficients by the number of an atom. Atom 0 is the number one.
Sum = dict[int, int]

_COMMUTING = frozenset({Op.ADD, Op.MUL, Op.AND, Op.OR, Op.XOR, Op.EQ, Op.NE})
#: Each comparison of integers as `(operator, operands swapped, negated)`.
_COMPARISONS = {
    Op.LT: (Op.LT, False, False),
    Op.GT: (Op.LT, True, False),
    Op.LE: (Op.LT, True, True),
    Op.GE: (Op.LT, False, True),
    Op.EQ: (Op.EQ, False, False),
    Op.NE: (Op.EQ, False, True),
}


@dataclass(frozen=True, slots=True)
class Value:
    exact: Sum
    #: A sum with the same low bits, as many as the normal form's width.
    low: Sum


def _combined(*parts: tuple[int, Sum]) -> Sum:
    total: Sum = {}
    for factor, terms in parts:
        for atom, coefficient in terms.items():
            total[atom] = total.get(atom, 0) + factor * coefficient
    return {atom: coefficient for atom, coefficient in total.items() if coefficient}


def _sum(*parts: tuple[int, Value]) -> Value:
    return Value(_combined(*((n, v.exact) for n, v in parts)), _combined(*((n, v.low) for n, v in parts)))


def _number(raw: int) -> Value:
    return Value({0: raw}, {0: raw}) if raw else Value({}, {})


class NormalForm:
    """For values that end up in `width` bits."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._atoms: dict[Hashable, int] = {(): 0}
        self._done: dict[int, tuple[Expr, Value]] = {}

    def same(self, a: Value, b: Value) -> bool:
        return self._low_bits(a) == self._low_bits(b)

    def value(
        self,
        root: Expr,
        meaning: Callable[[Expr], Expr | None] | None = None,
        done: dict[int, tuple[Expr, Value]] | None = None,
    ) -> Value:
        """`meaning` gives what a variable or a load stands for. `done` remembers values under one meaning."""
        known = self._done if done is None else done
        for node in subexpressions([root], skip=lambda node: id(node) in known):
            other = meaning(node) if meaning and isinstance(node, Load | Var) else None
            operands = [known[id(operand)][1] for operand in node.operands]
            known[id(node)] = node, self._node(node, operands) if other is None else self.value(other)
        return known[id(root)][1]

    def _low_bits(self, value: Value) -> Sum:
        return _combined((1, {atom: c % (1 << self._width) for atom, c in value.low.items()}))

    def _name(self, terms: Sum) -> int:
        return self._atoms.setdefault(frozenset(terms.items()), len(self._atoms))

    def _atom(self, *key: Hashable) -> Value:
        terms = {self._atoms.setdefault(key, len(self._atoms)): 1}
        return Value(terms, terms)

    def _node(self, node: Expr, operands: list[Value]) -> Value:
        match node:
            case Const():
                return _number(node.raw)
            case Var():
                return self._atom(node.symbol)
            case Load():
                return self._load(node, operands)
            case Cast():
                return self._cast(node, operands[0])
        assert isinstance(node, Operation)
        if node.op is Op.SELECT:
            return self._select(node, *operands)
        if not any(isinstance(e.dtype, Float) for e in (node, *node.args)) and (
            value := self._integer(node, operands)
        ):
            return value
        names = [self._name(operand.exact) for operand in operands]
        commutes = node.op in _COMMUTING or (node.op in (Op.MIN, Op.MAX) and node.is_integer)
        # Any other integer operator is exact, so its type does not matter.
        typed = node.op in (Op.SHL, Op.BITCAST, Op.REVERSE) or not node.args[0].is_integer
        types = (node.dtype, node.args[0].dtype) if typed else ()
        return self._atom(node.op, types, *(sorted(names) if commutes else names))

    def _load(self, load: Load, index: list[Value]) -> Value:
        buffer = load.buffer
        if buffer.lifetime is not Lifetime.CONSTANT:
            return self._atom(buffer, *(self._name(subscript.exact) for subscript in index))
        position = _sum(
            *((math.prod(buffer.shape[dim + 1 :]), value) for dim, value in enumerate(index))
        ).exact
        if position.keys() <= {0} and 0 <= position.get(0, 0) < buffer.size:
            return _number(buffer.data[position.get(0, 0)])
        return self._atom(buffer.data, self._name(position))

    def _cast(self, node: Cast, value: Value) -> Value:
        if node.keeps_value:
            return value
        if not (node.is_integer and node.value.is_integer):
            source = None if node.value.is_integer else node.value.dtype
            return self._atom(node.dtype, source, node.rounding, node.overflow, self._name(value.exact))
        bits = node.dtype.bits
        wrapped = self._atom(
            node.dtype, self._name(self._low_bits(value) if bits == self._width else value.exact)
        )
        return Value(wrapped.exact, value.low) if bits >= self._width else wrapped

    def _integer(self, node: Operation, operands: list[Value]) -> Value | None:
        op, first, last = node.op, operands[0], operands[-1]
        if op in (Op.ADD, Op.SUB):
            return _sum((1, first), (1 if op is Op.ADD else -1, last))
        if op is Op.NEG:
            return _sum((-1, first))
        if op is Op.NOT:
            return _sum((1, _number(1)), (-1, first))
        if op is Op.BITCAST and node.dtype.signed == node.args[0].dtype.signed:
            return first
        if op is Op.MUL:
            for factor, other in ((first, last), (last, first)):
                if factor.exact.keys() <= {0}:
                    return _sum((factor.exact.get(0, 0), other))
        if op not in _COMPARISONS:
            return None
        test, swapped, negated = _COMPARISONS[op]
        names = [self._name(value.exact) for value in ((last, first) if swapped else (first, last))]
        holds = self._atom(test, (), *(sorted(names) if test is Op.EQ else names))
        return _sum((1, _number(1)), (-1, holds)) if negated else holds

    def _select(self, node: Operation, condition: Value, yes: Value, no: Value) -> Value:
        if condition.exact.get(0) == 1:
            condition, yes, no = _sum((1, _number(1)), (-1, condition)), no, yes
        if not condition.exact:
            return no
        arms = self._name(yes.exact), self._name(no.exact)
        for op, order in ((Op.MIN, arms), (Op.MAX, arms[::-1])):
            if node.is_integer and condition.exact == {self._atoms.get((Op.LT, (), *order)): 1}:
                return self._atom(op, (), *sorted(arms))
        test = self._name(condition.exact)
        # Only the arms' difference depends on the condition, so `if c: x += e` is `x += e if c else 0`.
        gap = self._low_bits(_sum((1, yes), (-1, no)))
        low = _combined((1, no.low), (1, self._atom("when", test, self._name(gap)).low))
        return Value(self._atom(Op.SELECT, test, *arms).exact, low)
