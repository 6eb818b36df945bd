"""Scalar types. Every value of every type is held as one Python integer, its *raw* value.

The raw value of an integer is the integer, of a fixed-point number its multiple of 2**-fracs, and of a
float or a struct its bit pattern.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from typing import Any, Literal, NoReturn, get_args

from allo_like.errors import ConfigError

#: The quantisation modes of `ap_fixed`, in the order AP_TRN, AP_TRN_ZERO, AP_RND, AP_RND_ZERO,
#: AP_RND_MIN_INF, AP_RND_INF, AP_RND_CONV.
Rounding = Literal["floor", "zero", "half_up", "half_zero", "half_down", "half_away", "even"]
#: The overflow modes of `ap_fixed`, in the order AP_WRAP, AP_SAT, AP_SAT_ZERO, AP_SAT_SYM.
Overflow = Literal["wrap", "saturate", "zero", "symmetric"]

MAX_BITS = 1 << 16


def check_modes(rounding: str, overflow: str) -> None:
    for option, given, modes in (("round", rounding, Rounding), ("overflow", overflow, Overflow)):
        if given not in get_args(modes):
            raise ConfigError(f"unknown mode {option}={given!r}", remedy=f"use one of {get_args(modes)}")


@dataclass(frozen=True)
class Annotation:
    """`T[shape] @ qualifier`, as written in a kernel. The front end checks it."""

    dtype: Any
    shape: tuple[Any, ...] = ()
    qualifiers: tuple[Any, ...] = ()

    def __matmul__(self, qualifier: object) -> Annotation:
        return Annotation(self.dtype, self.shape, (*self.qualifiers, qualifier))

    def __getitem__(self, shape: object) -> NoReturn:
        raise ConfigError("an array type has one pair of brackets", remedy="write `T[M, N]`")

    __iter__ = None


class AlloType:
    """A scalar type. `lo` and `hi` are its least and greatest raw values."""

    def __init__(self, name: str, bits: int, fracs: int, signed: bool) -> None:
        if not 1 <= bits <= MAX_BITS:
            raise ConfigError(f"a type has 1 to {MAX_BITS} bits, not {bits}")
        self.name = name
        self.bits = bits
        self.fracs = fracs
        self.signed = signed
        self.lo = -(1 << bits - 1) if signed else 0
        self.hi = self.lo + (1 << bits) - 1

    def wrap(self, raw: int) -> int:
        """The raw value with the same low bits."""
        return ((raw - self.lo) & (self.hi - self.lo)) + self.lo

    def __class_getitem__(cls, widths: object) -> NoReturn:
        listed = ", ".join(map(str, widths if isinstance(widths, tuple) else (widths,)))
        remedy = f"write `{cls.__name__}({listed})`"
        raise ConfigError(
            "square brackets hold an array's shape, and round ones a type's widths", remedy=remedy
        )

    def __getitem__(self, shape: object) -> Annotation:
        return Annotation(self, shape if isinstance(shape, tuple) else (shape,))

    def __matmul__(self, qualifier: object) -> Annotation:
        return Annotation(self) @ qualifier

    # Without this, `__getitem__` would make a type an endless sequence.
    __iter__ = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AlloType) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name


class IntegerType(AlloType):
    """`Int`, `UInt` or `Index`."""


class Int(IntegerType):
    def __init__(self, bits: int) -> None:
        super().__init__(f"int{bits}", operator.index(bits), 0, signed=True)


class UInt(IntegerType):
    def __init__(self, bits: int) -> None:
        super().__init__(f"uint{bits}", operator.index(bits), 0, signed=False)


class Index(IntegerType):
    """The type of loop variables: signed, 64 bits. Hardware keeps only the bits that can change."""

    def __init__(self) -> None:
        super().__init__("index", 64, 0, signed=True)


class FixedType(AlloType):
    """`Fixed` or `UFixed`. Its modes apply where a value is converted to it.

    With no `round`, fixed-point values are floored and floats go toward zero.
    """

    SIGNED: bool

    def __init__(
        self, bits: int, fracs: int, round: Rounding | None = None, overflow: Overflow = "wrap"
    ) -> None:
        check_modes(round or "floor", overflow)
        if abs(operator.index(fracs)) > MAX_BITS:
            raise ConfigError(f"a type has at most {MAX_BITS} fraction bits, not {fracs}")
        modes = f", round={round!r}" * bool(round) + f", overflow={overflow!r}" * (overflow != "wrap")
        name = f"{type(self).__name__}({bits}, {fracs}{modes})"
        super().__init__(name, operator.index(bits), operator.index(fracs), self.SIGNED)
        self.rounding = round
        self.overflow = overflow


class Fixed(FixedType):
    SIGNED = True


class UFixed(FixedType):
    SIGNED = False


_FLOAT_NAMES = {(16, 10): "float16", (16, 7): "bfloat16", (32, 23): "float32", (64, 52): "float64"}


class Float(AlloType):
    """An IEEE 754 binary format; `fracs` counts the stored fraction bits."""

    def __init__(self, bits: int, fracs: int) -> None:
        if (bits, fracs) not in _FLOAT_NAMES:
            known = ", ".join(f"Float{key} is {name}" for key, name in _FLOAT_NAMES.items())
            raise ConfigError(f"Float({bits}, {fracs}) is not a supported format", remedy=known)
        super().__init__(_FLOAT_NAMES[bits, fracs], bits, fracs, signed=False)
        self.exponent = bits - fracs - 1
        self.bias = (1 << self.exponent - 1) - 1
        self.sign_bit = 1 << bits - 1
        self.infinity = self.sign_bit - (1 << fracs)
        self.nan = self.infinity | 1 << fracs - 1


class Struct(AlloType):
    """Named scalar fields, packed with the first in the low bits."""

    def __init__(self, fields: Mapping[str, AlloType]) -> None:
        if not fields or not all(isinstance(field, AlloType) for field in fields.values()):
            raise ConfigError("a Struct needs one or more fields, each of a scalar type")
        self.fields = dict(fields)
        self.offsets: dict[str, int] = {}
        bits = 0
        for name, field in fields.items():
            self.offsets[name] = bits
            bits += field.bits
        super().__init__(f"Struct({self.fields})", bits, 0, signed=False)


class Lanes(UInt):
    """A small array in one word, row-major with the first element in the low bits."""

    def __init__(self, lane: AlloType, shape: tuple[int, ...]) -> None:
        super().__init__(math.prod(shape) * lane.bits)
        self.lane, self.shape, self.name = lane, shape, f"{lane}{list(shape)}"


class Axis(Struct):
    """A beat of an AXI4-Stream: `data`, and those of the side channels `user`, `last` and `keep` asked for.

    `data` is a scalar type or a small array. `user` is a width in bits. `keep` has a bit for each byte.
    """

    def __init__(
        self, data: AlloType | Annotation, user: int = 0, last: bool = False, keep: bool = False
    ) -> None:
        if isinstance(data, Annotation) and not data.qualifiers and isinstance(data.dtype, AlloType):
            if not all(isinstance(extent, Integral) and int(extent) > 0 for extent in data.shape):
                raise ConfigError("the data of an Axis has constant extents of 1 or more")
            data = Lanes(data.dtype, tuple(map(int, data.shape)))
        if not isinstance(data, AlloType) or isinstance(data, Axis):
            raise ConfigError(f"the data of an Axis is a scalar type or an array of one, not {data!r}")
        if not isinstance(user, Integral) or user < 0 or last not in (0, 1) or keep not in (0, 1):
            raise ConfigError(
                "of an Axis, `user` is a width in bits, and `last` and `keep` are True or False"
            )
        widths = {"user": int(user), "last": int(last), "keep": -(-data.bits // 8) * int(keep)}
        super().__init__({"data": data, **{name: UInt(bits) for name, bits in widths.items() if bits}})
        options = f", user={int(user)}" * bool(user) + ", last=True" * last + ", keep=True" * keep
        self.name = f"Axis({data}{options})"


BOOL = UInt(1)
INDEX = Index()


@cache
def integer(bits: int, signed: bool) -> IntegerType:
    return Int(bits) if signed else UInt(bits)


def holding(lo: int, hi: int) -> IntegerType:
    """The narrowest integer type with every value from `lo` to `hi`."""
    if lo >= 0:
        return integer(max(1, hi.bit_length()), False)
    return integer(max((~lo).bit_length(), max(hi, 0).bit_length()) + 1, True)


def raw_type(dtype: AlloType) -> IntegerType:
    """The integer type of the raw values of `dtype`."""
    return dtype if isinstance(dtype, IntegerType) else integer(dtype.bits, dtype.signed)
