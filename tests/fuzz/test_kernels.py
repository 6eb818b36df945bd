"""Random kernels give the oracle's bits on every target, and their Verilog has no lint warning."""

import ast
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from tests.fuzz import harness
from tests.fuzz.harness import Case, failures
from tests.fuzz.shrinking import shrunk
from tests.fuzz.sweeping import assert_agree, drawn, kernel_cases, option


def test_the_front_end_agrees_with_the_oracle():
    assert_agree(drawn(kernel_cases, 50, seed=4), ["interpreter"])


def test_the_cpu_agrees_with_the_oracle():
    assert_agree(drawn(kernel_cases, 40, seed=1), ["cpu"])


@pytest.mark.parametrize("target", ["csim", "verilog"])
def test_compiled_simulations_agree_with_the_oracle(target):
    assert_agree(drawn(kernel_cases, 8, seed=2), [target])


@pytest.mark.system
def test_verilog_has_no_unknown_bits():
    assert_agree(drawn(kernel_cases, 60, seed=3), ["verilog"], "icarus")


@pytest.mark.sweep
def test_sweep():
    cases = drawn(kernel_cases, option("COUNT", 500), option("SEED", 0))
    assert_agree(cases, simulator=option("SIMULATOR", "verilator"))


def test_the_generator_reaches_the_language():
    sources = [case.source for case in drawn(kernel_cases, 300, seed=4)]
    assert len(set(sources)) == len(sources)
    nodes = Counter(type(node) for source in sources for node in ast.walk(ast.parse(source)))
    operators = {*ast.operator.__subclasses__(), *ast.boolop.__subclasses__()} - {ast.MatMult}
    for node in (*operators, ast.While, ast.Break, ast.Continue, ast.IfExp, ast.Invert, ast.Slice, ast.List):
        assert nodes[node] >= 3, node
    for word in (
        "Stateful",
        "bfloat16",
        "float64",
        "UFixed",
        "Int(128)",
        "symmetric",
        "helper1(",
        "bitcast",
        "Struct",
        "meta_for",
    ):
        assert any(word in source for source in sources), word


def test_the_oracle_imports_no_part_of_the_compiler():
    check = "import sys, tests.fuzz.oracle; sys.exit('allo_like' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], cwd=Path(__file__).parents[2], check=True)


def test_a_fault_is_found_in_its_batch_and_shrunk(monkeypatch):
    customize = harness.allo.customize
    monkeypatch.setattr(harness.allo, "customize", lambda text, **_: customize(text.replace(" ^ ", " | ")))
    source = """
def kernel(A: int8[4], B: int8[4]):
    for i in range(4):
        B[i] += 3
        if i > 0:
            A[i] = (A[i] ^ B[i]) + 2 * i
"""
    faulty = Case(source)
    (failure,) = failures([replace(faulty, source=source.replace("^", "&")), faulty], ["interpreter"])
    assert failure.case == faulty
    small = shrunk(failure).case.source
    assert "^" in small
    assert "if" not in small and "+" not in small
