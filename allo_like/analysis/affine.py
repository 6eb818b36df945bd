"""Writes IR expressions in ISL's notation. What is not affine is left out, which only widens a set."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from allo_like.analysis.effort import next_question
from allo_like.ir.build import bare, connective, is_op
from allo_like.ir.expr import Const, Expr, Operation, Var
from allo_like.ir.linear import Linear, linear, quotient_parts
from allo_like.ir.ops import COMPARISONS, NEGATED, Op
from allo_like.ir.symbols import Symbol


class Parameters:
    """The expressions that stand in sets as ISL parameters."""

    def __init__(self) -> None:
        self._names: dict[Expr, str] = {}
        self.meanings: dict[str, Expr] = {}

    def name(self, expr: Expr) -> str:
        if expr not in self._names:
            self._names[expr] = name = f"p{len(self._names)}"
            self.meanings[name] = expr
        return self._names[expr]


class _Choice(NamedTuple):
    name: str
    constraint: str


class Writer:
    """Writes one set or map. `dims` names the variables; an atom that `is_fixed` becomes a parameter."""

    def __init__(
        self, parameters: Parameters, dims: Mapping[Symbol, str], is_fixed: Callable[[Expr], bool]
    ) -> None:
        self.dims = dict(dims)
        #: Whether nothing has been left out so far.
        self.exact = True
        self._parameters, self._is_fixed = parameters, is_fixed
        self._used: dict[str, Expr] = {}
        #: ISL takes no `? :` inside a constraint, so each choice is a variable with a defining constraint.
        self._choices: dict[object, _Choice] = {}
        #: The choices that are not affine. Without these two, a chain of choices takes exponential time.
        self._opaque: set[object] = set()

    def text(self, tuples: str, constraints: Iterable[str]) -> str:
        next_question()
        choices = self._choices.values()
        formula = " and ".join([*constraints, *self._ranges(), *(c.constraint for c in choices)]) or "true"
        if choices:
            formula = f"exists ({', '.join(c.name for c in choices)} : {formula})"
        return f"[{', '.join(self._used)}] -> {{ {tuples} : {formula} }}"

    def context(self) -> str:
        """The set of the values that the parameters used so far can have."""
        return f"[{', '.join(self._used)}] -> {{ : {' and '.join(self._ranges()) or 'true'} }}"

    def _ranges(self) -> list[str]:
        return [f"{e.lo} <= {name} <= {e.hi}" for name, e in self._used.items()]

    def value(self, expr: Expr) -> str | None:
        return self.sum(linear(expr)) if expr.is_integer else None

    def sum(self, form: Linear) -> str | None:
        atoms = [self._atom(atom) for atom in form.terms]
        if None in atoms:
            return None
        terms = [f"{c}*{atom}" for atom, c in zip(atoms, form.terms.values(), strict=True)]
        return f"({' + '.join([*terms, str(form.constant)])})"

    def _atom(self, atom: Expr) -> str | None:
        if isinstance(atom, Var) and atom.symbol in self.dims:
            return self.dims[atom.symbol]
        if (parts := quotient_parts(atom)) and (dividend := self.sum(parts[0])):
            return (
                f"floor({dividend}/{parts[1]})"
                if is_op(atom, Op.FLOORDIV)
                else f"({dividend} mod {parts[1]})"
            )
        if isinstance(atom, Operation) and atom.op in (Op.MIN, Op.MAX):
            left, right = map(self.value, atom.args)
            if left and right:
                return f"({atom.op.value}({left}, {right}))"
        if is_op(atom, Op.SELECT) and (choice := self._choice(atom)):
            return choice
        if not self._is_fixed(atom):
            return None
        name = self._parameters.name(atom)
        self._used[name] = atom
        return name

    def _choice(self, select: Expr) -> str | None:
        key = (select, *self.dims.items())
        if key in self._opaque:
            return None
        if key in self._choices:
            return self._choices[key].name
        test, yes, no = select.operands
        trial = Writer(self._parameters, self.dims, self._is_fixed)
        trial._choices, trial._opaque = dict(self._choices), self._opaque
        arms = [(trial.condition(test, holds), trial.value(arm)) for holds, arm in ((True, yes), (False, no))]
        if not trial.exact or not all(value for _, value in arms):
            self._opaque.add(key)
            return None
        name = f"choice{len(trial._choices)}"
        cases = " or ".join(f"({taken} and {name} = {value})" for taken, value in arms)
        self._used.update(trial._used)
        self._choices = {**trial._choices, key: _Choice(name, f"({cases})")}
        return name

    def equals(self, dim: str, expr: Expr) -> str:
        value = self.value(expr)
        self.exact &= value is not None
        return f"{dim} = {value}" if value else f"{expr.lo} <= {dim} <= {expr.hi}"

    def condition(self, expr: Expr, holds: bool = True) -> str:
        expr = bare(expr)
        if isinstance(expr, Const):
            return "0 = 0" if bool(expr.raw) == holds else "0 = 1"
        if is_op(expr, Op.NOT):
            return self.condition(expr.operands[0], not holds)
        if parts := connective(expr):
            word = "and" if (parts[0] == "and") == holds else "or"
            return f"({self.condition(parts[1], holds)} {word} {self.condition(parts[2], holds)})"
        if isinstance(expr, Operation) and expr.op in COMPARISONS:
            left, right = map(self.value, expr.args)
            if left and right:
                op = expr.op if holds else NEGATED[expr.op]
                return f"{left} {'=' if op is Op.EQ else op.value} {right}"
        if flag := self.value(expr):
            return f"{flag} = {int(holds)}"
        self.exact = False
        return "0 = 0"
