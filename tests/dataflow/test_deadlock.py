import re

import numpy as np
import pytest

import allo_like as allo
import allo_like.dataflow as df
from allo_like.ir.types import Stream, int32
from allo_like.runtime.interpreted import InterpretedModule


def crossed(depth):
    """The reader wants `late` first, which the writer sends last."""

    @df.region()
    def top(out: int32[1]):
        early: Stream[int32, depth]
        late: Stream[int32, 2]

        @df.kernel(mapping=[1])
        def writer():
            for n in range(7):
                early.put(n)
                print("sent", n)
            late.put(100)

        @df.kernel(mapping=[1], args=[out])
        def reader(o: int32[1]):
            o[0] = late.get()
            for _ in range(7):
                o[0] += early.get()

    return top


def failure(region, *args):
    with pytest.raises(allo.DeadlockError) as caught:
        InterpretedModule(df.customize(region).design)(*args)
    return caught.value


def story(error):
    return [line.strip() for line in re.sub(r" \(\S+:\d+\)", "", error.witness).splitlines()]


def test_the_cycle_its_lines_and_the_cure(capsys):
    error = failure(crossed(2), np.zeros(1, np.int32))
    assert story(error) == [
        "a cycle of waits",
        "writer_0 waits for room in early, which holds 2 of 2; its reader is reader_0",
        "reader_0 waits for an item from late, which holds 0 of 2; its writer is writer_0",
    ]
    assert [span.text.strip() for span in error.spans] == ["early.put(n)", "o[0] = late.get()"]
    assert error.remedy == "this run finishes with a depth of 7 for early"
    assert capsys.readouterr().out == "sent 0\nsent 1\n"


def test_the_cure_is_the_least_depth_that_works():
    out = np.zeros(1, np.int32)
    failure(crossed(6), out)
    InterpretedModule(df.customize(crossed(7)).design)(out)
    assert out[0] == 121


@pytest.mark.system
def test_verilator_tells_the_same_story():
    with pytest.raises(allo.DeadlockError) as caught:
        df.build(crossed(2), target="verilog")(np.zeros(1, np.int32))
    assert story(caught.value) == story(failure(crossed(2), np.zeros(1, np.int32)))
    assert caught.value.remedy == "this run finishes with a depth of 7 for early"


def test_a_ring_that_starts_with_gets_has_no_cure():
    @df.region()
    def top():
        link: Stream[int32, 2][40]

        @df.kernel(mapping=[40])
        def node():
            i = df.get_pid()
            link[i].put(link[i - 1].get())

    error = failure(top)
    assert (
        story(error)[1] == "node_0 waits for an item from link[39], which holds 0 of 2; its writer is node_39"
    )
    assert story(error)[-1] == "and 28 more in the cycle"
    assert error.remedy.startswith("no depth cures this")


@df.region()
def inner(n: int32, source: Stream[int32, 2]):
    middle: Stream[int32, 1]

    @df.kernel(mapping=[1])
    def forward():
        for _ in range(n):
            middle.put(source.get())

    @df.kernel(mapping=[1])
    def drop():
        for _ in range(n):
            middle.get()


@df.region()
def outer(sent: int32, wanted: int32):
    pipe: Stream[int32, 2]

    @df.kernel(mapping=[1])
    def take():
        inner(wanted, pipe)

    @df.kernel(mapping=[1])
    def give():
        for n in range(sent):
            pipe.put(n)


def test_a_writer_that_has_finished_inside_a_nested_region():
    assert story(failure(outer, 3, 4)) == [
        "a wait that cannot end",
        "take_0.forward_0 waits for an item from pipe, which holds 0 of 2; "
        "its writer is give_0, which has finished",
        "also waiting:",
        "take_0.drop_0 waits for an item from take_0.middle, which holds 0 of 1; "
        "its writer is take_0.forward_0",
    ]


def test_unread_items_need_room_and_the_next_call_is_clean():
    module = InterpretedModule(df.customize(outer).design)
    with pytest.raises(allo.DeadlockError, match="a depth of 5 for pipe"):
        module(8, 3)
    assert module(5, 3) is None
