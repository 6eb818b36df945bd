"""What is left of a design once its operators are units, and the rules that a unit keeps."""

import numpy as np
import pytest

import allo_like as allo
from allo_like.frontend import elaborate
from allo_like.ir import build
from allo_like.ir.expr import Apply, Cast, Const, Load, Operation
from allo_like.ir.ops import DIVISIONS, Op
from allo_like.ir.scalars import Float
from allo_like.ir.stmt import Declare, Design, For, If, Store
from allo_like.ir.symbols import Lifetime
from allo_like.ir.types import Fixed, bfloat16, float16, float32, float64, int8, int32, uint8
from allo_like.ir.verify import verify
from allo_like.ir.visit import all_expressions, walk
from allo_like.library.arith.catalog import FLOAT_KERNELS, conversion_unit, division_unit, float_unit
from allo_like.lowering.units import apply_math, apply_units
from allo_like.runtime.interpreted import InterpretedModule


def nodes(design, kind):
    return [node for node in all_expressions(design.top.body) if isinstance(node, kind)]


def unit_names(design):
    return sorted({node.function.name for node in nodes(design, Apply)})


def test_floats_are_only_moved():
    def kernel(a: float32, b: float32, h: float16, n: int8) -> int32:
        return (min(a, -b) - abs(h)) * n if a < b else allo.exp(a + b) / 8

    design = verify(apply_units(elaborate(kernel)), after="apply_units")
    assert unit_names(design) == [
        "float16_to_float32",
        "float32_add",
        "float32_exp",
        "float32_mul",
        "float32_to_int32",
        "int8_to_float32",
    ]
    for node in nodes(design, Operation | Cast):
        if any(isinstance(part.dtype, Float) for part in (node, *node.operands)):
            assert build.is_op(node, Op.SELECT) or build.is_op(node, Op.BITCAST)


@pytest.mark.parametrize(
    ("divisor", "unit"),
    [(-0.5, "mul"), (2.0**127, "mul"), (2.0**-127, "div"), (3.0, "div"), (0.0, "div"), (np.inf, "div")],
)
def test_only_an_exact_reciprocal_replaces_a_divider(divisor, unit):
    def kernel(a: float32) -> float32:
        return a / divisor

    design = apply_units(elaborate(kernel))
    assert unit_names(design) == [f"float32_{unit}"]
    with np.errstate(all="ignore"):
        assert InterpretedModule(design)(1.25) == np.float32(1.25) / np.float32(divisor)


def test_math_leaves_other_arithmetic_alone():
    def kernel(a: float32, x: Fixed(12, 4)[1], n: int32) -> float32:
        return allo.log2(a) + allo.sqrt(a) + x[0] * x[0] + 7 // n

    design = verify(apply_math(elaborate(kernel)), after="apply_math")
    assert unit_names(design) == ["float32_log2"]
    assert InterpretedModule(design)(16.0, np.array([1.5]), 2) == 4 + 4 + 2.25 + 3


def test_dividers_follow_the_ranges_of_their_operands():
    def kernel(a: int32, b: uint8) -> int32:
        return (a & 1023) // (b + 1) + a % 10

    design = apply_units(elaborate(kernel))
    assert unit_names(design) == ["uint10_floordiv_uint9_to_uint10"]
    assert not any(node.op is Op.NONZERO for node in nodes(design, Operation))
    assert InterpretedModule(design)(-7, 9) == 1017 // 10 + 3


def test_division_by_zero_still_faults():
    def kernel(a: int32, b: int32) -> int32:
        return a % b if a else 0

    module = InterpretedModule(apply_units(elaborate(kernel)))
    assert (module(-7, 3), module(0, 0)) == (2, 0)
    with pytest.raises(allo.SimulationError, match=r"(?s)zero.*a % b"):
        module(1, 0)


@pytest.mark.parametrize("dtype", [float16, bfloat16, float32, float64], ids=str)
def test_units_are_straight_integer_code_that_cannot_fault(dtype):
    units = [
        *(float_unit(op, dtype) for op in FLOAT_KERNELS),
        *(division_unit(op, int32, int8, int32) for op in DIVISIONS),
        conversion_unit(dtype, int8),
        conversion_unit(int32, dtype),
    ]
    for unit in units:
        design = verify(Design({unit.name: unit}, unit.name), after=unit.name)
        for stmt in walk(unit.body):
            assert isinstance(stmt, Declare | Store | If | For)
            assert not isinstance(stmt, For) or isinstance(stmt.stop, Const)
        assert all(node.is_integer for node in all_expressions(unit.body))
        assert not any(map(build.can_fault, nodes(design, Operation)))
        for load in nodes(design, Load):
            assert not load.index or load.buffer.lifetime is Lifetime.CONSTANT
            assert all(0 <= e.lo <= e.hi < n for e, n in zip(load.index, load.buffer.shape, strict=True))
