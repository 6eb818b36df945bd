"""The parts of the cost model, held to the Verilog back end."""

from collections import namedtuple

import numpy as np
import pytest

import allo_like as allo
from allo_like.autoscheduler import balance
from allo_like.designs import catalog
from allo_like.hardware.devices import DEVICES, Area
from allo_like.hardware.operators import Costs, area_of
from allo_like.ir.ops import Op
from allo_like.ir.types import Int, float32, int8, int32
from allo_like.ir.visit import loops_in

Option = namedtuple("Option", "cycles area")


def elementwise(expression, dtype, result=None):
    source = f"def f(a: T[8], b: T[8], c: R[8]):\n    for i in range(8):\n        c[i] = {expression}\n"
    return allo.customize(source, global_vars={"T": dtype, "R": result or dtype})


def report(s, device, frequency=100):
    return s.build("verilog", configs={"device": device, "frequency": frequency}).report


@pytest.mark.parametrize("device", ["u280", "ecp5-85f"])
@pytest.mark.parametrize(
    ("expression", "dtype", "result"),
    [
        ("a[i] * b[i]", int8, int32),
        ("a[i] * b[i]", int32, int32),
        ("a[i] * b[i]", int32, Int(64)),
        ("a[i] * 10 + b[i] * 12345", Int(16), int32),
        ("a[i] * b[i] + a[i]", float32, float32),
    ],
)
def test_dsps_are_the_back_ends(expression, dtype, result, device):
    s = elementwise(expression, dtype, result)
    (store,) = loops_in(s.design.top.body)[0].body
    assert area_of([store.value], DEVICES[device].fabric).dsp == report(s, device).estimated_dsp


@pytest.mark.parametrize(("device", "frequency"), [("u280", 100), ("u280", 300), ("ecp5-85f", 100)])
@pytest.mark.parametrize("op", [Op.ADD, Op.MUL, Op.DIV])
def test_latencies_are_near_the_back_ends(op, device, frequency):
    depth, copy = (
        report(elementwise(text, float32), device, frequency).loops[0].depth
        for text in (f"a[i] {op.value} b[i]", "a[i]")
    )
    estimate = Costs(DEVICES[device].fabric, frequency).float_unit(op, float32).cycles
    assert estimate == pytest.approx(depth - copy, abs=1, rel=0.2)


@pytest.mark.parametrize("op", ["+", "*", "/"])
def test_no_unit_of_the_benchmark_clock_is_shallower_than_on_the_default_device(op):
    s = elementwise(f"a[i] {op} b[i]", float32)
    assert report(s, "u280", 300).loops[0].depth >= report(s, "ecp5-85f").loops[0].depth


def test_the_back_end_counts_triangular_nests_exactly():
    example = catalog.load("polybench.nussinov")
    hw = example.schedule().build("verilog")
    example.check(hw)
    assert hw.report.estimated_cycles == hw.cycles


def test_the_back_end_counts_the_tiles_of_a_wavefront_exactly():
    example = catalog.load("polybench.floyd_warshall")
    s = allo.customize(example.kernel)
    s.skew("i", "j")
    s.reorder("j", "i")
    s.split("i", 2)
    s.pipeline("i.outer")
    hw = s.build("verilog")
    example.check(hw)
    assert hw.report.estimated_cycles == hw.cycles


def test_each_lane_holds_only_its_own_words_of_a_table():
    table = np.arange(128, dtype=np.int32) ** 2

    def look_up(out: int32[128]):
        squares: int32[128] = table
        for i in range(128):
            out[i] += squares[i]

    s = allo.customize(look_up)
    s.vectorize("i", 4)
    hw, out = s.build("verilog"), np.zeros(128, np.int32)
    hw(out)
    assert (out == table).all()
    assert [(memory.banks, memory.words) for memory in hw.report.memories if memory.kind == "rom"] == [
        (4, 32)
    ]


def test_a_pipeline_is_balanced_and_no_stage_is_larger_than_it_needs():
    options = [[Option(work / n, Area(n, 50 * n)) for n in range(1, 60)] for work in (1000, 3000, 200)]
    assert [option.area.dsp for option in balance(options, Area(64, 10_000))] == [15, 45, 3]
    assert [option.area.dsp for option in balance(options, Area(64, 1100))] == [5, 15, 1]
    with pytest.raises(allo.BudgetError, match="the smallest budget that fits is dsp=3"):
        balance(options, Area(2, 10_000))
