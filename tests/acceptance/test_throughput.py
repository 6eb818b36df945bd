"""Pipelines start an iteration in every cycle, across the boundaries of rows too."""

import pytest

from tests.acceptance import kernels
from tests.acceptance.kernels import cycles_of

TAPS = 32


@pytest.mark.parametrize("sum_in", ["element", "scalar"])
def test_gemm_does_one_product_a_cycle(sum_in):
    assert cycles_of(kernels.gemm(sum_in, 32, 32, 32)) <= 1.02 * 32**3


@pytest.mark.parametrize("form", ["shift_register", "direct"])
@pytest.mark.parametrize("partitioned", [True, False], ids=["partitioned", "plain"])
def test_fir_gives_one_sample_a_cycle(form, partitioned):
    samples = 1000
    # Four things happen once: loading the taps, clearing the window, filling it, and draining the pipeline.
    assert cycles_of(kernels.fir(form, partitioned, samples, TAPS)) <= samples + 4 * TAPS
