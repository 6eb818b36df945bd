import ast
import copy
import random
import textwrap
import warnings

import numpy as np
import pytest

from allo_like.errors import KernelError
from tests.frontend.support import design_of, kernel_text, refusal

SIGNATURE = "(A: int32[4, 4], x: int32, y: float32)"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "größe = 1; A[0, 0] = größ",
            """\
            `größ` is not defined
             --> <source>:2:26
            2 |     größe = 1; A[0, 0] = größ
              |                          ^^^^
            help: did you mean `größe`?""",
        ),
        (
            "for i in range(4):\n    t = i\nx = t",
            """\
            `t` is used after the end of the block that declared it
             --> <source>:4:9
            4 |     x = t
              |         ^
             --> <source>:3:9
            3 |         t = i
              |         ^
            help: declare it before that block: each loop, branch and meta block is a scope""",
        ),
        (
            "y = x / 2 + 1",
            """\
            `/` of two integers truncates, but this quotient is used as a real number
             --> <source>:2:9
            2 |     y = x / 2 + 1
              |         ^^^^^
            help: write `a // b` for a whole number, or `float(a) / b` for the fraction""",
        ),
    ],
)
def test_whole_messages(body, message):
    assert str(refusal(kernel_text(SIGNATURE, body))) == textwrap.dedent(message)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("A[4, 0] = 0", "subscript 4 is out of bounds"),
        ("A[0, -5] = 0", "subscript -5 is out of bounds"),
        ("A[0, 0, 0] = 0", "3 subscripts"),
        ("A[0:5] = 0", "outside an extent of 4"),
        ("A[0:x] = 0", "length of a slice"),
        ("A[2:2] = 0", "cannot be empty"),
        ("A[0] = A", "cannot store an array of shape [4, 4]"),
        ("B = A + A[0, 0:3]", "do not broadcast"),
        ("B = A @ A[0:2]", "cannot multiply"),
        ("B = allo.bmm(A, A)", "needs 3 dimensions"),
        ("B: int32[x]", "`x` is not known at compile time"),
        ("B: int32[1 << 20, 1 << 20]", "too large"),
        ("B: int32[...]", "only a 1-D parameter"),
        ("B: int32[3] = [1, 2]", "initialiser has the shape [2]"),
        ("B: int32[2, 2] = [[1, 2], [3]]", "differ in length"),
        ("B: int32[1 << 30] @ Stateful", "at most"),
        ("z: str = 1", "expected a type, not the Python class str"),
        ("z: Int[8] = 1", "round ones a type's widths"),
        ("z: int8[2][2] = 1", "one pair of brackets"),
        ("print(f'{y:.2f}')", "cannot format a run-time value"),
        ("z: Int(0) = 1", "1 to 65536 bits"),
        ("z: int32 @ Stateful = x", "compile-time constant"),
        ("z: ConstExpr[int32]", "needs a value"),
        ("z: ConstExpr[int32] = 1\nz = 2", "is a `ConstExpr`"),
        ("x: int8 = 1", "already declared as int32"),
        ("x = z = 1", "cannot chain"),
        ("x, z = 1, 2, 3", "cannot unpack"),
        ("x = A", "expected a number"),
        ("x = x[32]", "outside a int32"),
        ("x = x[4:2]", "a slice of -2 bits"),
        ("x = y[0]", "too many subscripts"),
        ("x = y & 1", "needs integers"),
        ("x = x << -1", "cannot be negative"),
        ("x = x << 100000", "over 65536 bits"),
        ("x = 9 ** 9 ** 9", "over 65536 bits"),
        ("x = 1 // 0", "no value"),
        ("y = (x + 1).bitcast()", "cannot bitcast int33"),
        ("x = sum(A)", "`sum` takes a list, not an array"),
        ("x = sorted(A)", "`sorted` is plain Python"),
        ("x = sum(A[0, k] for k in range(x))", "`x` is not known at compile time"),
        ("x = [k for k in A]", "not known at compile time"),
        ("for x in range(4): pass", "cannot reuse the name `x`"),
        ("for i in range(4): i = 0", "is a loop variable"),
        ("for i in range(y): pass", "bound is an integer"),
        ("for i in range(0, 4, 0): pass", "cannot be zero"),
        ("for i in allo.grid(2, 2): pass", "2 plain names"),
        ("for i in range(4, pipline=True): pass", "no option `pipline`"),
        ("for row in A: pass", "a `for` runs over"),
        ("for i in range(4): pass\nelse: pass", "cannot have an `else`"),
        ("while True: x += 1", "never ends"),
        ("break", "not valid Python"),
        ("return x", "declares 0 results"),
        ("import math", "kind of statement"),
        ("f(A, x, y)", "calls itself"),
        ("f(A, x)", "needs an argument for `y`"),
        ("f(A[0], x, y)", "is int32[4, 4], but"),
        ("def g(a): pass\ng(x)", "has no type"),
        ("def g() -> int32: return x\ng()", "nested function cannot use `x`"),
        ("def g(a: int32) -> int32:\n    if a: return 1\ng(x)", "without a `return`"),
        ("def g(B: int8[4]): B[0] = 1\ng(A[0])", "writes an array of int8"),
        ("def g(a: int32 @ Stateful): pass\ng(1)", "cannot be `Stateful`"),
        ("@allo.generic('N')\ndef g(): g[N + 1]()\ng[0]()", "40 calls deep"),
        ("with allo.meta_if(x): pass", "not known at compile time"),
        ("with allo.meta_if([][0]): pass", "IndexError"),
        ("with allo.meta_else(): pass", "follows no `meta_if`"),
        ("with allo.meta_for(10**30) as i: pass", "over 65536 times"),
        ("with allo.meta_for(999) as i:\n    with allo.meta_for(999) as j: pass", "over 65536 times"),
    ],
)
def test_refusals_give_a_cause_and_a_place(body, cause):
    error = refusal(kernel_text(SIGNATURE, body))
    assert cause in error.cause
    assert error.spans


