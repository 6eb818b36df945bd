"""Expressions in the arith, math and memref dialects.

An integer is asked for *modulo a width*. Sums, products and bitwise operators work at that width, since
their low bits depend only on low bits. The others work at the narrowest width that holds their operands.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from allo_like.analysis.effects import surely_inside
from allo_like.errors import InternalError
from allo_like.ir import floats
from allo_like.ir.build import bare, can_fault
from allo_like.ir.expr import Apply, Cast, Const, Expr, Load, Operation, Var
from allo_like.ir.linear import is_affine
from allo_like.ir.ops import COMPARISONS, DIVISIONS, Op
from allo_like.ir.scalars import INDEX, AlloType, Float
from allo_like.ir.stmt import Print
from allo_like.ir.symbols import Buffer, Symbol
from allo_like.ir.visit import expressions
from allo_like.mlir.affine import affine_text
from allo_like.mlir.types import (
    WORD,
    MemRef,
    attributes,
    is_native_float,
    joint_width,
    literal,
    native_width,
    scalar_type,
    width_of,
)
from allo_like.mlir.writer import Event, Shared, Writer

_MODULAR = {Op.ADD: "addi", Op.SUB: "subi", Op.MUL: "muli", Op.AND: "andi", Op.OR: "ori", Op.XOR: "xori"}
_ON_FLOATS = {
    Op.ADD: "arith.addf",
    Op.SUB: "arith.subf",
    Op.MUL: "arith.mulf",
    Op.DIV: "arith.divf",
    Op.NEG: "arith.negf",
    Op.ABS: "math.absf",
    Op.SQRT: "math.sqrt",
}


def event_words(dtype: AlloType) -> int:
    """How many 64-bit words carry an event's operand to the host, the lowest first."""
    return -(-dtype.bits // WORD)


def event_operands(event: Event) -> Sequence[Expr]:
    if isinstance(event, Operation):
        return event.args if event.op is Op.IN_BOUNDS else ()
    return expressions(event) if isinstance(event, Print) else ()


class Expressions:
    def __init__(self, shared: Shared, out: Writer) -> None:
        self.shared, self.out = shared, out
        self.arrays: dict[Buffer, tuple[str, MemRef]] = {}
        #: Scalar parameters, in their `scalar_type`.
        self.scalars: dict[Symbol, str] = {}
        #: The symbols that have a value of the type `index`, and those that the affine dialect may use.
        self.indices: dict[Symbol, str] = {}
        self.affine: dict[Symbol, str] = {}
        #: Values by expression and width; 0 is the width of floats.
        self._known: ChainMap[tuple[Expr, int], str] = ChainMap()
        self._total: dict[Expr, bool] = {}

    def forget(self) -> None:
        """Memory may have changed."""
        self._known = ChainMap()

    @contextmanager
    def scope(self) -> Iterator[None]:
        """The values that are worked out inside are not known after it."""
        self._known = self._known.new_child()
        yield
        self._known = self._known.parents

    @contextmanager
    def _branch(self, opening: str, closing: str = "}") -> Iterator[None]:
        with self.scope(), self.out.region(opening, closing):
            yield

    def _type(self, element: str) -> str:
        """Of a value. A subclass may give each several lanes."""
        return element

    def _int(self, width: int) -> str:
        return self._type(f"i{width}")

    def _float(self, dtype: AlloType) -> str:
        return self._type(scalar_type(dtype))

    def _number(self, value: int, width: int) -> str:
        return self.out.integer(value, width)

    def stored(self, expr: Expr) -> str:
        """The value in its `scalar_type`."""
        if is_native_float(expr.dtype):
            return self.real(expr)
        return self.integer(expr, native_width(expr.dtype.bits))

    def condition(self, expr: Expr) -> str:
        return self.integer(expr, 1)

    def index(self, expr: Expr) -> str:
        expr = bare(expr)
        if isinstance(expr, Const):
            return self.out.index(INDEX.wrap(expr.raw))
        if isinstance(expr, Var) and expr.symbol in self.indices:
            return self.indices[expr.symbol]
        return self.out.value(f"arith.index_cast {self.integer(expr, WORD)} : i{WORD} to index")

    def element(self, buffer: Buffer, index: tuple[Expr, ...]) -> tuple[str, str]:
        """The dialect that can reach an element, and the operands of its load or store."""
        name, memref = self.arrays[buffer]
        dialect, texts = "affine", [text for e in index if (text := affine_text(e, self.affine))]
        if len(texts) < len(index):
            dialect, texts = "memref", [self.index(e) for e in index]
        return dialect, f"{name}[{', '.join(texts)}] : {memref}"

    def report(self, callee: str, event: Event, text: str = "") -> None:
        """Hands an event and its operands to the host."""
        words: list[str] = []
        for operand in event_operands(event):
            width = max(WORD, native_width(operand.dtype.bits))
            value = self._bits(operand, width)
            for at in range(0, WORD * event_words(operand.dtype), WORD):
                word = self._binary("shrui", value, self.out.integer(at, width), width) if at else value
                words.append(self._resized(word, width, WORD, False))
        for word in words:
            self.out.line(f"func.call @allo.operand({word}) : (i64) -> ()")
        number = self.out.integer(len(self.shared.events), 32)
        self.shared.events.append(event)
        notes = attributes({"line": event.span.line, "text": text})
        self.out.line(f"func.call @allo.{callee}({number}){notes} : (i32) -> ()")

    def fault_if(self, failed: str, event: Event, text: str) -> None:
        with self._branch(f"scf.if {failed}"):
            self.report("fault", event, text)

    def _is_total(self, expr: Expr) -> bool:
        if expr not in self._total:
            faults = isinstance(expr, Operation) and can_fault(expr)
            strays = isinstance(expr, Load) and not surely_inside(expr.buffer, expr.index)
            self._total[expr] = not (faults or strays) and all(map(self._is_total, expr.operands))
        return self._total[expr]

    def _select(self, node: Operation, arm: Callable[[Expr], str], of_type: str) -> str:
        condition, (yes, no) = self.condition(node.args[0]), node.args[1:]
        if self._is_total(yes) and self._is_total(no):
            return self._chosen(condition, arm(yes), arm(no), of_type)
        return self._either(condition, node, arm, of_type)

    def _either(self, condition: str, node: Operation, arm: Callable[[Expr], str], of_type: str) -> str:
        """A selection that works out only the arm that it takes."""
        name, (yes, no) = self.out.fresh(), node.args[1:]
        with self._branch(f"{name} = scf.if {condition} -> ({of_type})", ""):
            self.out.line(f"scf.yield {arm(yes)} : {of_type}")
        with self._branch("} else"):
            self.out.line(f"scf.yield {arm(no)} : {of_type}")
        return name

    def _chosen(self, condition: str, yes: str, no: str, of_type: str) -> str:
        return self.out.value(f"arith.select {condition}, {yes}, {no} : {of_type}")

    def _fetched(self, expr: Var | Load | Apply) -> str:
        """The value in its `scalar_type`."""
        if isinstance(expr, Var):
            return self.scalars[expr.symbol]
        if isinstance(expr, Load):
            return self.out.value("{}.load {}".format(*self.element(expr.buffer, expr.index)))
        if expr.function not in self.shared.applied:
            self.shared.applied.append(expr.function)
        args = ", ".join([self.stored(arg) for arg in expr.args])
        signature = f"({', '.join(scalar_type(arg.dtype) for arg in expr.args)}) -> {scalar_type(expr.dtype)}"
        notes = attributes({"always_inline": self.shared.tuned and expr.function.inline})
        return self.out.value(f"func.call {self.shared.symbol(expr.function)}({args}){notes} : {signature}")

    # Floats

    def real(self, expr: Expr) -> str:
        if (value := self._known.get((expr, 0))) is None:
            value = self._known[expr, 0] = self._real(expr, self._float(expr.dtype))
        return value

    def _real(self, expr: Expr, of_type: str) -> str:
        if isinstance(expr, Const):
            return self.out.constant(literal(expr.raw, expr.dtype), of_type)
        if isinstance(expr, Var | Load | Apply):
            return self._fetched(expr)
        first, bits = expr.operands[0], expr.dtype.bits
        if isinstance(expr, Cast) and first.is_integer:
            width = max(32, joint_width(first))
            verb = "sitofp" if first.hi < 1 << width - 1 else "uitofp"
            return self.out.value(
                f"arith.{verb} {self.integer(first, width)} : {self._int(width)} to {of_type}"
            )
        if isinstance(expr, Cast):
            verb = "extf" if first.dtype.bits < bits else "truncf"
            return self.out.value(
                f"arith.{verb} {self.real(first)} : {self._float(first.dtype)} to {of_type}"
            )
        assert isinstance(expr, Operation)
        if expr.op is Op.BITCAST:
            return self.out.value(f"arith.bitcast {self._bits(first, bits)} : {self._int(bits)} to {of_type}")
        if expr.op is Op.SELECT:
            return self._select(expr, self.real, of_type)
        args = [self.real(arg) for arg in expr.args]
        if expr.op in (Op.MIN, Op.MAX):
            second_wins = self._cmpf("ogt" if expr.op is Op.MIN else "olt", args[0], args[1], of_type)
            return self._chosen(second_wins, args[1], args[0], of_type)
        if expr.op not in _ON_FLOATS:
            raise InternalError(f"{expr.op.value} of {expr.dtype} is a library kernel; lower it first")
        return self.out.value(f"{_ON_FLOATS[expr.op]} {', '.join(args)} : {of_type}")

    def _cmpf(self, predicate: str, a: str, b: str, of_type: str) -> str:
        return self.out.value(f"arith.cmpf {predicate}, {a}, {b} : {of_type}")

    def _truncated(self, node: Cast, width: int) -> str:
        """A float as an integer. The conversion itself is undefined out of range."""
        source, target = node.value.dtype, node.dtype
        assert isinstance(source, Float)
        x, of_type = self.real(node.value), self._float(source)
        verb = "fptosi" if target.hi < 1 << width - 1 else "fptoui"
        value = self.out.value(f"arith.{verb} {x} : {of_type} to {self._int(width)}")
        for predicate, edge, end in (("ole", target.lo, target.lo), ("oge", target.hi + 1, target.hi)):
            beyond = self._cmpf(predicate, x, self.real(Const(floats.encode(edge, source), source)), of_type)
            value = self._chosen(beyond, self._number(end, width), value, self._int(width))
        is_nan = self._cmpf("uno", x, x, of_type)
        return self._chosen(is_nan, self._number(0, width), value, self._int(width))

    # Integers

    def integer(self, expr: Expr, width: int) -> str:
        """The raw value modulo `2**width`."""
        expr = bare(expr)
        if isinstance(expr, Const):
            return self._number(expr.raw, width)
        if (value := self._known.get((expr, width))) is None:
            own = self._own_width(expr, width)
            if (value := self._known.get((expr, own))) is None:
                value = self._known[expr, own] = self._integer(expr, own)
            value = self._known[expr, width] = self._resized(value, own, width, expr.lo < 0)
        return value

    def _own_width(self, expr: Expr, wanted: int) -> int:
        """The width to compute at. If it is less than the one wanted, it holds the whole value."""
        if isinstance(expr, Var) and expr.symbol not in self.scalars:
            return min(wanted, WORD)
        if isinstance(expr, Var | Load | Apply):
            return native_width(expr.dtype.bits)
        if isinstance(expr, Cast) and not expr.value.is_integer:
            return max(32, native_width(expr.dtype.bits))
        if isinstance(expr, Operation):
            if expr.op in COMPARISONS or expr.op is Op.NOT:
                return 1
            if expr.op in DIVISIONS or expr.op in (Op.MIN, Op.MAX):
                return joint_width(expr, *expr.args)
            if expr.op is Op.IN_BOUNDS:
                return max(WORD, joint_width(*expr.args))
            if expr.op in (Op.SHR, Op.ABS, Op.NONZERO):
                return joint_width(expr.args[0])
            if expr.op is Op.REVERSE:
                return expr.dtype.bits
            if expr.op is Op.MUL and wanted == 32:
                # Vector units multiply narrow factors into 32 bits, and add, faster than they widen products.
                return wanted
            if expr.op in _MODULAR or expr.op is Op.NEG:
                # LLVM follows a loop's counters best through arithmetic that is as wide as they are.
                return wanted if wanted == WORD and expr.dtype == INDEX else min(wanted, width_of(expr))
        return min(wanted, width_of(expr))

    def _integer(self, expr: Expr, width: int) -> str:
        if isinstance(expr, Var) and expr.symbol not in self.scalars:
            return self.out.value(
                f"arith.index_cast {self.indices[expr.symbol]} : index to {self._int(width)}"
            )
        if isinstance(expr, Var | Load | Apply):
            return self._fetched(expr)
        first = expr.operands[0]
        if isinstance(expr, Cast) and not first.is_integer:
            return self._truncated(expr, width)
        if isinstance(expr, Cast) or (isinstance(expr, Operation) and expr.op is Op.BITCAST):
            return self._wrapped(self._bits(first, width), width, expr.dtype)
        assert isinstance(expr, Operation)
        op = expr.op
        if op in _MODULAR:
            a, b = self.integer(first, width), self.integer(expr.args[1], width)
            return self._binary(_MODULAR[op], a, b, width)
        if op is Op.SELECT:
            return self._select(expr, lambda arm: self.integer(arm, width), self._int(width))
        if op in COMPARISONS:
            return self._comparison(op, *expr.args)
        if op in DIVISIONS:
            return self._division(expr, width)
        if op in (Op.SHL, Op.SHR):
            return self._shift(expr, width)
        if op in (Op.MIN, Op.MAX):
            verb = op.value + ("si" if min(arg.lo for arg in expr.args) < 0 else "ui")
            return self._binary(verb, self.integer(first, width), self.integer(expr.args[1], width), width)
        return self._unary(expr, self.integer(first, width), width)

    def _unary(self, node: Operation, value: str, width: int) -> str:
        match node.op:
            case Op.NOT:
                return self._binary("xori", value, self._number(1, 1), 1)
            case Op.NEG:
                return self._binary("subi", self._number(0, width), value, width)
            case Op.ABS if node.args[0].lo < 0:
                return self.out.value(f"math.absi {value} : {self._int(width)}")
            case Op.REVERSE:
                return self.out.value(f"llvm.intr.bitreverse({value}) : (i{width}) -> i{width}")
            case Op.NONZERO:
                self._check_divisor(node, value, width)
            case Op.IN_BOUNDS:
                # Seen as unsigned, a negative subscript is beyond any extent.
                outside = self._cmpi("uge", value, self.integer(node.args[1], width), width)
                self.fault_if(outside, node, "out of bounds")
        return value

    def _bits(self, expr: Expr, width: int) -> str:
        if not is_native_float(expr.dtype):
            return self.integer(expr, width)
        own = expr.dtype.bits
        return self._resized(
            self.out.value(
                f"arith.bitcast {self.real(expr)} : {self._float(expr.dtype)} to {self._int(own)}"
            ),
            own,
            width,
        )

    def _resized(self, value: str, width: int, to: int, signed: bool = False) -> str:
        if to == width:
            return value
        verb = "trunci" if to < width else "extsi" if signed else "extui"
        return self.out.value(f"arith.{verb} {value} : {self._int(width)} to {self._int(to)}")

    def _wrapped(self, value: str, width: int, dtype: AlloType) -> str:
        if width <= dtype.bits:
            return value
        return self._resized(self._resized(value, width, dtype.bits), dtype.bits, width, dtype.signed)

    def _binary(self, verb: str, a: str, b: str, width: int) -> str:
        return self.out.value(f"arith.{verb} {a}, {b} : {self._int(width)}")

    def _cmpi(self, predicate: str, a: str, b: str, width: int) -> str:
        return self.out.value(f"arith.cmpi {predicate}, {a}, {b} : {self._int(width)}")

    def _comparison(self, op: Op, a: Expr, b: Expr) -> str:
        name = op.name.lower()
        if isinstance(a.dtype, Float):
            predicate = "une" if op is Op.NE else f"o{name}"
            return self._cmpf(predicate, self.real(a), self.real(b), self._float(a.dtype))
        width = joint_width(a, b)
        if INDEX in (a.dtype, b.dtype) and is_affine(a) and is_affine(b):
            width = max(width, WORD)
        sign = "" if op in (Op.EQ, Op.NE) else "s" if max(a.hi, b.hi) < 1 << width - 1 else "u"
        return self._cmpi(sign + name, self.integer(a, width), self.integer(b, width), width)

    def _shift(self, node: Operation, width: int) -> str:
        """LLVM leaves a shift by the width or more undefined."""
        source, count = node.args
        value = self.integer(source, width)
        verb = "shli" if node.op is Op.SHL else "shrsi" if source.lo < 0 else "shrui"
        if count.hi < width:
            shifted = self._binary(verb, value, self.integer(count, width), width)
        else:
            wide = max(joint_width(count), native_width(width.bit_length()))
            inside = self._cmpi("ult", self.integer(count, wide), self._number(width, wide), wide)
            amount = self._chosen(
                inside, self.integer(count, width), self._number(width - 1, width), self._int(width)
            )
            shifted = self._binary(verb, value, amount, width)
            if verb != "shrsi":
                shifted = self._chosen(inside, shifted, self._number(0, width), self._int(width))
        may_wrap = node.op is Op.SHL and (node.lo, node.hi) == (node.dtype.lo, node.dtype.hi)
        return self._wrapped(shifted, width, node.dtype) if may_wrap else shifted

    def _check_divisor(self, node: Operation, divisor: str, width: int) -> None:
        if can_fault(node):
            is_zero = self._cmpi("eq", divisor, self._number(0, width), width)
            self.fault_if(is_zero, node, "division by zero")

    def _division(self, node: Operation, width: int) -> str:
        """The width holds the result too, so a quotient never overflows."""
        dividend, divisor = node.args
        a, b = self.integer(dividend, width), self.integer(divisor, width)
        self._check_divisor(node, b, width)
        if dividend.lo >= 0 and divisor.lo >= 0:
            return self._binary("remui" if node.op is Op.MOD else "divui", a, b, width)
        if node.op is Op.DIV:
            return self._binary("divsi", a, b, width)
        of_type, zero = self._int(width), self._number(0, width)
        if node.op is Op.MOD and dividend.lo == -(1 << width - 1) and divisor.lo <= -1 <= divisor.hi:
            # The processor finds the quotient as well, and traps if that overflows.
            is_minus_one = self._cmpi("eq", b, self._number(-1, width), width)
            b = self._chosen(is_minus_one, self._number(1, width), b, of_type)
        rest = self._binary("remsi", a, b, width)
        signs_differ = self._cmpi("slt", self._binary("xori", rest, b, width), zero, width)
        rounded_up = self._binary("andi", self._cmpi("ne", rest, zero, width), signs_differ, 1)
        if node.op is Op.MOD:
            return self._chosen(rounded_up, self._binary("addi", rest, b, width), rest, of_type)
        quotient = self._binary("divsi", a, b, width)
        return self._binary("subi", quotient, self._resized(rounded_up, 1, width), width)
