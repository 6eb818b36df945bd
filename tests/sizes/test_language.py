"""`allo.Dim` in kernels, callees and regions, on every target."""

import numpy as np
import pytest

import allo_like as allo
import allo_like.dataflow as df
from allo_like.ir.types import Stream, float32, int8, int16, int32
from allo_like.runtime.interpreted import InterpretedModule

M, N, K = allo.Dim(max=9), allo.Dim(max=12), allo.Dim(max=10)


def numbers(*shape, dtype=np.int32):
    return np.random.default_rng(shape).integers(-99, 99, shape).astype(dtype)


def software(kernel, **options):
    s = allo.customize(kernel, **options)
    return [InterpretedModule(s.design), s.build()]


def gemm(A: int8[M, K], B: int8[K, N]) -> int32[M, N]:
    C: int32[M, N] = 0
    for i, j in allo.grid(M, N):
        for k in allo.reduction(K):
            C[i, j] += A[i, k] * B[k, j]
    return C


@pytest.mark.parametrize("target", ["llvm", "vitis_hls", "vivado_hls", "verilog"])
def test_one_build_takes_every_size(target):
    module = allo.customize(gemm).build(target, "csim" if "hls" in target else None)
    for m, n, k in [(5, 3, 7), (1, 1, 1), (9, 12, 10), (2, 12, 1)]:
        A, B = numbers(m, k, dtype=np.int8), numbers(k, n, dtype=np.int8)
        assert (module(A, B) == A.astype(np.int32) @ B).all()
        if target == "verilog":
            assert module.cycles <= m * n * k + 5


def smooth(A: int32[M, N]) -> int32[M, N - 2]:
    return A[:, :-2] + A[:, 1:-1] + A[:, 2:]


def total(row: int32[...]) -> int32:
    result: int32 = 0
    for j in range(len(row)):
        result += row[j]
    return result


def ends(row: int32[K]) -> int32:
    return row[0] * row[-1] + K


def through_callees(A: int32[M, N], F: int32[2, 5]) -> (int32[M, N - 4], int32[M], int32[2, 3]):
    local: int32[len(A), A.shape[1]] = A + 1
    sums: int32[M]
    for i in range(M):
        sums[i] = total(A[i]) + total(local[:, 0]) + ends(A[i, 2:]) + ends(F[1])
    return smooth(smooth(A)) + smooth(smooth(local)), sums, smooth(F)


def test_a_callees_dim_stands_for_what_its_caller_passes():
    def smoothed(a):
        return a[:, :-2] + a[:, 1:-1] + a[:, 2:]

    A, F = numbers(4, 7), numbers(2, 5)
    report = allo.cosim(allo.customize(through_callees), A, F)
    assert report.agreed == ["llvm", "vitis_hls", "verilog"]
    twice, sums, fixed = report.results
    assert (twice == smoothed(smoothed(2 * A + 1))).all() and (fixed == smoothed(F)).all()
    assert (sums == A.sum(1) + (A[:, 0] + 1).sum() + A[:, 2] * A[:, -1] + 5 + F[1, 0] * F[1, -1] + 5).all()


def test_an_extent_below_zero_is_empty():
    for module in software(smooth):
        assert module(numbers(3, 1)).shape == (3, 0)


def test_whole_array_operations():
    def kernel(X: float32[M, K], Y: float32[K, N], b: float32[N]) -> (float32[N, M], float32[2 * M, K]):
        return allo.softmax(X @ Y + b).T, allo.concat(X[::-1], allo.zeros((M, K)))

    X, Y, b = (numbers(*shape, dtype=np.float32) / 64 for shape in [(3, 4), (4, 5), (5,)])
    powers = np.exp(X @ Y + b)
    for module in software(kernel):
        soft, stacked = module(X, Y, b)
        assert np.allclose(soft.T, powers / powers.sum(1, keepdims=True), atol=1e-6)
        assert (stacked == np.vstack([X[::-1], 0 * X])).all()


def test_sizes_are_solved_from_expressions():
    def kernel(flat: int16[M * N], odd: int16[2 * M + 1]) -> int32:
        return 100 * M + N + flat[-1] * odd[-1]

    for module in software(kernel):
        assert module(np.zeros(28, np.int16), np.zeros(9, np.int16)) == 407
        with pytest.raises(allo.SimulationError, match=r"argument odd has the shape \(8,\)"):
            module(np.zeros(27, np.int16), np.zeros(8, np.int16))


@allo.generic(COUNT=int32)
def count_up(out: Stream[int32]):
    for i in range(COUNT):
        out.put(i)


