"""Random schedules of kernels with `Dim`s keep the result at every size, on every target."""

import pytest

from tests.fuzz.sizes import failure, sized_trial
from tests.fuzz.sweeping import SWEPT, drawn, option


@pytest.fixture(scope="module")
def trials():
    return drawn(sized_trial, 40, seed=1)


def assert_agree(trials, target, simulator="verilator"):
    found = [text for trial in trials if (text := failure(trial.case, target, simulator))]
    assert not found, f"{len(found)} failures in {len(trials)} cases; the first on {found[0]}"


def test_most_steps_are_accepted(trials):
    assert sum(len(trial.case.steps) for trial in trials) > 1.5 * sum(len(trial.refused) for trial in trials)


@pytest.mark.parametrize(("target", "count"), [("interpreter", 40), ("cpu", 6), ("csim", 1), ("verilog", 2)])
def test_schedules_keep_the_result(trials, target, count):
    assert_agree(trials[:count], target)


@pytest.mark.sweep
@pytest.mark.parametrize("target", SWEPT)
def test_sweep(target):
    trials = drawn(sized_trial, option("COUNT", 100), option("SEED", 0))
    assert_agree(trials, target, option("SIMULATOR", "verilator"))
