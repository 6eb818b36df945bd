"""Near misses of the memory primitives, each with its whole message."""

# A kernel declares an array with an annotation alone.

import allo_like as allo
from allo_like.ir.types import Stateful, int8, int16, uint8


def stages(A: int16[4, 6], D: int16[4, 6]):
    B: int16[4, 6]
    C: int16[4, 6]
    for i, j in allo.grid(4, 6):
        B[i, j] = A[i, j] + 1
    for m, n in allo.grid(4, 6):
        C[m, n] = B[3 - m, n]
    for p, q in allo.grid(4, 6):
        D[p, q] = C[p, q]


def prefix(A: int16[8], D: int16[8]):
    T: int16[8]
    for i in range(1, 8):
        T[i] = T[i - 1] + A[i]
        D[i] = T[i]
        A[i] += A[i - 1]


def lookup(where: uint8[8], A: int8[8], B: int8[8]):
    seen: int8[8] @ Stateful = 0
    for i in range(8):
        B[i] = A[where[i]]
    for j in range(8):
        seen[j] += B[j]


def copies(A: int8[4, 4], B: int8[4, 4]):
    for i in range(4):
        for j in range(i + 1):
            B[i, j] = A[i, j]
    for m, n in allo.grid(3, 4):
        A[m + 1, n] = A[m, n]


#: The last step of each is refused.
NEAR_MISSES = {
    "partition_twice": (stages, [("partition", "B", 2, 2, 2), ("partition", "B", 1, 2, 3)]),
    "buffer_at_a_loop_that_does_not_use_it": (stages, [("buffer_at", "D", "i")]),
    "set_scope_unknown": (stages, [("set_scope", "B", "flash")]),
    "set_scope_of_registers": (stages, [("partition", "B"), ("set_scope", "B", "bram")]),
    "set_scope_with_contents": (lookup, [("set_scope", "seen", "uram")]),
    "cache_read_stale": (prefix, [("cache_read", "A", "bram")]),
    "cache_read_with_a_bad_scope": (stages, [("cache_read", "A", "flash", "i")]),
    "cache_read_padding_an_indirect_read": (lookup, [("cache_read", "A", None, None, 0)]),
    "cache_write_of_an_input": (stages, [("cache_write", "A", None, "i")]),
    "allocate_at_across_iterations": (prefix, [("allocate_at", "T", "i")]),
    "allocate_at_the_producer": (stages, [("allocate_at", "B", "i")]),
    "allocate_at_a_parameter": (stages, [("allocate_at", "A", "i")]),
    "buffer_tile_too_small": (stages, [("buffer_tile", "B", None, (1, 5))]),
    "buffer_align_too_few": (stages, [("buffer_align", "B", 4)]),
    "reused_by_while_live": (stages, [("reused_by", "B", "C")]),
    "reused_by_after_mem_unique": (stages, [("mem_unique", "C"), ("reused_by", "B", "C")]),
    "mem_unique_after_reused_by": (
        stages,
        [("cache_read", "A", None, "i"), ("reused_by", "C", "A_cache"), ("mem_unique", "A_cache")],
    ),
    "reshape_to_another_size": (stages, [("reshape", "B", (5, 5))]),
    "reshape_across_banks": (stages, [("partition", "B", 2, 2, 2), ("reshape", "B", (24,))]),
    "pack_counts_from_0": (stages, [("pack", "A", 2, 2)]),
    "pack_twice": (stages, [("pack", "A", 1, 2), ("pack", "A", 0, 2)]),
    "dma_copy_that_computes": (stages, [("dma_copy", "i")]),
    "dma_copy_of_a_gather": (lookup, [("dma_copy", "i")]),
    "dma_copy_of_a_triangle": (copies, [("dma_copy", "i")]),
    "dma_copy_onto_itself": (copies, [("dma_copy", "m")]),
}


def test_near_misses_are_refused(refusal, golden):
    messages = {}
    for name, (kernel, (*accepted, (primitive, *args))) in NEAR_MISSES.items():
        s = allo.customize(kernel)
        for step, *its_args in accepted:
            getattr(s, step)(*its_args)
        messages[name] = refusal(s, getattr(s, primitive), *args)
    golden("memory_refusals.txt", "".join(f"== {name}\n{text}\n" for name, text in messages.items()))
