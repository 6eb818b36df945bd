"""Spells out the operations for which LLVM would call a support library, which a JIT may not have.

Those are the arithmetic of 16-bit floats, and division and float conversion beyond 64 bits. Afterwards a
16-bit float is only moved and bit-cast.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from allo_like.errors import GENERATED
from allo_like.ir.build import as_expr, can_fault, cast, constant, exact, loop_nest, operation, select
from allo_like.ir.expr import Apply, Cast, Const, Expr, Load, Operation, Var
from allo_like.ir.ops import COMPARISONS, DIVISIONS, Op
from allo_like.ir.scalars import BOOL, AlloType, Float, UInt, holding
from allo_like.ir.stmt import Block, Declare, Function, If, Store
from allo_like.ir.symbols import Buffer, Symbol
from allo_like.ir.types import float32, float64
from allo_like.ir.visit import all_expressions, transform_exprs
from allo_like.lowering.rounding import bits_of, composed_float, from_bits, from_float, magnitude_bits, scaled
from allo_like.mlir.types import WORD, is_half, joint_width, width_of

_SHORT_NAMES = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64"}


def legalized(function: Function) -> Function:
    if all(_rule(node) is None for node in all_expressions(function.body)):
        return function
    return replace(function, body=transform_exprs(function.body, lambda node: _rule(node) or node))


def _rule(node: Expr) -> Expr | None:
    if isinstance(node, Cast):
        return _conversion(node)
    if not isinstance(node, Operation) or node.op in (Op.SELECT, Op.BITCAST):
        return None
    if is_half(node.args[0].dtype):
        return _half_operation(node)
    if node.op in DIVISIONS and node.is_integer and joint_width(node, *node.args) > WORD:
        return _wide_division(node)
    return None


def _helper(name: str, source: AlloType, compute: Callable[[Expr], Expr]) -> Function:
    operand = Symbol("x", source, GENERATED)
    value = compute(Var(operand))
    result = Buffer("result", value.dtype, (), GENERATED)
    return Function(name, (operand,), (result,), (Store(result, (), value, span=GENERATED),), GENERATED)


@cache
def _converter(source: AlloType, target: AlloType) -> Function:
    def compute(x: Expr) -> Expr:
        if not isinstance(target, Float):
            return from_float(x, target, "zero", "saturate")
        if not isinstance(source, Float):
            return composed_float(x, 0, target)
        return _widened(x, source) if is_half(source) else _narrowed(x, source, target)

    names = (_SHORT_NAMES.get(dtype.name, dtype.name) for dtype in (source, target))
    return _helper("_to_".join(names), source, compute)


def _converted(value: Expr, target: AlloType) -> Expr:
    if isinstance(value, Const):
        return cast(value, target, "zero", "saturate")
    return Apply(_converter(value.dtype, target), (value,))


def _conversion(node: Cast) -> Expr | None:
    value, target = node.value, node.dtype
    if is_half(value.dtype):
        single = cast(_converted(value, float32), target, node.rounding, node.overflow)
        return (_conversion(single) if isinstance(single, Cast) else None) or single
    if not value.is_integer:
        return _converted(value, target) if is_half(target) or target.bits > WORD else None
    if not isinstance(target, Float) or not (is_half(target) or width_of(value) > WORD):
        return None
    for carrier in (float32, float64):
        if magnitude_bits(value) <= carrier.fracs + 1:
            return _converted(cast(value, carrier), target)
    return _converted(cast(value, holding(value.lo, value.hi)), target)


def _widened(value: Expr, half: Float) -> Expr:
    bits, gap = bits_of(value), float32.fracs - half.fracs
    if half.bias == float32.bias:
        return from_bits(scaled(bits, gap), float32)
    unsigned = exact(Op.AND, bits, half.sign_bit - 1)
    rebias = (float32.bias - half.bias) << float32.fracs
    normal = exact(Op.ADD, scaled(unsigned, gap), rebias)
    special = exact(Op.OR, scaled(unsigned, gap), float32.infinity)
    quantum = constant(2.0 ** (1 - half.bias - half.fracs), float32)
    subnormal = bits_of(operation(Op.MUL, (cast(unsigned, float32), quantum), float32))
    large = select(exact(Op.LT, unsigned, half.infinity), normal, special)
    magnitude = select(exact(Op.LT, unsigned, 1 << half.fracs), subnormal, large)
    sign = scaled(exact(Op.AND, bits, half.sign_bit), float32.bits - half.bits)
    return from_bits(exact(Op.OR, sign, magnitude), float32)


def _narrowed(value: Expr, source: Float, half: Float) -> Expr:
    bits = bits_of(value)
    unsigned = exact(Op.AND, bits, source.sign_bit - 1)
    rebias = (source.bias - half.bias) << source.fracs
    magnitude = scaled(exact(Op.SUB, unsigned, rebias), half.fracs - source.fracs, "even")
    magnitude = exact(Op.MIN, magnitude, half.infinity)
    if rebias:
        # A sum with this number has the last bit of a subnormal half as its own, so the adder rounds.
        anchor = constant(2.0 ** (1 - half.bias - half.fracs + source.fracs), source)
        total = operation(Op.ADD, (from_bits(unsigned, source), anchor), source)
        is_small = exact(Op.LT, unsigned, rebias + (1 << source.fracs))
        magnitude = select(is_small, exact(Op.SUB, bits_of(total), anchor.raw), magnitude)
    magnitude = select(exact(Op.GT, unsigned, source.infinity), as_expr(half.nan), magnitude)
    sign = exact(Op.AND, scaled(bits, half.bits - source.bits), half.sign_bit)
    return from_bits(exact(Op.OR, sign, magnitude), half)


def _half_operation(node: Operation) -> Expr:
    op, first, half = node.op, node.args[0], node.args[0].dtype
    assert isinstance(half, Float)
    if op is Op.NEG:
        return from_bits(exact(Op.XOR, bits_of(first), half.sign_bit), half)
    if op is Op.ABS:
        return from_bits(exact(Op.AND, bits_of(first), half.sign_bit - 1), half)
    singles = [_converted(arg, float32) for arg in node.args]
    if op in COMPARISONS:
        return operation(op, singles, node.dtype)
    if op in (Op.MIN, Op.MAX):
        return select(operation(Op.GT if op is Op.MIN else Op.LT, singles, BOOL), node.args[1], first)
    # A float32 has over twice the precision, so rounding twice changes nothing.
    return _converted(operation(op, singles, float32), half)


def _wide_division(node: Operation) -> Expr:
    op, (a, b) = node.op, node.args
    if isinstance(b, Const) and b.raw > 0 and b.raw.bit_count() == 1:
        shifted = scaled(a, 1 - b.raw.bit_length(), "zero" if op is Op.DIV else "floor")
        return cast(exact(Op.AND, a, b.raw - 1) if op is Op.MOD else shifted, node.dtype)
    dividend, divisor = exact(Op.ABS, a), exact(Op.ABS, b)
    if joint_width(dividend, divisor) <= WORD:
        quotient = exact(Op.DIV, dividend, divisor, span=node.span)
    else:
        word = UInt(joint_width(dividend, divisor))
        checked = operation(Op.NONZERO, [divisor], word, node.span) if can_fault(node) else divisor
        quotient = Apply(_divider(word), (cast(dividend, word), cast(checked, word)))
    differ = exact(Op.NE, exact(Op.LT, a, 0), exact(Op.LT, b, 0))
    if op is not Op.DIV:
        inexact = exact(Op.NE, exact(Op.MUL, quotient, divisor), dividend)
        quotient = exact(Op.ADD, quotient, exact(Op.AND, differ, inexact))
    quotient = select(differ, exact(Op.NEG, quotient), quotient)
    return cast(exact(Op.SUB, a, exact(Op.MUL, quotient, b)) if op is Op.MOD else quotient, node.dtype)


@cache
def _divider(word: UInt) -> Function:
    """Unsigned long division. The dividend's bits leave `quotient` at the top as the result's come in."""
    span = GENERATED
    dividend, divisor = (Symbol(name, word, span) for name in ("dividend", "divisor"))
    quotient, rest = (Buffer(name, word, (), span) for name in ("quotient", "rest"))
    trial = Buffer("trial", UInt(word.bits + 1), (), span)

    def assign(buffer: Buffer, value: Expr) -> Store:
        return Store(buffer, (), cast(value, buffer.dtype), span=span)

    def step(_: tuple[Expr, ...]) -> Block:
        goes = exact(Op.GE, Load(trial), Var(divisor))
        return (
            Declare(trial, span=span),
            assign(trial, exact(Op.OR, scaled(Load(rest), 1), scaled(Load(quotient), 1 - word.bits))),
            assign(rest, select(goes, exact(Op.SUB, Load(trial), Var(divisor)), Load(trial))),
            assign(quotient, exact(Op.OR, scaled(Load(quotient), 1), goes)),
        )

    long = (
        Declare(rest, span=span),
        assign(rest, as_expr(0)),
        assign(quotient, Var(dividend)),
        *loop_nest(["bit"], [word.bits], step, span),
    )
    low = [cast(Var(operand), UInt(WORD)) for operand in (dividend, divisor)]
    short = assign(quotient, exact(Op.DIV, low[0], exact(Op.MAX, low[1], 1)))
    is_short = exact(Op.LT, exact(Op.OR, Var(dividend), Var(divisor)), 1 << WORD)
    body = (If(is_short, (short,), long, span=span),)
    return Function(f"divide_{word}", (dividend, divisor), (quotient,), body, span)
