"""The catalog, and the check that all the designs' tests rely on."""

from dataclasses import replace

import numpy as np
import pytest

import allo_like as allo
from allo_like.designs import catalog
from allo_like.runtime.interpreted import InterpretedModule


def test_catalog_is_complete_and_names_agree():
    assert (len(catalog.POLYBENCH), len(catalog.IRREGULAR)) == (30, 9)
    assert tuple(catalog.load(name).name for name in catalog.NAMES) == catalog.NAMES


def test_catalog_takes_sizes():
    A, B = catalog.load("systolic_min_plus", (2, 3, 4)).inputs()
    assert (A.shape, B.shape) == ((2, 4), (4, 3))


@pytest.mark.parametrize(("name", "size", "remedy"), [("gem", "small", "gemm"), ("fir", "tiny", "medium")])
def test_catalog_lists_what_it_has(name, size, remedy):
    with pytest.raises(allo.ConfigError) as caught:
        catalog.load(name, size)
    assert remedy in caught.value.remedy


def test_inputs_follow_the_seed():
    example = catalog.load("gemm")
    assert np.array_equal(example.inputs(3)[0], example.inputs(3)[0])
    assert not np.array_equal(example.inputs(3)[0], example.inputs(4)[0])


@pytest.mark.parametrize(("name", "error"), [("gemm", 1e-3), ("gemm", np.nan), ("systolic_gemm", 1)])
def test_check_names_a_wrong_element(name, error):
    example = catalog.load(name)

    def faulty(A, B):
        C = example.reference(A.astype(type(error)), B.astype(type(error)))
        C[1, 2] += error
        return C

    with pytest.raises(allo.SimulationError, match=r"result\[1, 2\] is .* \(1 of \d+ elements differ\)"):
        example.check(faulty)


@pytest.mark.parametrize(
    ("name", "module", "message"),
    [
        ("irregular.merge_sort", lambda keys: None, r"keys\[0\] is"),
        ("gemm", lambda A, B: np.multiply(A, 2, out=A) @ B / 2, r"A\[0, 0\] is"),
        ("gemm", lambda A, B: None, "NumPy gives .*result"),
        ("gemm", lambda A, B: (A @ B).T, "has shape"),
    ],
    ids=["output not written", "input changed", "no result", "wrong shape"],
)
def test_check_covers_arguments_and_results(name, module, message):
    with pytest.raises(allo.SimulationError, match=message):
        catalog.load(name).check(module)


def test_aes_gives_the_vector_of_fips_197_appendix_c1():
    key = np.arange(16, dtype=np.uint8)
    example = replace(catalog.load("irregular.aes", (1,)), draw=lambda _: (key.copy(), key[None] * 0x11))
    for outputs in (example.expected(), example.outputs(InterpretedModule(example.schedule().design))):
        assert bytes(outputs["blocks"][0].tolist()).hex() == "69c4e0d86a7b0430d8cdb78070b4c55a"
