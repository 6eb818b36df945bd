"""The simulators on compiled kernels."""

import numpy as np
import pytest

import allo_like as allo
from allo_like.designs import catalog
from allo_like.ir.types import Stateful, int16, int32, uint16

TABLE = np.random.default_rng(0).integers(-(2**15), 2**15, 300).astype(np.int16)


def lookups(at: uint16[300]) -> int32[300]:
    table: int16[300] = TABLE
    seen: int32[300] @ Stateful = 0
    found: int32[300] = 0
    for i in range(300):
        seen[i] += table[at[i]]
        found[i] = seen[i]
    return found


@pytest.mark.parametrize("simulator", ["verilator", pytest.param("icarus", marks=pytest.mark.system)])
def test_roms_state_and_faults(simulator):
    hw = allo.customize(lookups).build(target="verilog", configs={"simulator": simulator})
    at = np.arange(300, dtype=np.uint16)[::-1].copy()
    for calls in (1, 2):
        assert (hw(at) == calls * TABLE[at].astype(np.int32)).all()
    with pytest.raises(allo.SimulationError, match="subscript 300 is out of bounds for an extent of 300"):
        hw(at + 1)
    assert (hw(at) == TABLE[at]).all()
    assert hw.lint() == []


def exchange(x: int16[5000]) -> int16[5000]:
    past: int16[5000] @ Stateful = -7
    old: int16[5000] = 0
    for i in range(5000):
        old[i], past[i] = past[i], x[i]
    return old


@pytest.mark.parametrize("simulator", ["verilator", pytest.param("icarus", marks=pytest.mark.system)])
def test_every_word_of_a_long_state_has_its_first_value(simulator):
    hw = allo.customize(exchange).build(target="verilog", configs={"simulator": simulator})
    x = np.arange(5000, dtype=np.int16)
    assert (hw(x) == -7).all()
    assert (hw(x) == x).all()
    assert hw.lint() == []


@pytest.mark.system
@pytest.mark.parametrize("name", ["fir", "systolic_explicit_gemm"])
def test_both_simulators_measure_the_same(name):
    example = catalog.load(name, "small")
    reports = []
    for simulator in ("verilator", "icarus"):
        hw = example.schedule().build(target="verilog", configs={"simulator": simulator})
        for seed in (0, 1):
            example.check(hw, seed)
        reports.append(hw.report)
    assert reports[0] == reports[1]


def test_the_printed_report_has_a_row_for_each_array_of_fifos():
    report = catalog.load("systolic_explicit_gemm", (4, 4, 4)).schedule().build(target="verilog").report
    table = str(report).split("\nFIFO")[1].split("\n\n")[0]
    counts = [int(row.split()[1]) for row in table.splitlines()[1:]]
    assert len(counts) == 2
    assert sum(counts) == len(report.fifos)
