"""The examples of docs/te.md run, and print what the page shows."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "te.md"


def test_examples(capsys):
    page = PAGE.read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert capsys.readouterr().out == "".join(re.findall(r"```text\n(.*?)```", page, re.DOTALL))
