import linecache
import runpy

import pytest

import allo_like as allo
from allo_like.frontend import elaborate
from allo_like.ir.types import int32
from tests.frontend.support import built, refusal, run
from tests.pages import blocks, text_of

PLAIN = "from allo_like.ir.types import int32\ndef f(größe: int32) -> int32:\n    return größe + 1\n"
SIZE = 2


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.replace("\n", "\r\n").encode(),
        PLAIN.replace("    ", "\t").encode(),
        PLAIN.encode("utf-8-sig"),
        ("# coding: latin-1\n" + PLAIN).encode("latin-1"),
        ("from __future__ import annotations\n\x0c\n" + PLAIN).encode(),
        PLAIN.rstrip().encode(),
    ],
    ids=["crlf", "tabs", "bom", "latin-1", "future", "no last newline"],
)
def test_files_however_they_are_saved(tmp_path, content):
    path = tmp_path / "kernel.py"
    path.write_bytes(content)
    assert run(runpy.run_path(str(path))["f"], 1) == 2


def test_source_text():
    text = (
        "\ufeff  import allo\r\n  from allo.ir.types import int8 as T\r\n  def f() -> T:\r\n    return N\r\n"
    )
    assert built(text, N=3)() == 3


def test_a_notebook_cell(monkeypatch):
    name = "<ipython-input-1-abc>"
    monkeypatch.setitem(linecache.cache, name, (len(PLAIN), None, PLAIN.splitlines(keepends=True), name))
    names = {}
    exec(compile(PLAIN, name, "exec"), names)
    assert run(names["f"], 1) == 2


def test_a_function_with_no_source():
    names = {}
    exec(PLAIN, names)
    assert "pass its source as a string" in refusal(names["f"]).remedy
    assert "not a lambda" in refusal(lambda: 0).remedy
    assert "a kernel is a function" in refusal(42).cause


def test_kernels_in_a_class():
    class Filter:
        WIDTH = 2

        def __init__(self, gain):
            self.gain = gain

        @staticmethod
        def last(A: int32[WIDTH]) -> int32:
            """A string that is
less indented."""  # fmt: skip
            return A[-1]

        def scaled(self, x: int32) -> int32:
            return x * self.gain

        def top(self, A: int32[2]) -> int32:
            return self.scaled(self.last(A))

    assert run(Filter(3).top, [1, 5]) == 15


def test_a_factory_that_has_returned():
    def make(SIZE):
        def f(A: int32[SIZE]):
            pass

        return f

    assert elaborate(make(5)).top.params[0].shape == (5,)


def test_annotations_are_read_again(monkeypatch):
    def f(A: int32[SIZE], B: "int32[local]"):
        pass

    local = 3
    monkeypatch.setitem(globals(), "SIZE", 7)
    assert [param.shape for param in elaborate(f).top.params] == [(7,), (local,)]


def borrower() -> int32:
    return SIZE * 100 + gain  # noqa: F821


def test_callers_locals_come_after_globals_and_innermost_first():
    def inner(gain):
        return run(borrower)

    def outer(SIZE, gain):
        return inner(1)

    assert outer(9, 2) == 201
    assert built(borrower, SIZE=3, gain=4)() == 304


def test_the_examples_of_the_manual():
    matvec, popcount = blocks(text_of("language.md"))
    assert run(matvec, [[100] * 8] * 4, [2] * 8) == [1600] * 4
    assert run(popcount, 0xF00D) == 7


def test_loops_run_as_plain_python():
    assert list(allo.grid(2, 2, name="n")) == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert list(allo.reduction(2)) == [0, 1]
    assert allo.cast(-2.5, int32, round="half_away") == -3
