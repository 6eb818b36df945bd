import re
import subprocess

import numpy as np
import pytest

import allo_like as allo
import allo_like.dataflow as df
from allo_like.ir.types import Stream, int32
from tests.dataflow.programs import PROGRAMS
from tests.dataflow.test_deadlock import crossed, failure, outer
from tests.dataflow.test_simulator import handover


def csim(region):
    return df.customize(region).build("vitis_hls", mode="csim")


@pytest.mark.system
@pytest.mark.parametrize("name", PROGRAMS)
def test_c_simulation_matches_numpy(name):
    region, args, expected = PROGRAMS[name](np.random.default_rng(3))
    csim(region)(*args)
    np.testing.assert_array_equal(args[-1], expected)


def test_feedback_with_large_arrays_even_after_a_fault():
    module, shared, out = csim(handover), np.zeros(1, np.int32), np.zeros(2, np.int32)
    with pytest.raises(allo.SimulationError, match="20000"):
        module(20000, shared, out)
    module(7, shared, out)
    assert out.tolist() == [110, 111]


def test_fifos_are_bounded_and_a_deadlock_names_its_cure():
    out = np.zeros(1, np.int32)
    with pytest.raises(allo.DeadlockError) as caught:
        csim(crossed(6))(out)
    assert str(caught.value) == str(failure(crossed(6), out))


def test_a_nested_region_waits_for_its_callers_fifos(capfd):
    module = csim(outer)
    with pytest.raises(allo.DeadlockError, match=r"take_0\.forward_0"):
        module(3, 4)
    module(5, 3)
    assert capfd.readouterr().err == ""


@df.region()
def backwards(x: int32[8], y: int32[8]):
    pipe: Stream[int32, 3]

    @df.kernel(mapping=[1])
    def sink():
        for n in range(8):
            y[n] = pipe.get()

    @df.kernel(mapping=[1])
    def source():
        for n in range(8):
            pipe.put(x[n] + 1)


def test_synthesis_sees_a_canonical_region_with_writers_first(tmp_path):
    df.build(backwards, project=tmp_path)
    command = ["g++", "-E", "-P", "-D__SYNTHESIS__", f"-I{tmp_path}", "kernel.cpp"]
    assert "PASS" in subprocess.check_output(["make", "csim", "CXXFLAGS=-O0"], cwd=tmp_path, text=True)
    # The open header is for simulation alone.
    (tmp_path / "hls_stream.h").write_text("")
    text = subprocess.check_output(command, cwd=tmp_path, text=True)
    top = text[text.index("void backwards_compute(") :].partition("\n}")[0]
    assert "#pragma HLS dataflow" in top and "#pragma HLS stream variable=pipe depth=3" in top
    assert re.findall(r"^ +(\w+)\(", top, re.MULTILINE) == ["source", "sink"]
    assert "allo::" not in text and "pipe.read()" in text


def test_tiles_overlap_in_a_loop_that_is_alone_in_its_function():
    def mirror(A: int32[4, 8], B: int32[4, 8], total: int32[1]):
        total[0] = 3
        for t in range(4):
            tile: int32[8]
            for i in range(8):
                tile[i] = A[t, i]
            for j in range(8):
                B[t, j] = tile[7 - j]

    s = allo.customize(mirror)
    s.dataflow(s.get_loops().S_t_0.t)
    module = s.build("vitis_hls", mode="csim")
    loop = r"\) {\n +\w+: for \(int t = 0; t < 4; t\+\+\) {\n *#pragma HLS dataflow\n.*;\n +}\n}"
    assert re.search(loop, module.hls_code)
    A, B = np.arange(32, dtype=np.int32).reshape(4, 8), np.zeros((4, 8), np.int32)
    module(A, B, np.zeros(1, np.int32))
    assert (A[:, ::-1] == B).all()
