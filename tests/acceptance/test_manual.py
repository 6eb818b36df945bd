"""The Python examples of every page run. Pages check their own results, with `assert`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.pages import DOCS, blocks, text_of

#: These need an installed plugin, or a pytest run of their own: see tests/extending and tests/testing.
NO_SCRIPTS = {"extending.md", "testing.md"}
MARKS = {"networks.md": pytest.mark.torch, "streaming.md": pytest.mark.system}
PAGES = [
    pytest.param(path.name, marks=MARKS.get(path.name, ()))
    for path in sorted(DOCS.glob("*.md"))
    if path.name not in NO_SCRIPTS and blocks(text_of(path.name))
]


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run_and_print_what_follows_them(manual, page):
    printed = manual(page)["printed"]
    for following in text_of(page).split("```\n\n```text\n")[1:]:
        assert following.partition("```")[0] in printed


@pytest.mark.system
def test_the_commands_of_the_tutorial(manual):
    folder = manual("tutorial.md")["folder"]
    (commands,) = blocks(text_of("tutorial.md"), "sh")
    env = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    run = subprocess.run(["sh", "-ec", commands], cwd=folder, env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "1 passed" in run.stdout and "s.pipeline(" in run.stdout
    assert (folder / "beamform.html").is_file() and (folder / "beam.hls/kernel.cpp").is_file()
