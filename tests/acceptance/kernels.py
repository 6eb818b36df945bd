"""Kernels for the acceptance tests, spelt differently from those in designs/."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import allo_like as allo
from allo_like.designs.example import Example, integers


@dataclass(frozen=True)
class Case:
    """What `Example` offers, for a kernel that is source text."""

    s: allo.Schedule
    draw: Callable
    reference: Callable

    def check(self, module, seed=0):
        inputs = self.draw(np.random.default_rng(seed))
        expected = self.reference(*(array.astype(np.int64) for array in inputs))
        np.testing.assert_array_equal(module(*inputs), expected)

    def schedule(self):
        return self.s


def customized(source, **constants):
    return allo.customize(source, global_vars=constants)


def cycles_of(design: Case | Example, **configs):
    """Checks two calls in a row, and the lint. The second call starts from what the first left behind."""
    hw = design.schedule().build(target="verilog", configs=configs)
    design.check(hw, seed=0)
    first = hw.cycles
    design.check(hw, seed=1)
    assert hw.cycles == first
    assert hw.lint() == []
    return hw.cycles


@dataclass(frozen=True)
class Body:
    """One step of a PE, on the operands `{a}` and `{b}`."""

    text: str
    #: From operands of shapes (M, K, 1) and (K, N).
    reference: Callable
    start: int = 0
    outputs: str = "C"


def product_of(factors):
    """A body that gets deeper with each factor, but carries only a sum from step to step."""
    text = "p: int16 = {a}\n" + "p = p * {b} + 1\n" * factors + "C[i, j] += p"

    def reference(a, b):
        p = a
        for _ in range(factors):
            p = (p * b + 1).astype(np.int16)
        return p.sum(axis=1)

    return Body(text, reference)


BODIES = {
    "multiply_add": Body("C[i, j] += {a} * {b}", lambda a, b: (a * b).sum(axis=1)),
    "min_plus": Body("C[i, j] = min(C[i, j], {a} + {b})", lambda a, b: (a + b).min(axis=1), start=1000),
    # B is read in some steps only, yet must be handed on in all.
    "conditional": Body(
        "if {a} > 0:\n    C[i, j] += {b}\nelif {a} < -64:\n    C[i, j] -= 1",
        lambda a, b: np.where(a > 0, b, -1 * (a < -64)).sum(axis=1),
    ),
    "two_outputs": Body(
        "C[i, j] += {a} * {b}\nD[i, j] = max(D[i, j], {a} - {b})",
        lambda a, b: ((a * b).sum(axis=1) - 7, np.maximum((a - b).max(axis=1), -7)),
        start=-7,
        outputs="CD",
    ),
    "uses_position": Body(
        "C[i, j] += ({a} ^ {b}) + k * i - j",
        lambda a, b: (
            (a ^ b) + np.outer(range(len(a)), range(len(b)))[:, :, None] - np.arange(b.shape[1])
        ).sum(axis=1),
    ),
}

_NEST = """
def array(A: int8[M, K], B: int8[K, N]) -> {results}:
{fills}
    for i, j in allo.grid(M, N, name="PE"):
        for k in allo.reduction(K):
{step}
    return {outputs}
"""

_LINKS = """
def cell(left: int8[K], up: int8[K], right: int8[K], down: int8[K], {parameters}, i: index, j: index):
    for k in range(K):
        x: int8 = left[k]
        y: int8 = up[k]
{step}
        right[k] = x
        down[k] = y


def array(A: int8[M, K], B: int8[K, N]) -> {results}:
{fills}
    rows: int8[M, N + 1, K]
    columns: int8[N, M + 1, K]
    for k in range(K, name="load"):
        for m in range(M):
            rows[m, 0, k] = A[m, k]
        for n in range(N):
            columns[n, 0, k] = B[k, n]
    for i, j in allo.grid(M, N, name="PE"):
        cell(rows[i, j], columns[j, i], rows[i, j + 1], columns[j, i + 1], {outputs}, i, j)
    row_ends: int8[M]
    column_ends: int8[N]
    for k in range(K, name="discard"):
        for m in range(M):
            row_ends[m] = rows[m, N, k]
        for n in range(N):
            column_ends[n] = columns[n, M, k]
    return {outputs}
