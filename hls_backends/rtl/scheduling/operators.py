"""Breaks operators into pieces that the fabric has, so that the scheduler can put registers between them.

Sums become balanced trees, products fit DSPs, and constant factors and divisors become shifts and adds,
or registers that step with a loop counter.
"""

from __future__ import annotations

import heapq
import math
from collections import Counter as Tally
from functools import cache

from allo_like.errors import GENERATED
from allo_like.hardware.devices import Fabric
from allo_like.hardware.operators import MOST_DIGITS, folded_digits, product_cut, signed_digits
from allo_like.hardware.widths import full_width
from allo_like.ir import build
from allo_like.ir.build import as_expr, bare, is_op
from allo_like.ir.expr import Apply, Cast, Const, Expr, Operation, Var
from allo_like.ir.linear import linear
from allo_like.ir.ops import DIVISIONS, Op
from allo_like.ir.scalars import INDEX, holding, integer
from allo_like.ir.stmt import Function, Store
from allo_like.ir.symbols import Buffer, Symbol
from allo_like.ir.visit import subexpressions
from hls_backends.rtl.scheduling.graph import Counter, Graph, Kind, Node
from hls_backends.rtl.scheduling.values import calc, choice, rebuilt
from hls_backends.rtl.scheduling.widths import find_widths

#: Added to the depth of a value that the previous iteration computes, so that it joins a sum last.
_CARRIED = 1 << 20

_SIGNS = {Op.ADD: (1, 1), Op.SUB: (1, -1), Op.NEG: (-1,)}

Term = tuple[int, Expr]


def decompose(graph: Graph, fabric: Fabric, budget: float) -> None:
    graph.rewrite(_Decomposer(graph, fabric, budget).rule)
    graph.prune()


def dsp_products(widths: dict[Expr, int], fabric: Fabric) -> set[Expr]:
    """The products that synthesis gives a DSP each."""
    return {
        value for value, bits in widths.items() if is_op(value, Op.MUL) and bits >= fabric.narrowest_product
    }


def multiply_in_units(graph: Graph, fabric: Fabric) -> None:
    """Makes each DSP a unit, which iterations can take turns at."""
    unit, products = multiplier(*fabric.dsp), dsp_products(find_widths(graph), fabric)

    def rule(value: Expr, operands: list[Expr]) -> Expr:
        if value not in products:
            return rebuilt(value, operands)
        return _wrapped(Apply(unit, tuple(operands), span=value.span), value.lo, value.hi)

    graph.rewrite(rule)


@cache
def multiplier(wide: int, narrow: int) -> Function:
    factors = tuple(
        Symbol(name, integer(bits, True), GENERATED) for name, bits in (("a", wide), ("b", narrow))
    )
    result = Buffer("product", integer(wide + narrow, True), (), GENERATED)
    product = build.operation(Op.MUL, [Var(factor) for factor in factors], result.dtype)
    return Function(
        "multiplier", factors, (result,), (Store(result, (), product, span=GENERATED),), GENERATED
    )


def _wrapped(value: Expr, lo: int, hi: int) -> Expr:
    """`value`, which is known to lie between `lo` and `hi`."""
    return bare(build.cast(value, holding(lo, hi)))


def _low_bits(value: Expr, width: int) -> Expr:
    return bare(build.cast(value, integer(width, False)))


def _unmasked(value: Expr, operands: list[Expr]) -> list[Expr]:
    """A unit ignores the operands of a dead lane, so nothing has to set them to zero."""
    if not isinstance(value, Apply) or not (lanes := value.function.lanes):
        return operands
    return operands[:lanes] + [
        operand.operands[1]
        if is_op(operand, Op.SELECT) and operand.operands[0] == operands[n % lanes]
        else operand
        for n, operand in enumerate(operands[lanes:])
    ]


