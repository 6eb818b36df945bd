"""Draws cases, and runs any number of them in batches of the size that suits each target."""

import os
from random import Random

from tests.fuzz.harness import TARGETS, Case, failures, random_hardware
from tests.fuzz.kernels import kernel_source
from tests.fuzz.shrinking import shrunk

#: g++ and Verilator cost least for each case in large builds. A batch of one is the top function itself.
_BATCH = {"interpreter": 1, "cpu": 20, "tuned": 5, "csim": 300, "verilator": 30, "icarus": 5}
#: Also the CPU with its own vectors, tiles and threads.
SWEPT = (*TARGETS, "tuned")


def option(name, default):
    """`FUZZ_COUNT`, `FUZZ_SEED` or `FUZZ_SIMULATOR` from the environment."""
    return type(default)(os.environ.get(f"FUZZ_{name}", default))


def kernel_cases(random):
    return Case(kernel_source(random), seed=random.getrandbits(32))


def drawn(generator, count, seed):
    """`count` results of `generator(random)`, the same for the same seed."""
    # Hypothesis would mix in constants from the modules that are loaded, and so depend on other tests.
    return [generator(Random(f"{seed} {number}")) for number in range(count)]


def sweep(cases, targets=SWEPT, simulator="verilator"):
    """Yields each failure."""
    for target in targets:
        size = _BATCH[simulator if target == "verilog" else target]
        for first in range(0, len(cases), size):
            hardware = random_hardware(Random(cases[first].seed)) | {"simulator": simulator}
            yield from failures(cases[first : first + size], [target], hardware)


def assert_agree(cases, targets=SWEPT, simulator="verilator"):
    found = list(sweep(cases, targets, simulator))
    assert not found, f"{len(found)} failures in {len(cases)} cases; the first, shrunk:\n{shrunk(found[0])}"
