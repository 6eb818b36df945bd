"""Every design against NumPy, and every target against the interpreter."""

from functools import cache

import numpy as np
import pytest

from allo_like.designs import catalog
from allo_like.runtime.interpreted import InterpretedModule

#: Each module is called once for each seed, so that state left by the first call would show.
SEEDS = (0, 1)
#: C++ calls its own exp and pow, which may be 4 ULP off. These designs amplify that by at most this factor.
MATH_ERROR_GAIN = {"polybench.deriche": 64}

#: The core designs always run; compiling all the others takes a minute.
COMPILED = [
    name if name in catalog.CORE else pytest.param(name, marks=pytest.mark.system) for name in catalog.NAMES
]


@cache
def scheduled(name):
    example = catalog.load(name)
    return example, example.schedule()


@cache
def interpreted(name, seed):
    example, s = scheduled(name)
    return example.outputs(InterpretedModule(s.design), seed)


def assert_matches_interpreter(name, module, ulps=0):
    example, _ = scheduled(name)
    for seed in SEEDS:
        got, expected = example.outputs(module, seed), interpreted(name, seed)
        assert got.keys() == expected.keys()
        for key, values in expected.items():
            bound = ulps * np.spacing(np.abs(values).max()) if ulps else 0
            np.testing.assert_allclose(got[key], values, rtol=0, atol=bound, err_msg=f"{key}, seed {seed}")
            assert ulps or got[key].tobytes() == values.tobytes()


@pytest.mark.parametrize("name", catalog.NAMES)
def test_unscheduled_kernel_matches_numpy_in_the_interpreter(name):
    example, s = scheduled(name)
    example.check(InterpretedModule(s.original))


@pytest.mark.parametrize("name", catalog.NAMES)
def test_cpu_matches_numpy_and_the_interpreter(name):
    example, s = scheduled(name)
    module = s.build()
    for seed in range(8):
        example.check(module, seed)
    assert_matches_interpreter(name, module)


@pytest.mark.parametrize("name", COMPILED)
def test_csim_matches_the_interpreter(name):
    module = scheduled(name)[1].build(target="vitis_hls", mode="csim")
    assert_matches_interpreter(name, module, ulps=4 * MATH_ERROR_GAIN.get(name, 0))


@pytest.mark.parametrize("name", COMPILED)
def test_verilog_matches_the_interpreter(name):
    hw = scheduled(name)[1].build(target="verilog")
    assert_matches_interpreter(name, hw)
    assert hw.lint() == []


@pytest.mark.sweep
@pytest.mark.parametrize("name", catalog.NAMES)
def test_medium_size_matches_numpy_on_the_cpu(name):
    example = catalog.load(name, "medium")
    example.check(example.schedule().build())
