"""Floating point in C++: literals, operators and conversions, each rounded exactly once."""

from __future__ import annotations

import math

from allo_like.ir import events, floats
from allo_like.ir.ops import COMPARISONS, Op
from allo_like.ir.scalars import AlloType, Float, raw_type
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
    native,
    unary,
)
from hls_backends.vitis.integers import Integers
from hls_backends.vitis.unit import Unit

_FLOAT32 = Float(32, 23)
FLOAT, DOUBLE = ctype_of(_FLOAT32), ctype_of(Float(64, 52))
_LIBRARY_NAMES = {Op.POW: "pow", Op.ABS: "fabs"}


class Floats:
    def __init__(self, unit: Unit, integers: Integers) -> None:
        self._unit = unit
        self._integers = integers

    def literal(self, raw: int, dtype: Float) -> Code:
        ctype, value = self._unit.type_of(dtype), floats.decode(raw, dtype)
        if math.isnan(value):
            return self.from_bits(self._integers.literal(raw), dtype)
        if dtype.bits == 16:
            return call(str(ctype), ctype, self.literal(floats.encode(value, _FLOAT32), _FLOAT32))
        if math.isinf(value):
            self._unit.needs.add("cmath")
            text = "-" * (value < 0) + ("INFINITY" if ctype == FLOAT else "double(INFINITY)")
        elif ctype == FLOAT:
            text = f"{events.shown(raw, dtype)}f"
        else:
            text = repr(value)
        return Code(text, ctype, binding=Binding.UNARY if text[0] == "-" else Binding.PRIMARY, literal=True)

    def bits(self, code: Code) -> Code:
        return self._unit.helper("bits", native(code.ctype.bits, False), code)

    def from_bits(self, code: Code, dtype: Float) -> Code:
        bits = self._integers.assignable(code, native(dtype.bits, False))
        return self._unit.helper(f"from_bits<{ctype_of(dtype)}>", ctype_of(dtype), bits)

    def operation(self, op: Op, args: list[Code]) -> Code:
        ctype = args[0].ctype
        if op in COMPARISONS:
            return binary(args[0], op.value, args[1], BOOL)
        if op in (Op.ADD, Op.SUB, Op.MUL, Op.DIV):
            return binary(args[0], op.value, args[1], ctype)
        if op is Op.NEG:
            return unary("-", args[0], ctype)
        if op is Op.ABS and ctype.bits == 16:
            size = self._integers.ring(Op.AND, self.bits(args[0]), self._integers.literal(0x7FFF))
            return self._unit.helper(f"from_bits<{ctype}>", ctype, size)
        if op in (Op.MIN, Op.MAX):
            self._unit.needs.add("algorithm")
            return call(f"std::{op.value}" + f"<{ctype}>" * (ctype.bits == 16), ctype, *args)
        args = [self._widened(arg) for arg in args]
        if op in (Op.FLOORDIV, Op.MOD):
            name = "float_floor_div" if op is Op.FLOORDIV else "float_floor_mod"
            result = self._unit.helper(name, args[0].ctype, *args)
        else:
            self._unit.needs.add("cmath")
            result = call(f"std::{_LIBRARY_NAMES.get(op, op.value)}", args[0].ctype, *args)
        return self.convert(result, ctype)

    def _widened(self, code: Code) -> Code:
        return call("float", FLOAT, code) if code.ctype.bits == 16 else code

    def convert(self, code: Code, ctype: CType) -> Code:
        if code.ctype == ctype:
            return code
        code = self._widened(code)
        if code.ctype == DOUBLE and ctype.bits == 16:
            code = self._unit.helper("round_to_odd", FLOAT, code)
        return code if code.ctype == ctype else call(str(self._unit.use(ctype)), ctype, code)

    def from_integer(self, code: Code, ctype: CType) -> Code:
        plain, size = computing(code.lo, code.hi), max(-code.lo, code.hi)
        if plain.kind is Kind.AP or (ctype.bits == 16 and size > 1 << 53):
            # 63 bits leave the rounding to the conversion to double; 53 leave it to the next one.
            unsigned = self._unit.use(ap(plain.bits, False) if plain.kind is Kind.AP else UINT64)
            name = f"to_double<{63 if ctype == DOUBLE else 53}, {unsigned.bits}, {unsigned}>"
            return self.convert(self._unit.helper(name, DOUBLE, self._integers.convert(code, plain)), ctype)
        if code.ctype.kind is Kind.AP:
            code = self._integers.convert(code, plain)
        first = ctype if ctype.bits > 16 else FLOAT if size <= 1 << 24 else DOUBLE
        return self.convert(call(str(first), first, code), ctype)

    def to_integer(self, code: Code, dtype: AlloType) -> Code:
        """Toward zero and saturating; NaN gives 0."""
        code = self._widened(code)
        if dtype.bits > 64:
            ctype = ctype_of(raw_type(dtype))
            return self._unit.helper(f"to_wide<{ctype}, {dtype.bits - dtype.signed}>", ctype, code)
        ctype = {True: (INT, INT64), False: (UINT32, UINT64)}[dtype.signed][dtype.bits > 32]
        name = f"to_{'u' * (not dtype.signed)}int<{dtype.bits}>"
        return self._unit.helper(name, ctype, code).within(dtype.lo, dtype.hi)
