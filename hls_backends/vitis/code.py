"""C++ types, and pieces of expression text that know their type, their range and how tightly they bind."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto
from functools import cache

from allo_like.ir.scalars import AlloType, FixedType, Float, Overflow, Rounding, holding


class Kind(Enum):
    BOOL = auto()
    NATIVE = auto()
    AP = auto()
    FIXED = auto()
    FLOAT = auto()


@dataclass(frozen=True, slots=True)
class CType:
    text: str
    kind: Kind
    bits: int
    signed: bool
    #: The result of an operator of the ap classes: at most `bits` wide, and not a type to rely on.
    loose: bool = False

    @property
    def lo(self) -> int:
        return -(1 << self.bits - 1) if self.signed else 0

    @property
    def hi(self) -> int:
        return (1 << self.bits - self.signed) - 1

    def holds(self, lo: int, hi: int) -> bool:
        return self.lo <= lo and hi <= self.hi

    @property
    def promoted(self) -> CType:
        """The type in which C computes with it."""
        return INT if self.kind is not Kind.AP and self.bits < 32 else self

    def __str__(self) -> str:
        return self.text


@cache
def native(bits: int, signed: bool) -> CType:
    text = "int" if (bits, signed) == (32, True) else f"{'u' * (not signed)}int{bits}_t"
    return CType(text, Kind.NATIVE, bits, signed)


@cache
def ap(bits: int, signed: bool) -> CType:
    return CType(f"ap_{'u' * (not signed)}int<{bits}>", Kind.AP, bits, signed)


BOOL = CType("bool", Kind.BOOL, 1, False)
INT, UINT32, INT64, UINT64 = native(32, True), native(32, False), native(64, True), native(64, False)

_FLOATS = {"float16": "allo::half", "bfloat16": "allo::bfloat16", "float32": "float", "float64": "double"}
_ROUNDINGS: dict[Rounding, str] = {
    "floor": "AP_TRN",
    "zero": "AP_TRN_ZERO",
    "half_up": "AP_RND",
    "half_zero": "AP_RND_ZERO",
    "half_down": "AP_RND_MIN_INF",
    "half_away": "AP_RND_INF",
    "even": "AP_RND_CONV",
}


def fixed(dtype: AlloType, rounding: Rounding = "floor", overflow: Overflow = "wrap") -> CType:
    """AP_SAT_SYM is never named: it would change the least value whenever that is merely copied."""
    modes = [_ROUNDINGS[rounding]] if rounding != "floor" or overflow in ("saturate", "zero") else []
    modes += {"saturate": ["AP_SAT"], "zero": ["AP_SAT_ZERO"]}.get(overflow, [])
    arguments = ", ".join([str(dtype.bits), str(dtype.bits - dtype.fracs), *modes])
    return CType(f"ap_{'u' * (not dtype.signed)}fixed<{arguments}>", Kind.FIXED, dtype.bits, dtype.signed)


@cache
def ctype_of(dtype: AlloType) -> CType:
    """The type of a variable. A struct is the unsigned integer of its bits."""
    if isinstance(dtype, Float):
        return CType(_FLOATS[dtype.name], Kind.FLOAT, dtype.bits, False)
    if isinstance(dtype, FixedType):
        return fixed(dtype, dtype.rounding or "floor", dtype.overflow)
    if (dtype.bits, dtype.signed) == (1, False):
        return BOOL
    return (native if dtype.bits in (8, 16, 32, 64) else ap)(dtype.bits, dtype.signed)


def computing(lo: int, hi: int) -> CType:
    """The plainest type in which to compute with every integer from `lo` to `hi`."""
    for ctype in (INT, UINT32, INT64, UINT64):
        if ctype.holds(lo, hi):
            return ctype
    wide = holding(lo, hi)
    return ap(wide.bits, wide.signed)


class Binding(IntEnum):
    """C's levels of precedence, loosest first."""

    TERNARY = auto()
    LOGICAL_OR = auto()
    LOGICAL_AND = auto()
    OR = auto()
    XOR = auto()
    AND = auto()
    COMPARISON = auto()
    SHIFT = auto()
    SUM = auto()
    PRODUCT = auto()
    UNARY = auto()
    PRIMARY = auto()


_BINDINGS = {
    "||": Binding.LOGICAL_OR,
    "&&": Binding.LOGICAL_AND,
    "|": Binding.OR,
    "^": Binding.XOR,
    "&": Binding.AND,
    **dict.fromkeys(["<", "<=", ">", ">=", "==", "!="], Binding.COMPARISON),
    **dict.fromkeys(["<<", ">>"], Binding.SHIFT),
    **dict.fromkeys("+-", Binding.SUM),
    **dict.fromkeys("*/%", Binding.PRODUCT),
}


@dataclass(frozen=True, slots=True)
class Code:
    text: str
    ctype: CType
    #: Bounds on what the text computes, for integers.
    lo: int = 0
    hi: int = 0
    binding: Binding = Binding.PRIMARY
    literal: bool = False
    #: For a conversion that assigning to `ctype` would also make: its operand.
    uncast: Code | None = None
    #: `(left, operator, right)` of an operator that has a compound assignment.
    parts: tuple[Code, str, Code] | None = None

    def at(self, binding: Binding) -> str:
        """The text, as an operand that must bind at least so tightly."""
        return self.text if self.binding >= binding else f"({self.text})"

    def within(self, lo: int, hi: int) -> Code:
        lo, hi = max(lo, self.lo), min(hi, self.hi)
        # Ranges fail to meet only in a branch that never runs.
        return self if (lo, hi) == (self.lo, self.hi) or lo > hi else replace(self, lo=lo, hi=hi)

    def __str__(self) -> str:
        return self.text


def whole(text: str, ctype: CType, binding: Binding = Binding.PRIMARY) -> Code:
    """Text that may have any value of its type."""
    return Code(text, ctype, ctype.lo, ctype.hi, binding)


def binary(left: Code, symbol: str, right: Code, ctype: CType) -> Code:
    """Has the parentheses that C needs, and those that `-Wparentheses` asks for."""
    binding = _BINDINGS[symbol]

    def operand(code: Code, on_left: bool) -> str:
        if binding is Binding.COMPARISON:
            return f"({code})" if code.text[0] == "!" else code.at(Binding.SHIFT)
        if binding >= Binding.SUM:
            return code.at(binding if on_left else Binding(binding + 1))
        if code.binding is binding and (
            binding <= Binding.LOGICAL_AND or (on_left and binding <= Binding.AND)
        ):
            return code.text
        return code.at(Binding.COMPARISON if binding <= Binding.LOGICAL_AND else Binding.UNARY)

    text = f"{operand(left, True)} {symbol} {operand(right, False)}"
    assigns = binding >= Binding.OR and binding is not Binding.COMPARISON
    return Code(text, ctype, ctype.lo, ctype.hi, binding, parts=(left, symbol, right) if assigns else None)


def unary(symbol: str, operand: Code, ctype: CType) -> Code:
    return whole(symbol + operand.at(Binding.PRIMARY), ctype, Binding.UNARY)


def ternary(condition: Code, yes: Code, no: Code, ctype: CType) -> Code:
    text = f"{condition.at(Binding.LOGICAL_OR)} ? {yes.at(Binding.LOGICAL_OR)} : {no}"
    return Code(text, ctype, min(yes.lo, no.lo), max(yes.hi, no.hi), Binding.TERNARY)


def call(function: str, ctype: CType, *args: object) -> Code:
    return whole(f"{function}({', '.join(map(str, args))})", ctype)
