import re
import runpy
from pathlib import Path

from hls_backends.vitis.boards import BOARDS

PAGE = (Path(__file__).parents[2] / "docs" / "hls.md").read_text("utf-8")


def test_the_example_of_the_manual_runs(tmp_path):
    script = tmp_path / "manual.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)))
    names = runpy.run_path(str(script))
    assert (names["B"] == 3).all() and "sp=scale_1.B:DDR[1]" in (
        names["card"].project / "scale.cfg"
    ).read_text()


def test_the_manual_lists_each_device():
    for name, board in BOARDS.items():
        (row,) = re.findall(rf"(?m)^\| (?:`\w+`, )*`{name}`.*", PAGE)
        assert (board.platform or "Yours") in row.replace("<device>", name)
        assert str(board.copy_budget >> 10) in row
