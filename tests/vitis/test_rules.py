"""All that we emit keeps Vitis's rules, and the checker of those rules can fail."""

import numpy as np
import pytest

import allo_like as allo
import allo_like.dataflow as df
from allo_like.designs import catalog
from allo_like.ir.types import int8, int32
from tests.dataflow.programs import PROGRAMS
from tests.fuzz.harness import scheduled
from tests.fuzz.schedules import trial
from tests.fuzz.sweeping import drawn, option
from tests.vitis.rules import bursts, violations
from tests.vitis.test_ports import checked

BUILDS = [("vitis_hls", True), ("vitis_hls", False), ("vhls", True)]


def assert_canonical(s, builds=BUILDS):
    """A region has to overlap whether it keeps the rules or not, so there the module must own up."""
    for target, wrap_io in builds:
        module = s.build(target, wrap_io=wrap_io)
        found = violations(module.hls_code, vivado=target == "vhls")
        assert bool(found) == any("may refuse" in note for note in module.notes), (
            found,
            module.notes,
            str(s),
        )


@pytest.mark.parametrize("name", catalog.NAMES)
def test_designs(name):
    s = catalog.load(name).schedule()
    assert_canonical(s, BUILDS[:1])
    assert violations(s.build("vhls").hls_code, vivado=True) == []


@pytest.mark.parametrize("name", PROGRAMS)
def test_regions(name):
    assert_canonical(df.customize(PROGRAMS[name](np.random.default_rng(0))[0], opt_default=True))


@pytest.mark.parametrize("stationary", ["output", "weight"])
def test_library_arrays(stationary):
    assert_canonical(allo.library.systolic_gemm(9, 7, 5, rows=4, cols=2, stationary=stationary))


@pytest.mark.parametrize(
    "count", [30, pytest.param(120, marks=pytest.mark.system), pytest.param(0, marks=pytest.mark.sweep)]
)
def test_random_schedules(count):
    for drawn_trial in drawn(trial, count or option("COUNT", 3000), seed=option("SEED", count)):
        assert_canonical(scheduled([drawn_trial.case]))


def test_loops_in_a_pipeline_get_constant_bounds_or_the_request_is_dropped():
    def top(A: int32[4, 4], n: int8, m: int32):
        for i in range(4):
            for j in range(i, min(n + 8, 4)):
                A[i, j] += j
        for k in range(4):
            for _ in range(m):
                A[k, 0] += 1

    s = allo.customize(top)
    s.pipeline("i")
    s.pipeline("k")
    assert checked(s, "vhls").count("HLS pipeline") == 1
    (note,) = s.build("vhls").notes
    assert note.startswith("k (line") and "is not pipelined" in note


GOOD = """\
static int table[4];

template <int k>
static void put(const int A[8][8], hls::stream<int> s[2]) {
  l_i: for (int i = 0; i < 8; i++) {
    #pragma HLS pipeline II=1
    s[k].write(A[k][i]);
  }
}

static void sum(hls::stream<int> s[2], int sums[8]) {
  l_i: for (int i = 0; i < 8; i++) {
    #pragma HLS pipeline II=1
    sums[i] = table[0];
    l_k: for (int k = 0; k < 2; k++) {
      sums[i] += s[k].read();
    }
  }
}

static void emit(const int sums[8], int *out, int t) {
  l_i: for (int i = 0; i < 8; i++) {
    #pragma HLS pipeline II=1
    out[t * 8 + i] = sums[i];
  }
}

static void tile(const int A[8][8], int *out, int t) {
  #pragma HLS dataflow
  hls::stream<int> s[2];
  #pragma HLS stream variable=s depth=2
  int sums[8];
  #pragma HLS array_partition variable=sums cyclic factor=2 dim=1
  put<0>(A, s);
  put<1>(A, s);
  sum(s, sums);
  emit(sums, out, t);
}

void top(const int A[8][8], int *out, int n) {
  #pragma HLS interface m_axi port=out offset=slave bundle=gmem depth=64
  #pragma HLS interface s_axilite port=out bundle=control
  #pragma HLS interface s_axilite port=return bundle=control
  l_t: for (int t = 0; t < n; t++) {
    #pragma HLS dataflow
    tile(A, out, t);
  }
}
"""
MASTER = "#pragma HLS interface m_axi port=A offset=slave bundle=gmem"


