import re
import runpy
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "dataflow.md"


def test_the_examples_of_the_manual_run(tmp_path):
    script = tmp_path / "manual.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)))
    assert runpy.run_path(str(script))["y"][:4].tolist() == [0, 1, 4, 10]
