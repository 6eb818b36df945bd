"""What the README says is so."""

import re
import runpy
from pathlib import Path

import pytest

from tests.pages import blocks

CHECKOUT = Path(__file__).parents[2]
README = (CHECKOUT / "README.md").read_text()
PAGES = sorted((CHECKOUT / "docs").glob("*.md"))


def test_the_example_runs(tmp_path, monkeypatch, capsys):
    (example,) = blocks(README)
    (tmp_path / "example.py").write_text(example)
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path("example.py")
    assert 0 < int(capsys.readouterr().out) - sum(names[size] for size in "MNK") <= 4
    assert (tmp_path / "gemm.prj/run.tcl").is_file()
    assert (tmp_path / "gemm.rtl/rtl/gemm.v").is_file()


def test_every_page_is_in_the_table():
    assert [page.name for page in PAGES if f"](docs/{page.name})" not in README] == []


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [CHECKOUT / "README.md", *PAGES], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
    sections = re.findall(r"\]\(([\w/]+\.md)?#([^)]*)\)", prose)
    assert [name for file, name in sections if name not in anchors(page.parent / (file or page.name))] == []