def test_deep_nesting_is_refused():
    assert "128 branches deep" in refusal(kernel_text(SIGNATURE, "if x: pass" + "\nelif y: pass" * 200)).cause
    assert "too deeply" in refusal(kernel_text(SIGNATURE, "x = " + "-" * 900 + "x")).cause


@pytest.mark.parametrize(
    ("body", "remedy"),
    [
        ("x = round(y)", 'write `allo.cast(x, int32, round="even")`'),
        ("y = np.sqrt(y)", "write `allo.sqrt`"),
        ("B = np.zeros_like(A)", "write `allo.zeros(A.shape, A.dtype)`"),
        ("raise ValueError", "write `assert"),
    ],
)
def test_what_only_python_has_gets_its_spelling_in_a_kernel(body, remedy):
    assert refusal(kernel_text(SIGNATURE, body), np=np).remedy.startswith(remedy)


def test_a_fraction_lost_in_a_variable_with_no_type_is_warned_of():
    with pytest.warns(UserWarning, match="`total` has the type int32 .* in line 2") as caught:
        design_of(kernel_text(SIGNATURE, "total = 0\ntotal += y"))
    assert [warning.lineno for warning in caught] == [3]
    with warnings.catch_warnings(action="error"):
        design_of(kernel_text(SIGNATURE, "a: int32 = 0\na += y\nb = 0.0\nb += y\nc = 0\nc += int(y)"))


SEED_PROGRAM = """
import math
import numpy as np
table = np.arange(4)
Point = Struct({"x": int8, "y": Fixed(8, 4)})

@allo.generic("T", N=int32)
def g(V: T[N], k: T = 1) -> (T, T[N]):
    V[0] += k
    return V[-1], V

def f(A: int32[4, 4], F: float32[4, 4], D: int8[...], x: uint8, y: float32, q: Fixed(8, 4)) -> float32[4]:
    n: ConstExpr[int32] = len(A) // 2
    W: int8[4] @ allo.Memory("BRAM") = table
    s: int32 @ Stateful = 0
    p: Point = {"x": x, "y": q * 0.5}
    for i, j in allo.grid(4, n, name="band", pipeline=[0, 1], unroll=2):
        if A[i, j] > 0 and not x[0] or p["y"] < 1.5 <= y:
            continue
        a, B = g[int32, 4](A[:, j], k=min(x, W[i]))
        x[0:4] = a.reverse() >> 1 if s else ~x % table[j]
    while x in (1, 2):
        for k in range(x, 0, -1):
            assert D[k] != 0, "zero"
            break
        x -= int(math.sqrt(y)) ** 2
    with allo.meta_for(2) as m:
        with allo.meta_if(m == 0):
            print(f"{x}", A[m], end="")
    G = allo.softmax(allo.matmul(F, F.T) + allo.ones((4,), dtype=float)) @ allo.view(F, (4, -1))
    G[1:3, ::2] = allo.concat(F[0:1, 0:2], allo.transpose(F, (1, 0))[2:3, 2:], axis=0) / y.bitcast()
    return allo.cast(allo.layernorm(G, F[0], [1, 2, 3, 4])[0], Fixed(8, 4), round="even")
"""
ODD_EXPRESSIONS = [
    "None",
    "...",
    "()",
    "[]",
    "{}",
    "''",
    "1j",
    "b'x'",
    "-1",
    "1e400",
    "2**70",
    "True",
    "int",
    "lambda: 0",
]


def mutants(rng, count):
    """The program with one or two expressions of its functions exchanged for any others."""
    tree = ast.parse(SEED_PROGRAM)
    pool = [node for node in ast.walk(tree) if isinstance(node, ast.expr)]
    pool += [ast.parse(text, mode="eval").body for text in [*ODD_EXPRESSIONS, "table", "np.ones((4, 4))"] * 6]
    places = [
        (node, name, at)
        for function in tree.body[-2:]
        for node in ast.walk(function)
        for name, value in ast.iter_fields(node)
        for at, child in (enumerate(value) if isinstance(value, list) else [(None, value)])
        if isinstance(child, ast.expr) and not isinstance(node, ast.JoinedStr)
    ]
    for _ in range(count):
        saved = []
        for node, name, at in rng.sample(places, rng.randint(1, 2)):
            old, new = getattr(node, name), copy.deepcopy(rng.choice(pool))
            saved.append((node, name, old))
            setattr(node, name, new if at is None else [*old[:at], new, *old[at + 1 :]])
        yield ast.unparse(tree)
        for node, name, old in reversed(saved):
            setattr(node, name, old)


@pytest.mark.parametrize("count", [300, pytest.param(20000, marks=pytest.mark.sweep)])
def test_a_mutated_program_is_valid_ir_or_a_kernel_error(count):
    assert design_of(SEED_PROGRAM).top_name == "f"
    accepted = 0
    for source in mutants(random.Random(count), count):
        with warnings.catch_warnings(action="ignore"):
            try:
                design_of(source)
                accepted += 1
            except KernelError as error:
                assert str(error)
    assert accepted > count // 20
