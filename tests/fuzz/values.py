"""The oracle's types, numbers and arrays, written from docs/language.md with no part of the compiler."""

import math
import operator
import struct
from collections import deque
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

ROUNDINGS = ("floor", "zero", "half_up", "half_down", "half_zero", "half_away", "even")
OVERFLOWS = ("wrap", "saturate", "zero", "symmetric")
#: What each call gives an input stream.
ITEMS = 12


class UndefinedError(Exception):
    """The result depends on a type that the compiler infers, which the oracle does not know."""


class StarvedError(Exception):
    """A FIFO is empty, and the kernels that come earlier have put all that they can."""


def rounded(value, mode):
    below = math.floor(value)
    rest = value - below
    if rest == 0 or mode == "floor":
        return below
    if mode == "zero":
        return below + (value < 0)
    if 2 * rest != 1:
        return below + (2 * rest > 1)
    up = {"half_up": 1, "half_down": 0, "half_zero": value < 0, "half_away": value > 0, "even": below % 2}
    return below + up[mode]


class Type:
    def __getitem__(self, shape):
        return Shaped(self, shape if isinstance(shape, tuple) else (shape,))


@dataclass(frozen=True)
class Shaped:
    type: Type
    shape: tuple

    def __str__(self):
        return f"{self.type}[{', '.join(map(str, self.shape))}]" if self.shape else str(self.type)


@dataclass(frozen=True)
class Streamed(Shaped):
    """A stream, or an array of them."""

    def __class_getitem__(cls, key):
        return cls(key[0] if isinstance(key, tuple) else key, (ITEMS,))

    def __getitem__(self, count):
        return self

    def __str__(self):
        return f"Stream[{self.type}]"


def shaped(annotation):
    return annotation if isinstance(annotation, Shaped) else Shaped(annotation, ())


@dataclass(frozen=True)
class Exact(Type):
    """An integer type if `kind` is "int", and a fixed-point type if it is "fixed"."""

    kind: str
    signed: bool
    bits: int
    fracs: int = 0
    round: str | None = None
    overflow: str = "wrap"

    def __str__(self):
        prefix = "" if self.signed else "U"
        if self.kind == "int":
            return f"{prefix}Int({self.bits})"
        modes = f', round="{self.round}"' * bool(self.round)
        modes += f', overflow="{self.overflow}"' * (self.overflow != "wrap")
        return f"{prefix}Fixed({self.bits}, {self.fracs}{modes})"

    @property
    def limits(self):
        half = 1 << self.bits - 1
        return (-half, half - 1) if self.signed else (0, 2 * half - 1)

    def from_raw(self, raw):
        """The number with the low bits of `raw`."""
        raw %= 1 << self.bits
        raw -= (raw > self.limits[1]) << self.bits
        return Number(raw if self.kind == "int" else raw / Fraction(2) ** self.fracs, self.kind, self)

    def to_raw(self, value):
        return value if self.kind == "int" else int(value * Fraction(2) ** self.fracs)

    def convert(self, number, round=None, overflow=None):
        value, round, overflow = number.value, round or self.round, overflow or self.overflow
        lo, hi = self.limits
        if isinstance(value, float):
            round, overflow = round or "zero", "saturate" if overflow == "wrap" else overflow
        if isinstance(value, float) and not math.isfinite(value):
            raw = 0 if math.isnan(value) else hi + 1 if value > 0 else lo - 1
        elif isinstance(value, int) and not self.fracs:
            raw = value
        else:
            raw = rounded(Fraction(value) * Fraction(2) ** self.fracs, round or "floor")
        if overflow == "zero":
            raw *= lo <= raw <= hi
        elif overflow != "wrap":
            raw = max(-hi if overflow == "symmetric" and self.signed else lo, min(hi, raw))
        return self.from_raw(raw)


