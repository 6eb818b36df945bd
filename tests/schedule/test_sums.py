"""`fuse_sum`, and the wrapped skew that lets two sums across each other run at an II of 1."""

import numpy as np
import pytest

import allo_like as allo
from allo_like.designs.polybench import bicg, gemm, two_mm
from allo_like.ir.expr import Apply
from allo_like.ir.visit import all_expressions

M, K = 5, 11


def customized(*lines, header="allo.reduction(11)"):
    """The lines are the body of `for i ...: for k ...:`."""
    body = "".join(f"            {line}\n" for line in lines)
    return allo.customize(
        f"def top(A: float32[{M}, {K}], x: float32[{K}], y: float32[{M}], z: float32[{K}], n: int8[{M}]):\n"
        f"    for i in range({M}):\n        for k in {header}:\n{body}"
    )


def units(s):
    applied = (e for e in all_expressions(s.design.top.body) if isinstance(e, Apply))
    return sorted(e.function.name.removeprefix("float32_").rstrip("0123456789") for e in applied)


def assert_exact(s, target="llvm"):
    """Sums of small whole numbers are the same in any order."""
    rng = np.random.default_rng(0)
    floats = [rng.integers(-9, 10, shape).astype(np.float32) for shape in ((M, K), K, M, K)]
    got = [*floats, rng.integers(-2, K + 1, M, np.int8)]
    wanted = [value.copy() for value in got]
    s.build(target)(*got)
    allo.Schedule(s.original).build()(*wanted)
    assert all(np.array_equal(a, b) for a, b in zip(got, wanted, strict=True))


SUMS = {
    "products": (["y[i] += A[i, k] * x[k]"], ["accumulate", "dot"]),
    "plain terms": (["y[i] = A[i, k] + y[i]"], ["accumulate", "total"]),
    "subtracted": (["y[i] -= A[i, k] * x[k]"], ["accumulate", "dot"]),
    "a common factor": (["y[i] += A[i, k] * z[0] * x[k]"], ["accumulate", "dot", "scale"]),
    "a common factor of plain terms": (["y[i] += 3.0 * A[i, k]"], ["accumulate", "scale", "total"]),
    "three factors": (["y[i] += A[i, k] * x[k] * z[k]"], ["accumulate", "dot"]),
    "two products": (["y[i] += A[i, k] * x[k] - z[k] * z[k]"], ["accumulate", "dot"]),
    "a difference is one term": (["y[i] += A[i, k] * x[k] - z[k]"], ["accumulate", "total"]),
    "two kinds": (["y[i] = y[i] + A[i, k] * x[k] - z[k]"], ["accumulate", "accumulate", "dot", "total"]),
    "two sums": (["y[i] += A[i, k] * x[k]", "z[i] += A[i, k]"], ["accumulate", "accumulate", "dot", "total"]),
    "another statement": (["y[i] += A[i, k] * x[k]", "z[k] += A[i, k]"], ["accumulate", "dot"]),
    "named values": (["a = A[i, k]", "b = a + x[k]", "y[i] += a * b", "z[k] = b"], ["accumulate", "dot"]),
    "branches": (
        ["if x[k] > 0:", "    y[i] += A[i, k] * x[k]", "else:", "    y[i] -= x[k]"],
        ["accumulate", "accumulate", "dot", "total"],
    ),
    "a guarded subscript": (
        ["if k + n[i] < 11 and n[i] >= 0:", "    y[i] += x[k + n[i]]"],
        ["accumulate", "total"],
    ),
    "a guarded element": (["if k < n[i] - 6:", "    y[n[i] - 7] += x[k]"], ["accumulate", "total"]),
    "a table": (["w: float32[3] = [1.0, 2.0, 5.0]", "y[i] += w[k % 3] * x[k]"], ["accumulate", "dot"]),
    "a loop inside": (["for j in range(3):", "    z[j + i] += A[j, k] * x[k]"], ["accumulate", "dot"]),
}


