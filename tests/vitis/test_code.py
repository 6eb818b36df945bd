"""The text of the C++."""

import re

import numpy as np
import pytest

import allo_like as allo
from allo_like.errors import GENERATED, DeadlockError, KernelError
from allo_like.ir import build
from allo_like.ir.expr import Const, Load, Var
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Call, Declare, Design, Function, Get, Put, Store, View
from allo_like.ir.symbols import Buffer, Stream, Symbol
from allo_like.ir.types import Fixed, Int, float32, index, int8, int16, int32
from allo_like.targets import BuildOptions
from hls_backends.vitis import build as build_hls

HERE = {"span": GENERATED}


def code_of(kernel, target="vitis_hls"):
    return str(allo.customize(kernel).build(target=target))


def test_a_scheduled_gemm_reads_as_if_written_by_hand():
    def gemm(A: int8[8, 8], B: int8[8, 8], C: int16[8, 8]):
        for i, j, k in allo.grid(8, 8, 8):
            C[i, j] += A[i, k] * B[k, j]

    s = allo.customize(gemm)
    s.split("i", 2)
    s.pipeline("j", initiation_interval=2, rewind=True)
    s.unroll("k", 4)
    s.partition(s.A, allo.Partition.Cyclic, dim=2, factor=4)
    assert str(s.build(target="vhls")).split("\n", 2)[2] == (
        """\
#include <cstdint>

void gemm(const int8_t A[8][8], const int8_t B[8][8], int16_t C[8][8]) {
  #pragma HLS array_partition variable=A cyclic factor=4 dim=2
  l_S_i_j_k_0_i_outer: for (int i_outer = 0; i_outer < 4; i_outer++) {
    l_i_inner: for (int i_inner = 0; i_inner < 2; i_inner++) {
      l_j: for (int j = 0; j < 8; j++) {
        #pragma HLS pipeline II=2 rewind
        l_k: for (int k = 0; k < 8; k++) {
          #pragma HLS unroll factor=4
          C[i_outer * 2 + i_inner][j] += A[i_outer * 2 + i_inner][k] * B[k][j];
        }
      }
    }
  }
}
"""
    )


def test_storage_helpers_and_run_time_loops():
    def relu(x: float32) -> float32:
        return max(x, 0.0)

    def top(X: float32[16], n: int8, gain: Fixed(8, 4)) -> Fixed(16, 8, round="even", overflow="saturate"):
        taps: float32[2] = [0.5, -0.1]
        kept: float32[16] @ allo.Memory("URAM", "RAM_1P", latency=3) = 0
        for i in range(n):
            kept[i & 15] = relu(X[i & 15]) * taps[i & 1]
        X[0] = kept[n & 15]
        return gain * gain * gain

    lines = [line.strip() for line in code_of(top).splitlines()]
    for wanted in [
        "static float relu(float x) {",
        "return std::max(x, 0.0f);",
        "static const float taps[2] = {0.5f, -0.1f};",
        "#pragma HLS bind_storage variable=kept type=ram_1p impl=uram latency=3",
        "#pragma HLS loop_tripcount min=0 max=127",
        "result = gain * gain * gain;",
    ]:
        assert wanted in lines
    assert "ap_fixed<16, 8, AP_RND_CONV, AP_SAT> &result" in code_of(top)
    assert "#pragma HLS resource variable=kept core=RAM_1P_URAM latency=3" in code_of(top, "vivado_hls")


def test_a_number_wider_than_the_tool_takes_is_refused():
    def top(x: Int(3000)) -> Int(3000):
        return x * x >> 3000

    with pytest.raises(KernelError, match="6000 bits") as raised:
        code_of(top)
    assert "x * x" in raised.value.spans[0].text
    assert re.search(r"#define AP_INT_MAX_W 600\d\n", code_of(top, "vivado_hls"))


