"""Exact integer arithmetic in C++, with no undefined behaviour and as few casts as the ranges allow.

Where a method takes `bits`, its consumer keeps only so many low bits, and the result need only be right in
those. That is what lets `int32` sums and products stay in 32-bit unsigned arithmetic.
"""

from __future__ import annotations

from dataclasses import replace

from allo_like.ir.intervals import result_interval
from allo_like.ir.ops import BITWISE, Op
from allo_like.ir.scalars import AlloType, holding
from hls_backends.vitis.code import (
    BOOL,
    INT,
    INT64,
    UINT32,
    UINT64,
    Binding,
    Code,
    CType,
    Kind,
    ap,
    binary,
    call,
    computing,
    ctype_of,
    unary,
)
from hls_backends.vitis.unit import Unit


def _usual(a: CType, b: CType) -> CType:
    """C's usual arithmetic conversions."""
    return max(a.promoted, b.promoted, key=lambda ctype: (ctype.bits, not ctype.signed))


def _any_ap(*codes: Code) -> bool:
    return any(code.ctype.kind is Kind.AP for code in codes)


def _hull(*codes: Code) -> tuple[int, int]:
    return min(code.lo for code in codes), max(code.hi for code in codes)


def _unsigned(bits: int) -> CType:
    return UINT32 if bits <= 32 else UINT64 if bits <= 64 else ap(bits, False)


def _digits(value: int) -> str:
    """Masks and powers of two read best in hexadecimal."""
    return f"{value:#x}" if value >= 0xFFFF and 0 in (value & value + 1, value & value - 1) else str(value)


