import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.printer import python_text
from allo_like.ir.types import index, int32
from allo_like.lowering.checks import insert_checks


def test_an_access_that_surely_strays_is_refused_through_calls():
    def put(A: int32[8], at: index):
        A[at + 1] = 0

    def top(A: int32[8]):
        for i in range(8):
            put(A, i)

    with pytest.raises(allo.KernelError, match="out of bounds") as caught:
        allo.customize(top)
    assert caught.value.witness == "(i=7) touches A[8]"


def test_only_what_cannot_be_proved_is_checked():
    def top(A: int32[8], n: int32):
        for i in range(8):
            if i > 0:
                A[i - 1] = A[i + n]

    s = allo.customize(top)
    assert "A[i - 1] = A[in_bounds(i + n, 8)]" in python_text(insert_checks(s.design))
    for target in ("llvm", "verilog"):
        with pytest.raises(allo.SimulationError, match="subscript 8 is out of bounds for an extent of 8"):
            s.build(target)(np.zeros(8, np.int32), 3)


def test_an_expression_that_is_too_deep_is_refused():
    with pytest.raises(allo.KernelError, match="more than 300 operators deep"):
        allo.customize("def f(x: int32) -> int32:\n    return " + " + ".join(["x"] * 400))
