"""Matrix products on an Mt by Nt output-stationary array, under the names that Allo's programs schedule."""

from allo_like.customize import Schedule
from allo_like.dsl import grid, reduction
from allo_like.ir.types import Int, Struct, UInt, index, int8, uint8, uint16
from allo_like.library.stock import stock_schedule_of, tiles, words
from allo_like.template import generic, meta_else, meta_for, meta_if

#: Two columns of B as one factor, far enough apart that their products with a byte do not meet.
_PAIR = Struct({"low": uint8, "gap": uint8, "high": uint8})


@generic("TyA", "TyB", "TyC", "K", "Mt", "Nt")
def PE_kernel(
    A_in: "TyA[K]", B_in: "TyB[K]", A_out: "TyA[K]", B_out: "TyB[K]", C: "TyC[Mt, Nt]", i: index, j: index
):
    """Hands both operands on, and leaves the sum of their products in C[i, j]."""
    total: TyC = 0
    for k in reduction(K, name="reduction"):
        a: TyA = A_in[k]
        b: TyB = B_in[k]
        A_out[k] = a
        B_out[k] = b
        with meta_if(TyB is _PAIR):
            # Each sum wraps to a byte, where signed and unsigned products agree.
            both = a[0:8] * b.bitcast()
            total[0:8] = total[0:8] + both[0:8]
            total[8:16] = total[8:16] + both[16:24]
        with meta_else():
            total += a * b
    C[i, j] = total


@generic("TyA", "TyB", "TyC", "K", "Mt", "Nt")
def systolic_tile(A: "TyA[Mt, K]", B: "TyB[K, Nt]", C: "TyC[Mt, Nt]"):
    """C = A @ B, with one PE for each element of C."""
    A_fifo: TyA[Mt, Nt + 1, K]
    B_fifo: TyB[Nt, Mt + 1, K]
    A_drain: TyA[Mt]
    B_drain: TyB[Nt]
    for k in range(K, name="data_load"):
        for m in range(Mt):
            A_fifo[m, 0, k] = A[m, k]
        for n in range(Nt):
            B_fifo[n, 0, k] = B[k, n]
    for i, j in grid(Mt, Nt, name="PE"):
        PE_kernel[TyA, TyB, TyC, K, Mt, Nt](
            A_fifo[i, j], B_fifo[j, i], A_fifo[i, j + 1], B_fifo[j, i + 1], C, i, j
        )
    for k in range(K, name="data_drain"):
        for m in range(Mt):
            A_drain[m] = A_fifo[m, Nt, k]
        for n in range(Nt):
            B_drain[n] = B_fifo[n, Mt, k]


@generic("TyA", "TyB", "TyC", "M", "K", "N", "Mt", "Nt")
def systolic(A: "TyA[M, K]", B: "TyB[K, N]", C: "TyC[M, N]"):
    """C = A @ B, a tile at a time. Edge tiles are padded with zeros."""
    local_A: TyA[Mt, K]
    local_B: TyB[K, Nt]
    local_C: TyC[Mt, Nt]
    for mi, ni in grid(tiles(M, Mt), tiles(N, Nt), name="outer_tile"):
        if ni == 0:
            for ak, ai in grid(K, Mt, name="load_A_tile"):
                local_A[ai, ak] = A[mi * Mt + ai, ak] if mi * Mt + ai < M else 0
        for bk, bj in grid(K, Nt, name="load_B_tile"):
            local_B[bk, bj] = B[bk, ni * Nt + bj] if ni * Nt + bj < N else 0
        systolic_tile[TyA, TyB, TyC, K, Mt, Nt](local_A, local_B, local_C)
        for sj, si in grid(Nt, Mt, name="store_C_tile"):
            if mi * Mt + si < M and ni * Nt + sj < N:
                C[mi * Mt + si, ni * Nt + sj] = local_C[si, sj]


