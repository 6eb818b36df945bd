import pytest

import allo_like as allo
import allo_like.dataflow as df
from allo_like.ir import types

HEAD = """def top(
    x: Stream[int32], y: Stream[Axis(int32, last=True)], k: Live[int32], n: Status[int32], A: int32[4]
):"""
NAMES = {**vars(types), "df": df}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("x.put(x.get())", "both puts into `x` and gets from it"),
        ("while True:|    A[0] = x.get()", "nobody could tell when `A` is complete"),
        ("while True:|    A[0] += 1", "this loop never ends"),
        ("k = 3", "cannot be assigned"),
        ("n[0] = 3", r"(?s)is a status register.*`n.put\(value\)`"),
        ("y = 3", r"(?s)is a stream.*`y.put\(value\)`"),
        ("A[0] = n.get()", "has only the method `put"),
        ("y.put(1, user=1)", "has data, last, not data, user"),
        ("beat = x.get()|beat.last = 1", "give a beat's new fields to `put`"),
        ("y.put(A)", "expected a number"),
        ("r: Live[int32]", "a register is a parameter"),
        ("def f(c: Live[int32]):|    c.swap()|f(k)", "cannot take a live register"),
        ("def f(c: Live[int32]):|    c.swap()|f(k + 1)", r"is Live\[int32\], but it is given a value"),
        (
            "def f(c: Live[int32], s: Stream[int32]):|    while True:|        s.put(c)|n.put(k)|f(k, x)",
            "also handed to",
        ),
        ("def f(s: Stream[int32]):|    s.put(1)|f(n)", "given a status register"),
    ],
)
def test_refused_bodies(body, words):
    with pytest.raises(allo.KernelError, match=words):
        allo.customize("\n    ".join([HEAD, *body.split("|")]), global_vars=NAMES).build()


@pytest.mark.parametrize(
    ("parameter", "body", "words"),
    [
        ("Stream[int32][2]", "p[0].put(1)", "an array of streams"),
        ("Live[int32, 2]", "pass", "has no depth"),
        ("Live[int32[129]]", "pass", "up to 4096 bits"),
        ("Stream[int32[33]]", "ok, v = p.try_get()", "cannot be tried"),
        ("Stream[Axis(int32, user=-1)]", "pass", "`user` is a width"),
        ("Stream[Axis(3)]", "pass", "scalar type or an array"),
    ],
)
def test_refused_parameters(parameter, body, words):
    with pytest.raises(allo.KernelError, match=words):
        allo.customize(f"def top(p: {parameter}):\n    {body}", global_vars=NAMES).build()


def test_a_register_has_one_reader():
    @df.region()
    def top(k: types.Live[types.int32], A: types.int32[2]):
        @df.kernel(mapping=[2])
        def each():
            A[df.get_pid()] = k

    with pytest.raises(allo.KernelError, match="both each_0 and each_1 read k") as caught:
        allo.customize(top)
    assert "a register belongs to one instance" in caught.value.remedy