@pytest.mark.parametrize("factor", [4, None])
@pytest.mark.parametrize("case", SUMS)
def test_each_form_of_sum_is_fused(case, factor):
    lines, wanted = SUMS[case]
    s = customized(*lines)
    s.fuse_sum(s.split("k", factor)[1] if factor else "k")
    assert units(s) == wanted
    assert s.design.reassociated
    assert_exact(s)


@pytest.mark.parametrize("extent", ["11", "i", "min(n[i], 4)"])
def test_the_loop_may_have_any_bounds(extent):
    s = customized("y[i] += A[i, k] * x[k]", header=f"allo.reduction({extent})")
    s.skew("i", "k", 2)
    s.fuse_sum("k")
    assert_exact(s)


def test_a_dead_lane_adds_nothing_whatever_its_bank_last_gave():
    s = customized("y[i] += A[i, k] * x[k]")
    s.partition("A", allo.Partition.Cyclic, dim=2, factor=4)
    s.partition("x", allo.Partition.Cyclic, factor=4)
    s.fuse_sum(s.split("k", 4)[1])
    a, y = np.ones((M, K), np.float32), np.zeros(M, np.float32)
    a[1, 7] = np.nan
    s.build("verilog")(a, np.ones(K, np.float32), y, np.zeros(K, np.float32), np.zeros(M, np.int8))
    assert np.array_equal(y, [K, np.nan, K, K, K], equal_nan=True)


def test_refusals(refusal, golden):
    cases = {
        "no permission": customized("y[i] += x[k]", header="range(11)"),
        "integers": customized("n[i] += k"),
        "no sum": customized("z[k] += x[k]"),
        "too short": customized("y[i] += x[k]", header="allo.reduction(1)"),
        "too long": customized("y[i] += x[k % 11]", header="allo.reduction(2000)"),
        "a running total": customized("y[i] += x[k]", "z[k] = y[i]"),
        "a changing term": customized("z[k] = x[k]", "y[i] += z[10 - k]"),
        "a changing condition": customized("if n[0] > 0:", "    y[i] += x[k]", "n[0] -= 1"),
        "a changing bound": customized("y[i] += x[k]", "n[0] = 0", header="allo.reduction(min(n[0], 4))"),
        "an inner sum in order": customized("for j in range(3):", "    y[i] += A[j, k]"),
        "an inner bound": customized("for j in range(k):", "    z[j] += A[i, k]"),
    }
    golden(
        "sum_refusals.txt",
        "".join(f"# {name}\n{refusal(s, s.fuse_sum, 'k')}\n\n" for name, s in cases.items()),
    )


def test_a_sum_is_fused_once(refusal):
    s = customized("y[i] += x[k]")
    outer, inner = s.split("k", 4)
    s.fuse_sum(inner)
    assert "is fused already" in refusal(s, s.fuse_sum, outer)


def test_a_fused_sum_is_still_a_sum_to_other_primitives():
    s = customized("y[i] += A[i, k] * x[k]")
    outer, inner = s.split("k", 2)
    s.fuse_sum(inner)
    s.rfactor(outer, 3)
    assert_exact(s)


def test_the_band_keeps_its_name_when_its_first_loop_goes():
    s = allo.customize(bicg.example(3, 4).kernel)
    s.fission("j")
    s.fission("i")
    band, _ = next(iter(s.get_loops()))
    s.fuse_sum(s.get_loops()[band].i)
    assert [name for name, _ in s.get_loops()[band]] == ["j"]


def test_the_script_recreates_it():
    example = gemm.example(3, 4, 9)
    s = allo.customize(example.kernel)
    s.fuse_sum(s.split("k", 4)[1])
    scope = {"allo": allo, "gemm": example.kernel}
    exec(s.script, scope)
    assert scope["s"].loops_text == s.loops_text


@pytest.mark.parametrize("factor", [1, -2, 13])
def test_a_wrapped_loop_runs_each_iteration_once(factor):
    s = customized("y[i] += A[i, k] * x[k]", "z[k] += A[i, k]")
    s.skew("i", "k", factor, wrap=True)
    assert s.design.reassociated
    assert_exact(s)