class Integers:
    def __init__(self, unit: Unit) -> None:
        self._unit = unit

    def literal(self, value: int, ctype: CType | None = None) -> Code:
        ctype = ctype or (INT if INT.holds(value, value) else computing(value, value))
        if ctype.kind is Kind.AP:
            digits = f'"{value % (1 << ctype.bits):#x}", 16'
            return call(str(self._unit.use(ctype)), ctype, digits).within(value, value)
        if ctype.signed and value == ctype.lo:
            return Code(f"INT{ctype.bits}_MIN", ctype, value, value, literal=True)
        text = _digits(value) + "u" * (not ctype.signed) + "ll" * (ctype.bits == 64)
        return Code(text, ctype, value, value, Binding.UNARY if value < 0 else Binding.PRIMARY, literal=True)

    def convert(self, code: Code, ctype: CType) -> Code:
        """The same low bits as a `ctype`."""
        if code.ctype == ctype:
            return code
        if ctype == BOOL and not BOOL.holds(code.lo, code.hi):
            code = self.ring(Op.AND, code, self.literal(1))
        if code.literal and ctype.kind is Kind.NATIVE and ctype.bits >= 32:
            return self.literal((code.lo - ctype.lo) % (1 << ctype.bits) + ctype.lo, ctype)
        # A conversion keeps low bits, so one to a wider type in between changes nothing.
        if code.uncast and code.ctype.bits >= ctype.bits and code.ctype != BOOL:
            return self.convert(code.uncast, ctype)
        converted = replace(call(str(self._unit.use(ctype)), ctype, code), uncast=code)
        return converted.within(code.lo, code.hi) if ctype.holds(code.lo, code.hi) else converted

    def assignable(self, code: Code, ctype: CType) -> Code:
        """Text that gives a variable of `ctype` the same low bits."""
        if ctype == BOOL or (code.literal and not ctype.holds(code.lo, code.hi)):
            code = self.convert(code, ctype)
        return code.uncast if code.uncast and code.ctype == ctype else code

    def wrapped(self, code: Code, dtype: AlloType) -> Code:
        if dtype.lo <= code.lo and code.hi <= dtype.hi:
            return code
        if (
            ctype_of(dtype).kind is not Kind.NATIVE
            and not (dtype.signed or _any_ap(code))
            and dtype.bits < 64
        ):
            return self.ring(Op.AND, code, self.literal(dtype.hi))
        return self.convert(code, ctype_of(dtype))

    def concrete(self, code: Code) -> Code:
        """The same value, in a type that can be spelt."""
        if not code.ctype.loose:
            return code
        narrowest = holding(code.lo, code.hi)
        return self.convert(code, ap(narrowest.bits, narrowest.signed))

    def ring(self, op: Op, left: Code, right: Code, bits: int | None = None) -> Code:
        """`+ - * & | ^`, whose low bits depend only on the low bits of the operands."""
        lo, hi = result_interval(op, [(left.lo, left.hi), (right.lo, right.hi)], None)
        if not _any_ap(left, right):
            ctype = self._ring_type(_usual(left.ctype, right.ctype), lo, hi, bits)
            if ctype.kind is not Kind.AP:
                if _usual(left.ctype, right.ctype) != ctype:
                    right = self.convert(right, ctype)
                if _usual(left.ctype, right.ctype) != ctype:
                    left = self.convert(left, ctype)
                code = binary(left, op.value, right, ctype)
                return code.within(lo, hi) if ctype.holds(lo, hi) else code
            left = self.convert(left, ap(left.ctype.bits, left.ctype.signed))
        # The ap classes widen each result until it is exact.
        a, b = left.ctype, right.ctype
        signed = a.signed or b.signed
        width = max(side.bits + (signed and not side.signed) for side in (a, b)) + (op not in BITWISE)
        grown = ap(a.bits + b.bits if op is Op.MUL else width, signed or op is Op.SUB)
        return binary(left, op.value, right, self._unit.use(replace(grown, loose=True))).within(lo, hi)

    @staticmethod
    def _ring_type(usual: CType, lo: int, hi: int, bits: int | None) -> CType:
        if usual.holds(lo, hi):
            return usual
        if bits and bits <= usual.bits:
            return _unsigned(usual.bits)
        exact = computing(lo, hi)
        return UINT64 if exact.kind is Kind.AP and bits and bits <= 64 else exact

    def negated(self, code: Code, bits: int | None = None) -> Code:
        lo, hi = -code.hi, -code.lo
        ctype = code.ctype if _any_ap(code) else self._ring_type(code.ctype.promoted, lo, hi, bits)
        if ctype.kind is Kind.AP:
            code = code if _any_ap(code) else self.convert(code, ap(code.ctype.bits, code.ctype.signed))
            ctype = self._unit.use(replace(ap(code.ctype.bits + 1, True), loose=True))
        else:
            code = self._as(code, ctype)
        result = unary("-", code, ctype)
        return result.within(lo, hi) if ctype.holds(lo, hi) else result

    def _as(self, code: Code, ctype: CType) -> Code:
        """Converts unless C's promotions do."""
        return code if code.ctype.promoted == ctype else self.convert(code, ctype)

    def _alike(self, left: Code, right: Code, lo: int, hi: int) -> tuple[Code, Code, CType]:
        """The operands, such that C brings them to one type that holds `lo` to `hi`."""
        if not _any_ap(left, right) and (usual := _usual(left.ctype, right.ctype)).holds(lo, hi):
            return left, right, usual
        ctype = computing(lo, hi)
        if ctype.kind is Kind.AP or _any_ap(left, right):
            return self._as(left, ctype), self._as(right, ctype), ctype
        right = self.convert(right, ctype)
        return left if _usual(left.ctype, ctype) == ctype else self.convert(left, ctype), right, ctype

    def comparison(self, op: Op, left: Code, right: Code) -> Code:
        # As in C, a comparison of the ap classes turns unsigned if one side is unsigned and 32 bits or more.
        unsigned = [side for side in (left, right) if not side.ctype.signed and side.ctype.bits >= 32]
        if not _any_ap(left, right) or len(unsigned) == 1:
            left, right, _ = self._alike(left, right, *_hull(left, right))
        return binary(left, op.value, right, BOOL)

    def arms(self, yes: Code, no: Code) -> tuple[Code, Code, CType]:
        return (
            (yes, no, yes.ctype)
            if yes.ctype == no.ctype and not yes.ctype.loose
            else self._alike(yes, no, *_hull(yes, no))
        )

    def extreme(self, op: Op, left: Code, right: Code) -> Code:
        self._unit.needs.add("algorithm")
        ctype = computing(*_hull(left, right))
        if left.ctype == right.ctype == INT:
            return call(f"std::{op.value}", INT, left, right)
        return call(f"std::{op.value}<{self._unit.use(ctype)}>", ctype, left, right)

    def absolute(self, code: Code) -> Code:
        ctype = computing(min(code.lo, -1), max(code.hi, -code.lo))
        if ctype.kind is Kind.AP:
            return self._unit.helper(f"magnitude<{ctype}>", ctype, code)
        self._unit.needs.add("cstdlib")
        return call("std::abs", ctype, self._as(code, ctype))

    def division(self, op: Op, left: Code, right: Code, site: int | None) -> Code:
        """`site` numbers the check of a divisor that may be zero."""
        if op is not Op.DIV and right.literal and right.lo > 0 and right.lo.bit_count() == 1 and left.lo < 0:
            if op is Op.MOD:
                return self.ring(Op.AND, left, self.literal(right.lo - 1))
            return self.shifted_right(left, self.literal(right.lo.bit_length() - 1))
        lo, hi = _hull(left, right)
        # The least value of a type over -1 overflows, in `%` too.
        left, right, ctype = self._alike(left, right, lo, max(hi, -left.lo) if right.lo < 0 else hi)
        is_long = ctype.kind is Kind.AP and not INT.holds(right.lo, right.hi)
        if site:
            right = self._unit.helper("nonzero", right.ctype, right, site)
        if is_long:
            self._unit.use(ap(ctype.bits + 1, False))
            wanted = {Op.DIV: "TRUNCATED", Op.FLOORDIV: "FLOORED", Op.MOD: "MODULUS"}[op]
            return self._unit.helper(f"long_division<{ctype}, allo::{wanted}>", ctype, left, right)
        if op is not Op.DIV and lo < 0:
            return self._unit.helper(f"floor_{'mod' if op is Op.MOD else 'div'}<{ctype}>", ctype, left, right)
        if ctype.kind is Kind.AP:
            ctype = self._unit.use(replace(ctype, bits=ctype.bits + 1, loose=True))
        return binary(left, "%" if op is Op.MOD else "/", right, ctype)

    def _count(self, count: Code, limit: int) -> Code:
        """A native count, with every one above `limit` still at least `limit`."""
        if count.hi > INT.hi:
            count = self.extreme(Op.MIN, count, self.literal(limit)).within(0, limit)
        return self.convert(count, INT) if _any_ap(count) else count

    def shifted_left(self, value: Code, count: Code, bits: int) -> Code:
        """Right in its low `bits` bits."""
        count = self._count(count, bits)
        if count.hi < bits:
            lo, hi = result_interval(Op.SHL, [(value.lo, value.hi), (count.lo, count.hi)], None)
            if count.literal and lo < 0 and count.lo < 31 and holding(lo, hi).bits <= bits:
                # C does not define the shift of a negative number.
                return self.ring(Op.MUL, value, self.literal(1 << count.lo))
            if lo >= 0 and hi.bit_length() <= max(bits, 31):
                ctype = computing(lo, max(hi, 1 << count.hi))
                return binary(self._as(value, ctype), "<<", count, ctype).within(lo, hi)
        ctype = _unsigned(bits)
        if count.hi < ctype.bits:
            return binary(self.convert(value, ctype), "<<", count, ctype)
        return self._unit.helper(
            f"shift_left<{ctype.bits}, {ctype}>", ctype, self.convert(value, ctype), count
        )

    def shifted_right(self, value: Code, count: Code) -> Code:
        value = self.concrete(value)
        ctype = value.ctype.promoted
        lo, hi = result_interval(Op.SHR, [(value.lo, value.hi), (count.lo, count.hi)], None)
        count = self._count(count, ctype.bits)
        if count.hi < ctype.bits:
            return binary(value, ">>", count, ctype).within(lo, hi)
        name = f"shift_right<{ctype.bits}, {ctype}>"
        return self._unit.helper(name, ctype, self._as(value, ctype), count).within(lo, hi)

    def reversed(self, value: Code, dtype: AlloType) -> Code:
        ctype = _unsigned(dtype.bits)
        mirrored = self._unit.helper(
            f"reverse_bits<{dtype.bits}, {ctype}>", ctype, self.convert(value, ctype)
        )
        return self.wrapped(mirrored.within(0, (1 << dtype.bits) - 1), dtype)

    def subscript(self, index: Code, extent: Code, site: int) -> Code:
        """`index`, checked in simulation."""
        if not INT64.holds(index.lo, index.hi):
            index = self._unit.helper(
                "clamped", INT64, self.convert(index, ap(holding(-1, index.hi - index.lo).bits, True))
            )
        index = self.concrete(index)
        return self._unit.helper("in_bounds", index.ctype, index, extent, site).within(
            0, max(0, extent.hi - 1)
        )
