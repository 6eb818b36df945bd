import numpy as np
import pytest

import allo_like as allo
from allo_like.designs import video
from allo_like.designs.example import integers
from tests.simulation.cocotb_kit import under_cocotb
from tests.vitis.rules import violations

THRESHOLD = 120
#: Cycles from a pixel's arrival to that of the window that it completes at the output.
LATENCY = 12


@pytest.fixture(scope="module")
def hw():
    return video.schedule().build(target="verilog")


@pytest.fixture(scope="module")
def endless():
    """Each module starts from reset, and all have one netlist."""
    s = video.schedule()
    return lambda **configs: s.build(target="verilog", configs={"control": "none", **configs})


def frames(count, shape):
    return integers(np.random.default_rng(count), np.uint8, count, *shape)


def expected(images):
    return np.concatenate([video.beats(video.reference(image, THRESHOLD)) for image in images]).tolist()


def damaged(shape):
    """A stream with every kind of fault, and the whole frames that it stands for."""
    images, width = frames(6, shape), shape[1]
    stray, cut, short, long, surplus, sound = map(video.beats, images)
    short[width + 1]["last"] = 1
    extra = np.array([(1, 0, 0), (2, 0, 1)], long.dtype)
    long[width - 1]["last"] = 0
    source = [
        stray[3:],
        cut[: 2 * width + 1],
        np.delete(short, range(width + 2, 2 * width)),
        np.insert(long, width, extra),
        surplus,
        surplus[width:],
        sound,
    ]
    images[1].flat[2 * width + 1 :] = 0
    images[2, 1, 2:] = 0
    return np.concatenate(source), images[1:]


def assert_resynchronises(module, runs):
    (source, images), sink = damaged((5, 7)), []
    for run in range(runs):
        module(source[:0] if run else source, sink, THRESHOLD, height=5, width=7)
    assert sink == expected(images)


@pytest.mark.parametrize("shape", [(1, 1), (37, 53), (53, 37), (1, 9), (9, 1), (1080, 1920)])
def test_one_netlist_takes_any_frame_at_one_pixel_a_cycle(hw, shape):
    video.check(hw, *shape)
    # The last row leaves with no more input, which takes the cycles of one row.
    assert hw.cycles <= (shape[0] + 1) * shape[1] + LATENCY


def test_every_target_agrees_on_a_truncated_frame():
    source, _ = damaged((5, 7))
    report = allo.cosim(video.schedule(), source, [], THRESHOLD, height=5, width=7)
    assert report.agreed == ["llvm", "vitis_hls", "verilog"]


def test_the_cpp_keeps_the_rules_of_vitis():
    assert not violations(video.schedule().build(target="vitis_hls").hls_code)


def test_runs_resynchronise_after_each_kind_of_damage(hw):
    assert_resynchronises(video.schedule().build(), runs=5)
    assert_resynchronises(hw, runs=5)


def test_free_running_it_resynchronises_and_keeps_its_rate(endless):
    assert_resynchronises(endless(stream_stalls=0.3), runs=1)
    images, sink, module = frames(3, (37, 53)), [], endless()
    module(np.concatenate(list(map(video.beats, images))), sink, THRESHOLD, height=37, width=53)
    assert sink == expected(images)
    assert module.cycles <= 3 * (38 * 53 + LATENCY)


def test_a_frame_over_the_maximum_is_refused(hw):
    with pytest.raises(allo.SimulationError, match="the size width is 1921"):
        hw([], [], THRESHOLD, height=1, width=1921)


@pytest.mark.system
def test_under_cocotb_with_back_pressure():
    with under_cocotb(
        video.schedule().build(target="verilog", configs={"interface": "axi"}), stalls=0.3
    ) as dut:
        for shape in [(1, 1), (37, 53), (2, 1920), (1080, 1)]:
            video.check(dut, *shape)
        assert_resynchronises(dut, runs=5)


@pytest.mark.system
def test_free_running_under_cocotb_with_back_pressure(endless):
    with under_cocotb(endless(interface="axi"), stalls=0.3) as dut:
        assert_resynchronises(dut, runs=1)


@pytest.mark.sweep
def test_full_hd_under_cocotb_with_back_pressure():
    with under_cocotb(
        video.schedule().build(target="verilog", configs={"interface": "axi"}), stalls=0.1
    ) as dut:
        dut.max_cycles = 10**7
        video.check(dut, 1080, 1920)
