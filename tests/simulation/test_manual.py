import re
import runpy
import sys
from pathlib import Path

import pytest

from hls_backends import tools
from tests.board.stand_in import Board, pynq_on

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL))


def run(text):
    Path("manual.py").write_text(text)
    return runpy.run_path("manual.py")


def test_the_examples_of_simulation(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(examples("simulation.md", "python"))["B"][-1] == 2000


@pytest.mark.system
def test_make_sim_prints_what_the_page_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(examples("simulation.md", "python").partition("hw(A, B)")[0])
    command, said = examples("simulation.md", "console").split("\n", 1)
    assert tools.run([*command.split()[1:], "SIM=icarus"]).stdout == said


def test_the_examples_of_boards(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hw = run(examples("boards.md", "python"))["hw"]
    folder = hw.project / "board"
    assert len(list(folder.iterdir())) == 6
    monkeypatch.setitem(sys.modules, "pynq", pynq_on(Board(hw)))
    monkeypatch.syspath_prepend(folder)
    names = run(examples("boards.md", "py"))
    assert (names["total"], names["B"][-1]) == (4950, 297)
    (folder / "run.c").write_text(examples("boards.md", "c"))
    tools.run(["gcc", "-Wall", "-Werror", "-c", "run.c"], folder)
