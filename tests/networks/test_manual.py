import re

import pytest

from allo_like.networks.onnx.operators import OPERATORS
from tests.pages import text_of

PAGE = text_of("networks.md")


@pytest.mark.torch
def test_the_example_keeps_to_its_budget(manual):
    assert sum(layer.dsp for layer in manual("networks.md")["hw"].layers) <= 16


def test_the_manual_lists_the_operators_of_onnx():
    table = PAGE[PAGE.index("| Kind | ONNX |") :].partition("\n\n")[0]
    listed = [name for row in table.splitlines() for name in re.findall(r"`(\w+)`", row.split("|")[2])]
    assert sorted(listed) == sorted(OPERATORS)
