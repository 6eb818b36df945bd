import re
import textwrap

import pytest

import allo_like as allo
import allo_like.dataflow as df
from allo_like.ir.types import Stream, int32
from tests.dataflow.programs import counters_region


def compiled(body):
    head = "import allo_like.dataflow as df\n@df.region()\ndef top(A: int32[8], n: int32):\n"
    return df.customize(head + textwrap.indent(textwrap.dedent(body), "    "))


def refusal(body):
    with pytest.raises(allo.KernelError) as caught:
        compiled(body)
    return caught.value


def pair(writer, reader, streams="Stream[int32, 2][4]"):
    """Four writers and four readers."""
    kernels = (
        f"@df.kernel(mapping=[4])\ndef {name}():\n    i = df.get_pid()\n{textwrap.indent(body, '    ')}\n"
        for name, body in (("writer", writer), ("reader", reader))
    )
    return f"s: {streams}\n" + "".join(kernels)


def puts(count):
    return f"for k in range({count}):\n    s[i].put(k)"


def gets(count):
    return f"for k in range({count}):\n    s[i].get()"


def test_counts_that_differ_name_the_fifo_both_counts_and_both_lines():
    error = refusal(pair(puts("6 - i"), gets(4)))
    assert (
        error.cause
        == "the puts and gets of s[3] do not match: writer_3 puts 3 items, and reader_3 gets 4 items"
    )
    assert [span.text.strip() for span in error.spans] == ["s[i].put(k)", "s[i].get()"]


@pytest.mark.parametrize(
    ("writer", "reader", "words"),
    [
        (puts(7), gets(4), "writer_0 puts 7 items, and reader_0 gets 4"),
        (puts(3), "pass", "puts 3 items, and nothing gets any"),
        ("pass", gets(1), "nothing puts any, and reader_0 gets 1 item$"),
        (puts(10**9), gets(10**9 + 1), "puts 1000000000 items"),
        ("for a in range(9):\n  for b in range(a):\n    if b % 2: s[i].put(a)", gets(17), "puts 16 items"),
        ("if i == 0:\n  for k in range(7): s[k % 4].put(k)", gets(2), r"s\[3\].*puts 1 item,"),
        ("s[i // 2].put(1)", "pass", r"both writer_0 and writer_1 write s\[0\]"),
        (puts(1), "if A[0]: s[0].get()", r"both reader_0 and reader_1 read s\[0\]"),
        (puts(1), "s[i].put(1)", "both writer_0 and reader_0 write"),
        ("s[i + 1].put(1)", "pass", "out of bounds"),
        ("s.put(1)", "pass", r"needs one stream, not an array \[4\] of streams of int32"),
        ("s[i, 0].put(1)", "pass", "2 subscripts for"),
        ("s[i].push(1)", "pass", r"has the methods `put\(item\)`, `get\(\)`"),
        ("s[i].put(A)", "pass", r"carries int32, not an array of shape \[8\]"),
        ("A[0] = s[i]", "pass", "expected a number, not a stream of int32"),
        ("A[0] = s[i] + 1", "pass", "expected a number, not a stream"),
        ("s[i] = 1", "pass", "`s` is a stream, so it cannot be assigned"),
        ("print(s)", "pass", "stream"),
        ("A[0] = s[i].depth", "pass", "a stream has the methods"),
        ("df.scatter(A, s)", "pass", r"take int32\[4\] between them"),
        ("df.gather(A)", "pass", "expected a list of single streams"),
        ("t: Stream[int32, 2]", "pass", "only a region can declare a stream"),
        ("a, b = df.get_pid()", "pass", "cannot unpack"),
        (
            "def f(x: Stream[int8, 2]): pass\nf(s[i])",
            "pass",
            r"is Stream\[int8, 2\], but it is given a stream",
        ),
        ("def f(x: int32): pass\nf(s[i])", "pass", "not a stream of int32"),
        ("def f(): s[0].put(1)\nf()", "pass", "a nested function cannot use `s`"),
        ("def f(x: int32): df.get_pid()\nf(1)", "pass", "only a kernel of a region has ids"),
        ("@df.kernel(mapping=[1])\ndef k(): pass", "pass", "a kernel belongs to a region"),
        ("with allo.meta_if(1 // (i - 2)): pass", "pass", "ZeroDivisionError"),
    ],
)
def test_refused_kernels(writer, reader, words):
    error = refusal(pair(writer, reader))
    assert error.spans
    assert re.search(words, error.cause)