def test_the_checker_passes_canonical_code():
    assert violations(GOOD) == [] and bursts(GOOD) == {"out": True}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("put<1>(A, s);", "put<0>(A, s);", "s does not have one writer and one reader"),
        ("put<1>(A, s);", "", "s does not have one writer and one reader"),
        ("s[k].write", "s[A[0][0]].write", "s does not have one writer and one reader"),
        ("put<1>(A, s);\n  sum(s, sums);", "sum(s, sums);\n  put<1>(A, s);", "s flows backward"),
        ("sum(s, sums);\n  emit(sums, out, t);", "emit(sums, out, t);\n  sum(s, sums);", "read before it is"),
        ("emit(sums, out, t);", "emit(sums, out, t);\n  emit(sums, out, t);", "sums does not have one"),
        ("emit(sums, out, t);", "emit(sums, out, t);\n  emit(sums, out, t);", "out belongs to several"),
        ("write(A[k][i])", "write(table[1])", "table belongs to several"),
        ("emit(sums, out, t);", "emit(sums, out, t + 1);", "`t + 1` is computed"),
        ("emit(sums, out, t);", "emit(A[1], out, t);", "`A[1]` is part of one memory"),
        ("emit(sums, out, t);", "if (t) emit(sums, out, t);", "neither a declaration nor a call"),
        ("  int sums[8];", "  int sums[8] = {};", "neither a declaration nor a call"),
        ("  int sums[8];", "  static int sums[8];", "sums is static"),
        ("static void tile", "static int tile", "returns a value"),
        ("int t = 0; t < n", "int t = 1; t < n", "count an int up from 0"),
        ("t < n; t++", "t < n; t += 2", "count an int up from 0"),
        ("t < n;", "t < n * 2;", "neither a constant nor an argument"),
        ("  l_t:", "  out[0] = 0;\n  l_t:", "not alone in its function"),
        ("    tile(A", "    #pragma HLS pipeline\n    tile(A", "in one scope"),
        ("    #pragma HLS dataflow", "    #pragma HLS pipeline", "region is inside a pipeline"),
        ("k < 2;", "k < table[1];", "cannot be unrolled"),
        ("k < 2;", "k < i;", "cannot be unrolled"),
        ("  l_k:", "  l_i:", "two loops are labelled l_i"),
        ("    l_k:", "    #pragma HLS unroll\n    l_k:", "unroll is not at the head"),
        ("  #pragma HLS dataflow\n  hls", "  #pragma HLS unroll\n  hls", "unroll belongs in a loop"),
        ("static void emit", "#pragma HLS inline\nstatic void emit", "is in no function"),
        ("variable=s depth=2", "variable=sums depth=2", "does not follow the declaration of sums"),
        ("variable=s depth=2", "variable=s depth=0", "has depth=0"),
        ("variable=s depth=2", "variable=A depth=2", "stream is on the argument A"),
        ("cyclic factor=2 dim=1", "type=cyclic factor=2 dim=1", "takes no type"),
        ("cyclic factor=2 dim=1", "cyclic dim=1", "needs a factor"),
        ("cyclic factor=2 dim=1", "cyclic factor=2 dim=2", "sums has no dimension 2"),
        ("variable=sums cyclic", "variable=out cyclic", "out, which is behind a master"),
        ("array_partition variable=sums", "resource variable=sums", "no pragma resource"),
        ("  hls::stream<int> s[2];", f"  {MASTER}\n  hls::stream<int> s[2];", "belongs in the top function"),
        (" depth=64", "", "pointer with no depth"),
        ("  l_t:", f"  {MASTER}\n  l_t:", "several processes use one side of the master gmem"),
        ("  l_t:", f"  {MASTER} max_widen_bitwidth=64\n  l_t:", "the options of gmem differ"),
        ("port=return bundle=control", "port=return bundle=other", "several bundles"),
        ("port=return", "port=m", "m is no argument"),
        ("int t) {\n  #pragma HLS dataflow", "volatile int &t) {\n  #pragma HLS dataflow", "and not stable"),
        ("  l_t:", "  #pragma HLS interface ap_none port=n\n  l_t:", "n is not volatile"),
        ("stream variable=s depth=2", "reset variable=s", "s, which is not static"),
    ],
)
def test_the_checker_finds_each_breach(old, new, words):
    assert old in GOOD
    found = violations(GOOD.replace(old, new, 1))
    assert any(words in sentence for sentence in found), found


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("out[t * 8 + i]", "out[i * 8 + t]"),
        ("out[t * 8 + i]", "if (sums[i]) out[t * 8 + i]"),
        ("#pragma HLS pipeline II=1\n    out", "out"),
    ],
)
def test_the_checker_knows_what_is_no_burst(old, new):
    assert old in GOOD and bursts(GOOD.replace(old, new)) == {"out": False}
