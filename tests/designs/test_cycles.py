"""The throughput that the schedules are meant to reach, counted under Verilator."""

import pytest

from allo_like.designs import catalog, systolic

#: One PE, a single row, a single column, one pair for each PE, and far more pairs than PEs.
ARRAY_SIZES = [(1, 1, 1), (1, 3, 2), (3, 1, 2), (2, 3, 1), (2, 3, 41)]
FORMS = [systolic.relayed, systolic.explicit]


def cycles(example):
    hw = example.schedule().build(target="verilog")
    example.check(hw)
    return hw.cycles


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("size", ARRAY_SIZES, ids=str)
@pytest.mark.parametrize("body", systolic.BODIES)
def test_systolic_arrays_work_at_any_size(form, size, body):
    example = form(*size, systolic.BODIES[body])
    example.check(example.schedule().build())


@pytest.mark.parametrize("name", [name for name in catalog.CORE if name.startswith("systolic")])
def test_a_systolic_array_takes_one_pair_a_cycle(name):
    assert cycles(catalog.load(name)) <= sum(systolic.SIZES["small"]) + 12


@pytest.mark.system
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("size", ARRAY_SIZES, ids=str)
def test_systolic_latency_holds_at_any_size(form, size):
    assert cycles(form(*size)) <= sum(size) + 12


@pytest.mark.system
@pytest.mark.parametrize("name", ["gemm_int", "gemm_int_scalar"])
def test_gemm_does_one_product_a_cycle(name):
    assert cycles(catalog.load(name, (32, 32, 32))) <= 1.02 * 32**3


def test_fir_takes_one_sample_a_cycle():
    short, long = (cycles(catalog.load("fir", (samples, 32))) for samples in (100, 250))
    assert long - short == 250 - 100
