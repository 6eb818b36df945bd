"""A long function is compiled in pieces, and means what it did."""

import numpy as np
import pytest

import allo_like as allo
from allo_like.runtime.interpreted import InterpretedModule

N = allo.Dim(8, name="N")


def long_kernel(nests):
    """Its pieces share a scalar, an array, a table, a state and a size, inside a loop that may stop early."""
    body = "".join(
        f"        for i{k} in range(N):\n"
        f"            T[i{k}] = T[i{k}] * 3 + A[i{k}] + table[{k % 3}] + total\n"
        f"            total += T[i{k}] % 7 + calls\n"
        for k in range(nests)
    )
    return allo.customize(
        "def kernel(A: int32[N], at: int32, stop: int32) -> int32:\n"
        "    calls: int32 @ Stateful = 0\n"
        "    table: int32[3] = [5, 7, 11]\n"
        "    T: int32[N] = 0\n"
        "    total: int32 = 0\n"
        f"    for step in range(4):\n{body}"
        "        calls += 1\n"
        "        A[at] = total\n"
        "        if step == stop:\n"
        "            break\n"
        "    return total\n",
        global_vars={**vars(allo.ir.types), "N": N},
    )


def test_pieces_compute_what_the_whole_does():
    s = long_kernel(26)
    built, reference = s.build(), InterpretedModule(s.design)
    assert str(built).count("no_inline") == 3
    for size, stop in ((8, 9), (3, 1)):
        ours, theirs = (np.arange(size, dtype=np.int32) for _ in range(2))
        assert built(ours, 2, stop) == reference(theirs, 2, stop)
        np.testing.assert_array_equal(ours, theirs)
    with pytest.raises(allo.SimulationError, match="subscript 5 is out of bounds for an extent of 3"):
        built(ours, 5, 0)