def test_shared_operands_are_written_once_and_only_where_they_are_safe():
    A, out, at = (
        Buffer("A", int32, (4,), GENERATED),
        Buffer("out", int32, (), GENERATED),
        Symbol("at", int32, GENERATED),
    )
    value, expected = Load(A, (Var(at),)), 3
    for _ in range(60):
        value = build.cast(build.exact(Op.ADD, build.exact(Op.MUL, value, value), value), int32)
        expected = int32.wrap(expected * expected + expected)
    inside = build.all_of([build.exact(Op.GE, Var(at), 0), build.exact(Op.LT, Var(at), 4)])
    store = Store(out, (), build.select(inside, value, Const(-1, int32)), **HERE)
    design = Design({"top": Function("top", (A, at), (out,), (store,), GENERATED)}, "top")
    module = build_hls(design, BuildOptions("vitis_hls", "csim"))
    assert len(module.hls_code) < 10_000
    assert [module(np.full(4, 3, np.int32), at) for at in (2, 1 << 30)] == [expected, -1]


def systolic(size, partitioned):
    def pe(a_in: int8[3], a_out: int8[3], C: int16[size, 2], i: index, j: index):
        for k in range(3):
            a: int8 = a_in[k]
            C[i, j] += a * (j + 1)
            a_out[k] = a

    def array(A: int8[size, 3], C: int16[size, 2]):
        fifo: int8[size, 3, 3] = 0
        for k in range(3, name="load"):
            for m in range(size):
                fifo[m, 0, k] = A[m, k]
        for i, j in allo.grid(size, 2, name="PE"):
            pe(fifo[i, j], fifo[i, j + 1], C, i, j)
        drained: int8[size] = 0
        for k in range(3, name="drain"):
            for m in range(size):
                drained[m] = fifo[m, 2, k]

    s = allo.customize(array)
    if partitioned:
        s.partition(s.C, dim=0)
    s.to(s.fifo, s.unfold("PE", [0, 1]), axis=1, depth=2)
    module = s.build(target="vivado_hls", mode="csim")
    A, C = np.arange(size * 3, dtype=np.int8).reshape(size, 3), np.ones((size, 2), np.int16)
    module(A, C)
    np.testing.assert_array_equal(C, 1 + A.sum(1, keepdims=True) * [1, 2])
    return module.hls_code


def test_identical_pes_are_one_function_in_a_dataflow_region():
    code = systolic(5, partitioned=True)
    assert code.count("#pragma HLS dataflow") == 1
    assert "#pragma HLS stream variable=fifo depth=2" in code
    assert re.search(r"int8_t a = fifo\w*\.read\(\);", code)
    assert code.count("a * (j + 1)") == 1
    assert len(re.findall(r"^  PE<\d>\(", code, re.MULTILINE)) == 10


def network(order):
    """A region of `order`'s processes: `put` and `get` use one FIFO; `get` and `mark` write one array."""
    fifo = Stream("fifo", int32, (), GENERATED, depth=2, capacity=9)
    out = Buffer("out", int32, (2,), GENERATED)

    def process(name, body):
        stream, array = Stream("s", int32, (), GENERATED), Buffer("out", int32, (2,), GENERATED)
        return Function(name, (stream, array), (), body(stream, array), GENERATED)

    item, zero = Buffer("item", int32, (), GENERATED), build.as_expr(0)
    functions = [
        process("put", lambda s, _: (Put(s, (), Const(7, int32), **HERE),)),
        process(
            "get",
            lambda s, a: (
                Declare(item, **HERE),
                Get(s, (), item, **HERE),
                Store(a, (zero,), Load(item), **HERE),
            ),
        ),
        process("mark", lambda _, a: (Store(a, (build.as_expr(1),), Const(1, int32), **HERE),)),
    ]
    calls = [Call(name, (View.of(fifo), View.of(out)), name, **HERE) for name in order]
    top = Function("top", (out,), (), (Declare(fifo, **HERE), *calls), GENERATED, dataflow=True)
    return build_hls(Design({f.name: f for f in [*functions, top]}, "top"), BuildOptions("vhls", "csim"))


def test_a_region_that_vitis_cannot_overlap_runs_in_order_and_says_why():
    canonical, shared = network(["put", "get"]).hls_code, network(["put", "get", "mark"]).hls_code
    assert "HLS dataflow" in canonical and "depth=2" in canonical
    assert "HLS dataflow" not in shared and "depth=9" in shared
    assert "// No dataflow: several calls use one memory of out" in shared


def test_reading_an_empty_fifo_is_an_error():
    with pytest.raises(DeadlockError, match="read while empty"):
        network(["get", "put"])(np.zeros(2, np.int32))
