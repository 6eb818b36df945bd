import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.printer import python_text
from allo_like.ir.types import int32
from allo_like.lowering.fills import lower_fills
from allo_like.runtime.interpreted import InterpretedModule


def overwritten(A: int32[4, 4]) -> int32[4, 4]:
    B: int32[4, 4] = 77
    for i, j in allo.grid(4, 4):
        B[j, i] = A[i, j]
    return B


def accumulated(A: int32[4, 4]) -> int32[4]:
    B: int32[4] = 77
    for k, j in allo.grid(4, 4):
        if A[k, j] > 3:
            B[j] += A[k, j]
    return B


def bordered(A: int32[4, 4]) -> int32[4]:
    B: int32[4] = 77
    for i in range(1, 4):
        B[i] = A[i, i]
    return B


def scattered(A: int32[4, 4]) -> int32[4]:
    B: int32[4] = 77
    for i in range(4):
        B[A[i, 0] % 4] += 1
    return B


@pytest.mark.parametrize(
    ("kernel", "remains"),
    [
        (overwritten, []),
        (accumulated, ["B_acc = B[j] if k != 0 else 77"]),
        (bordered, ["B[0] = 77"]),
        (scattered, ["B[B_i0] = 77"]),
    ],
)
def test_only_the_elements_whose_first_value_matters_are_filled(kernel, remains):
    design = allo.customize(kernel).design
    lowered = lower_fills(design)
    assert [line.strip() for line in python_text(lowered).splitlines() if "77" in line] == remains
    A = np.arange(16).reshape(4, 4)
    assert (InterpretedModule(lowered)(A) == InterpretedModule(design)(A)).all()
