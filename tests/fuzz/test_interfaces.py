"""Random kernels and schedules keep their results behind AXI masters, however their arrays are reached."""

import pytest

from hls_backends.rtl.axi import arguments
from tests.fuzz.harness import Case, failures
from tests.fuzz.schedules import trial
from tests.fuzz.sweeping import drawn, kernel_cases, option

HARDWARE = {
    "interface": "axi",
    "simulator": "icarus",
    "read_latency": 3,
    "write_latency": 5,
    "memory_stalls": 0.2,
}


def faults(count, seed, monkeypatch):
    cases = [each.case for each in drawn(trial, count, seed)] + drawn(kernel_cases, count // 2, seed)
    for number, case in enumerate(cases):
        # These arrays are small. With no room for copies, they take the ways of large ones.
        monkeypatch.setattr(arguments, "MOST_COPIED_BYTES", 0 if number % 3 else 4096)
        yield from map(str, failures([case], ["verilog"], HARDWARE))


@pytest.mark.system
def test_a_few(monkeypatch):
    assert list(faults(12, 1, monkeypatch)) == []


@pytest.mark.system
def test_a_result_of_three_words_after_a_loop_whose_bounds_are_in_memory(monkeypatch):
    source = """def kernel(A: uint8[2], B: Int(65)[5]) -> Int(65):
    total: Int(65) = 0
    for i in range(A[0] & 3, (A[1] & 3) + 2):
        total += B[i]
    return total
"""
    monkeypatch.setattr(arguments, "MOST_COPIED_BYTES", 0)
    assert failures([Case(source, ('s.unroll("kernel:i")',))], ["verilog"], HARDWARE) == []


@pytest.mark.sweep
def test_sweep(monkeypatch):
    assert list(faults(option("COUNT", 300), option("SEED", 0), monkeypatch)) == []
