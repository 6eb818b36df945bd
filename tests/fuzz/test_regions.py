"""Random kernels that are joined by FIFOs give the oracle's items on every target, whatever stalls them."""

from functools import partial

import pytest

from tests.fuzz.harness import built, scheduled
from tests.fuzz.schedules import region_trial
from tests.fuzz.sweeping import assert_agree, drawn, option

KINDS = {"closed": {}, "streams": {"has_ports": True}, "endless": {"has_ports": True, "is_endless": True}}


def cases(kind, count, seed):
    return [trial.case for trial in drawn(partial(region_trial, **KINDS[kind]), count, f"{kind} {seed}")]


@pytest.mark.parametrize("kind", KINDS)
def test_the_interpreter_and_the_cpu_agree_with_the_oracle(kind):
    assert_agree(cases(kind, 6, seed=1), ["interpreter", "cpu"])


def test_stalls_reach_the_fifos():
    (case,) = cases("closed", 1, seed=2)
    assert built(scheduled([case]), "verilog", {"stalls": 0.5}).manifest.fifos


@pytest.mark.system
@pytest.mark.parametrize("kind", KINDS)
def test_verilog_agrees_with_the_oracle(kind):
    assert_agree(cases(kind, 10, seed=2), ["verilog"], "icarus")


@pytest.mark.sweep
@pytest.mark.parametrize("kind", KINDS)
def test_sweep(kind):
    assert_agree(
        cases(kind, option("COUNT", 100), option("SEED", 0)), simulator=option("SIMULATOR", "verilator")
    )
