"""Past each limit of docs/limits.md comes a refusal, in little time and memory."""

import json
import os
import resource
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import islpy as isl
import numpy as np
import pytest

import allo_like as allo
from allo_like.analysis import effort
from allo_like.analysis.affine import Parameters, Writer
from allo_like.errors import GENERATED
from allo_like.frontend import instances
from allo_like.ir import types
from allo_like.runtime.interpreted import InterpretedModule

NAMES = {**vars(types), "allo": allo}
TARGETS = ("llvm", "simulator", "vitis_hls", "verilog")
#: For each child: the compiler alone maps some hundreds of megabytes.
MOST_BYTES, MOST_SECONDS = 2 << 30, 60


def kernel(*lines, params="A: int32[4]"):
    return "\n ".join([f"def top({params}):", *lines]) + "\n"


def nest(depth):
    counters = ", ".join(f"i{d}" for d in range(depth))
    return kernel(f"for {counters} in allo.grid({', '.join(['1'] * depth)}):", " A[0] += 1")


def branches(count, last="A[1] = 1"):
    return [
        *(f"{'el' * bool(n)}if A[0] == {n}: A[2] = {n}" for n in range(count - 1)),
        f"elif A[0] < 0: {last}",
    ]


def calls(depth, times=1):
    callers = (f"def f{d}(A: int32[4]):\n" + f" f{d - 1}(A)\n" * times for d in range(1, depth))
    return "def f0(A: int32[4]):\n A[0] += A[1]\n" + "".join(callers)


def chain(operators):
    return " ^ ".join(f"A[{n % 4}]" for n in range(operators))


def region(streams, index="", mapping=1):
    return (
        f"@allo.dataflow.region()\ndef top(A: int32[4]):\n q: {streams}\n"
        f" @allo.dataflow.kernel(mapping=[{mapping}])\n def source():\n  q{index}.put(1)\n"
        f" @allo.dataflow.kernel(mapping=[1], args=[A])\n def sink(a: int32[4]):\n  a[0] = q{index}.get()\n"
    )


def wide(operator, bits):
    return kernel(f"A[0] = A[1] {operator} A[2]", params=f"A: Int({bits})[4]")


INNER_BRANCHES = kernel(*branches(100)).replace("top", "inner")
INNER_GRID = "def pe(A: int8[99, 99]):\n for a, b in allo.grid(99, 99, name='Q'):\n  A[a, b] = 1\n"
GRID = "for i, j in allo.grid({0}, {0}, name='PE'):"
SCATTER = kernel("for i in range(4096):", " A[B[i]] += i", params="A: int32[4096], B: int32[4096]")
REMAINDERS = " and ".join(f"(i % {p} != 1 or j % {p + 1} != 2)" for p in range(3, 43, 2))

