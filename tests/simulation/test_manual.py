import sys

import pytest

from hls_backends import tools
from tests.board.stand_in import Board, pynq_on
from tests.pages import blocks, text_of


@pytest.mark.system
def test_make_sim_prints_what_the_page_says(manual):
    (console,) = blocks(text_of("simulation.md"), "console")
    command, said = console.split("\n", 1)
    assert tools.run([*command.split()[1:], "SIM=icarus"], manual("simulation.md")["folder"]).stdout == said


def test_the_drivers_of_boards(manual, monkeypatch):
    page = manual("boards.md")
    folder = page["folder"] / "scale.prj/board"
    assert len(list(folder.iterdir())) == 6
    monkeypatch.setitem(sys.modules, "pynq", pynq_on(Board(page["hw"])))
    monkeypatch.syspath_prepend(folder)
    (python,), (c,) = (blocks(text_of("boards.md"), language) for language in ("py", "c"))
    names = {}
    exec(python, names)
    assert (names["total"], names["B"][-1]) == (4950, 297)
    (folder / "run.c").write_text(c)
    tools.run(["gcc", "-Wall", "-Werror", "-c", "run.c"], folder)
