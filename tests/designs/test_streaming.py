"""The streaming designs: their rate, and that no timing changes their results."""

import pytest

from allo_like.designs import catalog
from allo_like.runtime.interpreted import InterpretedModule
from allo_like.schedule.stages.sizing import streams_of

#: Beside each design's small size: a larger one with the same array, and how many more items it takes in.
LONGER = {
    "convolution": ((10, 13, 3), 10 * 13 - 7 * 9),
    "fir_chain": ((100, 5), 60),
    "image_pipeline": ((14, 12), 5 * 12),
    "smith_waterman": ((100, 6), 60),
}
#: A single PE, an input shorter than the array, and the least image in which both windows slide.
EXTREMES = [
    *(("convolution", size) for size in [(3, 4, 1), (2, 2, 2), (4, 9, 4)]),
    *((name, size) for name in ("fir_chain", "smith_waterman") for size in [(5, 1), (3, 8), (1, 2)]),
    *(("image_pipeline", size) for size in [(6, 6), (6, 9), (9, 6)]),
]


def checked(example, s, configs=None):
    hw = s.build("verilog", configs=configs)
    for seed in range(3):
        example.check(hw, seed)
    return hw


def with_shallowest_fifos(example):
    s = example.schedule()
    for function, stream in streams_of(s.design):
        s.fifo_depth(f"{function}:{stream}", 1)
    assert {stream.depth for stream in streams_of(s.design).values()} == {1}
    return s


@pytest.mark.parametrize(("name", "size"), EXTREMES, ids=str)
def test_extreme_sizes(name, size):
    example = catalog.load(name, size)
    example.check(InterpretedModule(example.schedule().design))


@pytest.mark.parametrize("name", catalog.STREAMING)
def test_the_simulator_needs_no_depth(name):
    example = catalog.load(name)
    module = with_shallowest_fifos(example).build("simulator")
    for seed in range(3):
        example.check(module, seed)


@pytest.mark.parametrize("name", catalog.STREAMING)
def test_one_item_a_cycle(name):
    size, more = LONGER[name]
    short, long = (checked(e, e.schedule()) for e in (catalog.load(name), catalog.load(name, size)))
    assert long.cycles - short.cycles == more


@pytest.mark.system
@pytest.mark.parametrize("name", catalog.STREAMING)
def test_stalls_change_no_result(name):
    example = catalog.load(name)
    hw = checked(example, example.schedule(), {"stalls": 0.4})
    assert any(fifo.reader_stalls for fifo in hw.report.fifos)
    assert hw.cycles > checked(example, example.schedule()).cycles


@pytest.mark.system
@pytest.mark.parametrize("configs", [{"lock_step": False}, {"lock_step": False, "stalls": 0.4}], ids=str)
@pytest.mark.parametrize("name", catalog.STREAMING)
def test_fifos_of_one_item_change_no_result(name, configs):
    example = catalog.load(name)
    hw = checked(example, with_shallowest_fifos(example), configs)
    assert {fifo.depth for fifo in hw.report.fifos} == {1}
