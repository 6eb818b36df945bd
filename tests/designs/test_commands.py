"""The designs as programs."""

import os
import re
import subprocess
import sys
from dataclasses import replace

import pytest

from allo_like.designs import command, gemm, systolic, video


def main_job(folder, *arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", systolic.__name__, *arguments],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


def exit_code(monkeypatch, program, *arguments):
    monkeypatch.setattr(sys, "argv", ["design", *arguments])
    with pytest.raises(SystemExit) as caught:
        program()
    return caught.value.code


def test_main_job_writes_both_projects_and_passes(tmp_path):
    finished = main_job(tmp_path)
    assert finished.returncode == 0, finished.stderr
    assert int(re.search(r"PASS: .* in (\d+) cycles", finished.stdout)[1]) <= 4 + 4 + 4 + 12
    for project, file in [("hls", "kernel.cpp"), ("hls", "run.tcl"), ("verilog", "rtl/systolic.v")]:
        assert f"build/systolic/{project}" in finished.stdout
        assert (tmp_path / "build/systolic" / project / file).is_file()


def test_main_job_says_how_to_install_a_missing_tool(tmp_path):
    finished = main_job(tmp_path, PATH=str(tmp_path), ALLO_LIKE_CACHE=str(tmp_path / "cache"))
    assert finished.returncode == 1
    assert finished.stderr.startswith("ToolError: ")
    assert "install" in finished.stderr
    assert "Traceback" not in finished.stderr


def test_main_job_fails_on_a_mismatch(monkeypatch, tmp_path):
    wrong = replace(systolic.MULTIPLY_ADD, reference=systolic.MIN_PLUS.reference)
    monkeypatch.setitem(systolic.BODIES, wrong.name, wrong)
    message = exit_code(monkeypatch, lambda: command.run(systolic.main), "--project", str(tmp_path))
    assert "differs from NumPy" in message


@pytest.mark.parametrize("arguments", [("--size", "4", "0", "4"), ("--body", "other")])
def test_main_job_refuses_bad_options(monkeypatch, capsys, arguments):
    assert exit_code(monkeypatch, lambda: command.run(systolic.main), *arguments) == 2
    assert "Invalid value" in capsys.readouterr().err


@pytest.mark.parametrize("option", ["--height", "--width"])
def test_an_empty_frame_is_refused(monkeypatch, capsys, option):
    assert exit_code(monkeypatch, lambda: command.run(video._command), option, "0") == 2
    assert "Invalid value" in capsys.readouterr().err


def test_a_design_module_checks_each_of_its_designs():
    printed = subprocess.run(
        [sys.executable, "-m", gemm.__name__], capture_output=True, text=True, check=True
    ).stdout
    assert re.findall(r"PASS: (\w+)", printed) == ["gemm", "gemm_int", "gemm_int_scalar"]
