import numpy as np
import pytest

import allo_like as allo
import allo_like.dataflow as df
from allo_like.analysis.kernels import groups_named
from allo_like.ir.stmt import Call
from allo_like.ir.types import int32
from allo_like.ir.utils import MockBuffer
from allo_like.ir.visit import declared_in, loops_in
from allo_like.lowering.network import outline_processes
from allo_like.runtime.interpreted import InterpretedModule
from tests.dataflow.programs import PROGRAMS


def scheduled(name, **options):
    """A schedule, and a check that it still gives the right result."""
    region, args, expected = PROGRAMS[name](np.random.default_rng(0))
    s = df.customize(region, **options)

    def check():
        args[-1][...] = 0
        InterpretedModule(s.design)(*args)
        np.testing.assert_array_equal(args[-1], expected)

    return s, check


def body_of(s, instance):
    (group,) = groups_named(s.design, instance)
    return group.body


def pipelined(s, instance):
    return [loop.var.name for loop in loops_in(body_of(s, instance)) if loop.pipeline]


def test_an_instance_leaves_its_group_and_the_rest_stay_one_function():
    s, check = scheduled("systolic")
    s.pipeline("gemm_1_2:k")
    s.unroll("gemm_2_3:k")
    assert [pipelined(s, name) for name in ("gemm_1_1", "gemm_1_2", "gemm_2_3")] == [[], ["k"], []]
    calls = {c.instance: c.callee for c in outline_processes(s.design).top.body if isinstance(c, Call)}
    assert len({calls[name] for name in ("gemm_1_1", "gemm_1_3", "gemm_2_1", "gemm_2_2")}) == 1
    assert len(calls) == 16
    check()


def test_every_instance_of_a_group_can_leave():
    s, check = scheduled("ring")
    for i in range(5):
        s.pipeline(f"node_{i}:_", i + 1)
    assert [loops_in(body_of(s, f"node_{i}"))[0].pipeline.ii for i in range(5)] == [1, 2, 3, 4, 5]
    check()


def test_a_kernels_name_reaches_all_its_groups_and_so_do_its_handles():
    s, check = scheduled("systolic")
    _, inner = s.split("gemm:k", 2)
    s.pipeline(inner)
    assert {tuple(pipelined(s, name)) for name in ("gemm_0_1", "gemm_1_1", "gemm_2_4")} == {("k.inner",)}
    check()


def test_handles_of_an_instance_outlive_the_splitting_of_others():
    s, check = scheduled("tiled_systolic")
    loops = s.get_loops("pe_1_1")
    s.unroll("pe_0_0:k")
    s.pipeline(loops["S_m_n_0"]["k"])
    assert (pipelined(s, "pe_1_1"), pipelined(s, "pe_1_0")) == (["k"], [])
    check()


def test_arrays_of_the_region_and_of_one_instance():
    s, check = scheduled("packed_blocks")
    s.partition("top:A", dim=2)
    s.partition("consumer_0:block")
    s.partition(MockBuffer("producer", "block"), dim=1)
    banked = {
        name: [len(b.banking) for b in declared_in(body_of(s, name)) if b.name == "block"]
        for name in ("producer_0", "consumer_0")
    }
    assert banked == {"producer_0": [1], "consumer_0": [2]}
    assert s.design.top.params[0].banking
    check()


def test_kernels_of_a_nested_region():
    s, check = scheduled("nested_regions")
    s.pipeline("add_chain.adder_2:n")
    assert (pipelined(s, "adder_1"), pipelined(s, "adder_2")) == ([], ["n"])
    check()


def test_opt_default_pipelines_the_innermost_loops():
    s, check = scheduled("tiled_systolic", opt_default=True)
    assert {tuple(pipelined(s, f"pe_{i}_{j}")) for i in range(2) for j in range(2)} == {("k",)}
    check()


def test_a_regions_schedule_composes():
    @df.region()
    def inner(A: int32[4]):
        @df.kernel(mapping=[2], args=[A])
        def half(B: int32[4]):
            p = df.get_pid()
            for n in range(2):
                B[2 * p + n] = n

    def top(A: int32[4]):
        inner(A)

    part, whole = df.customize(inner), allo.customize(top)
    part.pipeline("half_1:n")
    whole.compose(part)
    assert (pipelined(whole, "half_0"), pipelined(whole, "half_1")) == ([], ["n"])


@pytest.mark.parametrize(
    ("axis", "words"),
    [
        ("gemm_1_1:q", "gemm_1_1 has no loop 'q'"),
        ("gemm:q", "has no loop 'q'"),
        ("gemm_0_0:k", "has no function 'gemm_0_0'"),
        ("top:region", "top has no loop 'region'"),
        ("gemm:i", "has no loop 'i'"),
    ],
)
def test_unknown_names(refusal, axis, words):
    s, _ = scheduled("systolic")
    assert words in refusal(s, s.pipeline, axis)


def test_the_order_of_a_fifos_items_is_kept(refusal):
    s, _ = scheduled("producer_consumer")
    assert "pipe" in refusal(s, s.reorder, "producer_0:j", "producer_0:i")


def test_no_step_joins_two_processes(refusal):
    s, _ = scheduled("producer_consumer")
    assert "separate processes" in refusal(s, s.compute_at, "producer_0:j", "consumer_0:j")
    producer, consumer = (band["j"] for _, band in s.get_loops())
    assert "separate processes" in refusal(s, s.compute_at, producer, consumer)
