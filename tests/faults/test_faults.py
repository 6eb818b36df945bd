"""The kinds of fault that users of other compilers meet, on every target, against NumPy or literal values.

The kernels are built together, once for each target.
"""

import functools
import inspect
import re

import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.types import Fixed, Int, UFixed, UInt, int8, int16, int32, int64, uint8, uint16, uint32
from tests.fuzz.harness import TARGETS, built

TABLE = (np.arange(48) ** 3 % 251 - 125).reshape(3, 16)


def signs(x: int16[4], out: int32[4, 5]):
    for i in range(4):
        narrow: Int(5) = x[i][4:9]
        out[i, 0] = x[i][8:16]
        out[i, 1] = x[i][15]
        out[i, 2] = narrow
        out[i, 3] = x[i][0:4] - x[i][15]
        out[i, 4] = x[i] >> 12


def unsigned_subscripts(table: int16[256], keys: uint8[4], out: int16[4, 3]):
    for i in range(4):
        low: UInt(3) = keys[i]
        out[i, 0] = table[keys[i]]
        out[i, 1] = table[low]
        out[i, 2] = table[keys[i][7]]


def int_to_fixed(x: int8[4], y: uint8[4], out: Fixed(20, 8)[4, 4]):
    for i in range(4):
        wrapped: Fixed(8, 4) = x[i]
        clamped: UFixed(8, 2, overflow="saturate") = x[i]
        out[i, 0] = x[i]
        out[i, 1] = y[i]
        out[i, 2] = wrapped
        out[i, 3] = clamped


