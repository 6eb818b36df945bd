"""The commands that take a design, as a user starts them."""

import importlib.metadata
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from allo_like.cli.common import configs_of
from tests.pages import blocks, text_of

PAGE = text_of("cli.md")


def answer(finished, status=0):
    assert finished.returncode == status, finished.stdout + finished.stderr
    data = json.loads(finished.stdout)
    assert data["ok"] == (status == 0)
    return data


def test_build_writes_verilog_and_keeps_the_scripts_prints_out_of_the_json(command, scale, tmp_path):
    scale.write_text(scale.read_text() + "print('hello')\n")
    finished = command("build", "scale.py", "--json", "--device=u280", "-c", "lock_step = FALSE")
    data = answer(finished)
    assert (data["project"], data["report"]["device"]) == (str(tmp_path / "scale.prj"), "u280")
    assert [(loop["ii"], loop["source"]) for loop in data["report"]["loops"]] == [(1, "scale.py:7")]
    assert "module scale" in (tmp_path / "scale.prj/rtl/scale.v").read_text()
    assert finished.stderr == "hello\n"


def test_build_refuses_to_lose_an_edit(command, scale, tmp_path):
    words = ["build", "scale.py", "-t", "vitis_hls", "-o", "hls"]
    assert command(*words).stdout == "wrote hls\n"
    assert "csynth_design" in (tmp_path / "hls/run.tcl").read_text()
    (tmp_path / "hls/kernel.cpp").write_text("mine")
    assert "kernel.cpp" in answer(command(*words, "--json"), 4)["error"]["cause"]
    assert (tmp_path / "hls/kernel.cpp").read_text() == "mine"


def test_cosim_passes_and_then_misses_its_budget(command, scale, tmp_path):
    data = answer(command("cosim", "scale.py", "--json"))
    assert (data["runs"], data["agreed"]) == (20, ["llvm", "vitis_hls", "verilog"])
    np.savez(tmp_path / "in.npz", k=np.int8(-3))
    budget = f"--max-cycles={data['cycles'] - 1}"
    finished = command("cosim", "scale.py", "-t", "verilog", budget, "--inputs=in.npz", "--seed=5")
    assert (finished.returncode, finished.stdout) == (1, "")
    assert f"took {data['cycles']} cycles" in finished.stderr
    assert "seed 5" in finished.stderr and "k = -3" in finished.stderr
    assert "$enddefinitions" in (tmp_path / "scale.vcd").read_text()


def test_odd_paths_stay_text_from_the_file_to_the_page(command, scale, tmp_path):
    odd = "a 'b' \"c\" $(touch x) `touch x` <i>&#:é"
    (tmp_path / odd).mkdir()
    scale.rename(tmp_path / odd / f"{odd}.py")
    data = answer(command("report", f"{odd}/{odd}.py:s", "-o", f"{odd}/{odd}.html", "--json"))
    page = Path(data["page"]).read_text("utf-8")
    assert "&lt;i&gt;&amp;#:é.py" in page and "<i>&" not in page
    assert data["report"]["cycles"] in range(8, 16) and "over time" in page
    assert [path.name for path in tmp_path.iterdir()] == [odd]


@pytest.mark.system
def test_every_tool_works_in_a_cache_with_an_odd_path(command, scale, tmp_path):
    odd = tmp_path / "a 'b' \"c\" $(touch x) $HOME <i>#:;é"
    odd.mkdir()
    scale.write_text(scale.read_text().replace("int16", "int13"))
    variables = {"ALLO_LIKE_CACHE": str(odd / "cache"), "TMPDIR": str(odd)}
    assert len(answer(command("cosim", "scale.py", "--runs=2", "--json", **variables))["agreed"]) == 3
    assert not list(tmp_path.rglob("x"))


@pytest.mark.system
def test_synth_measures_and_fails_a_missed_clock(command, scale):
    assert answer(command("synth", "scale.py", "--json"))["dsp"] == 1
    data = answer(command("synth", "scale.py", "--place", "--frequency=600", "--json"), 1)
    assert 50 < data["fmax_mhz"] < data["frequency_mhz"] == 600
    area = answer(command("report", "scale.py", "--synth", "--no-simulate", "--json"))["report"]["area"]
    assert area["dsp"] == 1 and area["ff"] > 0


def test_a_refused_design_names_its_place(command, scale):
    scale.write_text(scale.read_text().replace("A[i] * k", "A[8] * k"))
    error = answer(command("build", "scale.py", "--json"), 3)["error"]
    assert (error["type"], error["places"][0]["file"], error["places"][0]["line"]) == (
        "KernelError",
        "scale.py",
        8,
    )


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["build", "scal.py"], 2, "did you mean scale.py?"),
        (["build", "scale.py", "-t", "vhdl"], 2, "there is no target 'vhdl'"),
        (["synth", "scale.py", "-t", "vivado_hls"], 4, "vivado_hls"),
        (["build", "scale.py", "-c", "device"], 2, "KEY=VALUE"),
        (["cosim", "scale.py", "--inputs", "scale.py"], 2, "numpy.savez"),
        (["report", "scale.py", "--no-simulate", "-o", "scale.py"], 4, "is no report"),
    ],
)
def test_mistakes_get_a_message_and_a_code(command, scale, words, status, message):
    before = scale.read_text()
    finished = command(*words)
    assert (finished.returncode, finished.stdout, scale.read_text()) == (status, "", before)
    assert message in finished.stderr and "Traceback" not in finished.stderr


def test_doctor_finds_the_tools_and_misses_them(command):
    checks = {check["name"]: check for check in answer(command("doctor", "--json"))["checks"]}
    assert checks["Verilator"]["ok"] and checks["Yosys"]["ok"]
    finished = command("doctor", PATH="")
    assert finished.returncode == 4
    assert re.search(r"FAIL +g\+\+ .*\n.*apt install g\+\+", finished.stdout)


@pytest.mark.system
def test_a_word_is_not_taken_for_true(command, scale):
    assert (
        "True or False"
        in answer(command("build", "scale.py", "-c", "lock_step=off", "--json"), 2)["error"]["cause"]
    )


def test_the_version(command):
    assert command("--version").stdout == f"allo-like {importlib.metadata.version('allo-like')}\n"


def test_a_config_is_a_literal_or_text():
    pairs = ["a = TRUE", "b=false", "c=[1, 2]", "d = axi", "e=x=y", "f={[1]}"]
    assert configs_of(pairs, None, 50) == {
        "a": True,
        "b": False,
        "c": [1, 2],
        "d": "axi",
        "e": "x=y",
        "f": "{[1]}",
        "frequency": 50,
    }


def test_the_manual(command, tmp_path):
    (tmp_path / "scale.py").write_text(blocks(PAGE)[0])
    lines = [line for block in blocks(PAGE, "sh") for line in block.splitlines()]
    assert len(lines) > 5
    for line in lines:
        finished = command(*shlex.split(line, comments=True)[1:])
        assert finished.returncode == 0, line + finished.stderr