def test_a_size_that_no_array_has_is_a_keyword():
    rounds = allo.Dim(max=1000, min=0, name="times")

    @df.region()
    def top(sums: int32[M]):
        items: Stream[int32, 2]

        @df.kernel(mapping=[1])
        def produce():
            count_up[M * rounds](items)

        @df.kernel(mapping=[1], args=[sums])
        def consume(out: int32[M]):
            for i, _ in allo.grid(M, rounds):
                out[i] += items.get()

    s, sums = allo.customize(top), np.zeros(3, np.int32)
    assert allo.cosim(s, sums, times=4).agreed == ["llvm", "vitis_hls", "verilog"]
    s.build()(sums, times=0)
    s.build()(sums, times=4)
    assert sums.tolist() == [6, 22, 38]
    with pytest.raises(allo.SimulationError, match="top needs the size times"):
        s.build()(sums)


def test_a_dim_keeps_the_name_of_its_first_variable():
    def made_for(alias):
        def kernel() -> int32:
            return alias + alias.max

        return allo.customize(kernel).build()

    length = allo.Dim(max=50)
    assert made_for(length)(length=7) == 57
    assert made_for(N)(N=7) == 19


@pytest.mark.parametrize(
    ("shapes", "sizes", "message"),
    [
        (((10, 2), (2, 2)), {}, r"argument A has the shape \(10, 2\), so M would be 10.*M goes from 1 to 9"),
        (((0, 2), (2, 2)), {}, "M would be 0"),
        (((3, 4), (5, 2)), {}, r"argument B has the shape \(5, 2\).*shape \(4, 2\), since K is 4"),
        (((3, 4), (4, 2)), {"M": 2}, r"argument A has the shape \(3, 4\).*since M is 2"),
        (((3, 4), (4, 2)), {"N": 13}, "the size N is 13.*from 1 to 12"),
        (((3, 4), (4, 2)), {"N": 2.0}, "the size N is 2.0"),
        (((3,), (4, 2)), {}, r"argument A has the shape \(3,\)"),
    ],
)
def test_sizes_that_do_not_fit_are_refused(shapes, sizes, message):
    with pytest.raises(allo.SimulationError, match=f"(?s){message}"):
        InterpretedModule(allo.customize(gemm).design)(*(np.zeros(s, np.int8) for s in shapes), **sizes)


@pytest.mark.parametrize("target", ["llvm", "vitis_hls", "verilog"])
def test_a_subscript_is_checked_against_this_calls_extent(target):
    def kernel(A: int32[N], at: int32) -> int32:
        copy = A
        return copy[at]

    module = allo.customize(kernel).build(target, "csim" if "hls" in target else None)
    assert module(np.arange(5), 4) == 4
    with pytest.raises(allo.SimulationError, match="subscript 5 is out of bounds for an extent of 5"):
        module(np.arange(5), 5)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("for j in range(W + 1):\n        A[j] = 0", "this access is out of bounds"),
        ("B: int32[H] = A", r"has the shape \[W\], but the type is int32\[H\]"),
        ("A[:] = A + allo.zeros(8)", r"the shapes \[W\] and \[8\] do not broadcast"),
        ("B: int32[W] @ Stateful", r"needs constant extents, not \[W\]"),
        ("B: int32[W - 8]", "an array cannot be empty"),
        ("B = allo.view(A, (1, 8))", "needs constant extents"),
        ("with allo.meta_for(W):\n        pass", "must be a compile-time integer, not the run-time size"),
        ("with allo.meta_if(W == 1):\n        pass", "is not known at compile time"),
        ("with allo.meta_if(len(A) % 2):\n        pass", "is not known at compile time"),
        ("short(A)", "a size of up to 8 is given for a `Dim` from 1 to 4"),
        ("pair(A[:4], A[:3])", r"the parameter `Y` is int32\[4\], but it is given an array of shape \[3\]"),
        ("A[0] = allo.Dim(max=3, name='A')", "a `Dim` and a parameter both have the name A"),
        ("A[0] = allo.Dim(max=3, name='W')", "two `Dim`s have the name W"),
    ],
)
def test_what_a_size_cannot_do_is_a_kernel_error(body, message):
    source = [
        "H, W = allo.Dim(max=4), allo.Dim(max=8)",
        "def short(X: int32[H]): pass",
        "def pair(X: int32[H], Y: int32[H]): pass",
        f"def kernel(A: int32[W]):\n    {body}",
    ]
    with pytest.raises(allo.KernelError, match=message):
        allo.customize("\n".join(source))


@pytest.mark.parametrize("options", [{"max": 0}, {"max": 2.5}, {"max": 2**31}, {"max": 4, "name": "a b"}])
def test_a_dim_checks_its_options(options):
    with pytest.raises(allo.ConfigError, match="Dim"):
        allo.Dim(**options)


def test_an_array_whose_extent_is_an_expression_may_be_on_stream_pins():
    s = allo.customize(smooth)
    s.interface(s.design.top.results[0].name, "axis")
    assert allo.cosim(s, numbers(3, 6)).agreed == ["llvm", "vitis_hls", "verilog"]
