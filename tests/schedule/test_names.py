"""How Allo's programs name arrays, functions and modules, also after other primitives."""

import subprocess
import sys

import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.types import int32
from allo_like.runtime.interpreted import InterpretedModule


def blur(X: int32[4, 8]) -> int32[4, 6]:
    weights: int32[3] = [1, 2, 1]
    Y: int32[4, 6] = 0
    for y, x in allo.grid(4, 6):
        total: int32[1] = 0
        for r in allo.reduction(3):
            total[0] += weights[r] * X[y, x + r]
        Y[y, x] = total[0]
    return Y


def pipeline(A: int32[4, 8], total: int32[4, 6]):
    T = blur(A)
    for i, j in allo.grid(4, 6, name="scale"):
        total[i, j] = T[i, j] * 2


def streamed():
    s = allo.customize(pipeline)
    s.to(s.T, "scale")
    return s


def test_a_callee_is_composed_after_to_has_inlined_it():
    part = allo.customize(blur)
    part.partition(part.reuse_at(part.X, "x"))
    part.partition(part.weights)
    part.partition(part.Y, dim=2)
    part.partition(part.X, dim=1)
    s = streamed()
    s.compose(part)
    assert s.design.top.params[0].banking
    A, total = np.arange(32, dtype=np.int32).reshape(4, 8), np.zeros((4, 6), np.int32)
    InterpretedModule(s.design)(A, total)
    assert np.array_equal(total, 2 * (A[:, :6] + 2 * A[:, 1:7] + A[:, 2:]))


def test_an_inlined_local_is_not_its_callers_namesake(refusal):
    s = streamed()
    s.set_scope("blur:total", "registers")
    assert s.design.top.params[1] is s.original.top.params[1]
    assert refusal(s, s.partition, "blur:A").startswith("an earlier step inlined blur, and no one array")
    assert refusal(s, s.dataflow, "blur").startswith("an earlier step inlined blur, and this step")


def test_a_second_to_sets_the_depth_of_its_readers_fifo(refusal):
    def forked(A: int32[8], B: int32[8], C: int32[8]):
        T: int32[8]
        for i in range(8):
            T[i] = A[i]
        for j in range(8, name="first"):
            B[j] = T[j]
        for k in range(8, name="second"):
            C[k] = T[k]

    s = allo.customize(forked)
    s.to(s.T, "first", depth=2)
    s.to(s.T, "second", depth=5)
    assert "T: Stream[int32, 2]" in s.loops_text
    assert "T_1: Stream[int32, 5]" in s.loops_text
    assert refusal(s, s.reuse_at, s.T, "j").startswith("cannot reuse T along j: it is a FIFO")


def test_an_array_may_have_the_name_of_a_primitive():
    def kernel(tile: int32[4], relay: int32[4]):
        for i in range(4):
            relay[i] = tile[i]

    s = allo.customize(kernel)
    s.partition(s.tile)
    s.partition(target=s.relay)
    assert all(param.banking for param in s.design.top.params)
    assert s.script.splitlines()[1:] == ["s.partition('kernel:tile')", "s.partition(target='kernel:relay')"]


def test_a_script_names_a_loop_plainly_where_that_is_enough():
    def kernel(A: int32[4, 4]):
        for i, j in allo.grid(4, 4, name="first"):
            A[i, j] = 0
        for i in range(4, name="second"):
            A[i, i] = 1

    s = allo.customize(kernel)
    loops = s.get_loops()
    s.pipeline(s.split(loops.first.j, 2)[0])
    s.unroll(loops.second.i)
    assert s.script.splitlines()[1:] == [
        "s.split('j', 2)",
        "s.pipeline('j.outer')",
        "s.unroll(s.get_loops('kernel')['second']['i'])",
    ]
    s.dataflow(s.get_loops().first["j.inner"])
    assert s.script.endswith("s.dataflow('j.inner')\n")
    scope = {"allo": allo, "kernel": kernel}
    exec(s.script, scope)
    assert scope["s"].loops_text == s.loops_text


def test_a_call_that_does_not_fit_shows_the_parameters(refusal):
    s = allo.customize(blur)
    assert refusal(s, s.unroll, "x", by=2) == (
        "unroll: got an unexpected keyword argument 'by'\nhelp: call it as unroll(axis, factor=0)"
    )


def test_a_factor_that_a_complete_partition_ignores_is_warned_of():
    s = allo.customize(blur)
    with pytest.warns(
        UserWarning, match="dimension 2 of X gets 8 banks; for 2, pass Partition.Cyclic"
    ) as seen:
        s.partition(s.X, dim=2, factor=2)
    assert seen[0].filename == __file__


def test_arguments_of_the_wrong_type_are_refused():
    s = allo.customize(blur)
    with pytest.raises(allo.ScheduleError, match="takes the name of a function"):
        s.get_loops(blur)
    with pytest.raises(allo.ConfigError, match="configs is a dict"):
        s.build("verilog", configs="u280")
    with pytest.raises(allo.ConfigError, match="project is the path"):
        s.build("verilog", project=True)


def test_modules_take_allos_keyword():
    assert "void blur(" in allo.HLSModule(allo.customize(blur).module, top_func_name="blur").hls_code


def test_submodules_need_no_import():
    program = "import allo_like as a; a.backend.hls.is_available(); a.utils.get_np_struct_type(8)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
