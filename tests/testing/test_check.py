"""`allo_like.testing.check`, which is behind the fixture and `allo-like cosim`."""

import numpy as np
import pytest

import allo_like as allo
from allo_like.cosimulation import Cosimulation
from allo_like.designs import catalog
from allo_like.inputs import Source
from allo_like.ir.types import (
    Axis,
    Live,
    Stateful,
    Status,
    Stream,
    float32,
    int8,
    int16,
    int32,
    uint8,
    uint64,
)
from allo_like.subjects import subject_of
from allo_like.testing import CosimFailure, check

CPU = {"targets": ["llvm"]}
W = allo.Dim(min=2, max=40)


def negate(A: int8[4]) -> int16[4]:
    B: int16[4] = 0
    for i in range(4):
        B[i] = -A[i]
    return B


def miscompiled(kernel, wrong):
    s = allo.customize(kernel)
    s.design = allo.customize(wrong).design
    return s


def first_inputs(kernel, count, **options):
    each = Source(subject_of(kernel), **options).each()
    return [next(each) for _ in range(count)]


def test_each_target_is_built_once(monkeypatch):
    built, build = [], Cosimulation.build
    monkeypatch.setattr(
        Cosimulation, "build", lambda self, target: built.append(target) or build(self, target)
    )
    passed = check(negate, max_cycles=20)
    assert built == passed.agreed == ["llvm", "vitis_hls", "verilog"]
    assert passed.runs == 20 and 4 < passed.cycles <= 20


def test_a_fault_at_the_end_of_a_range_is_found_by_any_seed():
    def wrong(A: int8[4]) -> int16[4]:
        B: int16[4] = 0
        for i in range(4):
            narrow: int8 = -A[i]
            B[i] = narrow
        return B

    for seed in range(3):
        with pytest.raises(CosimFailure) as caught:
            check(miscompiled(negate, wrong), runs=2, seed=seed, **CPU)
        assert " is -128, not 128" in caught.value.witness and -128 in caught.value.inputs["A"]


