import re

from hls_backends.vitis.boards import BOARDS
from tests.pages import text_of

PAGE = text_of("hls.md")


def test_the_results_of_the_example(manual):
    page = manual("hls.md")
    assert (page["B"] == 3).all()
    assert "sp=scale_1.B:DDR[1]" in (page["folder"] / "scale.prj/scale.cfg").read_text()


def test_the_manual_lists_each_device():
    for name, board in BOARDS.items():
        (row,) = re.findall(rf"(?m)^\| (?:`\w+`, )*`{name}`.*", PAGE)
        assert (board.platform or "Yours") in row.replace("<device>", name)
        assert str(board.copy_budget >> 10) in row
