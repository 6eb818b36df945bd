"""The FIFOs through which a process uses an array in the host's memory, and the words that they carry."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from allo_like.ir.build import cast, exact, from_word, operation, to_word
from allo_like.ir.expr import Const, Expr
from allo_like.ir.interface import item_bytes
from allo_like.ir.linear import Linear, linear
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType, IntegerType, integer
from allo_like.ir.stmt import extent
from allo_like.ir.symbols import Buffer, Stream

#: No burst crosses a multiple of this many bytes.
PAGE = 4096


@dataclass(frozen=True, eq=False, slots=True)
class MemoryStream(Stream):
    """A FIFO to or from a master, which answers whatever else the design is doing."""

    #: Each put and get on it is a step of its own.
    blocking: bool = False


@dataclass(frozen=True)
class Port:
    """Each request moves up to `lanes` neighbouring elements.

    From its low bits up, a request is a byte offset, a bit for each granule that it wants, and its data.
    """

    array: Buffer
    writes: bool
    lanes: int
    #: A read is answered with the lanes, and a blocking write once memory has taken it.
    requests: MemoryStream
    replies: MemoryStream | None
    #: The process waits for each answer, and nothing is fetched ahead or kept.
    blocking: bool
    #: Whether a request mostly starts where the last one ended.
    sequential: bool
    #: The most requests in a run.
    count: int

    @property
    def chunk_bytes(self) -> int:
        return self.lanes * item_bytes(self.array.dtype)


@dataclass(frozen=True)
class Barrier:
    """After an item on `arrival`, each of `releases` gives one, once the array's writes are in memory."""

    array: Buffer
    arrival: MemoryStream
    releases: list[MemoryStream]


def granule_bytes(array: Buffer) -> int:
    """Every element's address is a multiple of this."""
    return min(item_bytes(array.dtype), 8)


def offset_bits(array: Buffer) -> int:
    """Enough for any byte's distance from the start of the array's first page."""
    return (array.size * item_bytes(array.dtype) + PAGE).bit_length()


def request_type(array: Buffer, lanes: int, writes: bool) -> AlloType:
    size = lanes * item_bytes(array.dtype)
    return integer(offset_bits(array) + size // granule_bytes(array) + 8 * size * writes, False)


def chunk_type(array: Buffer, lanes: int) -> AlloType:
    return integer(8 * lanes * item_bytes(array.dtype), False)


def position(index: Sequence[Expr], extents: Sequence[Expr]) -> Linear:
    """In row-major order."""
    total = Linear({})
    for subscript, size in zip(index, extents, strict=True):
        scaled = total * size.lo if size.lo == size.hi else linear(exact(Op.MUL, total.expr(), size))
        total = scaled + linear(subscript)
    return total


def extents_of(array: Buffer) -> list[Expr]:
    return [extent(array, dim) for dim in range(len(array.shape))]


def concatenated(parts: Sequence[Expr]) -> Expr:
    """Of unsigned integers, the first in the low bits."""
    if len(parts) == 1:
        return parts[0]
    low, high = concatenated(parts[: len(parts) // 2]), concatenated(parts[len(parts) // 2 :])
    word = integer(low.dtype.bits + high.dtype.bits, False)
    raised = operation(Op.SHL, (cast(high, word), Const(low.dtype.bits, integer(32, False))), word)
    return operation(Op.OR, (raised, low), word)


def as_stored(value: Expr) -> Expr:
    """The element's bytes in memory."""
    bits = 8 * item_bytes(value.dtype)
    if isinstance(value.dtype, IntegerType):
        return cast(value, integer(bits, False))
    return to_word(value, integer(bits, False))


def lane_of(chunk: Expr, lane: int, dtype: AlloType) -> Expr:
    return from_word(exact(Op.SHR, chunk, 8 * item_bytes(dtype) * lane), dtype)


def request(array: Buffer, first: Linear, wanted: Sequence[Expr], values: Sequence[Expr] = ()) -> Expr:
    """`first` is the position of lane 0, which may be outside the array if that lane is not wanted."""
    size = item_bytes(array.dtype)
    offset = cast((first * size).expr(), integer(offset_bits(array), False))
    mask = [cast(bit, integer(1, False)) for bit in wanted for _ in range(size // granule_bytes(array))]
    return concatenated([offset, *mask, *map(as_stored, values)])
