"""What the report's page says."""

# A region declares its streams without giving them values.
# ruff: noqa: F821

import dataclasses
import html
import itertools
import json
import random
import re

import numpy as np
import pytest

import allo_like as allo
import allo_like.dataflow as df
from allo_like.ir.types import Stream, float32, int32
from hls_backends.manifest import Step
from hls_backends.reporting import layout, words
from hls_backends.reporting.graph import graph_of
from hls_backends.reporting.grids import grids_of
from hls_backends.reporting.groups import _share_of_group, channels_of, groups_of


def text_of(page, section):
    markup = re.search(rf'<section id="{section}">(.*?)</section>', page, re.DOTALL)[1]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def flows(report):
    """The pairs of shapes that the graph's edges join, found from where the paths start and end."""
    graph = graph_of(report, groups_of(report.rtl, None), channels_of(report, report.rtl.nodes))

    def at(x, y):
        near = (
            s for s in graph.shapes if abs(x - s.x) <= s.width / 2 + 1 and abs(y - s.y) <= s.height / 2 + 1
        )
        return next(near).name

    points = ([int(number) for number in re.findall(r"-?\d+", path)] for path in graph.drawing.paths)
    return {(at(*path[:2]), at(*path[-2:])) for path in points}


def total(a: float32[16]) -> float32:
    t: float32 = 0
    for k in range(16):
        t += a[k]  # <script>alert("&")</script>
    return t


def test_a_pipeline_of_stages(recorded):
    report = recorded("image_pipeline")
    assert flows(report) == set(
        itertools.pairwise(["image", "blur", "smooth", "gradient", "slope", "select", "edges"])
    )
    page, cycles = report.html(), report.cycles + 1
    busy, stalled = (
        words.percent(x[2].sum() / cycles) for x in (report.timeline.busy, report.timeline.stalled)
    )
    assert f"select {busy} {stalled}" in text_of(page, "timeline")
    assert f"smooth FIFOs 1 8 2 1 0 {report.fifos[0].reader_stalls}" in text_of(page, "fifos")
    assert page == report.html() and not re.search(r"<script|\bsrc=|href=|@import|url\([^#]", page)
    assert json.loads(json.dumps(report.data()))["cycles"] == report.cycles


def test_lock_step_is_drawn_as_the_wave_that_it_is(recorded):
    report = recorded("systolic_gemm")
    groups = groups_of(report.rtl, report.timeline)
    (grid,) = grids_of(groups, report.timeline)
    assert (grid.rows, grid.columns) == (3, 5)
    assert sorted(grid.streams) == ["A_fifo → 12 links", "B_fifo ↓ 10 links"]
    busy = grid.group.busy
    assert (busy.argmax(axis=1) - busy[0].argmax()).tolist() == [sum(node.point) for node in grid.group.nodes]
    assert busy.sum(axis=1).tolist() == [node.step.cycles for node in grid.group.nodes]
    # The schedule's length of the group is what the simulator counted.
    assert report.timeline.busy.sum() == grid.group.nodes[0].step.period


def test_a_members_share_of_a_group_that_stalls_and_repeats():
    busy, stalled = np.array([[2.0, 0, 4, 2, 4], [0, 4, 0, 2, 0]])
    assert _share_of_group(Step("g", 1, 2, 6), busy, stalled).tolist() == [[1, 0, 1, 1, 1], [0, 4, 0, 1, 0]]


def test_a_missed_ii_stands_beside_its_line_and_text_stays_text():
    s = allo.customize(total)
    s.pipeline("k")
    hw = s.build("verilog")
    hw.tables["<b>"] = [{"stage": "<img src=x>", "dsp": 3}, {"stage": "'", "dsp": 1}]
    (loop,), page = hw.report.loops, hw.report.html()
    assert loop.ii > 1
    assert f"{loop.span.line} for k in range( 16 ): II {loop.ii} k" in text_of(page, "loops")
    assert loop.limit in text_of(page, "loops") and loop.limit in text_of(page, "findings")
    assert not re.search("<script|<img|<h2><b>", page) and "--share:33.3%" in page
    assert "estimate" in text_of(page, "area") and "None was recorded" in page
    assert html.unescape(re.search(r'srcdoc="([^"]*)"', hw.report._repr_html_())[1]) == page


