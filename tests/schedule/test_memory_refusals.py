"""Near misses of the memory primitives, each with its whole message."""

# A kernel declares an array with an annotation alone.
# ruff: noqa: F821

import inspect
import re

import pytest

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


def message(kernel, steps):
    """Of the last step, without file names and line numbers."""
    s = allo.customize(kernel)
    for name, *args in steps[:-1]:
        getattr(s, name)(*args)
    before = s.design, s.script
    with pytest.raises(allo.ScheduleError) as refused:
        getattr(s, steps[-1][0])(*steps[-1][1:])
    assert (s.design, s.script) == before
    return re.sub(r"(?m)^ *--> .*\n|^[ \d]+(?=\|)", "", str(refused.value))


REFUSALS = {
    "partition_twice": (
        stages,
        [("partition", "B", 2, 2, 2), ("partition", "B", 1, 2, 3)],
        """
        dimension 2 of B is already partitioned (cyclic, 2 banks)
        |     B: int16[4, 6]
        |     ^
        help: partition each dimension one way; a partition also reaches callers and callees
        """,
    ),
    "buffer_at_a_loop_that_does_not_use_it": (
        stages,
        [("buffer_at", "D", "i")],
        """
        cannot buffer D at i: the loop does not use it
        |     for i, j in allo.grid(4, 6):
        |     ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
        help: choose a loop around its uses
        """,
    ),
    "set_scope_unknown": (
        stages,
        [("set_scope", "B", "flash")],
        """
        there is no scope 'flash'
        |     B: int16[4, 6]
        |     ^
        help: use registers, lutram, bram, uram, shared, local, global, or a Memory
        """,
    ),
    "set_scope_of_registers": (
        stages,
        [("partition", "B"), ("set_scope", "B", "bram")],
        """
        cannot put B in BRAM: each of its elements is a register
        |     B: int16[4, 6]
        |     ^
        help: a RAM needs an array that is not completely partitioned
        """,
    ),
    "set_scope_with_contents": (
        lookup,
        [("set_scope", "seen", "uram")],
        """
        cannot put seen in URAM: it has initial contents, which UltraRAM cannot hold
        |     seen: int8[8] @ Stateful = 0
        |     ^^^^
        help: use "bram"
        """,
    ),
    "cache_read_stale": (
        prefix,
        [("cache_read", "A", "bram")],
        """
        cannot cache A: the copy would go stale
        |         A[i] += A[i - 1]
        |         ^^^^^^^^^^^^^^^^
        |         A[i] += A[i - 1]
        |                 ^^^^^^^^
        witness: (i=1) writes A[1], then (i=2) reads it
        help: use cache_write, whose copy takes the writes too, or cache at a loop further in
        """,
    ),
    "cache_read_with_a_bad_scope": (
        stages,
        [("cache_read", "A", "flash", "i")],
        """
        there is no scope 'flash'
        | def stages(A: int16[4, 6], D: int16[4, 6]):
        |            ^^^^^^^^^^^^^^
        help: use registers, lutram, bram, uram, shared, local, global, or a Memory
        """,
    ),
    "cache_read_padding_an_indirect_read": (
        lookup,
        [("cache_read", "A", None, None, 0)],
        """
        cannot pad the copy of A: this read is not known to stay inside the array
        |         B[i] = A[where[i]]
        |                ^^^^^^^^^^^
        help: write the subscript and its guard with loop variables only, or leave `pad` out
        """,
    ),
    "cache_write_of_an_input": (
        stages,
        [("cache_write", "A", None, "i")],
        """
        cannot cache A at i: the loop does not write it
        |     for i, j in allo.grid(4, 6):
        |     ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
        help: use cache_read
        """,
    ),
    "allocate_at_across_iterations": (
        prefix,
        [("allocate_at", "T", "i")],
        """
        cannot allocate T at i: a value flows from one iteration to another
        |         T[i] = T[i - 1] + A[i]
        |         ^^^^^^^^^^^^^^^^^^^^^^
        |         T[i] = T[i - 1] + A[i]
        |                ^^^^^^^^
        witness: (i=1) writes T[1], then (i=2) reads it
        help: allocate at a loop further out, or keep a sliding window with reuse_at
        """,
    ),
    "allocate_at_the_producer": (
        stages,
        [("allocate_at", "B", "i")],
        """
        cannot allocate B at i: a value flows out of the loop
        |         B[i, j] = A[i, j] + 1
        |         ^^^^^^^^^^^^^^^^^^^^^
        |         C[m, n] = B[3 - m, n]
        |                   ^^^^^^^^^^^
        witness: (i=0, j=0) writes B[0, 0], then (m=3, n=0) reads it
        help: bring its other uses into the loop with compute_at, or cache a part of it instead
        """,
    ),
    "allocate_at_a_parameter": (
        stages,
        [("allocate_at", "A", "i")],
        """
        cannot move A: it is a parameter or a result
        | def stages(A: int16[4, 6], D: int16[4, 6]):
        |            ^^^^^^^^^^^^^^
        help: name a local array, or make one with cache_read or cache_write
        """,
    ),
    "buffer_tile_too_small": (
        stages,
        [("buffer_tile", "B", None, (1, 5))],
        """
        cannot tile B to [0:4, 1:6]: an access would fall outside
        |         B[i, j] = A[i, j] + 1
        |         ^^^^^^^^^^^^^^^^^^^^^
        witness: (i=0, j=0) touches B[0, 0]
        help: widen the range, or shrink the array to one iteration's part with allocate_at
        """,
    ),
    "buffer_align_too_few": (
        stages,
        [("buffer_align", "B", 4)],
        """
        B has the shape [4, 6], so it takes 2 alignments, not 1
        |     B: int16[4, 6]
        |     ^
        help: give None for a dimension that stays as it is
        """,
    ),
    "reused_by_while_live": (
        stages,
        [("reused_by", "B", "C")],
        """
        B and C cannot share storage: B is still live when C is written
        |         C[m, n] = B[3 - m, n]
        |         ^^^^^^^^^^^^^^^^^^^^^
        |         C[m, n] = B[3 - m, n]
        |                   ^^^^^^^^^^^
        witness: (m=0, n=0) writes C at place [0, 0], then (m=3, n=0) reads B there
        help: share only arrays of which one is read for the last time before the other is written
        """,
    ),
    "reused_by_after_mem_unique": (
        stages,
        [("mem_unique", "C"), ("reused_by", "B", "C")],
        """
        B and C cannot share storage: C is marked mem_unique
        |     C: int16[4, 6]
        |     ^
        help: leave C out
        """,
    ),
    "mem_unique_after_reused_by": (
        stages,
        [("cache_read", "A", None, "i"), ("reused_by", "C", "A_cache"), ("mem_unique", "A_cache")],
        """
        cannot reserve this storage: C and A_cache already share it
        |     C: int16[4, 6]
        |     ^
        help: drop either reused_by or mem_unique
        """,
    ),
    "reshape_to_another_size": (
        stages,
        [("reshape", "B", (5, 5))],
        """
        cannot reshape B to [5, 5]: that is 25 elements, and it has 24
        |     B: int16[4, 6]
        |     ^
        help: keep the product of the extents; buffer_align adds room
        """,
    ),
    "reshape_across_banks": (
        stages,
        [("partition", "B", 2, 2, 2), ("reshape", "B", (24,))],
        """
        cannot give B the shape [24]: its dimension 2 is partitioned or packed, and would be gone
        |     B: int16[4, 6]
        |     ^
        help: change the shape first, and then lay out the new dimensions
        """,
    ),
    "pack_counts_from_0": (
        stages,
        [("pack", "A", 2, 2)],
        """
        A has the shape [4, 6], so it has no axis 2
        | def stages(A: int16[4, 6], D: int16[4, 6]):
        |            ^^^^^^^^^^^^^^
        help: the axis of a pack counts from 0
        """,
    ),
    "pack_twice": (
        stages,
        [("pack", "A", 1, 2), ("pack", "A", 0, 2)],
        """
        A is already packed, 2 to a word along axis 1
        | def stages(A: int16[4, 6], D: int16[4, 6]):
        |            ^^^^^^^^^^^^^^
        help: pack an array one way; partition its other dimensions
        """,
    ),
    "dma_copy_that_computes": (
        stages,
        [("dma_copy", "i")],
        """
        the nest of i is not a DMA copy: the value is not an element of the same type, or constant padding
        |         B[i, j] = A[i, j] + 1
        |         ^^^^^^^^^^^^^^^^^^^^^
        help: write it as `dst[...] = src[...] if inside else constant`, and compute in another nest
        """,
    ),
    "dma_copy_of_a_gather": (
        lookup,
        [("dma_copy", "i")],
        """
        the nest of i is not a DMA copy: a subscript or a condition depends on data
        |         B[i] = A[where[i]]
        |                ^^^^^^^^^^^
        help: write it as `dst[...] = src[...] if inside else constant`, and compute in another nest
        """,
    ),
    "dma_copy_of_a_triangle": (
        copies,
        [("dma_copy", "i")],
        """
        the nest of i is not a DMA copy: the elements of A that it touches are not a box
        |             B[i, j] = A[i, j]
        |                       ^^^^^^^
        help: write it as `dst[...] = src[...] if inside else constant`, and compute in another nest
        """,
    ),
    "dma_copy_onto_itself": (
        copies,
        [("dma_copy", "m")],
        """
        the nest of m is not a DMA copy: the order of its iterations matters
        |         A[m + 1, n] = A[m, n]
        |         ^^^^^^^^^^^^^^^^^^^^^
        |         A[m + 1, n] = A[m, n]
        |                       ^^^^^^^
        witness: (m=0, n=0) writes A[1, 0], then (m=1, n=0) reads it
        help: copy each element once, and to another place
        """,
    ),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_refusal(case):
    kernel, steps, expected = REFUSALS[case]
    assert message(kernel, steps) == inspect.cleandoc(expected).strip()