#: A kernel, its schedule, and the refusal: one before any build, or one for each target that has it.
CASES = {
    "loops": (nest(49), "", "loops nest more than 48 deep"),
    "loops by splitting": (
        nest(48).replace("grid(1,", "grid(4,"),
        "s.split('i0', 2)",
        dict.fromkeys(TARGETS, "loops nest more than 48 deep"),
    ),
    "branches": (kernel(*branches(130)), "", "over 128 branches deep"),
    "blocks": (INNER_BRANCHES + kernel(*branches(100, "inner(A)")), "", "blocks nest more than 144 deep"),
    "calls": (calls(42), "", "40 calls deep"),
    "expression": (kernel(f"A[0] = {chain(301)}"), "", "more than 300 operators deep"),
    "vast expression": (kernel(f"A[0] = {chain(5000)}"), "", "nested too deeply"),
    "inlined": (calls(35, times=2), "", "more than 1048576 statements"),
    "meta_for": (
        kernel("with allo.meta_for(60000) as i:", " with allo.meta_for(60000) as j:", "  A[0] += i"),
        "",
        "over 65536 times",
    ),
    "comprehension": (kernel("A[0] = sum(A[1] for i in range(10**9))"), "", "more than 65536 run-time items"),
    "functions": (
        "@allo.generic('N', 'M')\ndef tree(A: int32[4]):\n"
        " with allo.meta_if(N): tree[N - 1, 2 * M](A); tree[N - 1, 2 * M + 1](A)\n"
        + kernel("tree[35, 0](A)"),
        "",
        "more than 16384 functions",
    ),
    "interval": (kernel("for i in range(4, pipeline=10**9):", " A[i] += 1"), "", "the limit is 65536"),
    "preload": (
        kernel(GRID.format(4), " B[i, j] = A[j]", params="A: int32[4], B: int32[4, 4]"),
        "s.double_buffer(s.cache_read(s.A, axis='i'), 10**8)",
        dict.fromkeys(TARGETS, "the limit is 1024"),
    ),
    "GEMM": (
        kernel("pass"),
        "allo.library.systolic_gemm(8, 8, 8, rows=9999, cols=9999)",
        "the limit is 1048576",
    ),
    "copies": (kernel("for i in range(16385):", " A[0] += i"), "s.unroll('i')", "the limit is 16384"),
    "nested copies": (
        kernel("for i, j, k in allo.grid(1000, 1000, 1000):", " A[i % 4] += j"),
        "s.unroll('i'); s.unroll('j'); s.unroll('k')",
        {"verilog": "131072 statements"},
    ),
    "overlaps": (SCATTER, "s.unroll('i')", {"verilog": "more than 262144 pairs"}),
    "crossbar": (SCATTER, "s.unroll('i'); s.partition(s.A)", {"verilog": "more than 1048576 paths"}),
    "PEs": (
        kernel(GRID.format(300), " A[i, j] = 1", params="A: int8[300, 300]"),
        "s.unfold('PE', [0, 1])",
        "the limit is 65536",
    ),
    "PEs in PEs": (
        INNER_GRID + kernel(GRID.format(99), " pe(A[i, j])", params="A: int8[99, 99, 99, 99]"),
        "s.unfold('pe:Q', [0, 1]); s.unfold('PE', [0, 1])",
        dict.fromkeys(("vitis_hls", "verilog"), "the limit is 65536"),
    ),
    "instances": (region("Stream[int32, 2]", mapping=65537), "", "to 65536 instances"),
    "FIFOs": (region("Stream[int32, 2][9999, 9999]", "[0, 0]"), "", "the limit is 1048576"),
    "depth": (region("Stream[int32, 1 << 31]"), "", "up to 2147483646"),
    "banks": (kernel("A[0] = 1", params="A: int8[65537]"), "s.partition(s.A)", "the limit is 65536"),
    "elements": (kernel("A[0] = 1", params="A: int8[1 << 31]"), "", "the limit is 2147483646 elements"),
    "data": (kernel("B: int8[1 << 27] @ Stateful = 0", "A[0] = B[A[1]]"), "", "at most 67108864 elements"),
    "words": (
        kernel("B: int8[1 << 29]", "B[A[1]] = A[2]", "A[0] = B[A[3]]"),
        "",
        {"verilog": "the limit is 268435456"},
    ),
    "dimensions": (kernel("pass", params=f"A: int8[{'1, ' * 65}]"), "", "the limit is 64"),
    "bits": (wide("+", 65537), "", "to 65536 bits"),
    **{
        name: (
            wide(operator, 30000),
            "",
            {
                "llvm": "8192 by 8192",
                "simulator": "8192 by 8192",
                "vitis_hls": "4096",
                "verilog": "2048 by 2048",
            },
        )
        for name, operator in (("product", "*"), ("quotient", "//"))
    },
    "analysis": (
        kernel(GRID.format(1000), f" if {REMAINDERS}:", "  A[i + j] = A[j]", params="A: int32[2000]"),
        "s.reorder('j', 'i')",
        "cannot apply reorder: the analysis gave up",
    ),
}

