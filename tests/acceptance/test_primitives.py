"""The manual shows each primitive at work, and refusing. ALLO_LIKE_UPDATE_GOLDENS=1 rewrites that."""

import contextlib
import difflib
import inspect
import io
import os
import re

import pytest

import allo_like as allo
from tests.pages import DOCS, blocks, text_of

PAGES = ["schedule.md", "memory.md"]
ENTRIES = {
    name: (page, example)
    for page in PAGES
    for name, text in re.findall(r"(?ms)^### `(\w+)\((.*?)(?=^#|\Z)", text_of(page))
    for example in blocks(text, "diff")
}
NO_PRIMITIVES = {"build", "copy", "get_loops"}


def changes(before, after):
    """A diff with "..." for its gaps. The kernel's signature is left out unless it changes."""
    old, new = ([line for line in text.splitlines() if line] for text in (before, after))
    lines = list(difflib.unified_diff(old, new, n=2, lineterm=""))[3:]
    lines = lines[1:] if lines and lines[0].startswith(" def ") else lines
    return [" ..." if line.startswith("@@") else line for line in lines]


def outcome(line, scope):
    """What a line prints, or else how it changes `s`; or why it is refused."""
    schedule = scope.get("s")
    before = schedule and schedule.loops_text
    try:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(line, scope)
    except allo.AlloError as error:
        return [f"! {text}" for text in (error.cause, error.witness) if text]
    if printed.getvalue() or not schedule or scope["s"] is not schedule:
        return printed.getvalue().splitlines()
    return changes(before, schedule.loops_text)


def test_each_primitive_has_an_entry():
    methods = dict(inspect.getmembers(allo.Schedule, inspect.isfunction))
    public = {name for name in methods if not name.startswith("_")} - NO_PRIMITIVES
    assert {methods[name].__name__ for name in public} <= set(ENTRIES) <= public


@pytest.mark.parametrize("name", ENTRIES)
def test_the_entry_is_what_happens(manual, name):
    page, example = ENTRIES[name]
    scope = manual("schedule.md") | manual(page)
    steps = [(line, outcome(line, scope)) for line in re.findall(r"(?m)^>>> (.*)", example)]
    happened = "".join(f"{text}\n" for line, said in steps for text in (f">>> {line}", *said))
    if os.environ.get("ALLO_LIKE_UPDATE_GOLDENS"):
        (DOCS / page).write_text(text_of(page).replace(example, happened), "utf-8")
    else:
        assert example == happened
    refused = [said[0].startswith("!") for line, said in steps if said and f".{name}(" in line]
    assert refused == [False, True]
