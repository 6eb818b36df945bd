"""Random kernels and schedules keep their results behind AXI masters, however their arrays are reached."""

import pytest

from hls_backends.rtl.axi import arguments
from tests.fuzz.harness import failures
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


@pytest.mark.sweep
def test_sweep(monkeypatch):
    assert list(faults(option("COUNT", 300), option("SEED", 0), monkeypatch)) == []
