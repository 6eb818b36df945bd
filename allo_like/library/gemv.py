"""A matrix-vector product on packed int8, under the names that Allo's programs use."""

from allo_like.customize import Partition, Schedule
from allo_like.dsl import grid
from allo_like.ir.types import Int, int8
from allo_like.library.stock import stock_schedule_of, words
from allo_like.template import generic


@generic("L", "D", "P")
def int8xint8_mat_vec(x: "Int(8 * P)[words('D', D, P), L]", y: "int8[L]", out: "int8[D]"):
    """out = X @ y, wrapped to int8. A word of x holds P rows of X, the first in the low bits."""
    sums: int8[P]
    for d, k in grid(D // P, L, name="rows"):
        word = x[d, k]
        factor = y[k]
        for p in range(P):
            element: int8 = word[8 * p : 8 * p + 8]
            sums[p] = (sums[p] if k > 0 else 0) + element * factor
            if k == L - 1:
                out[d * P + p] = sums[p]


@stock_schedule_of(int8xint8_mat_vec)
def schedule_int8xint8_mat_vec(s: Schedule) -> Schedule:
    """P multipliers take one word of x a cycle."""
    s.partition("sums")
    s.partition("out", Partition.Cyclic, dim=1, factor=s.inst_list[-1])
    s.unroll("p")
    s.pipeline("k")
    return s
