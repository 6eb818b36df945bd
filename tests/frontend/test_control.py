# A kernel declares a variable by annotating it, which a Python linter cannot know.
# ruff: noqa: F821
import random

import numpy as np
import pytest

import allo_like as allo
from allo_like.analysis.effects import Effects, early_exit
from allo_like.errors import SimulationError
from allo_like.ir import visit
from allo_like.ir.stmt import Pipeline
from allo_like.ir.types import int8, int32
from tests.frontend.support import built, design_of, kernel_text, run, text_of


def random_block(rng, depth, in_loop):
    """Lines with every kind of jump, in which each step changes `h` so that any wrong path shows."""
    lines = []
    for _ in range(rng.randint(1, 3)):
        test, name = f"(h + {rng.randrange(9)}) % {rng.randint(2, 4)} == 0", f"v{depth}"
        kind = rng.choice(["step", "if", "if", "else", "for", "grid", "while"] if depth else ["step"])
        lines.append(f"h = (h * 31 + {rng.randrange(99)}) % 65521")
        if kind == "step":
            continue
        bounds = rng.choice(["3", "h % 4", "5, 0, -2", "h % 5, 7, 3", "h % 7, 3, h % 2 * 3 - 2"])
        heads = {
            "for": [f"for {name} in range({bounds}):", f"    h += {name}"],
            "grid": [f"for {name}, w{depth} in allo.grid(2, h % 3):", f"    h += w{depth}"],
            "while": [f"T[{depth}] = 0", f"while tick(T, {depth}) < 4 and not {test}:"],
        }
        lines += heads.get(kind, [f"if {test}:"])
        lines += ["    " + line for line in random_block(rng, depth - 1, in_loop or kind in heads)]
        if kind == "else":
            lines += ["else:", *("    " + line for line in random_block(rng, depth - 1, in_loop))]
    if rng.random() < 0.3:
        lines.append(rng.choice(["break", "continue", "return h"] if in_loop else ["return h"]))
    return lines


@pytest.mark.parametrize("seed", range(6))
def test_random_jumps_take_pythons_path(seed):
    rng = random.Random(seed)
    helper = "def tick(T: int32[4], k: int32) -> int32:\n    T[k] += 1\n    return T[k]\n"
    for _ in range(20):
        source = helper + kernel_text(
            "(h: int32, T: int32[4]) -> int32", "\n".join([*random_block(rng, 3, False), "return -h"])
        )
        python = {"allo": allo, "int32": int32}
        exec(source, python)
        f = built(source)
        for h in range(8):
            assert f(h, [0] * 4) == python["f"](h, [0] * 4), source


def test_a_loop_with_break_has_the_shape_that_stops_early():
    def find(A: int32[4, 4], x: int32) -> int32:
        for i, j in allo.grid(4, 4):
            if A[i, j] < 0:
                break
            if A[i, j] == x:
                return i * 4 + j
        return -1

    design = design_of(find)
    assert all(early_exit(loop, Effects(design)) for loop in visit.loops_in(design.top.body))
    assert run(find, np.arange(16).reshape(4, 4), 9) == 9


def test_continue_and_plain_early_returns_need_no_flag():
    def f(A: int32[4], n: int32) -> int32:
        if n < 0:
            return 0
        for i in range(4):
            if i == 1:
                continue
            A[i] = n
        return 1

    assert visit.declared_in(design_of(f).top.body) == []


def test_an_endless_loop_may_end_in_return():
    assert (
        run(kernel_text("(n: int32) -> int32", "while True:\n    n += 3\n    if n > 9:\n        return n"), 0)
        == 12
    )


def test_long_runs_of_returns_and_of_names():
    steps = "".join(f"a{n + 1} = a{n} + a{n} // 64\nif x == {n}: return a{n}\n" for n in range(300))
    source = kernel_text("(x: int32) -> int32", f"a0: int32 = x\n{steps}return -1")
    python = {"int32": int32}
    exec(source, python)
    f = built(source)
    assert [f(x) for x in (0, 70, 299, 300)] == [python["f"](x) for x in (0, 70, 299, 300)]


def test_bands_and_directives():
    def f(A: int32[4, 4]):
        for i, j in allo.grid(4, 4, pipeline=2, unroll=[True, 2]):
            for k in allo.reduction(4):
                A[i, j] += k
        while A[0, 0] < 0:
            A[0, 0] += 1
        for i in range(0, 4, 2, pipeline=True):
            A[i, 0] = 0
        for i in range(4, name="last"):
            A[i, 1] = 0

    loops = visit.loops_in(design_of(f).top.body)
    assert [(loop.var.name, loop.label, loop.pipeline, loop.unroll, loop.reduction) for loop in loops] == [
        ("i", "S_i_j_0", None, 0, False),
        ("j", "", Pipeline(2), 2, False),
        ("k", "S_k_0", None, 1, True),
        ("i", "S_i_3", Pipeline(1), 1, False),
        ("i", "last", None, 1, False),
    ]


def test_a_name_for_an_affine_expression_has_no_storage():
    def f(A: int32[16]):
        for i, j in allo.grid(4, 4):
            at: int32 = 15 - (i * 4 + j)
            wraps: int8 = i * 100
            A[at] = wraps

    assert [buffer.name for buffer in visit.declared_in(design_of(f).top.body)] == ["wraps"]
    A = np.zeros(16, int)
    run(f, A)
    assert A[0] == 44


def test_a_constant_branch_is_left_out():
    body = "if N > 4:\n    A[N - 1] = 1\nelse:\n    A[0] = 2 if N else 1 // N"
    assert "if" not in text_of(kernel_text("(A: int32[4])", body), N=2)


def test_unwritten_data_is_zero_each_time():
    def f() -> int32:
        total: int32
        for i in range(3):
            x: int32
            B: int32[2]
            x += 1
            B[1] += i
            total += x + B[1]
        return total

    assert run(f) == 6


def test_swaps_and_annotating_again():
    def f(A: int32[2], a: int32, b: int32) -> (int32, int32):
        a, b = b, a
        A[0], A[1] = A[1], A[0]
        if a > 0:
            b: int32 = b + 10
        return a, b

    A = np.array([1, 2])
    assert run(f, A, 3, 4) == (4, 13)
    assert A.tolist() == [2, 1]


def test_print_and_assert(capsys):
    def f(A: int8[2, 2], x: int32):
        print("x is", x, f"and {x + 1}, {2.5:.2f}", sep=" ", end="!\n")
        print(A, x * 0.5)
        assert x < 5, "too large"

    run(f, [[1, 2], [3, 4]], 3)
    assert capsys.readouterr().out == "x is 3 and 4, 2.50!\n[[1, 2], [3, 4]] 1.5\n"
    with pytest.raises(SimulationError, match="assertion failed: too large"):
        run(f, [[1, 2], [3, 4]], 5)
