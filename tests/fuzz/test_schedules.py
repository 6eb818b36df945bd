"""Each random primitive is refused with a `ScheduleError`, or keeps the result on every target."""

import pytest

from tests.fuzz.schedules import PRIMITIVES, acceptance, autoscheduled, trial
from tests.fuzz.sweeping import assert_agree, drawn, option


@pytest.fixture(scope="module")
def trials():
    return drawn(trial, 150, seed=1)


def assert_not_all_refused(trials, least):
    """Refusing everything would keep every result."""
    rates = acceptance(trials)
    accepted, tried = map(sum, zip(*rates.values(), strict=True))
    assert accepted > 0.6 * tried, rates
    for name in PRIMITIVES:
        accepted, tried = rates.get(name, (0, 0))
        assert tried < least or accepted > 0.05 * tried, (name, rates)


def test_most_steps_are_accepted(trials):
    assert_not_all_refused(trials, least=20)


@pytest.mark.parametrize(
    ("target", "count"), [("interpreter", 150), ("cpu", 20), ("csim", 6), ("verilog", 6)]
)
def test_schedules_keep_the_result(trials, target, count):
    assert_agree([trial.case for trial in trials[:count]], [target])


@pytest.mark.system
def test_scheduled_verilog_has_no_unknown_bits(trials):
    assert_agree([trial.case for trial in trials], ["verilog"], "icarus")


@pytest.mark.sweep
def test_sweep():
    trials = drawn(trial, option("COUNT", 500), option("SEED", 0))
    assert_not_all_refused(trials, least=50)
    assert_agree([trial.case for trial in trials], simulator=option("SIMULATOR", "verilator"))


@pytest.mark.sweep
def test_sweep_of_the_autoscheduler():
    trials = drawn(autoscheduled, option("COUNT", 100), option("SEED", 0))
    assert sum(bool(trial.case.steps) for trial in trials) > len(trials) / 2
    assert_agree([trial.case for trial in trials], simulator=option("SIMULATOR", "verilator"))
