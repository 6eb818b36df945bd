"""What `tensorize` takes for the same computation, and what it refuses."""

import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.types import Fixed, float32, int8, int16, int32
from allo_like.runtime.raw import user_dtype


def accumulate(a: int8[2, 4], b: int8[4, 2], c: int32[2, 2]):
    for x, y, z in allo.grid(2, 2, 4):
        c[x, y] += a[x, z] * b[z, y]


def overwrite(a: int8[2, 4], b: int8[4, 2]) -> int32[2, 2]:
    c: int32[2, 2] = 0
    for z, y, x in allo.grid(4, 2, 2):
        c[x, y] = b[z, y] * a[x, z] + c[x, y]
    return c


def with_scalar(c: int32[2, 2], transposed: int8[2, 4], a: int8[2, 4]):
    for x, y in allo.grid(2, 2):
        total: int32 = 0
        for z in range(1, 5):
            total += a[x, z - 1] * transposed[y, z - 1]
        c[x, y] += total


def adds(A: int8[4, 8], B: int8[8, 6], C: int32[4, 6]):
    for io, jo, ko in allo.grid(2, 3, 2):
        for i, j, k in allo.grid(2, 2, 4):
            C[io * 2 + i, jo * 2 + j] += A[io * 2 + i, ko * 4 + k] * B[ko * 4 + k, jo * 2 + j]


def sets(A: int8[4, 8], B: int8[8, 6], C: int32[4, 6]):
    for io, jo in allo.grid(2, 3):
        for i, j in allo.grid(2, 2):
            C[io * 2 + i, jo * 2 + j] = 0
            for k in range(3, 7):
                C[io * 2 + i, jo * 2 + j] += A[io * 2 + i, k] * B[k, jo * 2 + j]


def flat(A: int8[32], B: int8[48], C: int32[24]):
    for io, jo in allo.grid(2, 3):
        for i in range(io * 2, io * 2 + 2):
            for j, k in allo.grid(2, 4):
                C[i * 6 + jo * 2 + j] += A[i * 8 + 7 - k] * B[2 * k * 6 + jo * 2 + j]


def gram(A: int8[4, 4], C: int32[4, 4]):
    for io, jo in allo.grid(2, 2):
        for i, j, k in allo.grid(2, 2, 4):
            C[io * 2 + i, jo * 2 + j] += A[io * 2 + i, k] * A[jo * 2 + j, k]


def inputs(s):
    source = np.random.default_rng(0)
    return [
        source.integers(-100, 100, getattr(p, "shape", ())).astype(user_dtype(p.dtype))
        for p in s.design.top.params
    ]


def check(s, targets=("llvm",)):
    return allo.cosim(s, *inputs(s), targets=targets)


@pytest.mark.parametrize("instruction", [accumulate, overwrite, with_scalar])
@pytest.mark.parametrize("kernel", [adds, sets, flat, gram])
def test_spellings_windows_and_forms(kernel, instruction):
    s = allo.customize(kernel)
    s.tensorize("i", allo.Intrinsic(instruction))
    assert f"  {instruction.__name__}(" in s.loops_text
    assert "for k in" not in s.loops_text
    check(s)


def test_an_intrinsic_that_is_only_a_kernel_runs_on_every_target():
    s = allo.customize(adds)
    s.emit_insn("i", allo.Intrinsic(overwrite))
    assert check(s, None).agreed == ["llvm", "vitis_hls", "verilog"]


def test_whole_rows_are_passed_as_they_are_and_scalars_by_value():
    def axpy(alpha: float32, x: float32[4], y: float32[4]):
        for n in range(4):
            y[n] += alpha * x[n]

    def rows(S: float32[3], X: float32[3, 4], Y: float32[3, 4]):
        for i, j in allo.grid(3, 4):
            Y[i, j] = X[i, j] * S[i] + Y[i, j]
        for p, q in allo.grid(2, 4):
            Y[p + 1, q] += 2.5 * Y[0, q]

    s = allo.customize(rows)
    s.tensorize("j", allo.Intrinsic(axpy))
    s.tensorize("q", allo.Intrinsic(axpy))
    assert "axpy(S[i], X[i], Y[i])" in s.loops_text
    assert "axpy_1(2.5, x_tile, y_tile)" in s.loops_text
    check(s)


def test_branches_fixed_point_tables_and_a_loop_body():
    Q = Fixed(12, 4)

    def clip(v: Q[4], out: Q[4]):
        for n in range(4):
            out[n] = 3
            if v[n] * v[n] > 3:
                out[n] = v[n] * v[n]

    def popcount(word: int8) -> int32:
        ones: int8[4] = [0, 1, 1, 2]
        return ones[word & 3] + ones[(word >> 2) & 3]

    def kernel(X: Q[2, 4], Y: Q[2, 4], W: int8[5], N: int32[5]):
        for i, j in allo.grid(2, 4):
            if X[i, j] * X[i, j] <= 3:
                Y[i, j] = 3
            else:
                Y[i, j] = X[i, j] * X[i, j]
        table: int8[4] = [0, 1, 1, 2]
        for k in range(5):
            N[k] = table[(W[k] >> 2) & 3] + table[W[k] & 3]

    s = allo.customize(kernel)
    s.tensorize("j", allo.Intrinsic(clip))
    s.tensorize("k", allo.Intrinsic(popcount))
    assert "popcount(W[k], result_tile)" in s.loops_text
    check(s)


