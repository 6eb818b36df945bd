"""Giving a value a type: constants, casts, subscripts and conditions."""

import itertools

from allo_like.errors import KernelError, Span
from allo_like.frontend.values import (
    Array,
    Computed,
    Quotient,
    Scalar,
    Shape,
    Unformatted,
    describe,
    plain,
    type_text,
)
from allo_like.ir import build, semantics
from allo_like.ir.expr import Const, Expr
from allo_like.ir.ops import Op
from allo_like.ir.scalars import (
    BOOL,
    MAX_BITS,
    AlloType,
    IntegerType,
    Lanes,
    Overflow,
    Rounding,
    Struct,
    holding,
    integer,
)
from allo_like.ir.types import cast_modes, float32, float64, int32, int64


def scalar(value: object, span: Span) -> Scalar:
    """`value`, which must be a number."""
    value = plain(value)
    if isinstance(value, Expr) and isinstance(value.dtype, Struct):
        raise KernelError("a struct is not a number", span, remedy='read one of its fields: `p["x"]`')
    if isinstance(value, Expr | int | float | Unformatted | Quotient):
        return value
    remedy = "a function with no result gives None" if value is None else ""
    raise KernelError(f"expected a number, not {describe(value)}", span, remedy=remedy)


def check_width(bits: int, span: Span) -> int:
    if bits > MAX_BITS:
        raise KernelError(
            f"the exact value needs over {MAX_BITS} bits",
            span,
            remedy="store a part of it in a narrower type",
        )
    return bits


def literal_type(lo: int, hi: int, span: Span) -> IntegerType:
    """The type of integer constants."""
    if int32.lo <= lo and hi <= int32.hi:
        return int32
    check_width(max(-lo, hi).bit_length() + (lo < 0), span)
    return holding(lo, hi)


def typed(value: object, span: Span) -> Expr:
    """The scalar in its own type."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, dict):
        if not value:
            raise KernelError("a struct needs one or more fields", span)
        fields = {str(name): typed(field, span).dtype for name, field in value.items()}
        check_width(sum(dtype.bits for dtype in fields.values()), span)
        return _packed(value, Struct(fields), span)
    number = scalar(value, span)
    if isinstance(number, Quotient):
        return typed(number.value, span)
    if isinstance(number, int):
        return Const(int(number), literal_type(number, number, span), span=span)
    return convert(number, float32, span)


def variable_type(value: object, span: Span) -> AlloType:
    """The type of a variable that has no annotation and starts as `value`."""
    dtype = typed(value, span).dtype
    if isinstance(value, int) and dtype != int32:
        return integer(max(int64.bits, check_width(value.bit_length() + 1, span)), True)
    return dtype


def truncated_quotient(quotient: Quotient, span: Span) -> KernelError:
    return KernelError(
        "`/` of two integers truncates, but this quotient is used as a real number",
        [quotient.span, span] if span.line != quotient.span.line else quotient.span,
        remedy="write `a // b` for a whole number, or `float(a) / b` for the fraction",
    )


def convert(
    value: object,
    dtype: AlloType,
    span: Span,
    rounding: Rounding | None = None,
    overflow: Overflow | None = None,
) -> Expr:
    """`value` as an assignment stores it, or as `allo.cast` does with these modes."""
    if isinstance(dtype, Struct):
        return _packed(value, dtype, span)
    number = scalar(value, span)
    if isinstance(number, Quotient):
        if not isinstance(dtype, IntegerType):
            raise truncated_quotient(number, span)
        number = number.value
    if isinstance(number, Unformatted):
        if not (rounding or overflow):
            return number.as_type(dtype)
        number = number.as_type(float64 if dtype == float64 else float32)
    if isinstance(number, Expr):
        return build.cast(number, dtype, *cast_modes(number.dtype, dtype, rounding, overflow), span=span)
    modes = cast_modes(float64 if isinstance(number, float) else int64, dtype, rounding, overflow)
    return Const(semantics.convert(number * 1, dtype, *modes), dtype, span=span)


def unsigned_bits(value: Expr) -> Expr:
    """The bit pattern of any scalar."""
    unsigned = integer(value.dtype.bits, False)
    if value.is_integer:
        return build.cast(value, unsigned)
    return build.operation(Op.BITCAST, (value,), unsigned, value.span)


def bit_count(value: Expr) -> Expr:
    """A shift count or a bit's position. A negative one becomes larger than any width."""
    return value if value.lo >= 0 else build.cast(value, integer(max(int32.bits, value.dtype.bits), False))


