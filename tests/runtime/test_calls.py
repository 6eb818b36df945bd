"""The calling convention."""

import ml_dtypes
import numpy as np
import pytest

import allo_like as allo
from allo_like.errors import SimulationError
from allo_like.ir.types import (
    Fixed,
    Int,
    Struct,
    UFixed,
    UInt,
    bfloat16,
    float16,
    float32,
    int8,
    int32,
    uint1,
)
from allo_like.runtime import raw
from allo_like.runtime.interpreted import InterpretedModule
from allo_like.utils import get_np_struct_type


def built(kernel):
    return InterpretedModule(allo.customize(kernel).design)


def copier(dtype):
    def copy(A: dtype[2], B: dtype[2]) -> dtype[2]:
        B[:] = A
        return A

    return built(copy)


def identity(dtype):
    def same(x: dtype) -> dtype:
        return x

    return built(same)


@pytest.fixture(scope="module")
def add():
    def add(A: int32[2, 3], n: int8, B: int32[2, 3]) -> int32:
        for i, j in allo.grid(2, 3):
            B[i, j] = A[i, j] + n
        return B[1, 2]

    return built(add)


def grid(dtype=np.int32):
    return np.arange(6).reshape(2, 3).astype(dtype)


def test_matching_arrays_are_not_copied(add):
    A, B = grid(), grid()
    A.flags.writeable = False
    values = add.bind(A, 1, B).values
    assert np.shares_memory(values[0], A) and np.shares_memory(values[2], B)


@pytest.mark.parametrize(
    "dtype", [np.int32, np.int64, np.uint8, np.float32, ">i4", object, ml_dtypes.bfloat16]
)
def test_any_layout_and_dtype(add, dtype):
    backing = np.zeros((3, 4), dtype)
    assert add(np.asfortranarray(grid(dtype)), 10, backing[:, ::2].T) == 15
    assert backing[:, ::2].T.tolist() == (grid() + 10).tolist()
    assert not backing[:, 1::2].any()


def test_lists_and_keywords(add):
    assert add(grid().tolist(), B=grid(), n=2) == 7


def test_unwritten_arrays_keep_their_precision():
    A, B = np.array([0.1, 0.2]), np.zeros(2)
    copier(float32)(A, B)
    assert A.tolist() == [0.1, 0.2] and B.tolist() == A.astype(np.float32).tolist()


