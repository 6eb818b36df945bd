import re
import runpy
from pathlib import Path

import pytest

from allo_like.networks.onnx.operators import OPERATORS

PAGE = (Path(__file__).parents[2] / "docs" / "networks.md").read_text("utf-8")


@pytest.mark.torch
def test_the_examples_of_the_manual_run(tmp_path):
    script = tmp_path / "manual.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)))
    assert sum(layer.dsp for layer in runpy.run_path(str(script))["hw"].layers) <= 16


def test_the_manual_lists_the_operators_of_onnx():
    table = PAGE[PAGE.index("| Kind | ONNX |") :].partition("\n\n")[0]
    listed = [name for row in table.splitlines() for name in re.findall(r"`(\w+)`", row.split("|")[2])]
    assert sorted(listed) == sorted(OPERATORS)
