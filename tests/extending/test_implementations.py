"""Intrinsics with a user's Verilog and C++."""

import re
import subprocess

import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.types import float32, int8, int16, int32

VERILOG = """
module dot4(input clk, input [31:0] a, input [31:0] b, output reg [31:0] result);
  reg signed [31:0] p0, p1, p2, p3, low, high;
  always @(posedge clk) begin
    p0 <= $signed(a[7:0]) * $signed(b[7:0]);
    p1 <= $signed(a[15:8]) * $signed(b[15:8]);
    p2 <= $signed(a[23:16]) * $signed(b[23:16]);
    p3 <= $signed(a[31:24]) * $signed(b[31:24]);
    low <= p0 + p1;
    high <= p2 + p3;
    result <= low + high;
  end
endmodule
"""
CPP = """
#define N 4
int dot4(const char a[N], const signed char *b) {
  int total = 0;
  for (int n = 0; n < N; n++) total += (signed char)a[n] * b[n];
  return total;
}
"""


def dot4(a: int8[4], b: int8[4]) -> int32:
    total: int32 = 0
    for n in range(4):
        total += a[n] * b[n]
    return total


def matvec(A: int8[8, 32], x: int8[32], y: int32[8]):
    for i, k in allo.grid(8, 32):
        y[i] += A[i, k] * x[k]


def arguments():
    source = np.random.default_rng(0)
    A, x = (source.integers(-128, 128, shape, np.int8) for shape in ((8, 32), 32))
    return A, x, np.arange(8, dtype=np.int32)


def scheduled(intrinsic):
    s = allo.customize(matvec)
    _, inner = s.split("k", 4)
    s.tensorize(inner, intrinsic)
    s.partition(s.A, allo.Partition.Cyclic, dim=2, factor=4)
    s.partition(s.x, allo.Partition.Cyclic, dim=1, factor=4)
    return s


@pytest.fixture
def intrinsic(source):
    return allo.Intrinsic(dot4, verilog=source("dot4.v", VERILOG), latency=3, cpp=source("dot4.cpp", CPP))


def test_the_users_code_runs_at_one_call_a_cycle(intrinsic, tmp_path):
    s = scheduled(intrinsic)
    report = allo.cosim(s, *arguments())
    assert report.agreed == ["llvm", "vitis_hls", "verilog"]
    assert report.cycles <= 8 * 32 // 4 + 12
    assert s.build("verilog", project=tmp_path / "rtl").lint() == []
    assert (tmp_path / "rtl/rtl/dot4.v").read_text() == VERILOG


@pytest.mark.system
def test_four_state_simulation_agrees(intrinsic):
    allo.cosim(scheduled(intrinsic), *arguments(), targets=["verilog"], configs={"simulator": "icarus"})


def test_an_hls_project_stands_alone(intrinsic, tmp_path):
    scheduled(intrinsic).build("vitis_hls", "csim", tmp_path / "hls")
    (tmp_path / "dot4.cpp").unlink()
    assert "add_files user_dot4.cpp" in (tmp_path / "hls/run.tcl").read_text()
    subprocess.run(["make", "-C", tmp_path / "hls", "csim", "CXXFLAGS=-O0"], check=True, capture_output=True)


def test_cosim_catches_wrong_code(source):
    wrong = {
        "vitis_hls": allo.Intrinsic(dot4, cpp=source("a.cpp", CPP.replace("n < N", "n < 3"))),
        "verilog": allo.Intrinsic(dot4, verilog=source("a.v", VERILOG), latency=2),
    }
    for target, intrinsic in wrong.items():
        with pytest.raises(allo.SimulationError, match=f"{target} differs from the unscheduled kernel"):
            allo.cosim(scheduled(intrinsic), *arguments(), targets=["llvm", target])


