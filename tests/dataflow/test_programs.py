import time

import numpy as np
import pytest

import allo_like as allo
import allo_like.dataflow as df
from allo_like.ir.stmt import Call
from allo_like.ir.types import ConstExpr, Stateful, Stream, float32, int8, int16, int32
from allo_like.lowering.network import outline_processes
from allo_like.runtime.interpreted import InterpretedModule
from tests.dataflow.programs import PROGRAMS, counters_region, systolic_region


def interpreted(region, **options):
    return InterpretedModule(df.customize(region, **options).design)


def output(region, shape, *inputs, dtype=np.int32, **options):
    out = np.zeros(shape, dtype)
    interpreted(region, **options)(*inputs, out)
    return out.tolist()


def bodies(region):
    """The instances that share each function."""
    shared = {}
    for stmt in outline_processes(df.customize(region).design).top.body:
        if isinstance(stmt, Call):
            shared.setdefault(stmt.callee, []).append(stmt.instance)
    return sorted(shared.values())


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_interpreter_matches_numpy(name):
    region, args, expected = PROGRAMS[name](np.random.default_rng(0))
    interpreted(region)(*args)
    np.testing.assert_array_equal(args[-1], expected)


@pytest.mark.system
@pytest.mark.parametrize("name", PROGRAMS)
def test_verilog_matches_numpy(name):
    region, args, expected = PROGRAMS[name](np.random.default_rng(1))
    df.build(region, target="verilog")(*args)
    np.testing.assert_array_equal(args[-1], expected)


def test_the_default_target_is_a_vitis_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    region, args, expected = PROGRAMS["producer_consumer"](np.random.default_rng(0))
    df.build(region)(*args)
    np.testing.assert_array_equal(args[-1], expected)
    assert "#pragma HLS dataflow" in (tmp_path / "top.prj" / "kernel.cpp").read_text()


def test_instances_that_decide_alike_share_a_function_and_empty_ones_disappear():
    assert bodies(systolic_region(2, 2, 3)) == [
        ["gemm_0_1", "gemm_0_2"],
        ["gemm_1_0", "gemm_2_0"],
        ["gemm_1_1", "gemm_1_2", "gemm_2_1", "gemm_2_2"],
        ["gemm_1_3", "gemm_2_3"],
        ["gemm_3_1", "gemm_3_2"],
    ]


@pytest.mark.parametrize("name", ["ring", "stream_parameters"])
def test_numbers_that_differ_do_not_split_a_group(name):
    region, _, _ = PROGRAMS[name](np.random.default_rng(0))
    assert max(map(len, bodies(region))) == {"ring": 5, "stream_parameters": 3}[name]


def test_a_large_grid_is_quick_and_no_longer_than_a_small_one():
    started = time.process_time()
    large = df.customize(systolic_region(64, 64, 512))
    assert time.process_time() - started < 2
    assert large.loops_text.count("\n") == df.customize(systolic_region(2, 2, 4)).loops_text.count("\n")


def test_state_belongs_to_each_instance_and_lasts():
    module, out = interpreted(counters_region()), np.zeros(3, np.int32)
    module(out)
    module(out)
    assert out.tolist() == [12, 14, 16]


def test_the_state_of_a_helper_belongs_to_each_instance():
    def bump(by: int32) -> int32:
        total: int32 @ Stateful = 0
        total += by
        return total

    @df.region()
    def top(out: int32[3]):
        @df.kernel(mapping=[2], args=[out])
        def pair(o: int32[3]):
            i = df.get_pid()
            bump(i + 1)
            o[i] = bump(i + 1)

        @df.kernel(mapping=[1], args=[out])
        def single(o: int32[3]):
            o[2] = bump(7)

    assert output(top, 3) == [2, 4, 7]


def test_ids_choose_types_templates_steps_and_functions():
    @allo.generic("N")
    def times(x: int32) -> int32:
        return x * N

    def plus_one(x: int32) -> int32:
        return x + 1

    types, functions = [int8, int16], [plus_one, times[10]]

    @df.region()
    def top(out: int32[4, 2]):
        @df.kernel(mapping=[4, 2], args=[out])
        def k(o: int32[4, 2]):
            i, j = df.get_pid()

            def shifted(x: int32) -> int32:
                return x + j

            wrapped: types[j] = 200
            o[i, j] = shifted(functions[j](times[i % 2 + 1](wrapped)))

    assert output(top, (4, 2)) == [[-55, 2001], [-111, 4001]] * 2
    assert [len(group) for group in bodies(top)] == [2] * 4


