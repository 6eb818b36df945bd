"""`lower_fixed` changes no raw value, and leaves only what back ends must handle."""

from fractions import Fraction

import numpy as np
import pytest

import allo_like as allo
from allo_like.errors import SimulationError
from allo_like.ir import build
from allo_like.ir.expr import Cast
from allo_like.ir.ops import COMPARISONS, Op
from allo_like.ir.scalars import BOOL, Fixed, Float, Int, IntegerType, Struct, UFixed, UInt
from allo_like.ir.types import Stateful, float16, float32, int8
from allo_like.ir.verify import verify
from allo_like.ir.visit import all_expressions, buffers_in
from allo_like.lowering.fixed import lower_fixed
from allo_like.runtime.interpreted import InterpretedModule
from tests.cpu.support import FORMATS, MODES, assert_tabulates_as_interpreter


def lowered(design):
    design = verify(lower_fixed(design), after="lower_fixed")
    for function in design.functions.values():
        nodes = list(all_expressions(function.body))
        for item in (*function.signature, *buffers_in(function.body), *nodes):
            assert isinstance(item.dtype, IntegerType | Float)
        for node in nodes:
            if isinstance(node, Cast) and node.is_integer:
                modes = (node.rounding, node.overflow)
                assert node.overflow == "wrap" if node.value.is_integer else modes == ("zero", "saturate")
    return InterpretedModule(design)


def in_every_mode(*targets):
    return lambda x: [build.cast(x, target, *modes) for target in targets for modes in MODES]


@pytest.mark.parametrize("source", [Fixed(7, 4), UFixed(6, 3), Fixed(5, -2), Int(6), Fixed(4, 9)], ids=str)
def test_casts_in_every_mode(source):
    targets = Fixed(4, 1), UFixed(3, 2), Fixed(9, 6), Int(3), UInt(1), Fixed(3, -4)
    assert_tabulates_as_interpreter(lowered, [source], in_every_mode(*targets), count=40)


@pytest.mark.parametrize("source", FORMATS, ids=str)
def test_floats_to_fixed_in_every_mode(source):
    assert_tabulates_as_interpreter(lowered, [source], in_every_mode(Fixed(8, 3), UInt(7)), count=60)


@pytest.mark.parametrize("source", [Fixed(12, 4), UFixed(14, 28), Fixed(10, -9), Fixed(12, 140)], ids=str)
def test_fixed_to_floats(source):
    assert_tabulates_as_interpreter(lowered, [source], lambda x: [build.cast(x, f) for f in FORMATS])


@pytest.mark.parametrize("types", [(Fixed(8, 5), UFixed(6, 1)), (Int(5), Fixed(6, 8))], ids=str)
def test_operators(types):
    def expressions(a, b):
        wide = Fixed(40, 16)
        divisor = build.select(
            build.operation(Op.EQ, (b, build.FALSE), BOOL),
            build.constant(Fraction(1, 256) if b.dtype.fracs == 8 else 1, b.dtype),
            b,
        )
        return [
            *(build.operation(op, (a, b), wide) for op in (Op.ADD, Op.SUB, Op.MUL, Op.MIN, Op.MAX)),
            *(build.operation(op, (a, divisor), wide) for op in (Op.DIV, Op.FLOORDIV, Op.MOD)),
            *(build.operation(op, (a, b), BOOL) for op in sorted(COMPARISONS, key=str)),
            *(build.operation(op, (b,), wide) for op in (Op.NEG, Op.ABS)),
            build.operation(Op.DIV, (a, divisor), Fixed(20, 0)),
            build.operation(Op.SELECT, (build.operation(Op.LT, (a, b), BOOL), a, b), wide),
        ]

    assert_tabulates_as_interpreter(lowered, types, expressions)


def test_structs_state_and_calls_become_integers():
    point = Struct({"x": int8, "y": Fixed(8, 4)})

    def shifted(p: point, step: Fixed(8, 4)) -> point:
        return {"x": p["x"] + 1, "y": p["y"] + step}

    def kernel(x: int8) -> (float32, float16):
        total: Fixed(8, 4) @ Stateful = 0.5
        p: point = shifted({"x": x, "y": -1.25}, total)
        total += 0.25
        return p["y"] + p["x"], total

    module = lowered(allo.customize(kernel).design)
    assert [module(3), module(-3)] == [[3.25, 0.75], [-2.5, 1.0]]


def test_print_and_faults_keep_their_words(capsys):
    def kernel(x: int8, y: int8):
        a: Fixed(8, 4) = x
        print(a >> 2)
        print(a / y)

    module = InterpretedModule(lower_fixed(allo.customize(kernel).design))
    with pytest.raises(SimulationError, match=r"(?s)division by zero.*a / y"):
        module(np.int8(-3), 0)
    assert capsys.readouterr().out == "-0.75\n"
