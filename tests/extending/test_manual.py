"""Runs the worked example of docs/extending.md."""

import os
import re
import subprocess
import sys
import tomllib

from tests.pages import text_of

PAGE = text_of("extending.md")


def test_an_instruction_a_pass_and_a_target_from_outside_the_package(source, tmp_path):
    files = dict(re.findall(r"^`([\w/]+\.\w+)` [^\n]*:\n\n```\w+\n(.*?)```", PAGE, re.MULTILINE | re.DOTALL))
    assert len(files) == 5
    for name, text in files.items():
        source(name, text)
    # What `pip install ./census` would record.
    project = tomllib.loads(files["census/pyproject.toml"])["project"]
    ((group, entries),) = project["entry-points"].items()
    record = "census/{name}-{version}.dist-info".format(**project)
    source(f"{record}/METADATA", "Name: {name}\nVersion: {version}\n".format(**project))
    source(f"{record}/entry_points.txt", f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in entries.items()))

    env = {**os.environ, "PYTHONPATH": str(tmp_path / "census")}
    run = subprocess.run([sys.executable, "matvec.py"], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert run.stdout == re.search(r"It prints:\n\n```text\n(.*?)```", PAGE, re.DOTALL)[1]