@dataclass(frozen=True)
class Format(Type):
    """A float type, which is also the kind of its numbers."""

    name: str
    bits: int
    fracs: int

    def __str__(self):
        return self.name

    @property
    def kind(self):
        return self

    def from_raw(self, raw):
        code, padding = self._layout
        (value,) = struct.unpack(code, (raw % 2**self.bits << padding).to_bytes(struct.calcsize(code)))
        return Number(value, self, self)

    def to_raw(self, value):
        """Every NaN has the same bits."""
        code, padding = self._layout
        return int.from_bytes(struct.pack(code, value if value == value else math.nan)) >> padding

    @property
    def _layout(self):
        return {10: (">e", 0), 7: (">f", 16), 23: (">f", 0), 52: (">d", 0)}[self.fracs]

    def convert(self, number, round=None, overflow=None):
        value = number.value
        if value == 0 or (isinstance(value, float) and not math.isfinite(value)):
            return Number(float(value), self, self)
        size, bias = abs(Fraction(value)), 2 ** (self.bits - self.fracs - 2) - 1
        exponent = size.numerator.bit_length() - size.denominator.bit_length()
        unit = Fraction(2) ** (max(exponent, 1 - bias) - self.fracs)
        size = rounded(size / unit, "even") * unit
        nearest = float(size) if size < 2 ** (bias + 1) else math.inf
        return Number(-nearest if value < 0 else nearest, self, self)


def signed(bits):
    return Exact("int", True, bits)


def unsigned(bits):
    return Exact("int", False, bits)


FORMATS = (
    Format("float16", 16, 10),
    Format("bfloat16", 16, 7),
    Format("float32", 32, 23),
    Format("float64", 64, 52),
)


def alike(a, b, comparing=False):
    """The kind that two operands meet in, and their values in it."""
    formats = [n.kind for n in (a, b) if isinstance(n.kind, Format)]
    if formats:
        widest = max(formats, key=lambda format: format.bits)
        return widest, widest.convert(a).value, widest.convert(b).value
    kinds = {a.kind, b.kind}
    if comparing or kinds == {"int"}:
        return "int", a.value, b.value
    if "fixed" not in kinds:
        raise UndefinedError("a float constant takes the format of its destination")
    return "fixed", _beside(a, b), _beside(b, a)


def _beside(number, fixed):
    if number.kind != "constant":
        return Fraction(number.value)
    mantissa, exponent = math.frexp(number.value)
    bits = 24 if (mantissa * 2**24).is_integer() else max(24, fixed.declared.bits)
    return rounded(Fraction(mantissa) * 2**bits, "even") * Fraction(2) ** (exponent - bits)


def arithmetic(function):
    def method(a, b):
        if isinstance(b, Array):
            return Array(None, np.frompyfunc(lambda item: method(a, item), 1, 1)(b.items))
        kind, x, y = alike(a, b)
        if not isinstance(kind, Format):
            value = function(x, y)
            return Number(value, "int" if isinstance(value, int) else kind)
        # A double has over twice the precision of each narrower format, so it may round first.
        return kind.convert(Number(float(function(np.float64(x), np.float64(y))), kind))

    return method


def comparison(function):
    return lambda a, b: truth(function(*alike(a, b, comparing=True)[1:]))


def truth(condition):
    return unsigned(1).from_raw(int(bool(condition)))


