"""Whole kernels under C simulation."""

import ml_dtypes
import numpy as np
import pytest

import allo_like as allo
from allo_like.errors import KernelError, SimulationError
from allo_like.ir.types import (
    Fixed,
    Int,
    Stateful,
    UInt,
    bfloat16,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    uint8,
)
from allo_like.runtime.interpreted import InterpretedModule


def csim(kernel, target="vitis_hls"):
    return allo.customize(kernel).build(target=target, mode="csim")


def assert_matches_interpreter(kernel, *calls):
    schedule = allo.customize(kernel)
    modules = schedule.build(target="vitis_hls", mode="csim"), InterpretedModule(schedule.design)
    for args in calls:
        copies = [[np.copy(arg) if isinstance(arg, np.ndarray) else arg for arg in args] for _ in modules]
        got, expected = (module(*copy) for module, copy in zip(modules, copies, strict=True))
        np.testing.assert_equal([got, copies[0]], [expected, copies[1]])


def test_control_flow_and_calls():
    def find(A: int16[8], key: int16) -> int32:
        for i in range(8):
            if A[i] == key:
                return i
        return -1

    def bump(at: int32[1]) -> int32:
        at[0] += 1
        return at[0] * 10

    def split(x: int32) -> (int32, int32[2]):
        halves: int32[2] = 0
        halves[0], halves[1] = x // 7, x % 7
        return -x, halves

    def top(A: int16[8], limit: int32[1], out: int32[8]) -> int32:
        table: int8[2, 3] = [[1, -2, 3], [4, 5, -128]]
        total: int32 = find(A, 3) + table[1, limit[0] % 3]
        for i in range(limit[0]):
            limit[0] -= 1
            if i == 1:
                continue
            if A[i] < -5:
                break
            total += A[i]
        while total > 3 and total % 2 == 0:
            total //= 2
        at: int32[1] = 2
        out[at[0]] = bump(at)
        negated, halves = split(total)
        for j in range(7, 4, -1):
            out[j] = halves[j % 2] + negated
        return total

    A = np.array([9, 3, 7, 12, -6, 1, 3, 0], np.int16)
    assert_matches_interpreter(
        top, *[(A, np.array([n], np.int32), np.zeros(8, np.int32)) for n in (-2, 4, 8)]
    )


def test_wide_fixed_and_narrow_float_arguments():
    Sample = Fixed(12, 6, round="even", overflow="saturate")

    def top(F: Sample[4], W: Int(100)[4], U: UInt(5)[4], H: float16[4], B: bfloat16[4]) -> Sample:
        gains: Fixed(8, 6)[4] = [0.5, -1.25, 1.984375, 0.0]
        total: Sample = 0
        for i in range(4):
            total += F[i] * gains[i]
            F[i] = F[i] / (U[i] + 1) + H[i] * float(total)
            W[i] = (W[i] * W[i] << 40) // -(U[i] + (1 << 40))
            U[i][1:3] = U[i].reverse()
            H[i] = H[i] * H[i] - total
            B[i] = B[i] / 3 + W[i]
        return total

    values = np.array([31.5, -7.25, 20.015625, -32])
    wide = np.array([5, -(1 << 33), 1 << 50, -1], np.int64)
    wide = np.array([int(x) for x in wide], object)
    narrow = values.astype(np.float16), values.astype(ml_dtypes.bfloat16)
    assert_matches_interpreter(top, (values, wide, np.array([0, 7, 31, 2], np.uint8), *narrow))


def test_math_is_within_four_ulp_and_floored_division_is_exact():
    def top(x: float32[64], y: float32[64], near: float32[64, 4], exact: float32[64, 2]):
        for i in range(64):
            near[i, 0], near[i, 1] = allo.exp(x[i]), allo.tanh(x[i])
            near[i, 2], near[i, 3] = allo.sin(x[i]), allo.power(abs(x[i]), y[i])
            exact[i, 0], exact[i, 1] = x[i] // y[i], x[i] % y[i]

    x, y = np.random.default_rng(0).uniform(-9, 9, (2, 64)).astype(np.float32)
    x[:3], y[:3] = [1, -0.0, 6], [0.1, 2, -3]
    near, exact = np.zeros((64, 4), np.float32), np.zeros((64, 2), np.float32)
    csim(top)(x, y, near, exact)
    wide = x.astype(np.float64)
    true = np.stack([np.exp(wide), np.tanh(wide), np.sin(wide), abs(wide) ** y], 1)
    np.testing.assert_array_max_ulp(near, true.astype(np.float32), 4)
    assert exact.tobytes() == np.stack([x // y, x % y], 1).tobytes()


def test_faults_and_prints_reach_python(capsys):
    def top(A: int32[4], at: int32, by: int32, x: float32) -> int32:
        assert at != 2, "not two"
        print('"é?\\', at * 1000000007, x, at < by)
        A[at] += 1
        return A[0] // by

    module, A = csim(top), np.array([7, 0, 0, 0], np.int32)
    for at, by, words, line in [
        (1 << 30, 1, "subscript 1073741824 is out of bounds for an extent of 4", "A[at] += 1"),
        (-1, 1, "subscript -1 is out of bounds", "A[at] += 1"),
        (1, 0, "division by zero", "return A[0] // by"),
        (2, 1, "assertion failed: not two", "assert at != 2"),
    ]:
        with pytest.raises(SimulationError, match=words) as raised:
            module(A, at, by, 0.0)
        assert line in raised.value.spans[0].text
    capsys.readouterr()
    assert module(A, 3, -2, 0.1) == -4
    assert capsys.readouterr().out == '"é?\\ 3000000021 0.1 0\n'


def test_state_lasts_across_calls_and_faults_but_is_not_shared():
    def count(by: int32) -> int32:
        total: int32 @ Stateful = 100
        total += 12 // by
        return total

    first, second = csim(count), csim(count)
    assert [first(1), first(2), second(3)] == [112, 118, 104]
    with pytest.raises(SimulationError, match="division by zero"):
        first(0)
    assert first(4) == 121


def test_a_large_local_array_does_not_overflow_the_stack():
    def top(seed: int32) -> float64:
        big: float64[2048, 2048] = 0
        for i, j in allo.grid(2048, 2048):
            big[j, i] = seed + i
        return big[5, seed & 1023]

    assert csim(top)(7) == 14


def test_run_time_lengths_are_pointers_where_the_ports_allow():
    def total(A: uint8[...]) -> int32:
        result: int32 = 0
        for i in range(len(A)):
            result += A[i]
        return result

    def top(A: uint8[...], B: uint8[3]) -> int32:
        return total(A) - total(B)

    module, B = csim(top), np.ones(3, np.uint8)
    assert [module(np.full(n, 2, np.uint8), B) for n in (0, 5, 3000)] == [-3, 7, 5997]
    s = allo.customize(top)
    assert "interface m_axi port=A" in s.build("vivado_hls").hls_code
    s.interface(s.A, "ap_memory")
    with pytest.raises(KernelError, match="A has a run-time length") as raised:
        s.build("vivado_hls")
    assert "def top" in raised.value.spans[0].text


def test_names_that_cpp_cannot_take():
    source = """
def y1(new: int32, EOF: int32) -> int32:
    return new - EOF

def read(this: int32[2], größe: int32, 数: int32, errno: int32, std: int32, this_r: int32) -> int32:
    int32_t: int32 = y1(größe, 数)
    for auto in range(2):
        this[auto] += int32_t * errno
    return max(std, this_r)
"""
    this = np.array([1, 2], np.int32)
    assert csim(source)(this, 9, 4, 10, 6, 8) == 8
    assert this.tolist() == [51, 52]