def test_constants_that_depend_on_ids():
    places = {0: (1, 0), 1: (0, 1), 2: (1, 1)}

    @df.region()
    def top(out: float32[3]):
        links: Stream[float32, 1][2, 2]

        @df.kernel(mapping=[3])
        def source():
            i = df.get_pid()
            gain: ConstExpr[float32] = 0.5**i
            parity: ConstExpr[int32] = bin(i + 1).count("1")
            with allo.meta_if(gain < 0.3 and parity == 2):
                links[places[i]].put(-gain)
            with allo.meta_else():
                links[places[i]].put(gain)

        @df.kernel(mapping=[3], args=[out])
        def sink(o: float32[3]):
            i = df.get_pid()
            o[i] = links[places[i]].get()

    assert output(top, 3, dtype=np.float32) == [1, 0.5, -0.25]


def test_gets_keep_pythons_order_and_short_circuit():
    @df.region()
    def top(out: int32[4]):
        s: Stream[int32, 2]

        @df.kernel(mapping=[1])
        def source():
            for n in range(1, 9):
                s.put(n)

        @df.kernel(mapping=[1], args=[out])
        def sink(o: int32[4]):
            o[0] = s.get() * 10 - s.get()
            if s.get() > 5 and s.get() > 0:
                return
            while s.get() < 6:
                o[1] += 1
            o[s.get() - 5] = 1
            o[3] = s.get() if o[0] else s.get() * 100

    assert output(top, 4) == [8, 2, 1, 8]


def test_a_fifo_chosen_at_run_time_and_streams_of_blocks_gathered():
    def deal(lanes: Stream[int8[2], 2][3], order: int32[3]):
        for n in range(3):
            pair: int8[2] = [n, -n]
            lanes[order[n]].put(pair)

    @df.region()
    def top(order: int32[3], out: int32[3, 2]):
        lanes: Stream[int8[2], 2][2, 3]

        @df.kernel(mapping=[1])
        def source():
            deal(lanes[1], order)

        @df.kernel(mapping=[1])
        def sink():
            out[:] = df.gather(lanes[1, :])

    assert output(top, (3, 2), np.array([2, 0, 1], np.int32)) == [[1, -1], [2, -2], [0, 0]]


def test_a_column_of_a_stream_array_as_a_parameter():
    def total(column: Stream[int32, 2][2]) -> int32:
        return column[0].get() * 10 + column[1].get()

    @df.region()
    def top(out: int32[3]):
        grid: Stream[int32, 2][2, 3]

        @df.kernel(mapping=[2, 3])
        def source():
            i, j = df.get_pid()
            grid[i, j].put(i + j + 1)

        @df.kernel(mapping=[3], args=[out])
        def sink(o: int32[3]):
            j = df.get_pid()
            o[j] = total(grid[:, j])

    assert output(top, 3) == [12, 23, 34]


def test_kernels_under_meta_blocks_of_a_template_region():
    @allo.generic("N")
    @df.region()
    def top(out: "int32[N]"):
        with allo.meta_for(N) as n:
            square: ConstExpr[int32] = n * n

            @df.kernel(mapping=[1], args=[out])
            def write(o: "int32[N]"):
                o[n] = square

    assert output(top, 3, instantiate=[3]) == [0, 1, 4]


def test_each_call_of_a_region_has_fresh_fifos():
    @df.region()
    def first_of(base: int32, out: int32[1]):
        s: Stream[int32, 2]

        @df.kernel(mapping=[1])
        def source():
            s.put(base)
            s.put(-1)

        @df.kernel(mapping=[1], args=[out])
        def sink(o: int32[1]):
            o[0] = s.get()

    def top(out: int32[3, 1]):
        for n in range(3):
            first_of(n + 5, out[n])

    assert output(top, (3, 1)) == [[5], [6], [7]]


def test_a_region_as_source_text():
    text = """
import allo_like.dataflow as df

@df.region()
def top(out: int32[2]):
    @df.kernel(mapping=[2], args=[out])
    def k(o: int32[2]):
        o[df.get_pid()] = 4 + df.get_pid()
"""
    assert output(text, 2) == [4, 5]


def test_compile_time_python_may_ask_for_the_ids_itself():
    @df.region()
    def top(out: int32[3]):
        @df.kernel(mapping=[3], args=[out])
        def k(o: int32[3]):
            with allo.meta_if(df.get_pid() == 1):
                o[1] = 7
            with allo.meta_else():
                o[df.get_pid()] = 4

    assert output(top, 3) == [4, 7, 4]