@pytest.mark.parametrize(
    ("A", "n", "B", "message"),
    [
        (grid().T, 0, grid(), r"argument A has the shape \(3, 2\)(?s:.*)shape \(2, 3\)"),
        (5, 0, grid(), r"argument A has the shape \(\)"),
        (None, 0, grid(), "argument A has the shape"),
        ([[1, 2, 3], [4, 5]], 0, grid(), "argument A has the shape"),
        (grid(np.int64) << 29, 0, grid(), r"A\[1, 1\] is 2147483648, which does not fit int32"),
        (grid() / 2, 0, grid(), r"A\[0, 1\] is 0.5, which is not a whole number"),
        (grid() * np.nan, 0, grid(), r"A\[0, 0\] is nan"),
        (grid(str), 0, grid(), r"A\[0, 0\] is '0', which is not a real number"),
        (grid(complex), 0, grid(), "not a real number"),
        (grid(), 256, grid(), "argument n is 256, which does not fit int8"),
        (grid(), 10**5000, grid(), "argument n is a huge integer"),
        (grid(), 1.5, grid(), "argument n is 1.5"),
        (grid(), "1", grid(), "not a real number"),
        (grid(), grid(), grid(), "is an array and not a scalar"),
        (grid(), 0, grid().tolist(), "argument B is of the type list"),
        (grid(), 0, np.broadcast_to(0, (2, 3)), "argument B is read-only"),
        (grid(), -1, grid(np.uint8), r"B\[0, 0\] is -1, which does not fit uint8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arguments_change_nothing(add, A, n, B, message):
    before = np.array(B)
    with pytest.raises(SimulationError, match=message):
        add(A, n, B)
    np.testing.assert_array_equal(B, before)


def test_wrong_counts_and_names(add):
    for args, kwargs, message in [
        ((grid(),), {}, "is missing n, B"),
        ((grid(),) * 5, {}, "takes 3 arguments, not 5"),
        ((grid(), 1, grid()), {"n": 1}, "got n twice"),
        ((grid(), 1), {"self": 1}, "has no parameter self"),
    ]:
        with pytest.raises(SimulationError, match=message):
            add(*args, **kwargs)


def test_overlap_is_refused_only_if_written(add):
    backing = np.zeros((2, 6), np.int64)
    with pytest.raises(SimulationError, match="A and argument B overlap"):
        add(backing[:, :3], 0, backing[:, 2:5])
    assert add(backing[:, ::2], 4, backing[:, 1::2]) == 4

    def dot(A: int32[2], B: int32[2]) -> int32:
        return A[0] * B[1]

    A = np.array([3, 4], np.int32)
    assert built(dot)(A, A) == 12


def test_trailing_results(add):
    total = np.full(1, np.nan)
    assert add(grid(), 1, grid(), total) == total[0] == 6
    result = np.full(2, 99, np.int64)
    assert copier(Int(5))([1, -2], np.zeros(2), result) is result
    assert result.tolist() == [1, -2]


def test_scalars():
    assert [identity(int8)(n) for n in (255, -128, np.uint8(128), 3.0, True)] == [-1, -128, -128, 3, 1]
    assert identity(UInt(100))(-1) == 2**100 - 1
    assert identity(uint1)(np.True_) is True
    assert identity(float16)(0.1) == float(np.float16(0.1))
    assert identity(Fixed(8, 2))(-1.3) == -1.25


@pytest.mark.parametrize(
    ("dtype", "given", "wanted"),
    [
        (uint1, [1, 0], np.array([True, False])),
        (UInt(5), [31, 0], np.array([31, 0], np.int8)),
        (UInt(64), [2**64 - 1, 1], np.array([2**64 - 1, 1], np.uint64)),
        (Fixed(8, 4), [-0.1, 9.0], np.array([-0.0625, -7.0])),
        (Fixed(8, 4, round="even", overflow="saturate"), [0.09375, np.inf], np.array([0.125, 7.9375])),
        (UFixed(80, 70), [0.5, 3.0], np.array([0.5, 3.0])),
        (float16, [1e9, 0.5], np.array([np.inf, 0.5], np.float16)),
        # Through float32, the first would become a tie and round down.
        (bfloat16, [1 + 2**-8 + 2**-40, -1e300], np.array([1 + 2**-7, -np.inf], ml_dtypes.bfloat16)),
    ],
    ids=str,
)
def test_element_types(dtype, given, wanted):
    module = copier(dtype)
    for A in (given, np.array(given, wanted.dtype if isinstance(given[0], int) else float)):
        result = module(A, np.zeros(2, wanted.dtype))
        assert result.dtype == wanted.dtype and result.tolist() == wanted.tolist()


def test_odd_widths_are_checked():
    with pytest.raises(SimulationError, match=r"A\[1\] is 16, which does not fit int5"):
        copier(Int(5))(np.array([15, 16], np.int8), np.zeros(2, np.int8))


def test_wide_integers():
    module, values, layout = copier(Int(70)), [-(2**69), 2**65 + 1], get_np_struct_type(70)
    objects, padded = np.zeros(2, object), np.zeros(2, get_np_struct_type(128))
    result = module(values, objects)
    assert result.dtype == layout and objects.tolist() == values
    module(result, padded)
    assert [int.from_bytes(item.tobytes(), "little", signed=True) for item in padded] == values
    with pytest.raises(SimulationError, match=r"B\[0\] is -590295810358705651712, which does not fit int64"):
        module(values, np.zeros(2, np.int64))


def test_structs():
    point = Struct({"x": int8, "y": Fixed(8, 4), "z": float32})
    items = [{"x": -1, "y": 0.5, "z": 2.0}, {"x": 3, "y": -1.0, "z": -0.25}]
    assert identity(point)(items[0]) == items[0]
    records = np.zeros(2, [("z", float), ("x", int), ("y", float)])
    result = copier(point)(items, records)
    assert result.tolist() == [(-1, 0.5, 2.0), (3, -1.0, -0.25)] == records[["x", "y", "z"]].tolist()
    with pytest.raises(SimulationError, match="does not have the fields x, y, z"):
        identity(point)({"x": 1})


def test_run_time_lengths():
    def length(A: int32[...]) -> int32:
        return len(A)

    module = built(length)
    assert [module(np.zeros(n)) for n in (0, 7)] == [0, 7]
    with pytest.raises(SimulationError, match=r"shape \(any,\)"):
        module(np.zeros((2, 2)))


@pytest.mark.parametrize(
    ("dtype", "size"), [(Int(3), 1), (UInt(17), 4), (Int(65), 16), (UInt(129), 24)], ids=str
)
def test_raw_arrays_extend_their_sign(dtype, size):
    array = raw.from_ints([dtype.lo, dtype.hi], dtype, (2, 1))
    assert array.tobytes() == b"".join(v.to_bytes(size, "little", signed=v < 0) for v in (dtype.lo, dtype.hi))
    assert raw.to_ints(array, dtype) == [dtype.lo, dtype.hi]
