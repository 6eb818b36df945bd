"""`allo-like tune`."""

import json

import pytest

import allo_like as allo
from allo_like.cli import tune
from allo_like.hardware.estimates import Estimate
from allo_like.pareto import Front, Point

DOT = """\
import allo
from allo.ir.types import int16, int32


def dot(A: int16[64], B: int16[64]) -> int32:
    total: int32 = 0
    for i in range(64):
        total += A[i] * B[i]
    return total
"""


@pytest.fixture(autouse=True)
def dot(tmp_path):
    (tmp_path / "dot.py").write_text(DOT)


@pytest.mark.system
def test_the_output_is_the_schedule_as_python(command, tmp_path):
    done = command("tune", "dot.py", "--dsp", "4", "-o", "schedule.py")
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith((tmp_path / "schedule.py").read_text().partition("\n\n")[2])
    assert "counted in Verilator" in done.stdout
    (tmp_path / "tuned.py").write_text(DOT + done.stdout)
    checked = json.loads(command("cosim", "tuned.py", "-t", "verilog", "--runs", "1", "--json").stdout)
    assert checked["cycles"] <= 64 / 4 + 8
    assert f" {checked['cycles']} " in done.stdout


@pytest.mark.system
def test_the_front_in_processes_with_a_plot(command, tmp_path):
    found = json.loads(command("tune", "dot.py", "--dsp", "4", "--plot", "f.png", "-j", "2", "--json").stdout)
    cycles = [point["measured"]["cycles"] for point in found["points"]]
    assert found["ok"]
    assert cycles[0] >= 64 > cycles[-1] == found["best"]["cycles"]
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")


def test_a_saved_schedule_is_a_design_of_its_own(command):
    tuned = json.loads(
        command("tune", "dot.py", "--dsp", "4", "--no-simulate", "-o", "fast.py", "--json").stdout
    )
    built = json.loads(command("build", "fast.py", "-c", "vectors=false", "--json").stdout)
    assert built["report"]["estimated_cycles"] == tuned["best"]["cycles"] < 64


def test_a_saved_schedule_says_which_names_it_could_not_import(tmp_path):
    script = "s = allo.customize(gemm)\ns.pipeline('i')\n"
    assert (
        tune._imports(script, None, tmp_path) == "import allo_like as allo\n# Import or define gemm here.\n\n"
    )


def test_a_budget_that_is_too_small_is_refused_with_one_that_fits(command):
    done = command("tune", "dot.py", "--lut", "1", "--json")
    smallest = json.loads(done.stdout)["error"]["smallest"]["lut"]
    assert done.returncode == 3
    found = json.loads(command("tune", "dot.py", "--lut", str(smallest), "--no-simulate", "--json").stdout)
    assert found["best"]["lut"] <= smallest
    assert found["best"]["measured"] == {}


@pytest.mark.parametrize(
    "words",
    [
        ("--plot", "f.txt"),
        ("-o", "absent/s.py"),
        ("--synth", "--no-simulate"),
        ("--device", "x"),
        ("-o", "./dot.py"),
    ],
)
def test_bad_usage(command, words):
    done = command("tune", "dot.py", *words)
    assert (done.returncode, done.stderr.partition(":")[0]) == (2, "ConfigError")


def test_the_measured_area_decides():
    s = allo.customize(DOT.partition("\n\n\n")[2])
    points = tuple(
        Point(s, Estimate(cycles, 1, 90, 0, 1, ()), {"lut": lut}) for cycles, lut in ((64, 80), (32, 120))
    )
    front = Front("dot", "u280", 100, points)
    assert tune._result(front, {"lut": 100}, None, None).data["best"]["cycles"] == 64
    assert tune._result(front, {"lut": 70}, None, None).status == 1
