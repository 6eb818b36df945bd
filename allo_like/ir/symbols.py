"""Named things. Two symbols are the same only if they are one object, whatever their names."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import TYPE_CHECKING, Literal

from allo_like.errors import Span
from allo_like.ir.intervals import Interval
from allo_like.ir.scalars import AlloType

if TYPE_CHECKING:
    from allo_like.ir.expr import Expr
    from allo_like.memory import Memory

_serials = itertools.count()

#: The greatest extent of any array, and the `shape` entry of a dimension with no stated maximum.
UNBOUNDED = 2**31 - 1

Register = Literal["", "live", "status"]


@dataclass(frozen=True, eq=False, slots=True)
class Symbol:
    """A scalar that is never assigned: a loop variable, a scalar parameter or a run-time extent."""

    name: str
    dtype: AlloType
    span: Span = field(repr=False)
    #: Holds every value that the symbol takes, if that is narrower than its type.
    bounds: Interval | None = None
    #: Orders symbols the same way in every run.
    serial: int = field(default_factory=lambda: next(_serials), init=False, repr=False)


class Extent(Symbol):
    """A `Dim`: a scalar parameter, after the function's own, with one value throughout a call of the top."""

    __slots__ = ()


class Partition(IntEnum):
    Complete = 0
    Block = 1
    Cyclic = 2


@dataclass(frozen=True, slots=True)
class Banking:
    """How one dimension (0-based) is spread over `banks` memories."""

    dim: int
    kind: Partition
    banks: int


@dataclass(frozen=True, slots=True)
class Packing:
    """`factor` neighbours along one dimension share a word, the first in the low bits."""

    #: Negative: it counts from the last dimension, so it survives when leading ones come or go.
    dim: int
    factor: int


class Lifetime(Enum):
    #: Undefined at its `Declare`. The front end writes a `Fill` or a `Store` before any read.
    LOCAL = "local"
    #: Starts as `data` and keeps its contents from call to call.
    STATEFUL = "stateful"
    #: Always `data`: a ROM.
    CONSTANT = "constant"


@dataclass(frozen=True, eq=False, slots=True)
class Buffer:
    """Storage: an array or, with the shape `()`, an assignable scalar."""

    name: str
    dtype: AlloType
    shape: tuple[int, ...]
    span: Span = field(repr=False)
    lifetime: Lifetime = Lifetime.LOCAL
    #: Raw values in row-major order, unless the lifetime is `LOCAL`.
    data: tuple[int, ...] = field(default=(), repr=False)
    #: `(dim, extent)` for each dimension whose extent is set at run time; `shape` then holds the maximum.
    #: It is an expression of `Extent`s, or for a `T[...]` parameter a symbol that the argument binds.
    dynamic: tuple[tuple[int, Expr], ...] = ()
    banking: tuple[Banking, ...] = ()
    memory: Memory | None = None
    #: For a local of a loop's body: hardware fills it this many iterations ahead of its use.
    ahead: int = 0
    packing: Packing | None = None
    #: The names of the other arrays that live in this storage.
    sharers: tuple[str, ...] = ()
    #: No other array may live in this storage.
    unique: bool = False
    #: Of an argument or a result that `reshape` has folded: Python still passes and gets one dimension.
    passed_flat: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_unbounded(self) -> bool:
        """Whether an extent has no maximum, so that only the caller knows how much storage there is."""
        return any(self.shape[dim] == UNBOUNDED for dim, _ in self.dynamic)

    def banking_of(self, dim: int) -> Banking | None:
        return next((banking for banking in self.banking if banking.dim == dim), None)

    def lanes_of(self, dim: int) -> int:
        """How many neighbours along the dimension share a word."""
        return self.packing.factor if self.packing and self.packing.dim + len(self.shape) == dim else 1


@dataclass(frozen=True, eq=False, slots=True)
class Stream(Buffer):
    """An array of FIFOs, reached only by `Put` and `Get`."""

    depth: int = 2
    #: The most items that one FIFO holds when the processes run one after another.
    capacity: int = UNBOUNDED
    #: An item as users see it: `item[block]`. A small block is one word of `dtype`.
    item: AlloType | None = None
    block: tuple[int, ...] = ()
    #: It stands for a register that the host writes or reads. Only its latest item counts.
    register: Register = ""


Parameter = Symbol | Buffer
