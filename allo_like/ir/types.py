"""The types that kernels are annotated with."""

from dataclasses import dataclass

from allo_like.ir.scalars import (
    BOOL,
    INDEX,
    AlloType,
    Axis,
    Fixed,
    FixedType,
    Float,
    Index,
    Int,
    Overflow,
    Rounding,
    Struct,
    UFixed,
    UInt,
    check_modes,
)

__all__ = [
    "AlloType", "Axis", "ConstExpr", "Fixed", "Float", "Index", "Int", "Live", "Stateful", "Status", "Stream",
    "Struct", "UFixed", "UInt", "bfloat16", "bool", "float16", "float32", "float64", "index",
    "int1", "int2", "int3", "int4", "int5", "int6", "int7", "int8", "int9", "int10", "int11", "int12",
    "int13", "int14", "int15", "int16", "int32", "int64", "int128", "int256", "int512",
    "uint1", "uint2", "uint3", "uint4", "uint5", "uint6", "uint7", "uint8", "uint9", "uint10", "uint11",
    "uint12", "uint13", "uint14", "uint15", "uint16", "uint32", "uint64", "uint128", "uint256", "uint512",
]  # fmt: skip


class Stateful:
    """`x: T @ Stateful = c` declares a local that keeps its value from call to call."""


@dataclass(frozen=True)
class ConstExpr:
    """`x: ConstExpr[T] = e` names the value that Python gives `e` at compile time."""

    of: object

    def __class_getitem__(cls, of: object) -> "ConstExpr":
        return cls(of)


@dataclass(frozen=True)
class Stream:
    """`Stream[T, depth]` is a FIFO of scalars or of blocks, and `Stream[T, depth][P, Q]` an array of them."""

    #: What stands in the first brackets. The front end checks it.
    arguments: tuple[object, ...]
    shape: tuple[object, ...] = ()

    def __class_getitem__(cls, arguments: object) -> "Stream":
        return cls(arguments if isinstance(arguments, tuple) else (arguments,))

    def __getitem__(self, shape: object) -> "Stream":
        return type(self)(self.arguments, self.shape + (shape if isinstance(shape, tuple) else (shape,)))

    # Without this, `__getitem__` would make the type an endless sequence.
    __iter__ = None


class Live(Stream):
    """`k: Live[T]` is a parameter that the host may write at any time. `k.swap()` takes its latest value."""


class Status(Stream):
    """`n: Status[T]` is a parameter that the host may read at any time. `n.put(v)` sets it."""


def cast_modes(
    source: AlloType, target: AlloType, rounding: Rounding | None = None, overflow: Overflow | None = None
) -> tuple[Rounding, Overflow]:
    """The modes of a conversion: those given, else the target's own, else the language's defaults."""
    if isinstance(target, FixedType):
        rounding, overflow = rounding or target.rounding, overflow or target.overflow
    from_float = isinstance(source, Float)
    rounding, overflow = rounding or ("zero" if from_float else "floor"), overflow or "wrap"
    check_modes(rounding, overflow)
    return rounding, "saturate" if from_float and overflow == "wrap" else overflow


int1, int2, int3, int4, int5, int6, int7, int8 = map(Int, range(1, 9))
int9, int10, int11, int12, int13, int14, int15, int16 = map(Int, range(9, 17))
int32, int64, int128, int256, int512 = map(Int, (32, 64, 128, 256, 512))

uint1, uint2, uint3, uint4, uint5, uint6, uint7, uint8 = map(UInt, range(1, 9))
uint9, uint10, uint11, uint12, uint13, uint14, uint15, uint16 = map(UInt, range(9, 17))
uint32, uint64, uint128, uint256, uint512 = map(UInt, (32, 64, 128, 256, 512))

bool = BOOL
index = INDEX

float16 = Float(16, 10)
bfloat16 = Float(16, 7)
float32 = Float(32, 23)
float64 = Float(64, 52)