def from_bits(bits: Expr, dtype: AlloType, span: Span) -> Expr:
    """The `dtype` whose pattern is the low bits of an integer."""
    if isinstance(dtype, IntegerType):
        return build.cast(bits, dtype, span=span)
    return build.operation(Op.BITCAST, (build.cast(bits, integer(dtype.bits, dtype.signed)),), dtype, span)


def joined_lanes(array: object, dtype: AlloType, shape: Shape, span: Span) -> Expr:
    """The word that has the array's elements as `dtype`, the first in the low bits."""
    if not isinstance(array, Array) or array.shape != shape:
        raise KernelError(f"expected {type_text(dtype, shape)}, not {describe(array)}", span)
    items = (array.element(tuple(map(build.as_expr, at))) for at in itertools.product(*map(range, shape)))
    return _joined([unsigned_bits(convert(item, dtype, span)) for item in items], span)


def _joined(fields: list[Expr], span: Span) -> Expr:
    if len(fields) == 1:
        return fields[0]
    low, high = _joined(fields[: len(fields) // 2], span), _joined(fields[len(fields) // 2 :], span)
    word = integer(low.dtype.bits + high.dtype.bits, False)
    moved = build.operation(Op.SHL, (high, build.as_expr(low.dtype.bits)), word, span)
    return build.operation(Op.OR, (low, moved), word, span)


def lanes_of(word: Expr, dtype: AlloType, shape: Shape, span: Span) -> Computed:
    """The array that `joined_lanes` made the word from."""

    def lane(at: tuple[Expr, ...]) -> Expr:
        position = build.as_expr(0)
        for index, extent in zip(at, shape, strict=True):
            position = build.exact(Op.ADD, build.exact(Op.MUL, position, extent), index)
        shift = bit_count(build.exact(Op.MUL, position, dtype.bits))
        return from_bits(build.operation(Op.SHR, (word, shift), word.dtype, span), dtype, span)

    return Computed(shape, lane)


def _packed(value: object, struct: Struct, span: Span) -> Expr:
    if isinstance(value, Expr) and value.dtype == struct:
        return value
    if not isinstance(value, dict) or value.keys() != struct.fields.keys():
        literal = ", ".join(f'"{name}": ...' for name in struct.fields)
        raise KernelError(f"expected a {struct}, not {describe(value)}", span, remedy=f"write {{{literal}}}")
    word = integer(struct.bits, False)
    packed: Expr = Const(0, word)
    for name, dtype in struct.fields.items():
        if isinstance(dtype, Lanes):
            field = joined_lanes(value[name], dtype.lane, dtype.shape, span)
        else:
            field = unsigned_bits(convert(value[name], dtype, span))
        placed = build.operation(Op.SHL, (field, build.as_expr(struct.offsets[name])), word, span)
        packed = build.operation(Op.OR, (packed, placed), word, span)
    return from_bits(packed, struct, span)


def subscript(value: object, span: Span) -> Expr:
    """An integer keeps its value; any other number is converted to one."""
    number = scalar(value, span)
    if isinstance(number, Quotient):
        number = number.value
    if isinstance(number, int):
        return build.cast(typed(number, span), build.as_expr(number).dtype)
    if isinstance(number, Expr) and number.is_integer:
        return build.bare(number)
    return convert(number, int32, span, overflow="saturate")


def truth(value: object, span: Span) -> Expr:
    """`value` as a condition."""
    value = plain(value)
    if value is None or isinstance(value, int | float | str | AlloType):
        return build.TRUE if value else build.FALSE
    number = typed(scalar(value, span), span)
    if number.is_integer and number.fits(BOOL):
        return build.cast(number, BOOL)
    return build.operation(Op.NE, (number, Const(0, number.dtype)), BOOL, span)