def _bound_on_symbol(test: Operation) -> tuple[Expr, int] | None:
    """`(x, n)` if the test compares like `x` with `n`. Unrolled lanes then share their guards."""
    excess = linear(test.args[0]) - linear(test.args[1])
    if len(excess.terms) != 1:
        return None
    ((atom, factor),) = excess.terms.items()
    return (atom, -(excess.constant // factor)) if isinstance(atom, Var) and factor > 0 else None


def _signed_width(value: Expr) -> int:
    return full_width(value) + (value.lo >= 0)


def _adds_to(old: Expr, write: Node) -> bool:
    """Whether the register's new value is a sum with its old one among the terms."""

    def is_term(value: Expr) -> bool:
        sums = isinstance(value, Operation) and (value.op in _SIGNS or value.op is Op.SELECT)
        return not (sums or isinstance(value, Cast) or value == old)

    parts = list(subexpressions(write.inputs[1:], skip=is_term))
    return old in parts and any(isinstance(part, Operation) and part.op in _SIGNS for part in parts)


def _own_depth(value: Expr) -> int:
    """In additions."""
    if isinstance(value, Apply):
        return 16
    return 4 if is_op(value, Op.MUL) else int(isinstance(value, Operation))


class _Decomposer:
    def __init__(self, graph: Graph, fabric: Fabric, budget: float) -> None:
        self.graph, self.fabric, self.budget = graph, fabric, budget
        self.widths = find_widths(graph)
        self.uses = Tally(operand for value in self.widths for operand in value.operands)
        self.uses.update(value for node in graph.effects for value in node.inputs)
        self.counters: dict[Expr, Counter] = {Var(counter.symbol): counter for counter in graph.counters}
        addressed = graph.of_kind(Kind.LOAD, Kind.STORE, Kind.LOOKUP)
        self.addressing = set(subexpressions(node.inputs[1] for node in addressed))
        written = graph.by_target(Kind.WRITE)
        self.depths: dict[Expr, int] = {
            node.result: (_CARRIED if node.target in written else 0) if node.kind is Kind.READ else 4
            for node in graph.effects
            if node.result and node.target not in graph.counting
        }
        for read in graph.of_kind(Kind.READ):
            if read.result in self.depths and any(
                _adds_to(read.result, w) for w in written.get(read.target, ())
            ):
                # An accumulator is later still than a register that only hands a value on, as a window does.
                self.depths[read.result] += _CARRIED
        self.absorbed = self.find_absorbed()
        self.terms: dict[Expr, list[Term]] = {}
        self.stepped: dict[tuple[Expr, int, int, int], tuple[Expr, Expr]] = {}

    def depth(self, root: Expr) -> int:
        """Roughly when a value arrives."""
        for value in subexpressions([root], skip=self.depths.__contains__):
            latest = max((self.depths[operand] for operand in value.operands), default=0)
            self.depths[value] = latest + _own_depth(value)
        return self.depths[root]

    def find_absorbed(self) -> set[Expr]:
        """The sums and casts whose one user is a larger sum that can take their terms as its own."""
        absorbed: set[Expr] = set()
        # In how many low bits a value equals the sum of its terms.
        precision: dict[Expr, float] = {}
        for value, width in reversed(self.widths.items()):
            if isinstance(value, Cast) and value.value in precision and self.uses[value.value] == 1:
                precision[value] = min(precision[value.value], value.dtype.bits)
            elif is_op(value, Op.MUL):
                precision[value] = width
            elif isinstance(value, Operation) and value.op in _SIGNS:
                precision[value] = math.inf
                for operand in value.args:
                    if self.uses[operand] == 1 and precision.get(operand, 0) >= width:
                        precision[value] = min(precision[value], precision[operand])
                        absorbed.add(operand)
                        while isinstance(operand, Cast):
                            absorbed.add(operand := operand.value)
                    elif self.widths[operand] < full_width(operand):
                        precision[value] = min(precision[value], self.widths[operand])
        return absorbed

    def rule(self, value: Expr, operands: list[Expr]) -> Expr:
        """The result equals `value` in as many low bits as its users read."""
        width = self.widths.get(value) or full_width(value)
        if isinstance(value, Operation) and value.op in _SIGNS:
            self.terms[value] = [
                (sign * inner_sign, term)
                for sign, old, new in zip(_SIGNS[value.op], value.args, operands, strict=True)
                for inner_sign, term in (self.terms[old] if old in self.absorbed else [(1, new)])
            ]
        elif is_op(value, Op.MUL):
            self.terms[value] = self.product(operands[0], operands[1], width, value in self.addressing, value)
        elif value in self.absorbed:
            self.terms[value] = self.terms[value.operands[0]]
        if value in self.absorbed:
            return value
        new = (
            self.total(self.terms[value], width, value)
            if value in self.terms
            else self.other(value, operands)
        )
        return _wrapped(new, value.lo, value.hi)

    def other(self, value: Expr, operands: list[Expr]) -> Expr:
        if not isinstance(value, Operation):
            return rebuilt(value, _unmasked(value, operands))
        op, first, last = value.op, operands[0], operands[-1]
        if op in DIVISIONS:
            return self.division(op, first, last.lo, value)
        if op in (Op.LT, Op.GE) and (bound := _bound_on_symbol(value)):
            return calc(op, *bound, span=value.span)
        if op in (Op.MIN, Op.MAX):
            wins = calc(Op.LT if op is Op.MIN else Op.GT, last, first, span=value.span)
            return choice(wins, last, first)
        if op is Op.ABS:
            return choice(calc(Op.LT, first, 0), calc(Op.SUB, 0, first), first)
        return rebuilt(value, operands)

    def total(self, terms: list[Term], width: int, like: Expr) -> Expr:
        """A sum that is right in its low `width` bits. The terms that arrive first are added first."""
        constant = sum(sign * term.lo for sign, term in terms if isinstance(term, Const))
        varying = [(sign, term) for sign, term in terms if not isinstance(term, Const)]
        if constant or not any(sign > 0 for sign, _ in varying):
            negative = constant < 0 and any(sign > 0 for sign, _ in varying)
            varying.append((-1, as_expr(-constant)) if negative else (1, as_expr(constant)))
        heap = [(self.depth(term), number, sign, term) for number, (sign, term) in enumerate(varying)]
        heapq.heapify(heap)
        while len(heap) > 1:
            early, late = sorted(
                [heapq.heappop(heap), heapq.heappop(heap)], key=lambda entry: (-entry[2], entry[1])
            )
            both = self.add(Op.ADD if early[2] == late[2] else Op.SUB, early[3], late[3], width, like)
            heapq.heappush(heap, (max(early[0], late[0]) + 1, min(early[1], late[1]), early[2], both))
        return heap[0][3]

    def add(self, op: Op, left: Expr, right: Expr, width: int, like: Expr) -> Expr:
        whole = calc(op, left, right, span=like.span)
        width = min(width, full_width(whole))
        if self.fabric.add(width) <= self.budget or width < 16:
            return whole
        half = width // 2
        low = self.add(op, _low_bits(left, half), _low_bits(right, half), half + 1, like)
        high = self.add(op, calc(Op.SHR, left, half), calc(Op.SHR, right, half), width - half, like)
        carried = calc(Op.ADD, high, calc(Op.SHR, low, half), span=like.span)
        return calc(Op.OR, calc(Op.SHL, carried, half), _low_bits(low, half), span=like.span)

    def product(self, a: Expr, b: Expr, width: int, no_dsp: bool, like: Expr) -> list[Term]:
        a, b = sorted(
            (a, b), key=lambda factor: (not isinstance(factor, Const), _signed_width(factor)), reverse=True
        )
        if isinstance(b, Const):
            digits = [(sign, shift) for sign, shift in signed_digits(b.raw) if shift < width]
            if a in self.counters and len(digits) > 1:
                return [(1, self.stepping(a, b.raw, 0, 1)[0])]
            if no_dsp or len(digits) <= MOST_DIGITS:
                return [(sign, calc(Op.SHL, a, shift)) for sign, shift in digits]
        if b.lo >= -1 and b.hi - b.lo == 1 and b.hi <= 1:
            return [(b.lo + b.hi, choice(_low_bits(b, 1), a, as_expr(0)))]
        a, b = (x if full_width(x) <= width else bare(build.cast(x, integer(width, True))) for x in (a, b))
        a, b = sorted((a, b), key=_signed_width, reverse=True)
        wide, narrow = self.fabric.dsp
        if _signed_width(a) <= wide and _signed_width(b) <= narrow:
            return [(1, calc(Op.MUL, a, b, span=like.span))]
        splits_wider, cut = product_cut(_signed_width(a), _signed_width(b), width, self.fabric)
        whole, split = (b, a) if splits_wider else (a, b)
        low = self.product(whole, _low_bits(split, cut), width, no_dsp, like)
        high = self.product(whole, calc(Op.SHR, split, cut), width - cut, no_dsp, like) if width > cut else []
        return low + [(sign, calc(Op.SHL, term, cut)) for sign, term in high]

    def division(self, op: Op, dividend: Expr, divisor: int, like: Expr) -> Expr:
        if divisor < 0:
            opposite = self.division(op, calc(Op.SUB, 0, dividend), -divisor, like)
            return calc(Op.SUB, 0, opposite) if op is Op.MOD else opposite
        if op is Op.DIV:
            dividend = calc(
                Op.ADD, dividend, choice(calc(Op.LT, dividend, 0), as_expr(divisor - 1), as_expr(0))
            )
        if divisor & (divisor - 1) == 0:
            shift = divisor.bit_length() - 1
            return calc(Op.AND, dividend, divisor - 1) if op is Op.MOD else calc(Op.SHR, dividend, shift)
        form = linear(dividend)
        if len(form.terms) == 1 and (counter := next(iter(form.terms))) in self.counters:
            return self.stepping(counter, form.terms[counter], form.constant, divisor)[op is Op.MOD]
        bias = min(dividend.lo, 0) // divisor
        natural = calc(Op.SUB, dividend, bias * divisor, span=like.span)
        if op is Op.MOD:
            natural = self.congruent(natural, divisor, like)
        # The least precision at which the rounded-up reciprocal is exact over the whole range.
        shift = next(
            s
            for s in range(2 * full_width(natural) + divisor.bit_length() + 1)
            if -(1 << s) % divisor * natural.hi < 1 << s
        )
        reciprocal = as_expr(-(-(1 << shift) // divisor))
        width = full_width(calc(Op.MUL, natural, reciprocal))
        cheap = like in self.addressing or full_width(natural) <= 12
        scaled = self.exact_total(
            self.product(natural, reciprocal, width, cheap, like), 0, natural.hi * reciprocal.lo, like
        )
        quotient = calc(Op.SHR, scaled, shift, span=like.span)
        if op is not Op.MOD:
            return calc(Op.ADD, quotient, bias, span=like.span)
        multiple = self.product(quotient, as_expr(divisor), (divisor - 1).bit_length(), True, like)
        return self.exact_total(
            [(1, natural), *((-sign, term) for sign, term in multiple)], 0, divisor - 1, like
        )

    def congruent(self, natural: Expr, divisor: int, like: Expr) -> Expr:
        """A shorter number with the same remainder."""
        if not (places := folded_digits(full_width(natural), divisor, self.fabric)):
            return natural
        kept, digit, weights = places.start, places.step, {at: pow(2, at, divisor) for at in places}
        most = (1 << kept) + (sum(weights.values()) << digit)
        terms: list[Term] = [(1, _low_bits(natural, kept))]
        for at, weight in weights.items():
            piece = _low_bits(calc(Op.SHR, natural, at), digit)
            terms += self.product(piece, as_expr(weight), most.bit_length(), like in self.addressing, like)
        return self.exact_total(terms, 0, most, like)

    def exact_total(self, terms: list[Term], lo: int, hi: int, like: Expr) -> Expr:
        return _wrapped(self.total(terms, holding(lo, hi).bits, like), lo, hi)

    def stepping(self, variable: Expr, factor: int, offset: int, divisor: int) -> tuple[Expr, Expr]:
        """`divmod(factor * variable + offset, divisor)`, from registers that step with the counter."""
        key = (variable, factor, offset, divisor)
        if key not in self.stepped:
            counter = self.counters[variable]
            ends = sorted((factor * end + offset) // divisor for end in (variable.lo, variable.hi))
            name, span = counter.symbol.name, counter.symbol.span
            quotient = Symbol(
                f"{name}_div{divisor}" if divisor > 1 else f"{name}_x{abs(factor)}",
                INDEX,
                span,
                (ends[0], ends[1]),
            )
            remainder = Symbol(f"{name}_mod{divisor}", INDEX, span, (0, divisor - 1))
            first, step = divmod(factor * counter.first + offset, divisor), divmod(factor, divisor)
            carry = calc(Op.GE, Var(remainder), divisor - step[1])
            self.graph.add_counting(
                quotient, counter, first[0], calc(Op.ADD, Var(quotient), calc(Op.ADD, carry, step[0]))
            )
            following = calc(
                Op.ADD, Var(remainder), choice(carry, as_expr(step[1] - divisor), as_expr(step[1]))
            )
            self.graph.add_counting(remainder, counter, first[1], following)
            self.stepped[key] = Var(quotient), Var(remainder)
        return self.stepped[key]
