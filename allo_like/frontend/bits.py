"""Bits, bit slices and struct fields, spelt with shifts, masks and casts."""

from dataclasses import dataclass

from allo_like.errors import KernelError, Span, warn
from allo_like.frontend.conversions import bit_count, convert, from_bits, subscript, typed, unsigned_bits
from allo_like.frontend.values import describe
from allo_like.ir import build
from allo_like.ir.expr import Const, Expr
from allo_like.ir.linear import linear
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType, FixedType, Float, Struct, integer
from allo_like.ir.types import float16, float32, float64, uint32

_FLOAT_OF_WIDTH = {dtype.bits: dtype for dtype in (float16, float32, float64)}


@dataclass(frozen=True)
class Field:
    """`width` bits from bit `start` of a scalar, seen as a `dtype`. Bits beyond the scalar are zero."""

    start: Expr
    width: Expr
    dtype: AlloType
    span: Span

    def read(self, whole: Expr) -> Expr:
        inside = whole.is_integer and self.start.hi + self.width.hi <= whole.dtype.bits
        bits = whole if inside else unsigned_bits(whole)
        shifted = build.operation(Op.SHR, (bits, self.start), bits.dtype, self.span)
        if not isinstance(self.width, Const):
            shifted = build.operation(Op.AND, (shifted, self._mask(self.dtype)), self.dtype, self.span)
        return from_bits(shifted, self.dtype, self.span)

    def written(self, whole: Expr, value: object) -> Expr:
        """`whole` with `value` in the field."""
        word = integer(whole.dtype.bits, False)

        def of_words(op: Op, a: Expr, b: Expr) -> Expr:
            return build.operation(op, (a, b), word, self.span)

        if isinstance(self.width, Const):
            new = convert(value, self.dtype, self.span)
        else:
            new = of_words(Op.AND, convert(value, word, self.span), self._mask(word))
        others = of_words(Op.XOR, of_words(Op.SHL, self._mask(word), self.start), Const(word.hi, word))
        kept = of_words(Op.AND, unsigned_bits(whole), others)
        return from_bits(of_words(Op.OR, kept, of_words(Op.SHL, new, self.start)), whole.dtype, self.span)

    def _mask(self, word: AlloType) -> Expr:
        ones = Const(word.hi, word)
        above = build.operation(Op.SHL, (ones, self.width), word, self.span)
        return build.operation(Op.XOR, (above, ones), word, self.span)


def field(dtype: AlloType, key: object, span: Span) -> Field:
    """What `x[key]` names in a scalar `x` of this type."""
    if isinstance(dtype, Struct):
        if not isinstance(key, str) or key not in dtype.fields:
            known = ", ".join(map(repr, dtype.fields))
            raise KernelError(f"the struct has no field {describe(key)}", span, remedy=f"it has {known}")
        part = dtype.fields[key]
        return Field(build.as_expr(dtype.offsets[key]), build.as_expr(part.bits), part, span)
    if isinstance(dtype, Float) or isinstance(key, tuple):
        remedy = "a subscript of a scalar selects bits of an integer; `x.bitcast()` gives a float's bits"
        raise KernelError(f"too many subscripts: this is one {dtype}, not an array", span, remedy=remedy)
    if not isinstance(key, slice):
        start = _position(key, 0, dtype, span)
        return _inside(Field(bit_count(start), build.as_expr(1), integer(1, False), span), start, dtype)
    if key.step is not None:
        raise KernelError("a bit slice has no step", span, remedy="`x.reverse()` mirrors bits")
    start, stop = _position(key.start, 0, dtype, span), _position(key.stop, dtype.bits, dtype, span)
    width = linear(stop) - linear(start)
    if width.terms:
        warn("the width of this bit slice is not constant, so it is read as a uint32", span)
        count = build.exact(Op.MAX, width.expr(span), 0, span=span)
        return Field(bit_count(start), count, uint32, span)
    if not 0 < width.constant <= dtype.bits:
        remedy = "`x[lo:hi]` is the bits from `lo` up to but not including `hi`"
        raise KernelError(f"a slice of {describe(width.constant)} bits of a {dtype}", span, remedy=remedy)
    return _inside(Field(bit_count(start), width.expr(), integer(width.constant, False), span), start, dtype)


def _position(value: object, default: int, dtype: AlloType, span: Span) -> Expr:
    if isinstance(value, int) and value < 0:
        value += dtype.bits
    return subscript(default if value is None else value, span)


def _inside(part: Field, start: Expr, dtype: AlloType) -> Field:
    if start.hi < 0 or start.lo + part.width.lo > dtype.bits:
        remedy = (
            f"its bits are 0 to {dtype.bits - 1}; if this was meant as an array, it has too many subscripts"
        )
        raise KernelError(f"these bits are outside a {dtype}", part.span, remedy=remedy)
    return part


def reverse(value: object, span: Span) -> Expr:
    operand = typed(value, span)
    if not operand.is_integer:
        raise KernelError(f"`reverse` needs an integer, not {describe(operand)}", span)
    return build.operation(Op.REVERSE, (operand,), operand.dtype, span)


def bitcast(value: object, dtype: object, span: Span) -> Expr:
    """With no `dtype`: the float of an integer's width, or the bits of anything else."""
    operand = typed(value, span)
    bits = operand.dtype.bits
    if dtype is None and isinstance(operand.dtype, Float | FixedType | Struct):
        return unsigned_bits(operand)
    dtype = _FLOAT_OF_WIDTH.get(bits) if dtype is None else dtype
    if not isinstance(dtype, AlloType) or dtype.bits != bits:
        remedy = "store the value in a type of the same width first; floats have 16, 32 or 64 bits"
        raise KernelError(
            f"cannot bitcast {operand.dtype} to {'a float' if dtype is None else dtype}", span, remedy=remedy
        )
    return from_bits(operand if operand.is_integer else unsigned_bits(operand), dtype, span)