@dataclass(eq=False)
class Number:
    value: int | Fraction | float
    #: "int", "fixed", a `Format`, or "constant" for a float literal.
    kind: object
    #: The type that it was stored in or cast to.
    type: Type | None = None
    is_literal: bool = False
    #: The array and the index that it was read from, so that its bits can be assigned.
    home: tuple | None = None

    __add__, __sub__, __mul__ = map(arithmetic, (operator.add, operator.sub, operator.mul))
    __floordiv__, __mod__ = map(arithmetic, (operator.floordiv, operator.mod))
    __and__, __or__, __xor__ = map(arithmetic, (operator.and_, operator.or_, operator.xor))
    __lt__, __le__, __eq__ = map(comparison, (operator.lt, operator.le, operator.eq))
    __gt__, __ge__, __ne__ = map(comparison, (operator.gt, operator.ge, operator.ne))

    @property
    def declared(self):
        if self.type is None:
            raise UndefinedError("the width of an expression")
        return self.type

    @property
    def raw(self):
        return self.declared.to_raw(self.value)

    @property
    def pattern(self):
        return self.raw % 2**self.declared.bits

    def __bool__(self):
        return self.value != 0

    def __index__(self):
        return operator.index(self.value)

    def __neg__(self):
        return Number(-self.value, self.kind, is_literal=self.is_literal)

    def __abs__(self):
        return Number(abs(self.value), self.kind)

    def __invert__(self):
        return self.declared.from_raw(~self.raw)

    def __pow__(self, count):
        return Number(self.value**count.value, self.kind)

    def __truediv__(self, divisor):
        kind, x, y = alike(self, divisor)
        if isinstance(kind, Format):
            return arithmetic(operator.truediv)(self, divisor)
        if kind == "int":
            return Number(math.trunc(Fraction(x, y)), kind)
        a = self.declared
        if divisor.is_literal and divisor.kind == "int":
            fracs = a.fracs + 32
        else:
            b = divisor.declared
            fracs = max(0, a.bits - b.fracs if a.kind == "int" else a.fracs + b.bits - b.fracs)
        return Number(math.trunc(x / y * Fraction(2) ** fracs) / Fraction(2) ** fracs, kind)

    def __lshift__(self, count):
        if self.kind == "int" and count.is_literal:
            return Number(self.value << count.value, "int")
        word = self.declared
        if self.kind == "int":
            word = replace(word, bits=max(64, word.bits))
        return untyped(word.from_raw(self.raw << count.value if 0 <= count.value < word.bits else 0))

    def __rshift__(self, count):
        raw = self.value if self.kind == "int" else self.raw
        raw = raw >> count.value if 0 <= count.value < raw.bit_length() else -(raw < 0)
        return Number(raw, "int") if self.kind == "int" else self.declared.from_raw(raw)

    def _field(self, key):
        """The first bit and the width. What starts below bit 0 lies outside."""
        start, width = (key.start, (key.stop - key.start).value) if isinstance(key, slice) else (key, 1)
        bits = self.declared.bits
        first = start.value % bits if start.is_literal else start.value
        return first if 0 <= first < bits else bits, width

    def __getitem__(self, key):
        start, width = self._field(key)
        return unsigned(width).from_raw(self.pattern >> start)

    def __setitem__(self, key, number):
        (start, width), (array, index) = self._field(key), self.home
        kept = array[index].pattern & ~((1 << width) - 1 << start)
        pattern = kept | unsigned(width).convert(number).value << start
        array.items[index] = self.type.convert(self.type.from_raw(pattern))

    def reverse(self):
        bits = self.declared.bits
        return self.type.from_raw(sum((self.pattern >> n & 1) << bits - 1 - n for n in range(bits)))

    def bitcast(self, type=None):
        if type is None and self.kind == "int":
            type = {format.bits: format for format in FORMATS if format.name != "bfloat16"}[
                self.declared.bits
            ]
        return (type or unsigned(self.declared.bits)).from_raw(self.pattern)


def untyped(number):
    return Number(number.value, number.kind)


def elementwise(function):
    def method(array, other):
        if isinstance(other, Array):
            return Array(None, np.frompyfunc(function, 2, 1)(array.items, other.items))
        return Array(None, np.frompyfunc(lambda item: function(item, other), 1, 1)(array.items))

    return method


@dataclass(eq=False)
class Array:
    """Numbers of one type. A scalar variable is an array with no dimensions."""

    type: Type | None
    items: np.ndarray

    __add__, __sub__, __mul__ = map(elementwise, (operator.add, operator.sub, operator.mul))

    @classmethod
    def of_raws(cls, annotation, raws):
        items = np.fromiter(map(annotation.type.from_raw, raws), object).reshape(annotation.shape)
        return cls(annotation.type, items)

    def raws(self):
        return [item.raw for item in self.items.flat]

    def _index(self, key):
        parts = key if isinstance(key, tuple) else (key,)
        if any(isinstance(part, Number) and part.value < 0 and not part.is_literal for part in parts):
            raise IndexError(key)
        return tuple(operator.index(part) if isinstance(part, Number) else part for part in parts)

    def __getitem__(self, key):
        index = self._index(key)
        part = self.items[index]
        if isinstance(part, np.ndarray):
            return Array(self.type, part)
        return Number(part.value, part.kind, part.type, home=(self, index))

    def __setitem__(self, key, value):
        part = self.items[(*self._index(key), ...)]
        if isinstance(value, list):
            for position, item in enumerate(value):
                Array(self.type, part)[position] = item
        elif isinstance(value, Array):
            part[...] = np.frompyfunc(self.type.convert, 1, 1)(value.items)
        else:
            part.fill(self.type.convert(value))


class Queue:
    """A FIFO with no bound. A subscript gives one of an array of them."""

    def __init__(self, type, raws=()):
        self.type, self.items, self.parts = type, deque(map(type.from_raw, raws)), {}

    def raws(self):
        return [item.raw for item in self.items] + [raw for p in self.parts.values() for raw in p.raws()]

    def __getitem__(self, key):
        return self if isinstance(key, tuple) else self.parts.setdefault(key.value, Queue(self.type))

    def put(self, number):
        self.items.append(self.type.convert(number))

    def get(self):
        if not self.items:
            raise StarvedError
        return self.items.popleft()
