"""A stage call that is refused, at once or when it is carried out, points at the user's line."""

from types import SimpleNamespace

import pytest

import allo_like as allo
from allo_like import te
from tests.te.support import argmax


def graph():
    A, k = te.placeholder((8, 8), "int32", name="A"), te.reduce_axis((0, 8), name="k")
    P = te.compute((8, 8), lambda i, j: A[i, j] + 1, name="P")
    at, _ = te.compute((8,), lambda i: argmax((k, P[i, k]), axis=k), name="best")
    C = te.compute((8,), lambda i: te.sum(P[i, k] * at[i], axis=k), name="C")
    return SimpleNamespace(s=te.create_schedule(C.op), A=A, P=P, at=at, C=C, k=k, i=C.op.axis[0])


REFUSALS = [
    (lambda s, g: s[te.placeholder(1)], "no stage for placeholder", "s[te"),
    (lambda s, g: s[g.A].compute_inline(), "A is a placeholder", "inline"),
    (lambda s, g: s[g.P].unroll(g.i), "the axis i is not a loop of P", "unroll"),
    (lambda s, g: (s[g.C].split(g.i, 2), s[g.C].unroll(g.i)), "not a loop of C after its split", "unroll"),
    (lambda s, g: (s[g.C].unroll(g.i), s[g.C].split(g.i, 2)), "remove i, and with it its unroll", "split"),
    (lambda s, g: s[g.C].split(g.i), "either a factor or nparts", "split"),
    (lambda s, g: s[g.C].split(g.i, 0), "an integer of at least 1", "split"),
    (lambda s, g: s[g.C].reorder(g.i, g.i), "given twice", "reorder"),
    (lambda s, g: s[g.C].fuse(g.k, g.i), "consecutive loops", "fuse"),
    (lambda s, g: s[g.C].fuse(g.i, g.k), "cannot fuse a reduction axis", "fuse"),
    (lambda s, g: s[g.C].bind(g.i, "x"), "takes a thread axis", "bind"),
    (lambda s, g: s[g.C].bind(g.k, te.thread_axis("threadIdx.x")), "depend on another", "bind"),
    (lambda s, g: s[g.at].vectorize(g.k), "cannot vectorize k", "vectorize"),
    (lambda s, g: s[g.at].compute_inline(), "it is a reduction", "inline"),
    (lambda s, g: (s[g.P].compute_inline(), s[g.P].unroll(g.P.op.axis[0])), "P is inlined", "unroll"),
    (lambda s, g: s[g.P].compute_at(g.C, g.i), "takes another stage", "compute_at"),
    (lambda s, g: s[g.P].compute_at(s[g.C], g.i), "also read outside that loop", "compute_at"),
    (lambda s, g: s[g.C].compute_at(s[g.P], g.P.op.axis[0]), "C is an argument", "compute_at"),
    (lambda s, g: s[g.at].compute_at(s[g.P], g.P.op.axis[0]), "not a later stage", "compute_at"),
    (lambda s, g: (s[g.at].compute_at(s[g.C], g.i), s[g.C].split(g.i, 2)), "after its split", "compute_at"),
    (lambda s, g: s.cache_read(g.A, "local", [g.C]), "C does not read A", "cache_read"),
    (lambda s, g: s.cache_read(g.A, "nowhere", [g.P]), "nowhere", "cache_read"),
    (lambda s, g: (s[g.C].split(g.k, 2), s.cache_write(g.C, "local")), "already scheduled", "cache_write"),
    (lambda s, g: s.rfactor(g.C, g.i), "not a reduction axis", "rfactor"),
    (lambda s, g: s.rfactor(g.at, g.k), "could give another result", "rfactor"),
    (lambda s, g: (s[g.C].split(g.i, 2), s.rfactor(g.C, g.k)), "would undo this split", "rfactor"),
    (lambda s, g: s[g.P].double_buffer(), "cannot double-buffer P", "double_buffer"),
]


@pytest.mark.parametrize(("calls", "cause", "marked"), REFUSALS, ids=[r[1] for r in REFUSALS])
def test_refusal(calls, cause, marked):
    g = graph()
    with pytest.raises(allo.ScheduleError) as caught:
        calls(g.s, g)
        te.lower(g.s, [g.A, g.C])
    span = caught.value.spans[0]
    assert cause in caught.value.cause
    assert span.file == __file__
    assert marked in span.text[span.start : span.end]


def test_a_refused_call_leaves_the_stage_as_it_was():
    g = graph()
    before = te.lower(g.s, [g.A, g.C])
    with pytest.raises(allo.ScheduleError):
        g.s[g.P].tile(*g.P.op.axis, 2, 0)
    assert te.lower(g.s, [g.A, g.C]) == before