def negative_division(table: int32[8], shift: int8, out: int32[6, 4]):
    for i in range(6):
        out[i, 0] = table[(i - 3) % 8]
        out[i, 1] = table[(i - 5) // 2 + 3]
        out[i, 2] = table[(i + shift) % 5]
        out[i, 3] = table[-((i + shift) % -3) + (i + shift) // -4 + 2]


def clamp(x: int32, limit: int32) -> int8:
    if x > limit:
        return limit
    return x


def doubled(row: int32[3]) -> int32[3]:
    result: int32[3] = 0
    for n in range(3):
        result[n] = 2 * row[n]
    return result


def extremes(row: int32[3]) -> (int32, int32):
    return min(row[0], row[1], row[2]), max(row[0], row[1], row[2])


def helpers(x: int32[3], out: int32[4]):
    twice = doubled(x)
    again = doubled(twice)
    out[0] = clamp(x[0], 5) + clamp(clamp(x[1], 100), 7)
    out[1], out[2] = extremes(twice)
    out[3] = twice[2] + again[2]


def in_place(data: int32[8], total: int32[2]):
    for i in range(1, 8, 2):
        data[i] += data[i - 1]
        total[0] += data[i]


def argument_order(first: int32[2], scale: int8, middle: int16[2], offset: int64, last: int64[2], x: int8[2]):
    for i in range(2):
        first[i] = middle[i] * scale
        last[i] = offset - x[i]


def extent_one(x: int32[1, 3, 1], out: int32[1]):
    for i in range(1, pipeline=True):
        for j, k in allo.grid(3, 1):
            out[i] = out[i] * 10 + x[i, j, k]
    for once in range(2, 3, unroll=True):
        out[0] += once
    for never in range(1, 1):
        out[0] = never


def histogram(keys: uint8[24], bins: uint16[32]):
    for i in range(24, pipeline=True):
        bins[keys[i]] += 1


def live_ranges(x: int32[6], out: int32[8]):
    kept: int32 = x[0] * x[1]
    a: int32 = x[2]
    b: int32 = x[3]
    for i in range(6, pipeline=True):
        early: int32 = x[i]
        out[i] = early * early * early * b + early + a
        a, b = b, a + early
    other: int32 = x[4] * x[5]
    out[6] = kept - other
    out[7] = a


def rom(keys: uint8[4]) -> int8[3, 4]:
    table: int8[3, 16] = TABLE
    out: int8[3, 4] = 0
    for row, i in allo.grid(3, 4):
        out[row, i] = table[row, keys[i]]
    return out


def module(wire: int32, template: int32) -> int32:
    return wire - template


def größe(é: int32, è: int32) -> int32:
    return é * 10 + è


def names(input: int32[2], output: int32[2], register: int8, ap_clk: uint32, 数据: int32[2]):
    for begin in range(2):
        new: int32 = module(input[begin], register)
        logic: int32 = größe(new, ap_clk)
        for double in range(2):
            output[begin] += logic + 数据[double]


def _zeros(shape, dtype=np.int32):
    return np.zeros(shape, dtype)


def _live_ranges(x):
    out, a, b = [], x[2], x[3]
    for value in x:
        out.append(value**3 * b + value + a)
        a, b = b, a + value
    return [*out, x[0] * x[1] - x[4] * x[5], a]


_KEYS = [3, 3, 3, 3, 7, 3, 7, 3, 0, 0, 31, 0, 1, 2, 1, 2, 5, 6, 7, 5, 6, 7, 31, 31]
_SQUARES, _STEPS = np.arange(8) ** 2, np.arange(6)
#: For each kernel: its arguments, and what some of them must hold afterwards.
CASES = {
    signs: (
        [np.int16([-1, -32768, 0x7FFF, 0x0100]), _zeros((4, 5))],
        {"out": [[255, 1, -1, 14, -1], [128, 1, 0, -1, -8], [127, 0, -1, 15, 7], [1, 0, -16, 0, 0]]},
    ),
    unsigned_subscripts: (
        [-np.arange(256, dtype=np.int16), np.uint8([255, 128, 127, 4]), _zeros((4, 3), np.int16)],
        {"out": [[-255, -7, -1], [-128, 0, -1], [-127, -7, 0], [-4, -4, 0]]},
    ),
    int_to_fixed: (
        [np.int8([-128, -1, 9, 127]), np.uint8([255, 128, 0, 1]), _zeros((4, 4), float)],
        {"out": [[-128, 255, 0, 0], [-1, 128, -1, 0], [9, 0, -7, 9], [127, 1, -1, 63.75]]},
    ),
    negative_division: (
        [np.int32(_SQUARES), -4, _zeros((6, 4))],
        {
            "out": _SQUARES[
                np.transpose(
                    [
                        (_STEPS - 3) % 8,
                        (_STEPS - 5) // 2 + 3,
                        (_STEPS - 4) % 5,
                        -((_STEPS - 4) % -3) + (_STEPS - 4) // -4 + 2,
                    ]
                )
            ]
        },
    ),
    helpers: ([np.int32([9, -200, 4]), _zeros(4)], {"out": [5 + 7, -400, 18, 24], "x": [9, -200, 4]}),
    in_place: (
        [np.int32(range(8)), np.int32([100, 7])],
        {"data": [0, 1, 2, 5, 4, 9, 6, 13], "total": [128, 7]},
    ),
    argument_order: (
        [_zeros(2), -3, np.int16([10, 20]), 2**40, _zeros(2, np.int64), np.int8([1, -2])],
        {"first": [-30, -60], "last": [2**40 - 1, 2**40 + 2]},
    ),
    extent_one: ([np.int32([[[1], [2], [3]]]), np.int32([4])], {"out": [4125]}),
    histogram: ([np.uint8(_KEYS), np.ones(32, np.uint16)], {"bins": 1 + np.bincount(_KEYS)}),
    live_ranges: ([np.int32([3, -5, 7, 2, 11, -4]), _zeros(8)], {"out": _live_ranges([3, -5, 7, 2, 11, -4])}),
}
ROM_KEYS = np.uint8([15, 0, 7, 8])


def _name(kernel, param):
    return f"{kernel.__name__}_{param}"


@functools.cache
def _batch():
    """One kernel that calls all of `CASES`."""
    types, calls = {}, []
    for kernel in CASES:
        own = {_name(kernel, param): type for param, type in kernel.__annotations__.items()}
        calls.append(f"    {kernel.__name__}({', '.join(own)})")
        types |= own
    header = f"def batch({', '.join(f'{name}: {name}_type' for name in types)}):"
    known = {f"{name}_type": type for name, type in types.items()} | {k.__name__: k for k in CASES}
    return allo.customize("\n".join([header, *calls]), global_vars=known)


@functools.cache
def _after(target):
    arguments = {
        _name(kernel, param): np.copy(value) if isinstance(value, np.ndarray) else value
        for kernel, (values, _) in CASES.items()
        for param, value in zip(inspect.signature(kernel).parameters, values, strict=True)
    }
    built(_batch(), target)(**arguments)
    return arguments


@pytest.mark.parametrize("kernel", CASES, ids=lambda kernel: kernel.__name__)
@pytest.mark.parametrize("target", TARGETS)
def test_kind_of_fault(target, kernel):
    for param, wanted in CASES[kernel][1].items():
        np.testing.assert_array_equal(_after(target)[_name(kernel, param)], wanted)


@pytest.mark.parametrize("target", TARGETS)
def test_names_that_are_keywords_or_not_ascii(target):
    output = np.int32([1000, 0])
    built(allo.customize(names), target)(np.int32([5, -6]), output, 2, 4, np.int32([100, 200]))
    assert output.tolist() == [1000 + 2 * 34 + 300, 2 * -76 + 300]


def test_the_histogram_is_pipelined_in_spite_of_repeated_keys():
    (loop,) = allo.customize(histogram).build(target="verilog").report.loops
    assert loop.ii <= 2
    assert loop.depth > 1


@pytest.mark.parametrize("target", TARGETS[:3])
def test_rom_contents(target):
    np.testing.assert_array_equal(built(allo.customize(rom), target)(ROM_KEYS), TABLE[:, ROM_KEYS])


def test_rom_contents_travel_with_the_verilog(tmp_path):
    hardware = allo.customize(rom).build(target="verilog", project=tmp_path)
    np.testing.assert_array_equal(hardware(ROM_KEYS), TABLE[:, ROM_KEYS])
    files = sorted((tmp_path / "rtl").iterdir())
    assert {file.suffix for file in files} == {".v"}
    text = "\n".join(file.read_text() for file in files)
    assert all(part in text for part in hardware.rtl.files.values())
    assert not re.search(r"\$readmem|\$fopen|`include", text)
