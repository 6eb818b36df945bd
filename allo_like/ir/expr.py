"""Expressions. They have no effects, compare by structure, and may share operands.

Make them with `ir.build`, which folds as it goes.
"""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from functools import partial
from typing import TYPE_CHECKING

from allo_like.errors import GENERATED, Span
from allo_like.ir.intervals import Interval, result_interval
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType, IntegerType, Overflow, Rounding
from allo_like.ir.symbols import Buffer, Symbol

if TYPE_CHECKING:
    from allo_like.ir.stmt import Function


@dataclass(frozen=True, eq=False, slots=True)
class Expr:
    span: Span = field(default=GENERATED, kw_only=True, repr=False)
    dtype: AlloType = field(init=False)
    operands: tuple[Expr, ...] = field(init=False, repr=False)
    #: Bounds on the raw value wherever the expression is evaluated. Back ends take widths from them.
    lo: int = field(init=False, repr=False)
    hi: int = field(init=False, repr=False)
    #: Where `linear` keeps its answer.
    form: object = field(init=False, repr=False)
    #: Where `visit` keeps the buffers and symbols under the node.
    names: tuple[tuple[Buffer, ...], tuple[Symbol, ...]] | None = field(init=False, repr=False)
    #: The verifier has found the node and its operands well typed.
    verified: bool = field(init=False, repr=False)
    _key: tuple[object, ...] = field(init=False, repr=False)
    _hash: int = field(init=False, repr=False)

    def _finish(
        self, dtype: AlloType, operands: tuple[Expr, ...], detail: object, bounds: Interval | None = None
    ) -> None:
        lo, hi = dtype.lo, dtype.hi
        if bounds and bounds[0] <= hi and lo <= bounds[1]:
            lo, hi = max(lo, bounds[0]), min(hi, bounds[1])
        key = (type(self), detail, dtype.name, operands)
        assign = object.__setattr__
        assign(self, "dtype", dtype)
        assign(self, "operands", operands)
        assign(self, "lo", lo)
        assign(self, "hi", hi)
        assign(self, "form", None)
        assign(self, "names", None)
        assign(self, "verified", False)
        assign(self, "_key", key)
        assign(self, "_hash", hash(key))

    @property
    def is_integer(self) -> bool:
        return isinstance(self.dtype, IntegerType)

    def fits(self, dtype: AlloType) -> bool:
        """Whether every raw value of the expression is one of `dtype`."""
        return dtype.lo <= self.lo and self.hi <= dtype.hi

    def __reduce__(self) -> tuple[object, ...]:
        """Another process has other hashes, so it makes the node afresh."""
        made_from = (getattr(self, each.name) for each in fields(self) if each.init and not each.kw_only)
        return partial(type(self), span=self.span), tuple(made_from)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Expr) and _same(self, other))


def _same(left: Expr, right: Expr) -> bool:
    # A loop with a memo, because shared operands would make plain recursion exponential.
    pending, seen = [(left, right)], set()
    while pending:
        a, b = pending.pop()
        if a is b or (id(a), id(b)) in seen:
            continue
        if a._hash != b._hash or a._key[:3] != b._key[:3]:
            return False
        seen.add((id(a), id(b)))
        pending.extend(zip(a.operands, b.operands, strict=True))
    return True


@dataclass(frozen=True, eq=False, slots=True)
class Const(Expr):
    raw: int
    of: AlloType

    def __post_init__(self) -> None:
        self._finish(self.of, (), self.raw, (self.raw, self.raw))


@dataclass(frozen=True, eq=False, slots=True)
class Var(Expr):
    symbol: Symbol

    def __post_init__(self) -> None:
        self._finish(self.symbol.dtype, (), self.symbol, self.symbol.bounds)


@dataclass(frozen=True, eq=False, slots=True)
class Load(Expr):
    """One element. Subscripts are integers of any type, one for each dimension."""

    buffer: Buffer
    index: tuple[Expr, ...] = ()

    def __post_init__(self) -> None:
        self._finish(self.buffer.dtype, self.index, self.buffer)


@dataclass(frozen=True, eq=False, slots=True)
class Operation(Expr):
    op: Op
    args: tuple[Expr, ...]
    result: AlloType

    def __post_init__(self) -> None:
        bounds = None
        if isinstance(self.result, IntegerType) and all(arg.is_integer for arg in self.args):
            bounds = result_interval(self.op, [(arg.lo, arg.hi) for arg in self.args], self.result)
        self._finish(self.result, self.args, self.op, bounds)


@dataclass(frozen=True, eq=False, slots=True)
class Cast(Expr):
    """The same number in another type. A cast from a float never wraps, and NaN gives 0."""

    value: Expr
    to: AlloType
    rounding: Rounding = "floor"
    overflow: Overflow = "wrap"

    def __post_init__(self) -> None:
        bounds = (self.value.lo, self.value.hi) if self.keeps_value else None
        self._finish(self.to, (self.value,), (self.rounding, self.overflow), bounds)

    @property
    def keeps_value(self) -> bool:
        """Whether this only gives an integer another integer type."""
        between_integers = self.value.is_integer and isinstance(self.to, IntegerType)
        return between_integers and self.value.fits(self.to) and self.overflow != "symmetric"


@dataclass(frozen=True, eq=False, slots=True)
class Apply(Expr):
    """The one scalar result of a function of scalars that has no effects, no calls and no faults.

    Lowering writes these for the units of `library.arith`. In Verilog each is a fixed-latency module.
    """

    function: Function
    args: tuple[Expr, ...]

    def __post_init__(self) -> None:
        self._finish(self.function.results[0].dtype, self.args, self.function)