def test_the_seed_decides_the_inputs():
    first, again, other = (first_inputs(negate, 1, seed=seed)[0]["A"].tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_floats_meet_their_special_values():
    def copy(A: float32[32]) -> float32:
        return A[0]

    values = np.concatenate([arguments["A"] for arguments in first_inputs(copy, 20)])
    assert np.isnan(values).any() and np.isinf(values).any() and np.finfo(np.float32).max in values


def test_the_waveform_has_the_state_of_the_earlier_calls(tmp_path):
    def total(x: int8) -> int32:
        kept: int32 @ Stateful = 0
        kept += x
        return kept

    def wrong(x: int8) -> int32:
        kept: int32 @ Stateful = 0
        kept += x
        return min(kept, 250)

    with pytest.raises(CosimFailure) as caught:
        check(miscompiled(total, wrong), 100, runs=5, targets=["llvm", "verilog"], waveforms=tmp_path)
    failure = caught.value
    assert (failure.run, failure.targets) == (3, ["llvm", "verilog"])
    assert f"{300:b} " in failure.waveform.read_text() and str(failure.waveform) in str(failure)


def test_inputs_that_the_kernel_refuses_or_never_ends_on_are_drawn_again():
    def steps(n: int8, d: int8) -> int32:
        count: int32 = 0
        left: int32 = n
        while left != 0:
            left -= 1
            count += 100 // d
        return count

    passed = check(steps, runs=8, **CPU)
    assert passed.runs == 8 and any("ran for too long" in reason for reason in passed.discarded)
    assert f"discarded {passed.discarded.total()}" in str(passed)
    assert not check(steps, inputs={"n": range(9), "d": lambda rng: rng.integers(1, 5)}, **CPU).discarded
    with pytest.raises(allo.SimulationError, match="took only 0 of 20 random inputs"):
        check(steps, inputs={"n": range(1, 9), "d": 0}, runs=2, **CPU)
    with pytest.raises(allo.SimulationError, match=r"^[^:]*zero"):
        check(steps, 3, 0, **CPU)


def test_state_starts_again_after_a_refused_input():
    def total(x: int8) -> int32:
        kept: int32 @ Stateful = 0
        kept += 1
        assert x > 0
        return kept

    assert check(total, runs=3, **CPU).discarded


def test_run_time_sizes():
    def blur(A: int16[3, W], B: int16[W]) -> int32[W - 1]:
        C: int32[W - 1] = 0
        for j in range(W - 1):
            C[j] = A[2, j] + B[j + 1]
        return C

    widths = [arguments["B"].size for arguments in first_inputs(blur, 20)]
    assert widths[1:3] == [2, 40] and len(set(widths)) > 4
    assert {x["A"].shape for x in first_inputs(blur, 3, inputs={"B": np.zeros(7, np.int16)})} == {(3, 7)}
    assert {x["B"].size for x in first_inputs(blur, 9, inputs={"W": range(4, 6)})} == {4, 5}
    assert check(blur, **CPU).runs == 20
    with pytest.raises(allo.ConfigError, match="from 2 to 40"):
        check(blur, inputs={"W": 41})


def test_a_stream_gets_just_the_items_that_a_call_takes():
    def total(x: Stream[int8]) -> int32:
        t: int32 = 0
        for _ in range(5):
            t += x.get()
        return t

    def wrong(x: Stream[int8]) -> int32:
        t: int32 = 0
        for _ in range(5):
            t += x.get()
        return min(t, 600)

    with pytest.raises(CosimFailure) as caught:
        check(miscompiled(total, wrong), **CPU)
    assert caught.value.inputs["x"].tolist() == [127] * 5


def test_a_design_that_never_stops():
    pixels = Axis(uint8[2], user=1, last=True)

    def gain(x: Stream[pixels], y: Stream[pixels], k: Live[uint8], frames: Status[int16], offset: uint8):
        count: int16 = 0
        while True:
            beat = x.get()
            if beat.user:
                k.swap()
                count += 1
                frames.put(count)
            y.put(beat.data * k + offset, last=beat.last, user=beat.user)

    packet, _, _, mess = first_inputs(gain, 4)
    assert (packet["x"]["user"].nonzero()[0].tolist(), packet["x"]["last"].sum()) == ([0], 1)
    assert mess["x"]["last"].sum() > 1 and mess["offset"] == packet["offset"]
    assert check(gain, runs=5, **CPU).runs == 5


def test_an_example_is_held_to_its_reference_too():
    example = catalog.load("fir", (6, 2))
    assert check(example, runs=2, **CPU).runs == 2
    other = type(example)(example.name, example.kernel, example.draw, lambda x, h: x)
    with pytest.raises(allo.SimulationError, match="differs from NumPy"):
        check(other, **CPU)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"runs": 0}, "runs is a whole number"),
        ({"inputs": {"a": 1}}, "no parameter a"),
        ({"inputs": {"A": range(0)}}, "empty range"),
        ({"inputs": {"A": np.zeros(5, np.int8)}}, r"has the shape \(5,\)"),
        ({"inputs": {"A": range(200, 300)}}, "pass values of int8"),
        ({"max_cycles": 5, **CPU}, "needs the verilog target"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(allo.AlloError, match=message):
        check(negate, **options)


def test_a_range_may_be_wider_than_numpys_integers():
    def parity(words: uint64[64], mask: uint64) -> uint64:
        return words[0] & mask

    ranges = {"words": range(2**63, 2**64, 2), "mask": range(2**64)}
    drawn, least, greatest = first_inputs(parity, 3, inputs=ranges)
    assert len(set(drawn["words"])) == 64 and all(word in ranges["words"] for word in drawn["words"])
    assert (least["mask"], greatest["mask"], set(greatest["words"])) == (0, 2**64 - 1, {2**64 - 2})
    assert check(parity, inputs=ranges, **CPU).runs == 20


def test_an_output_stream_cannot_be_drawn():
    def echo(x: Stream[int8], y: Stream[int8]):
        y.put(x.get())

    with pytest.raises(allo.ConfigError, match="y is an output"):
        check(echo, inputs={"y": range(4)}, **CPU)


def test_a_built_module_is_no_design_and_a_name_is_no_list_of_targets():
    with pytest.raises(allo.ConfigError, match="not a built module"):
        check(allo.customize(negate).build())
    with pytest.raises(allo.ConfigError, match="targets is a list"):
        check(negate, targets="llvm")
