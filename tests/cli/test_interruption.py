"""Progress on a terminal, and what a signal leaves behind."""

import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from allo_like import progress


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def start(program, folder, *words, **variables):
    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    return subprocess.Popen(
        [program, *words],
        cwd=folder,
        env=os.environ | variables,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=as_in_a_terminal,
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_build_with_its_tools(program, scale, tmp_path, number):
    yosys = tmp_path / "bin" / "yosys"
    yosys.parent.mkdir()
    yosys.write_text('#!/bin/sh\n[ "$1" = --version ] && exit\nsleep 600 &\necho $! > "$MARK"\nwait\n')
    yosys.chmod(0o755)
    mark, cache = tmp_path / "pid", tmp_path / "cache"
    variables = {"PATH": f"{yosys.parent}:{os.environ['PATH']}", "MARK": mark, "ALLO_LIKE_CACHE": cache}
    with start(program, tmp_path, "synth", "scale.py", **variables) as process:
        wait_for(lambda: mark.exists() and mark.read_text())
        process.send_signal(number)
        assert (process.wait(60), process.stderr.read()) == (128 + number, "interrupted\n")
    wait_for(lambda: not is_running(int(mark.read_text())))
    assert [path.suffix for path in (cache / "yosys").iterdir()] in ([], [".lock"])


@pytest.mark.parametrize("target", ["llvm", "verilog"])
def test_ctrl_c_ends_a_kernel_that_runs_on(program, tmp_path, target):
    (tmp_path / "spin.py").write_text(f"""
import sys
import allo
from allo.ir.types import uint64

def spin(x: uint64) -> uint64:
    y: uint64 = x
    while y * y != 3:
        y = y * 5 + 1
    return y

module = allo.customize(spin).build({target!r})
module.max_cycles = 10
try:
    {"module(1)" if target == "verilog" else "pass"}
except allo.SimulationError:
    module.max_cycles = 2**60
print("running", file=sys.stderr, flush=True)
module(1)
""")
    with start(program, tmp_path, "build", "spin.py") as process:
        assert process.stderr.readline() == "running\n"
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


def test_progress_shows_on_a_terminal_only(monkeypatch, capfd):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    with progress.task("hidden"):
        time.sleep(0.3)
    assert capfd.readouterr() == ("", "")
    screen, device = pty.openpty()
    with open(device, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        with progress.task("outer", total=7) as task, progress.task("inner"):
            task.done, task.detail = 3, "[red]a\x07\nb"
            shown = b""
            while b"outer 3/7: [red]a b" not in shown or b"inner" not in shown:
                shown += os.read(screen, 4096)
    os.close(screen)
    assert b"\x07" not in shown
