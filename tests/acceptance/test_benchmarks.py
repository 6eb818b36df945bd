"""The benchmarks print what their page holds."""

import re
import subprocess
import sys
from pathlib import Path

from benchmarks.__main__ import SECTIONS

CHECKOUT = Path(__file__).parents[2]
PAGE = (CHECKOUT / "docs/benchmarks.md").read_text()


def test_the_page_has_every_section():
    assert set(SECTIONS) <= set(re.findall(r"^## (.*)", PAGE, re.MULTILINE))


def test_a_table_can_be_pasted_into_the_page():
    command = [sys.executable, "-m", "benchmarks", "import", "--repeats=1"]
    printed = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, check=True).stdout
    table = printed[printed.index("|") :]
    without_figures, count = re.subn(r"\d+\.\d+", "", table)
    assert count == 2
    assert without_figures in re.sub(r"\d+\.\d+", "", PAGE)