def dot(a: int8[4], b: int8[4]) -> int32:
    total: int32 = 0
    for n in range(4):
        total += a[n] * b[n]
    return total


def test_a_near_miss_shows_both_lines_and_an_input(refusal):
    def kernel(A: int8[4], B: int8[4], C: int32[1]):
        for k in range(4):
            C[0] += A[k] * B[k] + 1

    s = allo.customize(kernel)
    assert refusal(s, s.tensorize, "k", allo.Intrinsic(dot)) == (
        "cannot tensorize k with dot: the two give different values to C[0]\n"
        "at `C[0] += A[k] * B[k] + 1`\n"
        "at `total += a[n] * b[n]`\n"
        "witness: with A[0] = 7, A[1] = 5, A[2] = 8, A[3] = 5, B[0] = 7, B[1] = 9, B[2] = 7, B[3] = 8, "
        "C[0] = 1, the nest gives 195 and the intrinsic 191\n"
        "help: make both lines compute the same, with the same types and, for floats, in the same order"
    )


def test_a_narrower_sum_is_another_computation(refusal):
    def kernel(A: int8[4], B: int8[4], C: int32[1]):
        for k in range(4):
            product: int8 = A[k] * B[k]
            C[0] += product

    s = allo.customize(kernel)
    assert "the two give different values to C[0]" in refusal(s, s.tensorize, "k", allo.Intrinsic(dot))


def test_a_float_sum_keeps_its_order(refusal):
    def backwards(a: float32[4], c: float32[1]):
        for n in range(4):
            c[0] += a[n * 3 % 4]

    def kernel(A: float32[4], C: float32[1]):
        for k in range(4):
            C[0] += A[k]

    s = allo.customize(kernel)
    assert "the two give different values to C[0]" in refusal(s, s.tensorize, "k", allo.Intrinsic(backwards))


def test_a_nest_that_reads_its_own_writes_is_no_vector_operation(refusal):
    def increment(x: int32[4], y: int32[4]):
        for n in range(4):
            y[n] = x[n] + 1

    def running(A: int32[5]):
        for k in range(4):
            A[k + 1] = A[k] + 1

    def blocks(A: int32[16], at: int8):
        for o, k in allo.grid(2, 4):
            A[o * 4 + k] = A[(at & 7) + k] + 1

    s = allo.customize(running)
    assert "different values to A[2]" in refusal(s, s.tensorize, "k", allo.Intrinsic(increment))
    s = allo.customize(blocks)
    assert "may be one element" in refusal(s, s.tensorize, "k", allo.Intrinsic(increment))


def test_sizes_and_types_must_fit(refusal):
    def kernel(A: int8[10], B: int8[10], W: int16[10], C: int32[2]):
        for k in range(10):
            C[0] += A[k] * B[k]
        for m in range(4):
            C[1] += W[m] * W[m]

    s, intrinsic = allo.customize(kernel), allo.Intrinsic(dot)
    assert refusal(s, s.tensorize, "m", intrinsic) == (
        "cannot tensorize m with dot: nothing in the nest fits its operand a: int8[4]\n"
        "at `for m in range(4):`\n"
        "at `a: int8[4]`\n"
        "witness: the nest touches 1 of C (int32), 4 of W (int16)\n"
        "help: split the loops to the intrinsic's sizes, and give the arrays its types"
    )
    assert "different values" in refusal(s, s.tensorize, "k", intrinsic)
    s.split("k", 4)
    assert refusal(s, s.tensorize, "k.inner", intrinsic) == (
        "cannot tensorize k.inner with dot: a condition guards A[k.outer * 4 + 2], "
        "which may be outside its array\n"
        "at `A[k]`\n"
        "help: split by a factor that divides the loop's length, or copy into a padded tile first"
    )
    assert refusal(s, s.tensorize, "k.inner", dot).startswith("tensorize takes an intrinsic, not 'dot'")


def test_a_stage_of_a_tensor_expression_and_the_script():
    te = allo.te
    A, B = (te.placeholder((4, 8), "int8", name=name) for name in "AB")
    k = te.reduce_axis((0, 8), name="k")
    C = te.compute(
        (4,), lambda i: te.sum(A[i, k].astype("int32") * B[i, k].astype("int32"), axis=k), name="C"
    )
    stages = te.create_schedule(C.op)
    _, inner = stages[C].split(k, factor=4)
    stages[C].tensorize(inner, allo.Intrinsic(dot))
    s = stages.customize([A, B, C])
    assert "  dot(" in s.loops_text
    check(s)

    s = allo.customize(adds)
    s.tensorize("i", allo.Intrinsic(overwrite, top="unit"))
    scope = {"allo": allo, "adds": adds, "overwrite": overwrite}
    exec(s.script, scope)
    assert str(scope["s"]) == str(s)


def test_what_cannot_be_an_intrinsic():
    def talks(x: int32) -> int32:
        print(x)
        return x

    with pytest.raises(allo.KernelError, match="talks cannot be an intrinsic: it prints"):
        allo.Intrinsic(talks)
