"""Other tools than Verilator agree that the Verilog is sound."""

import pytest

from allo_like.designs import catalog
from tests.acceptance import kernels
from tests.acceptance.kernels import BODIES, cycles_of

pytestmark = pytest.mark.system

DESIGNS = {
    "derived array": lambda: kernels.derived_and_partitioned(BODIES["multiply_add"], 4, 4, 4),
    "explicit array": lambda: catalog.load("systolic_explicit_gemm", (4, 4, 4)),
    "main job": lambda: catalog.load("systolic_gemm", (4, 4, 4)),
    "gemm in an element": lambda: kernels.gemm("element", 32, 32, 32),
    "gemm in a scalar": lambda: kernels.gemm("scalar", 32, 32, 32),
    "direct fir": lambda: kernels.fir("direct", False, 1000, 32),
    "shifting fir": lambda: kernels.fir("shift_register", True, 1000, 32),
}


@pytest.mark.parametrize("name", DESIGNS)
def test_icarus_sees_no_x_and_counts_the_same_cycles(name):
    design = DESIGNS[name]()
    assert cycles_of(design, simulator="icarus") == cycles_of(design)


@pytest.mark.parametrize("name", ["main job", "explicit array", "gemm in an element", "gemm in a scalar"])
def test_no_latch_and_100_mhz_on_the_default_device(name):
    result = DESIGNS[name]().schedule().build(target="verilog").synthesize(place=True)
    assert (result.device, result.latches) == ("ecp5-85f", 0)
    assert result.fmax_mhz >= 100, str(result)
