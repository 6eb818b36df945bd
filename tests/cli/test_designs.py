"""The ways to name a design."""

import sys

import numpy as np
import pytest

from allo_like import ConfigError
from allo_like.cli.common import ScriptError, explained
from allo_like.cli.designs import inputs_in, load

HEAD = "import allo_like as allo\nimport allo_like.dataflow as df\nfrom allo_like.ir.types import int8\n"
INNER = "def inner(x: int8) -> int8:\n    return x + 1\n"
TOP = "def top(A: int8[4]):\n    for i in range(4):\n        A[i] = inner(A[i])\n"
KERNELS = INNER + TOP
MAKE = """
def make(factor=2) -> allo.Schedule:
    s = allo.customize(top)
    s.split("i", factor)
    return s
"""
REGION = """
@df.region()
def top(A: int8[4]):
    @df.kernel(mapping=[4], args=[A])
    def clear(a: int8[4]):
        a[df.get_pid()] = 0
"""


@pytest.fixture(autouse=True)
def own_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("path", "meta_path", "argv"):
        monkeypatch.setattr(sys, name, list(getattr(sys, name)))
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] in ("allo", "my_design")]:
        del sys.modules[name]


@pytest.fixture
def loaded(tmp_path):
    def of(text, name="my_design.py", size=None):
        (tmp_path / "my_design.py").write_text(HEAD + text)
        return load(name, size).schedule

    return of


@pytest.mark.parametrize(
    ("text", "name", "top", "steps"),
    [
        (KERNELS, "my_design.py", "top", []),
        (KERNELS, "my_design.py:inner", "inner", []),
        (KERNELS, "my_design.py::inner", "inner", []),
        (KERNELS, "my_design", "top", []),
        (INNER + "@allo.kernel\n" + TOP, "my_design.py", "top", []),
        (REGION, "my_design.py", "top", []),
        (REGION.replace("region()", "region"), "my_design.py", "top", []),
        (KERNELS + MAKE, "my_design.py", "top", [("i", 2)]),
        (KERNELS + MAKE.replace(" -> allo.Schedule", ""), "my_design.py", "top", [("i", 2)]),
        (KERNELS + "def make():\n    return allo.customize(inner)", "my_design.py", "inner", []),
        (KERNELS + MAKE + "def plain():\n    return allo.customize(top)", "my_design.py", "top", [("i", 2)]),
        (KERNELS + MAKE, "my_design:make(4)", "top", [("i", 4)]),
        (
            KERNELS + MAKE + "s = same = make(4)\npart = allo.customize(inner)",
            "my_design.py",
            "top",
            [("i", 4)],
        ),
        (KERNELS + MAKE + "all = {'a:b': make}", "my_design.py:all['a:b']", "top", [("i", 2)]),
        (KERNELS + "if __name__ == '__main__':\n    1 / 0", "my_design.py", "top", []),
        ("", "allo.library:systolic_gemm(4, 4, 4, rows=2, cols=2, dtype=int16)", "systolic_gemm", None),
    ],
)
def test_what_is_found(loaded, text, name, top, steps):
    schedule = loaded(text, name)
    assert schedule.top_func_name == top
    assert steps is None or [step.args for step in schedule.steps] == steps


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("x = 3", "my_design.py", "no schedule or kernel"),
        ("x = 3", "my_design.py:x", "not a value of the type int"),
        (INNER + INNER.replace("inner", "other"), "my_design.py", "several designs: inner, other"),
        (KERNELS, "my_design.py:tpo", "has no tpo\nhelp: use one of: top"),
        (KERNELS, "my_design.py:top(", "is no name or call"),
        (KERNELS + "def main():\n    allo.customize(top).pipeline('i')", "my_design.py", "cannot see it"),
        (KERNELS + "def main():\n    return allo.customize(top).build()", "my_design.py", "cannot see it"),
        (KERNELS + "def make(): pass", "my_design.py:make", "returned nothing"),
        (KERNELS + "def make(n: int, m): pass", "my_design.py:make", r"call it: make\(n, m\)"),
        ("import sys; sys.exit(0)", "my_design.py", "exited with 0"),
        ("", "fir 10", "fir takes 2 sizes"),
        ("", "polybench.adi 0,4", "sizes of at least 1"),
        (KERNELS, "my_design.py 10", "--size is for the example"),
        ("", "fri", "did you mean fir"),
        ("", ".", "there is no file"),
        ("", "x" * 300, "there is no file"),
    ],
)
def test_what_is_refused(loaded, text, name, message):
    with pytest.raises((ConfigError, ScriptError)) as caught:
        loaded(text, *name.split())
    with pytest.raises(ConfigError, match=message):
        raise caught.value.__cause__ or caught.value


@pytest.mark.parametrize("name", ["my_design.py", "my_design"])
def test_pythons_errors_start_at_the_users_file(loaded, name):
    with pytest.raises(ScriptError) as caught:
        loaded("import absent_package", name)
    text = explained(caught.value.__cause__)
    assert text.count('File "') == 1 and 'my_design.py", line 4' in text and "absent_package" in text


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("    ", "\t").encode(),
        lambda text: ("# coding: latin-1\n# é\n" + text).encode("latin-1"),
    ],
)
def test_a_file_as_another_editor_saves_it(loaded, tmp_path, resave):
    (tmp_path / "json v2.final").write_bytes(resave(HEAD + KERNELS + MAKE))
    assert load("json v2.final").schedule.loops_text == loaded(KERNELS + MAKE).loops_text


@pytest.mark.parametrize("size", ["10,4", "10, 4", "10x4"])
def test_an_example_at_its_sizes(size):
    assert load("fir", size).example.inputs()[0].shape == (10,)
    assert load("allo_like.designs.polybench.atax").example.name == "polybench.atax"


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-30], lambda data: data[:70] + b"\xff" * 8 + data[78:]]
)
def test_damaged_inputs_are_bad_usage(tmp_path, damage):
    path = tmp_path / "inputs.npz"
    np.savez_compressed(path, A=np.arange(8), n=3)
    assert inputs_in(path)["n"] == 3
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ConfigError, match="cannot read"):
        inputs_in(path)
