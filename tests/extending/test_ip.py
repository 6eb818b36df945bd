import subprocess

import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.types import Fixed, Int, UInt, float32, int8, int32

MAC = """
#include "sizes.h"
// void mac(float decoy) {}
extern "C" void mac(const word A[ROWS][2 * HALF], word *sums,
                    unsigned char times) {
  for (int i = 0; i < ROWS; i++)
    for (int j = 0; j < 2 * HALF; j++) sums[i] += A[i][j] * times;
}
"""


@pytest.fixture
def mac(source):
    header = source(
        "include/sizes.h", "#pragma once\n#define ROWS 2\nconst int HALF = 2;\ntypedef int word;\n"
    )
    return allo.IPModule("mac", source("mac.cpp", MAC), include_paths=[header.parent], link_hls=False)


def test_python_calls_it(mac):
    A, sums = np.arange(8, dtype=np.int32).reshape(2, 4), np.ones(2, np.int32)
    mac(A, sums, times=2)
    assert sums.tolist() == [13, 45]
    with pytest.raises(allo.SimulationError, match=r"argument A has the shape \(4, 2\)"):
        mac(A.reshape(4, 2), sums, 2)


def test_kernels_call_it_on_views_and_windows(mac, tmp_path):
    def kernel(A: int32[3, 2, 4], out: int32[8]) -> int32[3, 2]:
        sums: int32[3, 2] = 5
        for t in range(3):
            mac(A[t], sums[t], t)
        mac(A[0], out[2:6:2], 3)
        return sums

    s, A = allo.customize(kernel), np.arange(24, dtype=np.int32).reshape(3, 2, 4)
    out = np.ones(8, np.int32)
    assert np.array_equal(s.build()(A, out), 5 + A.sum(2) * np.arange(3)[:, None])
    assert out.tolist() == [1, 1, 19, 1, 67, 1, 1, 1]
    with pytest.warns(UserWarning, match="cosim skipped verilog"):
        report = allo.cosim(s, A, out)
    assert (report.reference, report.agreed) == ("interpreter", ["llvm", "vitis_hls"])
    s.build("vitis_hls", "csim", tmp_path / "hls")
    subprocess.run(["make", "-C", tmp_path / "hls", "csim", "CXXFLAGS=-O0"], check=True, capture_output=True)
    with pytest.raises(
        allo.KernelError, match=r"mac is C\+\+, which the Verilog(?s:.*)mac\(A\[t\], sums\[t\]"
    ):
        s.build("verilog")


def test_its_arrays_count_as_read_and_written(mac, refusal):
    def kernel(A: int32[2, 4], sums: int32[4, 2]):
        for i in range(4):
            mac(A, sums[i], 1)
        for j in range(4):
            mac(A, sums[0], j)

    s = allo.customize(kernel)
    s.parallel("i")
    assert "sums[0, 0]" in refusal(s, s.parallel, "j")


def test_two_functions_of_one_file_as_overlapping_stages(source):
    text = """
    static int twice(int x) { return 2 * x; }
    void load(const int *in, int out[4]) { for (int n = 0; n < 4; n++) out[n] = twice(in[n]); }
    void index(const int in[4], long long *out) { for (int n = 0; n < 4; n++) out[n] = in[3 - n]; }
    """
    load, store = (allo.IPModule(top, source("stages.cpp", text)) for top in ("load", "index"))

    def kernel(A: int32[2, 2], B: Int(64)[2, 2]):
        between: int32[4] = 0
        load(A, between)
        store(between, B)

    s = allo.customize(kernel)
    s.dataflow()
    A, B = np.arange(4, dtype=np.int32).reshape(2, 2), np.zeros((2, 2), np.int64)
    s.build("vitis_hls", "csim")(A, B)
    assert B.tolist() == [[6, 4], [2, 0]]


def test_ap_types_and_a_returned_value(source):
    text = """
    #include <ap_fixed.h>
    #include <ap_int.h>
    float mix(ap_int<8> a[2], ap_int<70> *wide, ap_fixed<12, 8> q[1], ap_uint<3> n) {
      a[0] = -a[1] * n;
      wide[0] = -(wide[1] << 40);
      q[0] = -q[0] / 2;
      return 0.5f * n.to_int();
    }
    """
    mix = allo.IPModule("mix", source("mix.cpp", text))

    def kernel(a: int8[2], q: Fixed(12, 4)[1], n: UInt(3), top: int32[1]) -> float32:
        wide: Int(70)[2] = 1 << 25
        half: float32 = mix(a, wide, q, n)
        top[0] = wide[0] >> 60
        return half

    s = allo.customize(kernel)
    a, q, top = np.array([0, 7], np.int8), np.array([3.5]), np.zeros(1, np.int32)
    assert s.build()(a, q, 5, top) == 2.5
    assert (a[0], q[0], top[0]) == (-35, -1.75, -32)
    allo.cosim(s, a, q, 5, top, targets=["llvm", "vhls"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("void g(int a) {}", "does not define a function f"),
        ("struct P {};\nvoid f(P p) {}", r"the type `P` has no equal in a kernel(?s:.*)f\.cpp:2"),
        ("void f(int a[sizeof(int)]) {}", r"the size `sizeof\(int\)` is not understood"),
        ("void f(int **a) {}", r"the parameter `int \*\*a` is not understood"),
        ("void f(int &a) {}", "it may assign the scalar a"),
    ],
)
def test_declarations_that_cannot_be_called(source, text, message):
    with pytest.raises(allo.ConfigError, match=message):
        allo.IPModule("f", source("f.cpp", text))


def test_a_compile_error_names_the_users_line(source):
    f = allo.IPModule("f", source("f.cpp", "void f(int a[1]) {\n  a[0] = missing;\n}"))
    with pytest.raises(allo.ToolError, match=r"compiling f\.cpp failed(?s:.*)f\.cpp:2"):
        f(np.zeros(1, np.int32))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("mac(A, S)", "is given the wrong arguments"),
        ("mac(S, S, 1)", r"the parameter `A` of `mac` is int32\[2, 4\]"),
        ("mac(A, 3, 1)", "the parameter `sums` of `mac` is an array of int32"),
        ("mac(A, F, 1)", "may write an array of int32, but is given one of float32"),
        ("mac(A, A[1], 1)", "`mac` may write `sums`, which may overlap `A`"),
    ],
)
def test_calls_that_are_refused(mac, call, message):
    kernel = f"def kernel(A: int32[2, 4], S: int32[2], F: float32[2]):\n    {call}"
    with pytest.raises(allo.KernelError, match=message):
        allo.customize(kernel, global_vars={"mac": mac})
