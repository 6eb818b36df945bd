"""The constants of one `systolic_gemm`, which its kernels read at compile time."""

from __future__ import annotations

from dataclasses import dataclass

from allo_like.ir.build import exact
from allo_like.ir.interface import item_bytes
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType, Float, Int
from allo_like.ir.sizes import Size, most, size_expr, size_of

#: Float sums that each PE takes turns among: more than an adder and its RAM take cycles.
_FLOAT_SUMS = 8
_BUS_BYTES = 64
#: In tiles. With this many, reading A again for each panel takes little of the bus.
_WIDEST_PANEL = 4
#: A block of up to this many bits is one item of a FIFO.
_WIDEST_ITEM = 1024


def tiles(extent: int | Size, size: int) -> int | Size:
    """The last may be partial."""
    return (extent + (size - 1)) // size


def at_least(size: int | Size, floor: int) -> int | Size:
    return size_of(exact(Op.MAX, size_expr(size), floor))


@dataclass(frozen=True)
class Plan:
    M: int | Size
    N: int | Size
    K: int | Size
    rows: int
    cols: int
    dtype: AlloType
    acc: AlloType
    #: The columns that one PE serves with one multiplier.
    lanes: int
    #: Of C, and of what the epilogue needs for one of its columns.
    out: AlloType
    channel: AlloType
    has_epilogue: bool
    #: Whether A, B and C are behind AXI masters.
    off_chip: bool = False

    @property
    def width(self) -> int:
        """In PEs."""
        return self.cols // self.lanes

    @property
    def word(self) -> AlloType:
        """What a PE gets of B: one element, or `high * 2**16 + low`."""
        return self.dtype if self.lanes == 1 else Int(25)

    @property
    def turns(self) -> int:
        """The cycles that a PE has for one addition."""
        return _FLOAT_SUMS if isinstance(self.acc, Float) else 1

    @property
    def depth(self) -> int:
        """Of each FIFO: enough for the skew across the array."""
        return self.rows * (2 * self.turns - 1) + self.width + 2

    # An output-stationary array works on `taking_turns` tiles of rows at once, `down` times.

    @property
    def down(self) -> int | Size:
        if isinstance(self.M, Size):
            return tiles(self.M, self.rows * self.turns)
        return max(1, most(tiles(self.M, self.rows)) // self.turns)

    @property
    def taking_turns(self) -> int:
        return self.turns if isinstance(self.M, Size) else most(tiles(self.M, self.rows * most(self.down)))

    @property
    def across(self) -> int | Size:
        return tiles(self.N, self.cols)

    @property
    def panel(self) -> int:
        """In tiles."""
        return max(
            1, min(most(self.across), _WIDEST_PANEL, _BUS_BYTES // (self.cols * item_bytes(self.dtype)))
        )

    @property
    def run(self) -> int:
        """The elements of a row of A that are loaded in one cycle: enough to keep up with the array."""
        wanted = min(self.rows, most(self.K))
        return max(1, min(1 << (wanted - 1).bit_length(), _WIDEST_ITEM // self.dtype.bits))

    @property
    def runs_ahead(self) -> int:
        """Of each row of A. With one tile a panel, the next rows load while these still leave."""
        return most(tiles(self.K, self.run)) * self.taking_turns * (1 if self.panel > 1 else 2) + 2
