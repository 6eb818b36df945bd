"""`allo.explore`: the front, its table and plot, executors, and resuming."""

import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

import allo_like as allo
from allo_like.exploration import Sweep, unscheduled
from allo_like.hardware.estimates import Estimate
from allo_like.pareto import Point, undominated
from hls_backends.simulation import jobs

KERNEL = """
def product(A: int16[8, 16], B: int16[16, 8], C: int32[8, 8]):
    for i, j, k in allo.grid(8, 8, 16):
        C[i, j] += A[i, k] * B[k, j]
"""
SEARCH = """
def first(A: int8[64]) -> int32:
    n: int32 = 0
    while n < 63 and A[n] != 0:
        n += 1
    return n
"""


def explored(**options):
    return allo.explore(KERNEL, "u280", dsp=8, **options)


@pytest.fixture(scope="module")
def front():
    return explored()


@pytest.fixture
def forgetful(monkeypatch):
    """Results measured before this test are not found. The simulators that were compiled for them are."""
    monkeypatch.setattr(jobs, "_KIND", f"measured-{np.random.default_rng().integers(1 << 62)}")


def figures(front):
    return [(point.cycles, point.dsp, point.lut, point.simulated) for point in front]


def test_the_front_trades_area_for_cycles(front):
    assert len(front) >= 3
    assert undominated(front) == list(front)
    assert [point.cycles for point in front] == sorted((point.cycles for point in front), reverse=True)
    assert front[0].cycles >= 8 * 8 * 16
    assert front[-1].cycles <= 8 * 8 * 16 / 8 + 10
    assert all(point.simulated and not point.synthesized and point.dsp <= 8 for point in front)


def test_a_point_has_a_schedule_with_those_cycles(front):
    point = front.best(dsp=front[1].dsp)
    assert point.dsp <= front[1].dsp < front.best().dsp
    hw = point.schedule.build("verilog", configs={"device": "u280"})
    hw(np.zeros((8, 16), np.int16), np.zeros((16, 8), np.int16), np.zeros((8, 8), np.int32))
    assert hw.cycles == point.cycles
    with pytest.raises(allo.ConfigError, match=f"the smallest has .*lut={front[0].lut}"):
        front.best(lut=1)


def test_only_the_fastest_points_need_confirming(front):
    found = explored(confirm=1)
    assert [point.simulated for point in found] == [False] * (len(front) - 1) + [True]
    cycles = [line.split()[1] for line in str(found).splitlines()[2:-1]]
    assert [text.startswith("~") for text in cycles] == [not point.simulated for point in found]


def test_a_dominated_point_is_dropped():
    def point(cycles, dsp, lut):
        return Point(None, Estimate(cycles, dsp, lut, 0, 1, ()))

    small, fast, no_dsp = point(100, 1, 50), point(10, 8, 400), point(200, 0, 90)
    assert undominated([point(100, 2, 50), small, point(10, 8, 401), fast, fast, no_dsp]) == [
        small,
        fast,
        no_dsp,
    ]
    # What was measured counts, and not what was expected.
    assert undominated([small, replace(fast, measured={"cycles": 120})]) == [small]


def test_cycles_that_depend_on_data_come_from_the_given_inputs():
    assert allo.explore(SEARCH, confirm=0)[0].cycles is None
    assert "?" in str(allo.explore(SEARCH, confirm=0))
    short, long = (allo.explore(SEARCH, inputs={"A": np.int8(np.arange(64) < n)})[-1].cycles for n in (3, 60))
    assert long >= short + 57


def test_the_plot_and_the_notebook_view(front, tmp_path):
    figure = front.plot(tmp_path / "front.svg")
    for axes, resource in zip(figure.axes, ("lut", "dsp"), strict=True):
        assert axes.collections[0].get_offsets().tolist() == [[getattr(p, resource), p.cycles] for p in front]
        assert "estimated" in axes.get_xlabel()
    front.plot(tmp_path / "again.svg")
    assert (tmp_path / "front.svg").read_bytes() == (tmp_path / "again.svg").read_bytes()
    page = ElementTree.fromstring(f"<div>{replace(front, top='<b>$')._repr_html_()}</div>")
    assert [child.tag.rpartition("}")[2] for child in page] == ["svg", "table", "p"]
    assert len(page[1]) == 1 + len(front)
    with pytest.raises(allo.ConfigError, match="cannot tell the format"):
        front.plot(tmp_path / "front.txt")


def test_processes_measure_the_same(front, forgetful):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        found = explored(executor=pool)
    assert (figures(found), found.ran, found.recalled) == (figures(front), len(front), 0)


@pytest.mark.system
def test_a_dask_cluster_measures_the_same(front, forgetful, tmp_path):
    from distributed import Client, LocalCluster, get_task_stream

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        with pytest.raises(allo.ConfigError, match="get_executor"):
            explored(executor=client)
        with get_task_stream() as stream:
            found = explored(executor=client.get_executor())
    assert (figures(found), len(stream.data)) == (figures(front), len(front))


@pytest.mark.parametrize("threads", [0, 1])
def test_an_interrupted_sweep_resumes(front, forgetful, monkeypatch, threads):
    simulate, calls = jobs.Simulate.__call__, []

    def interrupted(job):
        calls.append(job)
        if len(calls) > 2:
            raise KeyboardInterrupt
        return simulate(job)

    with monkeypatch.context() as patch, ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
        patch.setattr(jobs.Simulate, "__call__", interrupted)
        explored(executor=pool if threads else None)
    resumed = explored()
    assert (figures(resumed), resumed.recalled, resumed.ran) == (figures(front), 2, len(front) - 2)
    assert explored().ran == 0
    assert explored(seed=1, confirm=1).ran == 1


def test_a_wrong_result_is_an_error_and_is_not_kept(front):
    sweep = Sweep(unscheduled(KERNEL), "u280", 100)
    ((_, job),) = sweep._jobs(front[:1])
    wrong = replace(job, expected=[*job.expected[:2], job.expected[2] + 1])
    with pytest.raises(allo.SimulationError, match=r"verilog differs(.|\n)*C\[0, 0\]"):
        pickle.loads(pickle.dumps(wrong))()
    assert wrong.recall() is None


def test_an_expression_is_the_same_in_another_process():
    check = (
        "import pickle, sys; a, b = pickle.load(sys.stdin.buffer); assert {a: 1}[type(b)(b.buffer, b.index)]"
    )
    load = allo.ir.expr.Load(allo.customize(SEARCH).design.top.params[0], (allo.ir.build.as_expr(3),))
    subprocess.run([sys.executable, "-c", check], input=pickle.dumps((load, load)), check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"confirm": -1}, "confirm is a whole number"),
        ({"seed": "x"}, "seed is a whole number"),
        ({"executor": 4}, "executor is a concurrent.futures.Executor"),
        ({"inputs": {"D": 1}}, "has no parameter D"),
        ({"lut": 1}, "the smallest budget that fits"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(allo.AlloError, match=message):
        explored(**options)


@pytest.mark.system
def test_yosys_gives_the_area(front):
    point = explored(confirm=1, synthesize=True)[-1]
    area = point.schedule.build("verilog", configs={"device": "u280"}).synthesize()
    assert (point.dsp, point.lut, point.measured["ff"]) == (area.dsp, area.lut, area.ff)


def test_the_manual(manual):
    page = manual("explore.md")
    assert page["s"] is page["front"].best(dsp=4).schedule
    assert all(point.simulated for point in page["front"])