"""


def _array(template, step, body, M, N, K):
    source = template.format(
        step=step,
        outputs=", ".join(body.outputs),
        results=f"({', '.join('int32[M, N]' for _ in body.outputs)})",
        parameters=", ".join(f"{name}: int32[M, N]" for name in body.outputs),
        fills="\n".join(f"    {name}: int32[M, N] = {body.start}" for name in body.outputs),
    )
    return Case(
        customized(source, M=M, N=N, K=K),
        lambda rng: (integers(rng, np.int8, M, K), integers(rng, np.int8, K, N)),
        lambda A, B: body.reference(A[:, :, None], B),
    )


def _derived(body, M, N, K, depths, partitions):
    step = textwrap.indent(body.text.format(a="A[i, k]", b="B[k, j]"), " " * 12)
    case = _array(_NEST, step, body, M, N, K)
    s = case.s
    copies = [s.buffer_at(s.A, "j"), s.buffer_at(s.B, "j")]
    grid = s.unfold("PE", axis=[0, 1])
    for name, dim in [*((name, [0, 1]) for name in body.outputs), *partitions]:
        s.partition(getattr(s, name), dim=dim)
    for copy, axis, depth in zip(copies, (1, 0), depths, strict=True):
        s.relay(copy, grid, axis=axis, depth=depth)
    return case


def derived(body, M, N, K):
    """A plain nest, whose links and banks are left to `relay`."""
    return _derived(body, M, N, K, (2, 2), [])


def derived_and_partitioned(body, M, N, K):
    """The same with A in registers, and B banked along K, which is not the way that the array needs."""
    return _derived(body, M, N, K, (M + 1, N + 1), [("A", 0), ("B", 1)])


def explicit(body, M, N, K):
    """The links are arrays in the kernel."""
    case = _array(_LINKS, textwrap.indent(body.text.format(a="x", b="y"), " " * 8), body, M, N, K)
    s = case.s
    for name, dim in [*((name, 0) for name in body.outputs), ("A", 1), ("B", 2)]:
        s.partition(getattr(s, name), dim=dim)
    grid = s.unfold("PE", [0, 1])
    s.to(s.rows, grid, axis=1, depth=M + 1)
    s.to(s.columns, grid, axis=0, depth=N + 1)
    return case


_GEMMS = {
    "element": """
def product(A: int32[M, K], B: int32[K, N]) -> int32[M, N]:
    C: int32[M, N] = 0
    for i in range(M):
        for j in range(N):
            for k in range(K):
                C[i, j] = C[i, j] + A[i, k] * B[k, j]
    return C
""",
    "scalar": """
def product(A: int32[M, K], B: int32[K, N]) -> int32[M, N]:
    C: int32[M, N]
    for i in range(M):
        for j in range(N):
            dot: int32 = 0
            for k in range(K):
                dot = A[i, k] * B[k, j] + dot
            C[i, j] = dot
    return C
""",
}


def gemm(sum_in, M, N, K):
    s = customized(_GEMMS[sum_in], M=M, N=N, K=K)
    s.pipeline("k")
    return Case(
        s,
        lambda rng: (integers(rng, np.int32, M, K), integers(rng, np.int32, K, N)),
        lambda A, B: (A @ B).astype(np.int32),
    )


_FIRS = {
    "shift_register": """
def fir(x: int16[N + TAPS - 1], h: int16[TAPS]) -> int32[N]:
    y: int32[N]
    line: int16[TAPS] = 0
    for n in range(N + TAPS - 1):
        total: int32 = 0
        for t in range(TAPS):
            line[t] = line[t + 1] if t < TAPS - 1 else x[n]
            total += line[t] * h[t]
        if n >= TAPS - 1:
            y[n - TAPS + 1] = total
    return y
""",
    "direct": """
def fir(x: int16[N + TAPS - 1], h: int16[TAPS]) -> int32[N]:
    y: int32[N] = 0
    for n in range(N):
        for t in range(TAPS):
            y[n] += x[n + t] * h[t]
    return y
""",
}


def fir(form, partitioned, N, TAPS):
    s = customized(_FIRS[form], N=N, TAPS=TAPS)
    s.unroll("t")
    s.pipeline("n")
    if partitioned:
        s.partition(s.h)
        if form == "direct":
            s.partition(s.x, allo.Partition.Cyclic, dim=1, factor=TAPS)
        else:
            s.partition(s.line)
    return Case(
        s,
        lambda rng: (integers(rng, np.int16, N + TAPS - 1), integers(rng, np.int16, TAPS)),
        lambda x, h: np.correlate(x, h).astype(np.int32),
    )
