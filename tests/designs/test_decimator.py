import numpy as np
import pytest

from allo_like.designs import decimator
from allo_like.designs.decimator import Model

SIZES = (0, 8, 2, 6, 3)
AXI = {"interface": "axi", "control": "none"}


def noise(rng, count, bits=16):
    return rng.integers(-(1 << bits - 1), 1 << bits - 1, count)


@pytest.fixture(scope="module")
def schedule():
    return decimator.example(*SIZES).schedule()


def check_calls(module):
    """New coefficients come between calls. The last calls end in the middle of a sum."""
    rng, first, second, y, expected = np.random.default_rng(1), Model(2), Model(3), [], []
    coarse = fine = None
    for count, is_new in [(300, True), (60, True), (7, False), (0, False), (53, False)]:
        x = noise(rng, count)
        coarse, fine = (noise(rng, 8), noise(rng, 6)) if is_new else (coarse, fine)
        module(x, y, *((coarse, fine) if is_new else (None, None)))
        expected += second(first(x, coarse), fine).tolist()
        assert y == expected
    assert {-32768, 32767} < set(y)


def check_mid_stream(module):
    """Every output is that of the old set or of the new one, and they change over once."""
    rng = np.random.default_rng(2)
    x, coarse, old, new = noise(rng, 1200), noise(rng, 8, 14), noise(rng, 6, 14), noise(rng, 6, 14)
    module.write_at(400, "fine", new)
    module(x, y := [], coarse, old)
    before, after = (Model(3)(Model(2)(x, coarse), fine).tolist() for fine in (old, new))
    switch = next(n for n, value in enumerate(y) if value != before[n])
    assert 10 < switch < len(y) - 10 and y == before[:switch] + after[switch:]


def test_the_model_rounds_half_up_and_saturates():
    assert Model(1)(np.array([1, -1, 3, -32768]), np.array([16384])).tolist() == [1, 0, 2, -16384]
    assert Model(2)(np.array([-32768] * 2 + [32767] * 2), np.array([-32768] * 2)).tolist() == [32767, -32768]


@pytest.mark.parametrize("target", ["llvm", "vitis_hls", "verilog"])
def test_it_matches_the_model_over_many_calls(schedule, target):
    check_calls(schedule.build(target, "csim" if target == "vitis_hls" else None))


def test_on_axi_it_takes_a_sample_a_cycle_and_new_coefficients_in_mid_stream(schedule):
    hw = schedule.build("verilog", configs=AXI)
    check_mid_stream(hw)
    hw(np.zeros(6000), [], None, None)
    assert 6000 <= hw.cycles <= 6020


@pytest.mark.parametrize("filters", [(32, 4, 32, 2), (63, 1, 5, 5)])
def test_long_filters_keep_one_adder_on_the_recurrence(filters):
    hw = decimator.example(0, *filters).schedule().build("verilog")
    assert [loop.ii for loop in hw.rtl.loops] == [1, 1]


@pytest.mark.parametrize("check", [check_calls, check_mid_stream])
def test_under_back_pressure(schedule, check):
    check(schedule.build("verilog", configs={**AXI, "stream_stalls": 0.4}))


@pytest.mark.system
@pytest.mark.parametrize("check", [check_calls, check_mid_stream])
def test_under_cocotbext_axi(schedule, check):
    from tests.simulation.cocotb_kit import under_cocotb

    with under_cocotb(schedule.build("verilog", configs=AXI), stalls=0.4) as dut:
        check(dut)
