"""Random kernels and schedules keep their results behind AXI pins, however their arrays are reached."""

from dataclasses import replace
from random import Random
from unittest.mock import patch

import pytest

from allo_like.analysis.effects import Effects
from hls_backends.rtl.axi import arguments
from tests.fuzz.harness import Case, failures, random_hardware, scheduled
from tests.fuzz.schedules import region_trial, trial
from tests.fuzz.sweeping import drawn, kernel_cases, option
from tests.fuzz.values import Streamed


def interface_case(random):
    """A kernel, a schedule or a region. Some of its arrays have other pins than a master of their own."""
    draw = random.random()
    if draw < 0.25:
        return region_trial(random, has_ports=True, is_endless=draw < 0.1).case
    case = kernel_cases(random) if draw < 0.5 else trial(random).case
    kinds = ['"m_axi", "shared"'] * 3 + ['"m_axi", width=256', '"s_axilite"', '"ap_memory"']
    steps, design = [], scheduled([case]).design
    written = {buffer.name for buffer in Effects(design).of_function(design.top_name)[1]}
    for name, param in case.oracle.params.items():
        if param.shape and not isinstance(param, Streamed) and random.random() < 0.4:
            streams = ['"axis"', '"ap_fifo"'] * (name not in written)
            steps.append(f's.interface("kernel:{name}", {random.choice(kinds + streams)})')
    return replace(case, steps=(*case.steps, *steps))


def faults(cases, simulator="icarus"):
    for case in cases:
        random = Random(case.seed)
        hardware = random_hardware(random) | {
            "interface": "axi",
            "simulator": simulator,
            "read_latency": random.choice((1, 3, 9)),
            "write_latency": random.choice((1, 5)),
            "memory_stalls": random.choice((0, 0.2, 0.6)),
        }
        # These arrays are small. With no room for copies, they take the ways of large ones.
        with patch.object(arguments, "MOST_COPIED_BYTES", random.choice((0, 0, 4096))):
            yield from failures([case], ["verilog"], hardware)


def assert_agree(cases, simulator="icarus"):
    found = [str(failure) for failure in faults(cases, simulator)]
    assert not found, f"{len(found)} failures in {len(cases)} cases; the first on {found[0]}"


@pytest.mark.system
def test_a_few():
    assert_agree(drawn(interface_case, 16, seed=1))


@pytest.mark.system
def test_a_result_of_three_words_after_a_loop_whose_bounds_are_in_memory(monkeypatch):
    source = """def kernel(A: uint8[2], B: Int(65)[5]) -> Int(65):
    total: Int(65) = 0
    for i in range(A[0] & 3, (A[1] & 3) + 2):
        total += B[i]
    return total
"""
    monkeypatch.setattr(arguments, "MOST_COPIED_BYTES", 0)
    hardware = {"interface": "axi", "simulator": "icarus", "read_latency": 3, "memory_stalls": 0.2}
    assert failures([Case(source, ('s.unroll("kernel:i")',))], ["verilog"], hardware) == []


@pytest.mark.sweep
def test_sweep():
    assert_agree(
        drawn(interface_case, option("COUNT", 300), option("SEED", 0)), option("SIMULATOR", "icarus")
    )
