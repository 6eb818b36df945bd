from dataclasses import replace

import numpy as np
import pytest

import allo_like as allo
from allo_like import ir
from allo_like.ir.types import int8, int32


def scale(A: int32[8, 8], B: int32[8, 8]):
    for i, j in allo.grid(8, 8):
        B[i, j] = A[i, j] * 3


def interval(design):
    return ir.rewrite_marked(design, "interval", lambda loop, ii: replace(loop, pipeline=ir.Pipeline(ii)))


def arguments():
    return np.arange(64, dtype=np.int32).reshape(8, 8), np.zeros((8, 8), np.int32)


def test_a_pass_consumes_a_mark_for_every_target_and_changes_the_hardware():
    s = allo.customize(scale)
    s.pragma("j", "interval", 3)
    s.add_pass(interval)
    report = allo.cosim(s, *arguments())
    assert report.agreed == ["llvm", "vitis_hls", "verilog"]
    assert 3 * 63 < report.cycles < 3 * 64 + 16
    assert "II=3" in s.build("vitis_hls").hls_code
    assert s.script.endswith("s.pragma('j', 'interval', 3)\ns.add_pass(interval)\n")


def test_a_mark_shows_in_every_form():
    s = allo.customize(scale)
    s.pragma("j", "note", 'a "b"\\')
    assert "# pragma note='a \"b\"\\\\'" in s.loops_text
    assert "allo.pragmas = \"note='a \\22b\\22" in s.module
    from allo_like.targets import BuildOptions, back_end

    assert "// pragma note='a \"b\" '" in back_end("vhls")(s.design, BuildOptions("vhls")).hls_code


@pytest.mark.parametrize(
    ("steps", "holder"),
    [
        (lambda s: s.split("j", 4), "j.outer"),
        (lambda s: s.reorder("j", "i"), "j"),
        (lambda s: s.fuse("i", "j"), "i_j_fused"),
        (lambda s: s.tile("i", "j", 2, 2), "j.outer"),
        (lambda s: s.skew("i", "j"), "j"),
        (lambda s: s.buffer_at(s.B, "i"), "j"),
        (lambda s: s.partition(s.A), "j"),
    ],
)
def test_a_mark_survives_other_primitives(steps, holder):
    s = allo.customize(scale)
    s.pragma("j", "interval", 2)
    steps(s)
    assert [loop.var.name for loop in ir.loops_in(s.design.top.body) if loop.pragmas] == [holder]


def test_a_mark_is_never_ignored(refusal):
    s = allo.customize(scale)
    s.pragma("j", "intervl", 2)
    s.add_pass(interval)
    assert refusal(s, s.build) == (
        "no pass consumed the pragma 'intervl' on j\n"
        "at `for i, j in allo.grid(8, 8):`\n"
        "help: give s.add_pass a function that calls ir.rewrite_marked(design, 'intervl', rule)"
    )
    assert refusal(s, s.tensorize, "i", allo.Intrinsic(scale)) == (
        "tensorize would remove the loop j, and with it the pragma 'intervl'\n"
        "at `for i, j in allo.grid(8, 8):`\n"
        "help: put the pragma on a loop that is there after tensorize"
    )
    assert refusal(s, s.pragma, "j", "intervl").startswith("j already has the pragma 'intervl'")
    assert refusal(s, s.pragma, "j", "x", [1]).startswith("a pragma's value is text, a number or None")


def test_passes_of_one_build_or_of_a_copy_stay_there():
    s = allo.customize(scale)
    s.pragma("j", "interval", 2)
    s.copy().add_pass(interval)
    assert "II=2" in s.build("vhls", passes=[interval]).hls_code
    with pytest.raises(allo.ScheduleError, match="no pass consumed"):
        s.build()


def test_dma_copy_is_built_in():
    def copy(A: int32[8], B: int32[8]):
        for i in range(8):
            B[i] = A[i]

    s, t = allo.customize(copy), allo.customize(copy)
    s.pragma("i", "dma_copy")
    t.dma_copy("i")
    assert s.loops_text == t.loops_text != allo.customize(copy).loops_text


def on_stores(change):
    def careless(design):
        def rule(stmt):
            return change(stmt) if isinstance(stmt, ir.Store) else stmt

        return ir.map_bodies(design, lambda function: ir.transform(function.body, rule))

    return careless


def extra_parameter(design):
    top = design.top
    return design.with_functions(replace(top, params=(*top.params, ir.Symbol("n", int8, top.span))))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda design: None, "the pass <lambda> returned NoneType, not a design"),
        (on_stores(lambda s: replace(s, value=ir.cast(s.value, int8))), "careless made an invalid .* a cast"),
        (on_stores(lambda s: replace(s, value=3)), "the pass careless made something that is not IR"),
        (on_stores(lambda s: replace(s, index=(ir.as_expr(8), s.index[1]))), "careless .* out of bounds"),
        (extra_parameter, r"changed the kernel's signature(?s:.*)became \(int32\[8, 8\], .*, int8\)"),
    ],
)
def test_a_broken_pass_is_named(step, message):
    s = allo.customize(scale)
    s.add_pass(step)
    with pytest.raises(allo.ScheduleError, match=message):
        s.build()


def test_cosim_and_verify_catch_a_pass_that_changes_a_result():
    s = allo.customize(scale)
    s.add_pass(on_stores(lambda store: replace(store, index=store.index[::-1])))
    with pytest.raises(allo.SimulationError, match=r"llvm differs(?s:.*)B\[0, 1\] is 24, not 3"):
        allo.cosim(s, *arguments())
    assert not allo.verify(s, allo.customize(scale))