@pytest.mark.parametrize("latency", [1, 3])
def test_answers_survive_stalls(source, latency):
    text = VERILOG if latency == 3 else re.sub(r"\b(p\d|low|high) <=", r"\1 =", VERILOG)
    intrinsic = allo.Intrinsic(dot4, verilog=source("dot4.v", text), latency=latency)

    def stages(A: int8[24, 4], B: int8[24, 4], out: int32[24]):
        first: int8[24] = 0
        sums: int32[24] = 0
        for h in range(24, name="feed"):
            first[h] = A[h, 0]
        for i in range(24, name="multiply"):
            lanes: int8[4] = first[i]
            sums[i] = intrinsic(lanes, B[i])
        for j in range(24, name="drain"):
            total: int32 = sums[j]
            for _ in range(A[j, 1] & 7):
                total = total * 3 + 1
            out[j] = total

    s = allo.customize(stages)
    s.partition(s.B, dim=2)
    s.to(s.first, "multiply", depth=2)
    s.to(s.sums, "drain", depth=2)
    s.pipeline("i")
    A, B = np.random.default_rng(1).integers(-128, 128, (2, 24, 4), np.int8)
    allo.cosim(s, A, B, np.zeros(24, np.int32), targets=["verilog"])


def test_operands_that_are_read_and_written_without_a_clock(source):
    def butterfly(v: int16[2], scale: float32, sign: float32[1]):
        low: int16 = v[0]
        v[0] = low + v[1]
        v[1] = low - v[1]
        sign[0] = -scale

    verilog = """
    module bfly(input [31:0] v, input [31:0] scale, output [31:0] v_out, output [31:0] sign);
      assign v_out = {v[15:0] - v[31:16], v[15:0] + v[31:16]};
      assign sign = {~scale[31], scale[30:0]};
    endmodule
    """
    cpp = """
    void bfly(short *v, float scale, float sign[1]) {
      short low = v[0];
      v[0] = low + v[1];
      v[1] = low - v[1];
      *sign = -scale;
    }
    """
    step = allo.Intrinsic(butterfly, source("b.v", verilog), source("b.cpp", cpp), "bfly", latency=0)

    def kernel(X: int16[8], F: float32[4]):
        for i in range(4):
            step(X[2 * i : 2 * i + 2], F[i], F[i : i + 1])

    report = allo.cosim(allo.customize(kernel), np.arange(8, dtype=np.int16) * 4000, np.ones(4, np.float32))
    assert report.agreed == ["llvm", "vitis_hls", "verilog"]


@pytest.mark.parametrize(
    ("old", "new", "witness"),
    [
        ("input [31:0] b", "input [39:0] b", "'b' expects 40 bits"),
        ("input clk,", "input clk, input rst,", "missing pin: 'rst'"),
        ("result", "y", "pin"),
    ],
)
def test_pins_are_checked(source, old, new, witness):
    s = scheduled(allo.Intrinsic(dot4, verilog=source("mine.v", VERILOG.replace(old, new)), latency=3))
    with pytest.raises(allo.ToolError) as caught:
        s.build("verilog")
    assert caught.value.cause == "the pins of dot4 in mine.v do not fit its kernel"
    assert witness.lower() in caught.value.witness.lower()
    assert caught.value.remedy == (
        "declare it as `module dot4(input clk, input [31:0] a, input [31:0] b, output [31:0] result);`"
    )


def test_bad_declarations(source):
    verilog = source("dot4.v", VERILOG)
    for options, message in [
        ({"verilog": verilog}, "`verilog` and `latency` go together"),
        ({"verilog": verilog, "latency": 3, "top": "dot"}, "does not define a module dot"),
        ({"verilog": "nowhere.v", "latency": 3}, "cannot read nowhere.v"),
        ({"cpp": source("a.cpp", CPP.replace("N 4", "N 8"))}, r"a is int8\[8\], not int8\[4\]"),
        (
            {"cpp": source("b.cpp", "void dot4(char *a, char *b) {}")},
            "it has 2 parameters and results, not 3",
        ),
    ]:
        with pytest.raises(allo.ConfigError, match=message):
            allo.Intrinsic(dot4, **options)
    broken = allo.Intrinsic(dot4, verilog=source("bad.v", VERILOG.replace("end\n", "\n")), latency=3)
    with pytest.raises(allo.ToolError, match=r"reading bad\.v with Verilator failed(?s:.*)bad\.v:\d+"):
        scheduled(broken).build("verilog")


def test_no_primitive_dissolves_the_call(intrinsic, refusal):
    def rows(A: int8[3, 4], x: int8[4], y: int32[3]):
        for i in range(3):
            y[i] = intrinsic(A[i], x)

    s = allo.customize(rows)
    assert refusal(s, s.buffer_at, s.A, "i") == (
        "A is passed to dot4, whose code is the user's and cannot be rewritten\n"
        "at `intrinsic(A[i], x)`\n"
        "help: apply this primitive before tensorize, or pass a local copy of the array"
    )
