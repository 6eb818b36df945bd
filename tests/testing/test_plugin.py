"""The `cosim` fixture, in a user's own pytest run."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from tests.pages import blocks, text_of

PAGE = text_of("testing.md")
BROKEN = """
import pytest
import allo_like as allo
from allo_like.ir.types import int8

def same(A: int8[4]) -> int8:
    return A[3]

def wrong(A: int8[4]) -> int8:
    return A[2]

@pytest.mark.parametrize("name", ["a/b $x", "a<b>'x"])
def test_broken(cosim, name):
    s = allo.customize(same)
    s.design = allo.customize(wrong).design
    cosim(s, inputs={"A": lambda rng: rng.permutation(100)[:4]}, targets=["verilog"])
"""


@pytest.fixture
def run(pytester):
    return lambda *words: pytester.runpytest_subprocess("-p", "no:hypothesispytest", *words)


def test_the_manual(pytester, run):
    design, *tests = blocks(PAGE)
    pytester.makepyfile(scale=design, test_scale="\n".join(tests))
    (workflow,) = blocks(PAGE, "yaml")
    result = run(*shlex.split(re.search(r"run: pytest (.*)", workflow)[1]))
    result.assert_outcomes(passed=2)
    result.stdout.re_match_lines([r".*test_scale: PASS: scale on llvm, vitis_hls, verilog .* 20 inputs"])
    assert 'name="cosim"' in (pytester.path / "results.xml").read_text()


def test_failures_in_parallel_workers_replay_with_one_seed(pytester, run):
    pytester.makepyfile(BROKEN)
    first = run("-n2", "--cosim-output=waves & more")
    first.assert_outcomes(failed=2)
    text = first.stdout.str()
    (seed,) = set(re.findall(r"--cosim-seed=(\d+)", text))
    witnesses = set(re.findall(r"witness: .* is \d+, not \d+", text))
    assert len(witnesses) == 1 and "allo_like/testing.py" not in text
    waveforms = list((pytester.path / "waves & more").glob("*/*.vcd"))
    assert len(waveforms) == 2 and all(str(path) in text and path.stat().st_size for path in waveforms)
    assert witnesses.pop() in run("-x", f"--cosim-seed={seed}").stdout.str()


def test_loading_the_plugin_imports_no_compiler():
    script = "import sys, pytest_allo_like; print({'allo_like', 'numpy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.system
def test_workers_fill_an_empty_cache_that_has_no_room(pytester, run, monkeypatch):
    monkeypatch.setitem(os.environ, "ALLO_LIKE_CACHE", str(pytester.path / "the $cache"))
    monkeypatch.setitem(os.environ, "ALLO_LIKE_CACHE_MB", "0")
    pytester.makepyfile("""
        import pytest
        from allo_like.ir.types import int8

        @pytest.mark.parametrize("n", [1, 1, 2, 2, 3, 3])
        def test_add(cosim, n):
            def add(x: int8) -> int8:
                return x + n

            cosim(add, runs=3)
    """)
    run("-n3").assert_outcomes(passed=6)