CHILD = f"""
import json, resource, sys, time
resource.setrlimit(resource.RLIMIT_AS, ({MOST_BYTES}, {MOST_BYTES}))
resource.setrlimit(resource.RLIMIT_CPU, ({MOST_SECONDS}, {MOST_SECONDS}))
import allo_like as allo
from allo_like.ir import types

def outcome(work):
    began, cause = time.process_time(), ""
    try:
        work()
    except allo.AlloError as error:
        cause = error.cause
    return cause, time.process_time() - began

found = {{}}
for name, (text, steps, _) in json.load(sys.stdin).items():
    scope = {{"allo": allo, "text": text, "names": {{**vars(types), "allo": allo}}}}
    found[name] = {{"": outcome(lambda: exec("s = allo.customize(text, global_vars=names);" + steps, scope))}}
    if not found[name][""][0]:
        found[name] |= {{target: outcome(lambda: scope["s"].build(target)) for target in {TARGETS}}}
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def outcomes():
    # Each thread of NumPy's would take address space.
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}
    child = subprocess.run(
        [sys.executable, "-c", CHILD], input=json.dumps(CASES), env=env, capture_output=True, text=True
    )
    assert child.returncode == 0, child.stderr
    return json.loads(child.stdout)


@pytest.mark.parametrize("name", CASES)
def test_past_a_limit_comes_a_quick_refusal_and_other_targets_build(outcomes, name):
    refusal = CASES[name][2]
    expected = {"": refusal} if isinstance(refusal, str) else dict.fromkeys(("", *TARGETS), "") | refusal
    assert outcomes[name].keys() == expected.keys()
    for target, (cause, seconds) in outcomes[name].items():
        assert expected[target] in cause and bool(cause) == bool(expected[target]), target
        assert seconds < 20


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (nest(48), [0, 2, 3, 4]),
        (calls(40), [1, 2, 3, 4]),
        (
            kernel(*branches(44, f"A[1] = {chain(290)}")).replace("top", "inner")
            + kernel(*branches(100, "inner(A)")),
            [-1, -1 ^ 2, 3, 4],
        ),
    ],
    ids=["loops", "calls", "blocks"],
)
def test_the_deepest_nesting_builds(text, expected, target):
    s = allo.customize(text, global_vars=NAMES)
    module = s.build(target)
    if target == "llvm":
        A = np.array([-1, 2, 3, 4], np.int32)
        module(A)
        assert A.tolist() == expected


def test_copies_that_differ_in_every_instance_are_counted_together(monkeypatch):
    monkeypatch.setattr(instances, "MOST_INLINED", 1000)
    text = region("Stream[int32, 2]", mapping=100).replace(
        "q.put(1)", "with allo.meta_for(allo.get_pid()) as n: A[0] = n"
    )
    with pytest.raises(allo.KernelError, match="more than 1000 statements"):
        allo.customize(text)


def spend():
    return isl.Set(Writer(Parameters(), {}, bool).text("[i]", ["0 <= i < 9"])).is_empty()


def test_an_answer_from_a_solver_that_gave_up_is_not_believed(monkeypatch):
    monkeypatch.setattr(effort, "MOST_OPERATIONS", 10)
    with (
        pytest.raises(allo.ScheduleError, match="gave up"),
        effort.bounded("ask", allo.ScheduleError, GENERATED),
        suppress(isl.Error),
    ):
        spend()
    assert spend() is False


def test_a_primitive_that_gives_up_leaves_the_schedule_as_it_was(monkeypatch):
    s = allo.customize(kernel(GRID.format(4), " A[i] += j"), global_vars=NAMES)
    before = s.design
    with monkeypatch.context() as patch, pytest.raises(allo.ScheduleError, match="gave up"):
        patch.setattr(effort, "MOST_OPERATIONS", 100)
        s.reorder("j", "i")
    assert s.design is before and not s.steps
    s.reorder("j", "i")


@pytest.mark.parametrize("target", ["llvm", "verilog"])
def test_results_and_faults_are_right_when_every_optimisation_gives_up(monkeypatch, target):
    monkeypatch.setattr(effort, "MOST_OPTIONAL_OPERATIONS", 1)
    text = kernel(
        "T: int32[64] = 3",
        "for r, i in allo.grid(64, 60):",
        " T[i + 2] += T[i] ^ A[r]",
        "for i in range(64):",
        " if i + n < 64:",
        "  A[i + n] = T[i]",
        params="A: int32[64], n: int8",
    )
    s = allo.customize(text, global_vars=NAMES)
    module, ours, theirs = s.build(target), np.arange(64, dtype=np.int32), np.arange(64, dtype=np.int32)
    module(ours, 5)
    InterpretedModule(s.design)(theirs, 5)
    assert ours.tolist() == theirs.tolist()
    with pytest.raises(allo.SimulationError, match="out of bounds"):
        module(ours, -1)


def test_the_page_has_the_figure_of_each_refusal():
    page = (Path(__file__).parents[1] / "docs/limits.md").read_text().replace(",", "")
    refusals = [
        r for _, _, each in CASES.values() for r in ([each] if isinstance(each, str) else each.values())
    ]
    figures = {word for refusal in refusals for word in refusal.split() if word.isdecimal()}
    figures |= {str(effort.MOST_OPERATIONS), str(effort.MOST_OPTIONAL_OPERATIONS)}
    assert figures <= set(page.split())


@pytest.mark.parametrize(("target", "options"), [("vitis_hls", {"mode": "csim"}), ("verilog", {})])
def test_an_array_whose_greatest_shape_does_not_fit_in_memory_is_named(
    monkeypatch, tmp_path, target, options
):
    monkeypatch.chdir(tmp_path)
    text = kernel("for i in range(N):", " A[i] += 1", params="A: int64[N]")
    s = allo.customize(text, global_vars={**NAMES, "N": allo.Dim(max=2 * 10**9)})
    module = s.build(target, **options)
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (16 * 10**9, before[1]))
    try:
        with pytest.raises(allo.SimulationError, match="memory for A, which takes 16,000,000,000 bytes"):
            module(np.arange(3))
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
