"""The CPU target's own schedule changes no bit of a result."""

import random
import signal
import subprocess
import sys
import time
from unittest.mock import patch

import numpy as np
import pytest

import allo_like as allo
from allo_like.designs import catalog
from hls_backends.cpu import module
from tests.fuzz.harness import tuned_as_if_large


@pytest.fixture
def agree():
    """Compares a kernel, tuned as if it were large, with its plain loops. Returns the tuned MLIR."""

    def compare(s, draw):
        outcomes = []
        for setting in (patch.object(module, "LEAST_TUNED", 1 << 60), tuned_as_if_large()):
            with setting:
                built = s.build()
            values = built.bind(*draw()).values
            built.run(values)
            # Any NaN equals any NaN.
            floats = [str(param.dtype) == "float32" for param in built.function.signature]
            outcomes.append(
                [v.view(np.float32) if real else v for v, real in zip(values, floats, strict=True)]
            )
        np.testing.assert_equal(*outcomes, err_msg=s.loops_text)
        return str(built)

    return compare


@pytest.mark.parametrize(
    "name, size, words",
    [
        ("gemm", (9, 71, 5), "vector<4xf32> pthread_create"),
        ("syrk", (9, 70), "A_panels"),
        ("trmm", (7, 37), "vector<"),
        ("bicg", (13, 11), "vector.from_elements"),
        ("heat_3d", (2, 23), "k.by5"),
        ("doitgen", (2, 5, 21), "vector<"),
        ("covariance", (23, 9), "vector<"),
    ],
)
def test_polybench(agree, name, size, words):
    example = catalog.load(f"polybench.{name}", size)
    text = agree(allo.customize(example.kernel), example.inputs)
    assert [word for word in words.split() if word not in text] == []


def nest(rng):
    """Three loops around a few updates with affine subscripts, which often depend on each other."""
    dtype = rng.choice(["float32", "float32", "int32", "int8"])
    names, arrays = rng.sample("ijk", 3), "ABC"

    def element(array, visible):
        pair = rng.sample(visible, 2) if len(visible) > 1 else visible * 2
        forms = ["{}"] * 8 + ["{} + 1", "40 - {}", "3"]
        return f"{array}[{', '.join(rng.choice(forms).format(name) for name in pair)}]"

    def update(visible, target):
        a, b = (element(rng.choice("BBBCCCA"), visible) for _ in range(2))
        value = rng.choice(
            [f"{a} * {b}", f"{a} - {b}", f"max({a}, {b})", f"({a} if {b} > 0 else {visible[-1]})"]
        )
        return f"{target} {rng.choice(['+=', '+=', '-=', '='])} {value}"

    lines = [f"def kernel({', '.join(f'{array}: {dtype}[42, 42]' for array in arrays)}):"]
    has_total = rng.random() < 0.4
    for depth, name in enumerate(names):
        bounds = [str(rng.randint(5, 40))] * 3 + [f"{names[0]} + 1", f"{names[0]}, 37"] * bool(depth)
        indent = "    " * (depth + 1)
        lines += [f"{indent}total: {dtype} = 1"] * (has_total and depth == 2)
        lines += (
            [indent + update(names[:depth], element("A", names[:depth]))]
            if depth and rng.random() < 0.2
            else []
        )
        lines.append(f"{indent}for {name} in range({rng.choice(bounds)}):")
    targets = ["total" if has_total else element("A", rng.choice([names[:2], names]))]
    targets += [element(rng.choice(arrays), names)] * (rng.random() < 0.2)
    lines += ["    " * 4 + update(names, target) for target in targets]
    return "\n".join([*lines, *[f"            {element('A', names[:2])} = total"] * has_total])


def check_nests(agree, seeds):
    def draw():
        return list(np.random.default_rng(0).integers(-9, 9, (3, 42, 42)))

    texts = [agree(allo.customize(nest(random.Random(seed))), draw) for seed in seeds]
    assert sum("vector<" in text for text in texts) > len(texts) / 5


def test_random_nests(agree):
    check_nests(agree, range(25))


@pytest.mark.sweep
def test_many_random_nests(agree):
    check_nests(agree, range(25, 1000))


def test_a_reordered_sum_is_not_taken_for_granted(agree):
    def total(A: allo.ir.types.float32[40, 50], out: allo.ir.types.float32[1]):
        for i, j in allo.reduction(40, 50):
            out[0] += A[i, j]

    agree(allo.customize(total), lambda: (np.random.default_rng(0).normal(size=(40, 50)), np.zeros(1)))


def test_threads_never_pause(agree):
    source = """
def kernel(A: float32[8, 16], n: uint32):
    for i in range(8):
        for k in range(n):
            for j in range(16):
                A[i, j] = A[i, j] * 0.5 + 1
"""
    text = agree(allo.customize(source), lambda: (np.ones((8, 16)), 5))
    (share,) = (
        function for function in text.split("func.func") if function.startswith(" private @kernel_share(")
    )
    assert "pthread_create" in text and "allo.print" not in share


def test_ctrl_c_stops_a_call(tmp_path):
    script = """
import allo_like as allo
spin = allo.customize('''
def spin(step: int32) -> int32:
    x: int32 = 1
    while x != 0:
        x = x * 3 + step
    return x
''').build()
print("built", flush=True)
try:
    spin(0)
except KeyboardInterrupt:
    print(spin(-3))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "built\n"
            time.sleep(0.3)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=30)[0] == "0\n"
        finally:
            child.kill()
