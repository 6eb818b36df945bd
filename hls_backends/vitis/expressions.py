"""IR expressions as C++."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from allo_like.ir import semantics
from allo_like.ir.build import can_fault, connective
from allo_like.ir.expr import Cast, Const, Expr, Load, Operation, Var
from allo_like.ir.ops import BITWISE, COMPARISONS, DIVISIONS, Op
from allo_like.ir.scalars import INDEX, AlloType, Fixed, FixedType, Float, holding, integer, raw_type
from allo_like.ir.symbols import Buffer, Parameter, Symbol
from hls_backends.vitis.code import (
    BOOL,
    INT,
    Binding,
    Code,
    CType,
    Kind,
    ap,
    binary,
    call,
    ctype_of,
    fixed,
    ternary,
    unary,
    whole,
)
from hls_backends.vitis.floats import Floats
from hls_backends.vitis.integers import Integers
from hls_backends.vitis.names import Scope
from hls_backends.vitis.patterns import position_of
from hls_backends.vitis.sharing import worth_naming
from hls_backends.vitis.unit import Unit

_RING = BITWISE | {Op.ADD, Op.SUB, Op.MUL}


def indented(lines: Sequence[str]) -> list[str]:
    return [line if line.startswith(("#if", "#endif")) else f"  {line}" for line in lines]


def symbol_type(symbol: Parameter) -> CType:
    """An index is an `int` where its bounds allow."""
    bounds = symbol.bounds if isinstance(symbol, Symbol) and symbol.dtype == INDEX else None
    return INT if bounds and INT.holds(*bounds) else ctype_of(symbol.dtype)


class Expressions:
    """Writes the expressions of one function. Variables that they need are appended to `lines`."""

    def __init__(self, unit: Unit, scope: Scope) -> None:
        self.lines: list[str] = []
        self.integers = Integers(unit)
        self.symbol_types: dict[Symbol, CType] = {}
        self._floats = Floats(unit, self.integers)
        self._unit = unit
        self._scope = scope
        self._named: dict[Expr, Code] = {}
        self._sites: dict[Expr, int] = {}

    def begin(self, roots: Sequence[Expr]) -> None:
        """Starts a statement with these expressions."""
        self._named, self._sites = {}, {}
        self._name_shared(roots)

    @contextmanager
    def diverted(self) -> Iterator[list[str]]:
        """Collects the lines of an inner block."""
        outer, self.lines = self.lines, []
        with self._scope.block():
            yield self.lines
        self.lines = outer

    def _name_shared(self, roots: Sequence[Expr]) -> None:
        for node in worth_naming(roots, self._named):
            self._named[node] = self.kept("t", node)

    def kept(self, hint: str, expr: Expr) -> Code:
        """A new constant that holds the expression's value now."""
        code = self.integers.concrete(self.value(expr)) if expr.is_integer else self.typed(expr, expr.dtype)
        name = self._scope.fresh(hint)
        self.lines.append(f"const {code.ctype} {name} = {code.uncast or code};")
        return Code(name, code.ctype, code.lo, code.hi)

    def assigned(self, expr: Expr, ctype: CType) -> Code:
        """Text for the right of `=`, or for an argument."""
        if ctype.kind is Kind.FLOAT:
            return self.value(expr)
        if ctype.kind is Kind.FIXED:
            code = self.value(expr)
            return code.uncast if code.uncast and code.ctype == ctype else code
        code = self.value(expr, ctype.bits)
        if ctype == BOOL and code.literal:
            return replace(code, text=str(bool(code.lo & 1)).lower())
        return self.integers.assignable(code, ctype)

    def typed(self, expr: Expr, dtype: AlloType) -> Code:
        """The value in exactly the C++ type of `dtype`, which holds it."""
        code, ctype = self.value(expr), self._unit.type_of(dtype)
        return self._fixed_as(code, ctype) if ctype.kind is Kind.FIXED else self.integers.convert(code, ctype)

    def condition(self, expr: Expr) -> Code:
        code = self.value(expr)
        if code.literal:
            return replace(code, text=str(bool(code.lo)).lower(), ctype=BOOL)
        return (
            self.integers.comparison(Op.NE, code, self.integers.literal(0))
            if code.ctype.kind is Kind.AP
            else code
        )

    def element(self, buffer: Buffer, index: Sequence[Expr | None]) -> str:
        if buffer in self._unit.flat:
            position = position_of(buffer, [e or Const(0, INDEX) for e in index])
            if None not in index:
                return f"{self._scope[buffer]}[{self.value(position)}]"
            return f"&{self._scope[buffer]}[{self.value(position)}]" if any(index) else self._scope[buffer]
        return self._scope[buffer] + "".join(f"[{self.value(e)}]" for e in index if e is not None)

    def value(self, expr: Expr, bits: int | None = None) -> Code:
        """With `bits`, an integer need only be right in so many low bits."""
        if self._named and expr in self._named:
            return self._named[expr]
        match expr:
            case Const():
                return self._constant(expr, bits)
            case Var(symbol=symbol):
                ctype = self.symbol_types.get(symbol) or self._unit.use(symbol_type(symbol))
                return whole(self._scope[symbol], ctype).within(expr.lo, expr.hi)
            case Load():
                return whole(self.element(expr.buffer, expr.index), self._unit.type_of(expr.dtype))
            case Cast():
                return self._cast(expr, bits)
        assert isinstance(expr, Operation), "only the Verilog and CPU targets apply library units"
        if expr.op is Op.SELECT:
            return self._select(expr, bits)
        if expr.op is Op.BITCAST:
            return self._from_raw(self._raw(expr.args[0]), expr.dtype, bits)
        if isinstance(expr.args[0].dtype, Float):
            return self._floats.operation(expr.op, [self.value(arg) for arg in expr.args])
        if any(isinstance(node.dtype, FixedType) for node in (expr, *expr.args)):
            return self._fixed_operation(expr)
        return self._integer_operation(expr, bits)

    def _constant(self, expr: Const, bits: int | None) -> Code:
        dtype = expr.dtype
        if isinstance(dtype, Float):
            return self._floats.literal(expr.raw, dtype)
        if isinstance(dtype, FixedType):
            if abs(expr.raw) >= 1 << 53 or abs(dtype.fracs) > 900:
                return self._from_raw(self.integers.literal(expr.raw), dtype, None)
            number = Code(
                repr(float(semantics.number(expr.raw, dtype))), ctype_of(dtype), binding=Binding.UNARY
            )
            return replace(call(str(self._unit.type_of(dtype)), number.ctype, number), uncast=number)
        beyond = bits and expr.raw.bit_length() > max(bits, 31)
        return self.integers.literal(expr.raw % (1 << bits) if bits and beyond else expr.raw)

    def _integer_operation(self, expr: Operation, bits: int | None) -> Code:
        op, first, last, integers = expr.op, expr.args[0], expr.args[-1], self.integers
        if op in _RING:
            return integers.ring(op, self.value(first, bits), self.value(last, bits), bits)
        if op is Op.NEG:
            return integers.negated(self.value(first, bits), bits)
        if op is Op.NOT:
            return unary("!", self.condition(first), BOOL)
        if op is Op.SHL:
            kept = min(bits or expr.dtype.bits, expr.dtype.bits)
            if not (bits or expr.lo == expr.dtype.lo != 0):
                kept = min(kept, holding(expr.lo, expr.hi).bits)
            shifted = integers.shifted_left(self.value(first, kept), self.value(last), kept)
            if bits and bits <= kept:
                return shifted
            return integers.wrapped(
                shifted, expr.dtype if kept == expr.dtype.bits else holding(expr.lo, expr.hi)
            )
        return self._exact_operation(expr).within(expr.lo, expr.hi)

    def _exact_operation(self, expr: Operation) -> Code:
        op, integers, first = expr.op, self.integers, self.value(expr.args[0])
        if op is Op.ABS:
            return integers.absolute(first)
        if op is Op.REVERSE:
            return integers.reversed(first, expr.dtype)
        if op is Op.SHR:
            return integers.shifted_right(first, self.value(expr.args[1]))
        second = self.value(expr.args[1])
        if op in COMPARISONS:
            return integers.comparison(op, first, second)
        if op in DIVISIONS:
            return integers.division(op, first, second, self._site(expr) if can_fault(expr) else None)
        if op is Op.IN_BOUNDS:
            return integers.subscript(first, second, self._site(expr))
        return integers.extreme(op, first, second)

    def _site(self, expr: Operation) -> int:
        if expr not in self._sites:
            self._sites[expr] = self._unit.site(expr)
        return self._sites[expr]

    def _select(self, expr: Operation, bits: int | None) -> Code:
        condition = self.condition(expr.args[0])
        if parts := connective(expr):
            lines, second = self._arm(parts[2], self.condition)
            if not lines:
                return binary(condition, "&&" if parts[0] == "and" else "||", second, BOOL)
        arms = [self._arm(arm, lambda e: self.value(e, bits)) for arm in expr.args[1:]]
        (yes_lines, yes), (no_lines, no) = arms
        if isinstance(expr.dtype, FixedType):
            ctype = ctype_of(expr.dtype)
            yes, no = self._fixed_as(yes, ctype), self._fixed_as(no, ctype)
        elif isinstance(expr.dtype, Float):
            ctype = yes.ctype
        else:
            yes, no, ctype = self.integers.arms(yes, no)
        choice = ternary(condition, yes, no, ctype)
        if not (yes_lines or no_lines):
            return choice
        # An arm has variables of its own, which may be computed only if it is chosen.
        name = self._scope.fresh("chosen")
        self.lines += [
            f"{ctype} {name};",
            f"if ({condition}) {{",
            *indented([*yes_lines, f"{name} = {yes};"]),
            "} else {",
            *indented([*no_lines, f"{name} = {no};"]),
            "}",
        ]
        return Code(name, ctype, choice.lo, choice.hi)

    def _arm(self, arm: Expr, write: Callable[[Expr], Code]) -> tuple[list[str], Code]:
        """The arm's names stay taken, so that none can hide the variable that it is assigned to."""
        outer = self.lines, self._named
        self.lines, self._named = [], dict(self._named)
        self._name_shared([arm])
        code, lines = write(arm), self.lines
        self.lines, self._named = outer
        return lines, code

    def _cast(self, expr: Cast, bits: int | None) -> Code:
        source, target = expr.value.dtype, expr.dtype
        if isinstance(target, Float):
            convert = self._floats.convert if isinstance(source, Float) else self._floats.from_integer
            return convert(self.value(expr.value), ctype_of(target))
        if isinstance(target, FixedType):
            return self._fixed_as(self.value(expr.value), fixed(target, expr.rounding, expr.overflow))
        if isinstance(source, Float):
            return self._floats.to_integer(self.value(expr.value), target)
        if expr.keeps_value or (bits and bits <= target.bits):
            return self.value(expr.value, bits)
        return self.integers.wrapped(self.value(expr.value, target.bits), target)

    def _raw(self, expr: Expr) -> Code:
        """An integer whose low bits are those of the value."""
        if isinstance(expr.dtype, Float):
            return self._floats.bits(self.value(expr))
        if isinstance(expr.dtype, FixedType):
            code = self.typed(expr, expr.dtype)
            return self._unit.helper("raw", ap(expr.dtype.bits, expr.dtype.signed), code)
        return self.value(expr, expr.dtype.bits)

    def _from_raw(self, raw: Code, dtype: AlloType, bits: int | None) -> Code:
        if isinstance(dtype, Float):
            return self._floats.from_bits(raw, dtype)
        if isinstance(dtype, FixedType):
            raw = self.integers.assignable(raw, ap(dtype.bits, dtype.signed))
            return self._unit.helper(f"from_raw<{ctype_of(dtype)}>", ctype_of(dtype), raw)
        return raw if bits and bits <= dtype.bits else self.integers.wrapped(raw, raw_type(dtype))

    def _fixed_as(self, code: Code, ctype: CType) -> Code:
        if code.ctype == ctype:
            return code
        if code.ctype.kind is not Kind.FIXED:
            code = self.integers.concrete(code)
        return replace(call(str(self._unit.use(ctype)), ctype, code), uncast=code)

    def _fixed_operation(self, expr: Operation) -> Code:
        """One of the operators that `fixed_point.py` leaves to the ap classes."""
        op, args = expr.op, [self.value(arg) for arg in expr.args]
        if op in (Op.MIN, Op.MAX):
            self._unit.needs.add("algorithm")
            ctype = self._unit.type_of(expr.dtype)
            return call(f"std::{op.value}<{ctype}>", ctype, *args)
        if op is Op.ABS:
            return self._unit.helper(f"magnitude<{ctype_of(expr.dtype)}>", ctype_of(expr.dtype), args[0])
        args = [self._fixed_operand(code) for code in args]
        signed = any(code.ctype.signed for code in args)
        if op in COMPARISONS:
            # The ap classes compare a signed number with a wide unsigned one as if both were unsigned.
            left, right = (
                self._fixed_as(code, fixed(Fixed(arg.dtype.bits + 1, arg.dtype.fracs)))
                if signed and not code.ctype.signed
                else code
                for arg, code in zip(expr.args, args, strict=True)
            )
            return binary(left, op.value, right, BOOL)
        signed = signed or op in (Op.SUB, Op.NEG)
        width = max(sum(code.ctype.bits for code in args), expr.dtype.bits) + 2
        grown = self._unit.use(replace(fixed(integer(width, signed)), loose=True))
        return unary("-", args[0], grown) if op is Op.NEG else binary(args[0], op.value, args[1], grown)

    def _fixed_operand(self, code: Code) -> Code:
        if code.ctype.kind is Kind.FIXED or code.ctype == INT:
            return code
        return self._fixed_as(code, fixed(holding(min(code.lo, -1), code.hi)))