def test_a_kernel_given_as_text_shows_its_loops_line():
    source = "def f(A: int32[4]):\n    for i in range(4):\n        A[i] = i\n"
    page = allo.customize(source, global_vars={"int32": int32}).build("verilog").report.html()
    assert "<source> 2 for i in range( 4 ): II 1" in text_of(page, "loops")


def test_arrays_behind_axi_masters_keep_their_names():
    def add(A: int32[64], B: int32[64]):
        for i in range(64):
            B[i] = A[i] + 1

    report = allo.customize(add).build("verilog", configs={"interface": "axi"}).report
    assert {("A", "main"), ("main", "B")} <= flows(report)


def test_a_note_that_two_loops_earn_stands_once():
    source = "def f(A: int8[4096], B: int8[4096], C: int8[4096]):\n B[:] = A\n C[:] = A"
    notes = allo.customize(source).build("verilog", configs={"interface": "axi"}).report.notes
    assert sum(note.startswith("A moves 1 of") for note in notes) == 1


def test_a_deadlock_is_on_the_page():
    @df.region()
    def stuck(B: int32[8]):
        a: Stream[int32, 2]
        b: Stream[int32, 2]

        @df.kernel(mapping=[1])
        def source():
            for i in range(8):
                a.put(i)
            for i in range(8):
                b.put(i)

        @df.kernel(mapping=[1], args=[B])
        def sink(y: int32[8]):
            for i in range(8):
                y[i] = a.get() + b.get()

    hw = df.build(stuck, "verilog", configs={"record_timeline": True})
    with pytest.raises(allo.DeadlockError):
        hw(np.zeros(8, np.int32))
    assert "waits for room in a" in text_of(hw.report.html(), "failure")
    assert "sink 0%" in text_of(hw.report.html(), "timeline")


def test_a_page_replaces_only_a_page(tmp_path):
    report = allo.customize(total).build("verilog").report
    path = report.save(tmp_path / "new" / "a.html")
    dataclasses.replace(report, top="second").save(path)
    assert "second" in path.read_text("utf-8") and list(path.parent.iterdir()) == [path]
    path.write_text("mine")
    with pytest.raises(allo.AlloError, match="is no report"):
        report.save(path)
    assert path.read_text() == "mine"


@pytest.mark.parametrize("count", [1, 2, 7, 60])
def test_boxes_never_overlap_even_with_cycles(count):
    source = random.Random(count)
    boxes = [layout.Box(source.randint(40, 160), source.randint(20, 70)) for _ in range(count)]
    edges = [tuple(source.sample(boxes, 2)) for _ in range(3 * (count - 1) // 2)]
    drawing = layout.draw(boxes, edges)
    for a, b in itertools.combinations(boxes, 2):
        assert abs(a.x - b.x) >= (a.width + b.width) / 2 or abs(a.y - b.y) >= (a.height + b.height) / 2
    for box in boxes:
        assert box.width / 2 <= box.x <= drawing.width - box.width / 2
        assert box.height / 2 <= box.y <= drawing.height - box.height / 2


def test_the_table_of_the_manual(manual):
    assert "Line buffers" in (manual("report.md")["folder"] / "pipeline.html").read_text("utf-8")


def test_an_automatic_schedule_shows_its_stages():
    s = allo.autoschedule(total)
    report = s.build("verilog").report
    (rows,) = report.data()["tables"].values()
    assert [row["name"] for row in rows] == [stage.name for stage in s.cost_estimate.stages] != []
    assert "as the autoscheduler estimates them" in report.html()


def test_a_number_just_under_a_thousand_has_no_exponent():
    assert [words.cell(value) for value in (999.4, 999.7, -999.5)] == ["999", "1,000", "-1,000"]
