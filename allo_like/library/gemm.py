"""`systolic_gemm`: a tiled systolic array of any shape and number type."""

from __future__ import annotations

from dataclasses import dataclass

from allo_like.errors import ConfigError
from allo_like.ir.scalars import AlloType, Float, Int, Struct
from allo_like.ir.symbols import Partition
from allo_like.ir.types import int8, int32
from allo_like.schedule.schedule import Schedule

#: Float sums that each PE takes turns among: more than an adder and its RAM take cycles.
_FLOAT_SUMS = 8


@dataclass(frozen=True)
class Plan:
    """The constants of one array. The kernels read them at compile time."""

    M: int
    N: int
    K: int
    rows: int
    cols: int
    dtype: AlloType
    acc: AlloType
    #: The columns that one PE serves with one multiplier.
    lanes: int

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


def systolic_gemm(
    M: int,
    N: int,
    K: int,
    rows: int = 16,
    cols: int = 16,
    dtype: AlloType = int8,
    acc: AlloType = int32,
    stationary: str = "output",
    dsp_packing: bool = False,
) -> Schedule:
    """The schedule of `(A, B, C)` that sets `C[M, N]` to `A[M, K] @ B[K, N]`, summed in `acc`.

    A has `rows` banks, and B and C have `cols`. With `dsp_packing`, two columns of int8 share a multiplier.
    """
    from allo_like import dataflow
    from allo_like.library import gemm_kernels

    for name, size in {"M": M, "N": N, "K": K, "rows": rows, "cols": cols}.items():
        if not hasattr(size, "__index__") or size < 1:
            raise ConfigError(f"{name} must be a positive integer, not {size!r}")
    if not all(isinstance(t, AlloType) and not isinstance(t, Struct) for t in (dtype, acc)):
        raise ConfigError(f"dtype and acc are number types such as int8, not {dtype!r} and {acc!r}")
    if stationary not in ("output", "weight"):
        raise ConfigError(f"stationary is 'output' or 'weight', not {stationary!r}")
    if dsp_packing and (dtype != int8 or cols % 2):
        raise ConfigError("dsp_packing needs dtype=int8 and an even number of columns")
    plan = Plan(int(M), int(N), int(K), int(rows), int(cols), dtype, acc, 2 if dsp_packing else 1)
    by_output = stationary == "output"
    s = dataflow.customize(
        (gemm_kernels.output_stationary if by_output else gemm_kernels.weight_stationary)(plan)
    )
    s.partition(s.A, Partition.Cyclic, dim=1 if by_output else 2, factor=rows)
    s.partition(s.B, Partition.Cyclic, dim=2, factor=cols)
    s.partition(s.C, Partition.Cyclic, dim=2, factor=cols)
    return s
