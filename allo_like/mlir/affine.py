"""Subscripts and loop bounds in the syntax of the affine dialect."""

from collections.abc import Container, Mapping

from allo_like.ir.build import bare, is_op
from allo_like.ir.expr import Expr, Var
from allo_like.ir.linear import Linear, linear, quotient_parts
from allo_like.ir.ops import Op
from allo_like.ir.symbols import Symbol
from allo_like.ir.visit import symbols_in

#: The dialect computes in 64 bits, so its sums must stay well inside them.
_LIMIT = 1 << 62


def affine_text(expr: Expr, names: Mapping[Symbol, str]) -> str | None:
    """None unless `expr` is an affine function of the symbols in `names`."""
    expr = bare(expr)
    return names.get(expr.symbol) if isinstance(expr, Var) else _sum(linear(expr), names)


def _sum(total: Linear, names: Mapping[Symbol, str]) -> str | None:
    if abs(total.constant) + sum(abs(c) * max(-a.lo, a.hi, 1) for a, c in total.terms.items()) >= _LIMIT:
        return None
    terms: list[tuple[int, str]] = []
    for atom, coefficient in total.terms.items():
        if (text := _atom(atom, names)) is None:
            return None
        terms.append((coefficient, text if abs(coefficient) == 1 else f"{text} * {abs(coefficient)}"))
    if total.constant or not terms:
        terms.append((total.constant, str(abs(total.constant))))
    joined = "".join(f" {'-' if sign < 0 else '+'} {text}" for sign, text in terms)
    return "-" * (terms[0][0] < 0) + joined[3:]


def _atom(atom: Expr, names: Mapping[Symbol, str]) -> str | None:
    if isinstance(atom, Var):
        return names.get(atom.symbol)
    parts = quotient_parts(atom)
    if parts is None or parts[1] >= _LIMIT or (dividend := _sum(parts[0], names)) is None:
        return None
    dividend = f"({dividend})" if " " in dividend else dividend
    return f"({dividend} {'mod' if is_op(atom, Op.MOD) else 'floordiv'} {parts[1]})"


def bound_text(bound: Expr, choice: Op, names: Mapping[Symbol, str], fixed: Container[Symbol]) -> str | None:
    """A bound of `affine.for`, which may be the `choice` (MIN or MAX) of several. `fixed` never vary."""
    bound = bare(bound)
    symbols = [symbol for symbol in symbols_in(bound) if symbol in names]
    if isinstance(bound, Var) and symbols and bound.symbol in fixed:
        return names[bound.symbol]
    dims = {symbol: f"d{number}" for number, symbol in enumerate(symbols)}
    candidates = _candidates(bound, choice)
    results = [text for candidate in candidates if (text := affine_text(candidate, dims))]
    # MLIR 22 takes a remainder's first value for its least, and then folds the bound to a constant.
    if len(results) < len(candidates) or any(_has_remainder(linear(each)) for each in candidates):
        return None
    if not dims and len(results) == 1:
        return results[0]
    prefix = f"{choice.value} " * (len(results) > 1)
    operands = ", ".join(names[symbol] for symbol in symbols)
    return f"{prefix}affine_map<({', '.join(dims.values())}) -> ({', '.join(results)})>({operands})"


def _has_remainder(total: Linear) -> bool:
    """Also one written `x - x // n * n`, which MLIR recognises."""
    return any(
        is_op(atom, Op.MOD) or coefficient == -parts[1] or _has_remainder(parts[0])
        for atom, coefficient in total.terms.items()
        if (parts := quotient_parts(atom))
    )


def _candidates(bound: Expr, choice: Op) -> list[Expr]:
    if is_op(bound, choice):
        return [candidate for operand in bound.operands for candidate in _candidates(bare(operand), choice)]
    return [bound]