@generic("TyA", "TyB", "TyC", "M", "K", "N", "Mt", "Nt", "P")
def packed_systolic(
    A: "Int(TyA.bits * P)[words('M', M, P), K]",
    B: "Int(TyB.bits * P)[K, words('N', N, P)]",
    C: "Int(TyC.bits * P)[M // P, N]",
):
    """`systolic` on words of P elements, the first in the low bits."""
    local_A: TyA[Mt, K]
    local_B: TyB[K, Nt]
    local_C: TyC[Mt, Nt]
    for mi, ni in grid(tiles(M, Mt), tiles(N, Nt), name="outer_tile"):
        if ni == 0:
            for ak, ai in grid(K, words("Mt", Mt, P), name="load_A_tile"):
                a = A[mi * (Mt // P) + ai, ak] if mi * (Mt // P) + ai < M // P else 0
                with meta_for(P) as p:
                    local_A[ai * P + p, ak] = a[p * TyA.bits : (p + 1) * TyA.bits].bitcast(TyA)
        for bk, bj in grid(K, words("Nt", Nt, P), name="load_B_tile"):
            b = B[bk, ni * (Nt // P) + bj] if ni * (Nt // P) + bj < N // P else 0
            with meta_for(P) as p:
                local_B[bk, bj * P + p] = b[p * TyB.bits : (p + 1) * TyB.bits].bitcast(TyB)
        systolic_tile[TyA, TyB, TyC, K, Mt, Nt](local_A, local_B, local_C)
        for sj, si in grid(Nt, Mt // P, name="store_C_tile"):
            c: Int(TyC.bits * P) = 0
            with meta_for(P) as p:
                c[p * TyC.bits : (p + 1) * TyC.bits] = local_C[si * P + p, sj].bitcast(UInt(TyC.bits))
            if mi * (Mt // P) + si < M // P and ni * Nt + sj < N:
                C[mi * (Mt // P) + si, ni * Nt + sj] = c


@generic("M", "K", "N", "Mt", "Nt", "P")
def packed_int8xint8_systolic(
    A: "Int(8 * P)[words('M', M, P), K]", B: "Int(8 * P)[K, words('N', N, P)]", C: "Int(8 * P)[M // P, N]"
):
    """`packed_systolic` for int8 throughout. Two columns share a PE and its multiplier, so P is even."""
    local_A: int8[Mt, K]
    local_B: _PAIR[K, words("Nt", Nt, 2)]
    local_C: uint16[Mt, Nt // 2]
    for mi, ni in grid(tiles(M, Mt), tiles(N, Nt), name="outer_tile"):
        if ni == 0:
            for ak, ai in grid(K, words("Mt", Mt, P), name="load_A_tile"):
                a = A[mi * (Mt // P) + ai, ak] if mi * (Mt // P) + ai < M // P else 0
                with meta_for(P) as p:
                    local_A[ai * P + p, ak] = a[8 * p : 8 * p + 8]
        for bk, bj in grid(K, words("Nt", Nt, P), name="load_B_tile"):
            b = B[bk, ni * (Nt // P) + bj] if ni * (Nt // P) + bj < N // P else 0
            with meta_for(words("P", P, 2)) as p:
                pair = b[16 * p : 16 * p + 16]
                local_B[bk, bj * (P // 2) + p] = {"low": pair[0:8], "gap": 0, "high": pair[8:16]}
        systolic_tile[int8, _PAIR, uint16, K, Mt, Nt // 2](local_A, local_B, local_C)
        for sj, si in grid(Nt, Mt // P, name="store_C_tile"):
            c: Int(8 * P) = 0
            with meta_for(P) as p:
                sums = local_C[si * P + p, sj // 2]
                c[8 * p : 8 * p + 8] = sums[8:16] if sj % 2 else sums[0:8]
            if mi * (Mt // P) + si < M // P and ni * Nt + sj < N:
                C[mi * (Mt // P) + si, ni * Nt + sj] = c


def _make_array(s: Schedule) -> None:
    rows, columns = s.design.functions["systolic_tile"].params[-1].shape
    s.partition("systolic_tile:A", dim=1)
    s.partition("systolic_tile:B", dim=2)
    s.partition("systolic_tile:C")
    s.pipeline("PE_kernel:k")
    pes = s.unfold("systolic_tile:PE", [0, 1])
    # One feeder and one drain serve all the lanes, so the FIFOs absorb the skew between them.
    s.to("systolic_tile:A_fifo", pes, axis=1, depth=rows + 1)
    s.to("systolic_tile:B_fifo", pes, axis=0, depth=columns + 1)


@stock_schedule_of(systolic_tile)
def schedule_systolic_tile(s: Schedule) -> Schedule:
    """Makes the band `PE` an array of processes, linked by FIFOs."""
    _make_array(s)
    return s


@stock_schedule_of(systolic, packed_systolic, packed_int8xint8_systolic)
def schedule_systolic(s: Schedule) -> Schedule:
    """The same for a tiled product, whose copies then move one word a cycle."""
    for loop in ("ai", "bj", "si"):
        s.pipeline(loop)
    _make_array(s)
    return s