def test_wrapping_is_checked(refusal):
    s = customized("z[k] = z[k - 1] + x[k]", header="range(1, 11)")
    assert "would reverse a dependence" in refusal(s, s.skew, "i", "k", wrap=True)
    s = customized("y[i] += x[k]", header="range(11)")
    assert "would round differently" in refusal(s, s.skew, "i", "k", wrap=True)
    s = customized("z[k] = x[k]", header="range(i)")
    assert "needs constant bounds" in refusal(s, s.skew, "i", "k", wrap=True)


def cyclic(s, array, *factors):
    for dim, factor in enumerate(factors, 1):
        if factor > 1:
            s.partition(array, allo.Partition.Cyclic, dim=dim, factor=factor)


def test_two_sums_across_each_other_reach_an_ii_of_1():
    example = bicg.example(25, 23)
    s = allo.customize(example.kernel)
    for array, factors in {"A": (2, 2), "p": (2,), "s": (2,), "r": (2,), "q": (2,)}.items():
        cyclic(s, array, *factors)
    rows, columns, i, j = s.tile("i", "j", 2, 2)
    s.skew(rows, columns, -1, wrap=True)
    s.reorder(columns, rows)
    s.fuse_sum(j)
    s.fuse_sum(i)
    s.pipeline(rows)
    report = allo.cosim(s, *example.draw(np.random.default_rng(0)), targets=["verilog"])
    assert report.cycles <= 12 * 13 + 20


@pytest.mark.system
def test_products_in_turn_share_one_engine():
    example = two_mm.example(3, 12, 7, 10)
    s = allo.customize(example.kernel)
    for array, factors in {"A": (1, 4), "B": (4,), "AB": (1, 4), "C": (4,)}.items():
        cyclic(s, array, *factors)
    for band in (s.get_loops().first, s.get_loops().second):
        outer, inner = s.split(band.k, 4)
        s.reorder(outer, band.j)
        s.fuse_sum(inner)
    hw = s.build("verilog")
    top = hw.rtl.files["two_mm.v"]
    assert (top.count("two_mm_float32_dot4 "), top.count("two_mm_float32_accumulate33 ")) == (1, 1)
    assert "held" not in top
    example.check(hw)
    # No cycle goes to setting AB to zero.
    assert hw.cycles <= 3 * (2 * 12 + 10 + 3 * 10) + 45


def test_the_manual(manual):
    page = manual("arithmetic.md")
    assert [loop.ii for loop in page["hw"].report.loops] == [1]
    assert page["hw"].report.estimated_dsp == 16


LONE = """
def top(a: float32[N], b: float32[N]) -> float32:
    total: float32 = 0.0
    for k in allo.reduction(N):
        total += a[k] * b[k]
    return total
"""
STREAMED = """
def top(A: float32[3, 6], x: float32[6], out: float32[3]):
    y: float32[3]
    for i in range(3, name="sums"):
        total: float32 = 0.0
        for k in allo.reduction(6):
            total += A[i, k] * x[k]
        y[i] = total
    for n in range(3, name="copy"):
        out[n] = y[n]
"""


def whole_numbers(*shapes):
    rng = np.random.default_rng(0)
    return [rng.integers(-9, 10, shape).astype(np.float32) for shape in shapes]


@pytest.mark.system
def test_a_lone_sum_of_run_time_length_reaches_an_ii_of_1():
    s = allo.customize(LONE, global_vars={"N": allo.Dim(max=1000)})
    outer, inner = s.split("k", 2)
    s.rfactor(outer, 8)
    s.fuse_sum(inner)
    hw = s.build("verilog")
    a, b = whole_numbers(999, 999)
    assert hw(a, b) == a @ b
    assert hw.cycles <= 500 + 70


@pytest.mark.system
def test_it_stalls_and_leaves_no_unknown_bits():
    s = allo.customize(STREAMED)
    s.fuse_sum(s.split("k", 4)[1])
    s.to(s.y, "copy", depth=1)
    s.dataflow("top")
    hw = s.build("verilog", configs={"device": "u280", "stalls": 0.5, "simulator": "icarus"})
    a, x, out = whole_numbers((3, 6), 6, 3)
    hw(a, x, out)
    assert np.array_equal(out, a @ x)
    assert hw.manifest.fifos
    assert hw.lint() == []
