"""Scalar expressions. Each wraps IR that the front end's rules have typed, over sizes that are still open."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from allo_like.errors import KernelError, Span
from allo_like.frontend import arithmetic
from allo_like.frontend.conversions import convert, scalar, typed
from allo_like.frontend.values import Scalar, describe, plain
from allo_like.ir import build
from allo_like.ir import expr as ir
from allo_like.ir.ops import COMPARISONS, Op
from allo_like.ir.printer import expr_text
from allo_like.ir.scalars import AlloType, Float, IntegerType
from allo_like.ir.symbols import Symbol
from allo_like.ir.types import int32
from allo_like.ir.visit import symbols_in
from allo_like.te import dtypes
from allo_like.te.position import caller, checked_name


def _binary(op: Op, reflected: bool = False) -> Callable[[Operand, object], Expr]:
    def method(self: Operand, other: object) -> Expr:
        operands = (other, self) if reflected else (self, other)
        span = caller()
        if op is Op.DIV and all(typed(number(value, span), span).is_integer for value in operands):
            remedy = 'write `a // b` or `te.truncdiv(a, b)`, or `a.astype("float32") / b` for the fraction'
            raise KernelError("`/` of two integers is ambiguous", span, remedy=remedy)
        return operate(op, operands, span)

    return method


class Operand:
    """Whatever may stand in arithmetic."""

    # NumPy's scalars then leave `np.float32(2) * x` to us.
    __array_ufunc__ = None

    def node(self, span: Span) -> ir.Expr:
        """The value as one scalar, for a use at `span`."""
        raise NotImplementedError

    def astype(self, dtype: object) -> Expr:
        span = caller()
        return Expr(convert(self.node(span), dtypes.parse(dtype, span), span))

    __add__, __radd__ = _binary(Op.ADD), _binary(Op.ADD, True)
    __sub__, __rsub__ = _binary(Op.SUB), _binary(Op.SUB, True)
    __mul__, __rmul__ = _binary(Op.MUL), _binary(Op.MUL, True)
    __truediv__, __rtruediv__ = _binary(Op.DIV), _binary(Op.DIV, True)
    __floordiv__, __rfloordiv__ = _binary(Op.FLOORDIV), _binary(Op.FLOORDIV, True)
    __mod__, __rmod__ = _binary(Op.MOD), _binary(Op.MOD, True)
    __pow__, __rpow__ = _binary(Op.POW), _binary(Op.POW, True)
    __lshift__, __rlshift__ = _binary(Op.SHL), _binary(Op.SHL, True)
    __rshift__, __rrshift__ = _binary(Op.SHR), _binary(Op.SHR, True)
    __and__, __rand__ = _binary(Op.AND), _binary(Op.AND, True)
    __or__, __ror__ = _binary(Op.OR), _binary(Op.OR, True)
    __xor__, __rxor__ = _binary(Op.XOR), _binary(Op.XOR, True)
    __lt__, __le__, __gt__, __ge__ = _binary(Op.LT), _binary(Op.LE), _binary(Op.GT), _binary(Op.GE)
    equal = _binary(Op.EQ)

    def __neg__(self) -> Expr:
        return operate(Op.NEG, [self], caller())

    def __abs__(self) -> Expr:
        return operate(Op.ABS, [self], caller())

    def __invert__(self) -> Expr:
        span = caller()
        return Expr(typed(arithmetic.invert(self.node(span), span), span))


class Value(Operand):
    """An operand that stands for a number which Python cannot know."""

    def __eq__(self, other: object) -> Expr:  # type: ignore[override]
        return self._compared(Op.EQ, other)

    def __ne__(self, other: object) -> Expr:  # type: ignore[override]
        return self._compared(Op.NE, other)

    def _compared(self, op: Op, other: object) -> Expr:
        span = caller()
        if other is self and self.node(span).is_integer:
            # So that `assert A.shape[1] == B.shape[0]` works on one size.
            return Expr(build.TRUE if op is Op.EQ else build.FALSE)
        return operate(op, (self, other), span) if isinstance(plain(other), _NUMBERS) else NotImplemented

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        span = caller()
        node = self.node(span)
        if isinstance(node, ir.Const) and node.is_integer:
            return bool(node.raw)
        raise KernelError(
            "Python's `if`, `and`, `or`, `not`, `min`, `max` and `a < b < c` cannot take a tensor expression",
            span,
            remedy="write `te.if_then_else(c, a, b)`, `te.all(a, b)`, `te.any(a, b)`, `~c`, `te.min(a, b)` "
            "or `te.max(a, b)`",
        )

    def __getitem__(self, key: object) -> Value:
        raise KernelError("this is one number, which takes no subscript", caller())

    def __iter__(self) -> NoReturn:
        raise KernelError("this is one tensor or number, which Python cannot unpack or loop over", caller())

    def __index__(self) -> NoReturn:
        raise KernelError(
            "Python needs a number here, but a tensor expression has no value until the kernel runs",
            caller(),
            remedy="use the functions of `te` and `.astype`, a `te.reduce_axis` for a loop, "
            "and a placeholder for a table",
        )


_NUMBERS = (Operand, int, float)


class Expr(Value):
    def __init__(self, node: ir.Expr) -> None:
        self._node = node

    def node(self, span: Span) -> ir.Expr:
        return self._node

    @property
    def dtype(self) -> str | AlloType:
        return dtypes.spelt(self._node.dtype)

    def __repr__(self) -> str:
        return expr_text(self._node)


@dataclass(frozen=True, eq=False, slots=True)
class _VarSymbol(Symbol):
    owner: Var = field(kw_only=True, repr=False)


class Var(Expr):
    """A size, or a scalar argument."""

    def __init__(self, name: str, dtype: AlloType, span: Span) -> None:
        self.name, self.span = name, span
        self.symbol: Symbol = _VarSymbol(name, dtype, span, owner=self)
        super().__init__(ir.Var(self.symbol, span=span))


#: An extent or a bound.
Size = int | Expr


class Range(NamedTuple):
    min: Size
    extent: Size


class IterVar(Var):
    """The variable of a loop from `start` up to `stop`."""

    def __init__(self, name: str, start: ir.Expr, stop: ir.Expr, span: Span, reduces: bool = False) -> None:
        super().__init__(name, dtypes.common([int32, start.dtype, stop.dtype]) or int32, span)
        self.start, self.stop, self.reduces = start, stop, reduces

    @property
    def var(self) -> IterVar:
        return self

    @property
    def dom(self) -> Range:
        extent = operate(Op.SUB, (Expr(self.stop), Expr(self.start)), self.span)
        return Range(as_size(self.start), as_size(extent.node(self.span)))


def var(name: str = "tindex", dtype: object = "int32") -> Var:
    """A size that is bound later, or a scalar argument if it is listed among the arguments."""
    span = caller()
    return Var(checked_name(name, span), dtypes.parse(dtype, span), span)


def variables_in(nodes: Iterable[ir.Expr]) -> list[Var]:
    return [symbol.owner for symbol in symbols_in(*nodes) if isinstance(symbol, _VarSymbol)]


def as_size(node: ir.Expr) -> Size:
    """A bound as the user knows it: a Python integer, the very variable, or an expression."""
    if isinstance(node, ir.Const):
        return node.raw
    return variables_in([node])[0] if isinstance(node, ir.Var) else Expr(node)


def number(value: object, span: Span) -> Scalar:
    """An operand as the front end takes it. A Python number keeps its full value."""
    return value.node(span) if isinstance(value, Operand) else scalar(value, span)


def whole(value: object, what: str, span: Span) -> ir.Expr:
    node = typed(number(value, span), span)
    if not node.is_integer:
        remedy = 'use `//`, or `.astype("int32")`'
        raise KernelError(f"{what} is an integer, not {describe(number(value, span))}", span, remedy=remedy)
    return node


def matched(values: Sequence[object], span: Span) -> tuple[list[Scalar], AlloType | None]:
    """The operands in their common type, and that type."""
    numbers = [number(value, span) for value in values]
    dtype = dtypes.common([typed(value, span).dtype for value in numbers])
    return [convert(value, dtype, span) if dtype else value for value in numbers], dtype


def operate(op: Op, values: Sequence[object], span: Span) -> Expr:
    """The language's operator between operands of one type, and its exact result wrapped to that type."""
    operands, dtype = matched(values, span)
    if op in (Op.POW, Op.SHL, Op.SHR) and not isinstance(values[1], Operand):
        # The front end checks a constant count, and multiplies out a small exponent.
        operands[1] = number(values[1], span)
    result = arithmetic.apply(op, operands, span)
    exact = typed(result, span)
    keeps_kind = isinstance(dtype, Float if isinstance(exact.dtype, Float) else IntegerType)
    return Expr(convert(result, dtype, span) if dtype and keeps_kind and op not in COMPARISONS else exact)
