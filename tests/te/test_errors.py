"""Each mistake is an AlloError with carets under the user's own text."""

import math

import numpy as np
import pytest

import allo_like as allo
from allo_like import te
from tests.te.support import argmax

n = te.var("n")
A = te.placeholder((8,), name="A")
Z = te.placeholder((8, 8), "int32", name="Z")
V = te.placeholder((n + 1,), name="V")
k = te.reduce_axis((0, 8), name="k")
B = te.compute((8,), lambda i: A[i] + 1, name="B")
W = te.compute((n + 1,), lambda i: V[i], name="W")
s, sized = te.create_schedule(B.op), te.create_schedule(W.op)


def each(body):
    return te.compute((8,), body)


def lowered(tensor):
    return te.lower(te.create_schedule(tensor.op), [A, tensor])


MISTAKES = [
    (lambda: each(lambda i: A[i] if i > 0 else 0), "Python's `if`", "i > 0"),
    (lambda: each(lambda i: i > 0 and i < 4), "Python's `if`", "i > 0"),
    (lambda: each(lambda i: 1 if i == 0 else 2), "Python's `if`", "i == 0"),
    (lambda: each(lambda i: max(A[i], 0)), "Python's `if`", "max(A[i], 0)"),
    (lambda: each(lambda i: math.exp(A[i])), "Python needs a number", "math.exp(A[i])"),
    (lambda: each(lambda i: [1, 2][i]), "Python needs a number", "[1, 2][i]"),
    (lambda: range(n), "Python needs a number", "range(n)"),
    (lambda: each(lambda i: 1 + i / 2), "`/` of two integers is ambiguous", "i / 2"),
    (lambda: each(lambda i: 1 + (A[i] & 1)), "`&` needs integers", "A[i] & 1"),
    (lambda: each(lambda i: i << -1), "a shift count cannot be negative", "i << -1"),
    (lambda: each(lambda i: A[i] + "é"), "expected a number, not 'é'", 'A[i] + "é"'),
    (lambda: each(lambda i: Z[i] + 1), "Z takes 2 subscripts, not 1", "Z[i]"),
    (lambda: each(lambda i: A[i, i] + 1), "A takes 1 subscript, not 2", "A[i, i]"),
    (lambda: A + 1, "A takes 1 subscript, not 0", "A + 1"),
    (lambda: each(lambda i: A[i * 0.5]), "a subscript is an integer", "A[i * 0.5]"),
    (lambda: A[1:3], "expected a number, not a Python slice", "A[1:3]"),
    (lambda: list(A), "Python cannot unpack", "list(A)"),
    (lambda: each(lambda i: None), "expected a number, not None", "te.compute("),
    (lambda: each(lambda i: 2 * te.sum(A[k], axis=k)), "must be the whole body", "2 * te.sum(A[k], axis=k)"),
    (lambda: each(lambda i: (te.sum(A[k], k), A[i])), "all are its results", "te.compute("),
    (lambda: each(lambda i: te.sum(A[i], axis=i)), "needs one reduction axis", "te.sum(A[i], axis=i)"),
    (lambda: each(lambda i: A[k]), "uses the axis k where it has no value", "te.compute("),
    (lambda: each(lambda i: te.sum(A[k], k, init=A[k])), "uses the axis k where", "te.compute("),
    (lambda: each(lambda i: A[B.op.axis[0]]), "uses the axis i where it has no value", "te.compute("),
    (lambda: te.sum(A[k], axis=[k, k]), "one axis twice", "te.sum("),
    (lambda: te.sum(A[k] > 0, axis=k), "would have one bit", "te.sum("),
    (lambda: argmax((k, A[k]), axis=k, init=0), "reduces 2 values, but `init` gives 1", "argmax("),
    (lambda: n[0], "takes no subscript", "n[0]"),
    (lambda: te.reduce_axis(8), "range is a pair", "te.reduce_axis(8)"),
    (lambda: te.compute((8, 8), lambda i: i), "2 dimensions, but the body takes (i)", "te.compute("),
    (lambda: te.placeholder((0,)), "cannot be empty", "te.placeholder("),
    (lambda: te.placeholder((k,)), "cannot depend on an axis", "te.placeholder("),
    (lambda: te.placeholder((8,), "A"), "'A' is not a dtype", "te.placeholder("),
    (lambda: te.placeholder((8,), name=3), "a name is a string", "te.placeholder("),
    (lambda: te.const(n), "a constant is a number", "te.const(n)"),
    (lambda: te.create_schedule(3), "made of operations", "te.create_schedule(3)"),
    (lambda: lowered(each(lambda i: 2 * A[i + 1])), "out of bounds", "A[i + 1]"),
    (lambda: te.build(B, [A, B]), "expected a `te` schedule", "te.build("),
    (lambda: te.build(s, [B]), "A is an input, but is not among", "te.build("),
    (lambda: te.build(s, [A]), "B is an output, but is not among", "te.build("),
    (lambda: te.build(s, [A, B, B]), "B is listed twice", "te.build("),
    (lambda: te.build(s, [A, B, W]), "the schedule does not compute it", "te.build("),
    (lambda: te.build(s, [A, B, 3]), "a tensor or a `te.var`, not 3", "te.build("),
    (lambda: s.build([A, B], sizes={"m": 3}), "has no size 'm'", "s.build("),
    (lambda: sized.build([V, W], sizes={n: 2.5}), "n cannot be the size 2.5", "sized.build("),
    (lambda: sized.build([V, W]), "neither an argument nor an extent", "sized.build("),
    (lambda: sized.build([n, V, W], project="p"), "a project holds a design of one size", "sized.build("),
    (lambda: sized.build([n, V, W]).cycles, "no `cycles` before the first call", "sized.build("),
    (lambda: sized.customize([V, W]), "n has no value", "sized.customize("),
]


@pytest.mark.parametrize(("mistake", "cause", "marked"), MISTAKES, ids=[m[1] for m in MISTAKES])
def test_mistake(mistake, cause, marked):
    with pytest.raises(allo.KernelError) as caught:
        mistake()
    span = caught.value.spans[0]
    assert cause in caught.value.cause
    assert span.file == __file__
    assert marked in span.text[span.start : span.end]


def test_a_whole_message():
    with pytest.raises(allo.KernelError) as caught:
        te.compute((8,), lambda i: Z[i, i] / 2)
    line = caught.value.spans[0].line
    gutter = " " * len(str(line))
    assert str(caught.value).splitlines() == [
        "`/` of two integers is ambiguous",
        f"{gutter}--> {__file__}:{line}:36",
        f"{line} |         te.compute((8,), lambda i: Z[i, i] / 2)",
        f"{gutter} |                                    ^^^^^^^^^^^",
        'help: write `a // b` or `te.truncdiv(a, b)`, or `a.astype("float32") / b` for the fraction',
    ]


def test_an_unknown_target_is_refused_before_any_call():
    with pytest.raises(NotImplementedError, match="there is no target 'cuda'"):
        te.build(sized, [n, V, W], target="cuda")


def test_a_fault_at_run_time_names_the_line():
    gathered = te.compute((8,), lambda i: A[Z[i, i]])
    module = te.build(te.create_schedule(gathered.op), [A, Z, gathered])
    with pytest.raises(allo.SimulationError, match=r"A\[Z\[i, i\]\]"):
        module(np.zeros(8, "float32"), np.full((8, 8), 8, "int32"), np.zeros(8, "float32"))