@pytest.mark.parametrize(
    ("writer", "reader"),
    [
        (puts(6), gets(4)),
        (puts(2), "pass"),
        (puts("n"), gets(3)),
        ("for k in range(9):\n  if k == A[0]: break\n  s[i].put(k)", gets(3)),
        ("for k in range(10**6):\n  if k % 5 == 0: s[i].put(k)", gets(200000)),
        ("if i == 0:\n  for k in range(4): s[A[k]].put(k)", gets(1)),
        ("for k in range(4):\n  if k == i: s[k].put(k)", gets(1)),
    ],
)
def test_counts_that_fit_or_depend_on_data_are_accepted(writer, reader):
    assert "put" in compiled(pair(writer, reader)).loops_text


def test_counts_are_followed_through_nested_regions():
    @df.region()
    def inner(s: Stream[int32, 2]):
        @df.kernel(mapping=[1])
        def take():
            for _ in range(3):
                s.get()

    @df.region()
    def top():
        pipe: Stream[int32, 2]

        @df.kernel(mapping=[1])
        def give():
            for n in range(5):
                pipe.put(n)

        @df.kernel(mapping=[1])
        def twice():
            inner(pipe)
            inner(pipe)

    with pytest.raises(allo.KernelError, match="give_0 puts 5 items, and twice_0 gets 6"):
        df.customize(top)


def test_an_error_names_the_instance():
    assert refusal(pair("with allo.meta_if(i == 2): missing()", "pass")).witness == "in writer_2"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("s: Stream[int32, 0]", "a depth of 1 or more"),
        ("s: Stream[int32, 2, 3]", "a depth of 1 or more"),
        ("s: Stream[int32, n]", "`n` is not known at compile time"),
        ("s: Stream[5, 2]", "expected a type, not 5"),
        ("s: Stream", "expected a type"),
        ("s: Stream[int32, 2] @ Stateful", "a stream takes no `@`"),
        ("s: Stream[int32, 2][0]", "cannot be empty"),
        ("s: Stream[int32, 2] = 0", "starts empty"),
        ("s: Stream[int32, 2]\nx: int32 = s.get()", "cannot use a stream itself"),
        ("A[0] = 1", "only declarations and kernels"),
        ("for i in range(2): pass", "only declarations and kernels"),
        ("@df.kernel\ndef k(): pass", "gives its grid"),
        ("@df.kernel()\ndef k(): pass", "missing a required argument: 'mapping'"),
        ("@df.kernel(mapping=4)\ndef k(): pass", "lists one or more extents"),
        ("@df.kernel(mapping=[0])\ndef k(): pass", "1 to 65536 instances"),
        ("@df.kernel(mapping=[999, 999])\ndef k(): pass", "1 to 65536 instances"),
        ("@df.kernel(mapping=[1])\ndef k(B: int32[8]): pass", "has 1 parameter, but `args` gives 0"),
        ("@df.kernel(mapping=[1], args=[n])\ndef k(m: int32): pass", "`args` takes arrays"),
        (
            "@df.kernel(mapping=[1], args=[A])\ndef k(B: int8[8]): pass",
            r"is int8\[8\], but is given int32\[8\]",
        ),
        ("@df.kernel(mapping=[1])\ndef k() -> int32: return 1", "a kernel has no results"),
    ],
)
def test_refused_regions(body, words):
    error = refusal(body)
    assert error.spans
    assert re.search(words, error.cause)


def test_a_region_cannot_run_as_plain_python():
    with pytest.raises(allo.KernelError, match="cannot run as plain Python"):
        counters_region()([0, 0, 0])
