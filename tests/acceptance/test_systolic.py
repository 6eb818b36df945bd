"""An M by N array with K steps is done in M + N + K + 12 cycles, whatever its form, size and body."""

import itertools

import pytest

from tests.acceptance import kernels
from tests.acceptance.kernels import BODIES, cycles_of

FORMS = [kernels.derived, kernels.derived_and_partitioned, kernels.explicit]
SIZES = [(1, 1, 1), (1, 4, 3), (5, 1, 2), (3, 2, 1), (4, 4, 4), (7, 3, 5), (2, 3, 300)]


def allowed(size):
    return sum(size) + 12


@pytest.mark.parametrize(
    ("form", "body", "size"),
    [
        (kernels.derived, "conditional", (2, 3, 300)),
        (kernels.derived, "two_outputs", (1, 1, 1)),
        (kernels.derived_and_partitioned, "multiply_add", (4, 4, 4)),
        (kernels.derived_and_partitioned, "min_plus", (5, 1, 2)),
        (kernels.explicit, "two_outputs", (2, 3, 300)),
        (kernels.explicit, "uses_position", (3, 2, 1)),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_latency(form, body, size):
    assert cycles_of(form(BODIES[body], *size)) <= allowed(size)


@pytest.mark.parametrize("form", FORMS)
def test_a_body_four_stages_deep(form):
    size = (3, 2, 9)
    for factors in range(1, 9):
        case = form(kernels.product_of(factors), *size)
        depth = max(loop.depth for loop in case.s.build(target="verilog").report.loops)
        if depth >= 4:
            break
    assert depth >= 4
    assert cycles_of(case) <= allowed(size) + depth - 4


@pytest.mark.system
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("body", "size"),
    [*zip(itertools.cycle(BODIES), SIZES), *((body, (2, 3, 6)) for body in BODIES)],
    ids=str,
)
def test_latency_with_no_x_under_icarus(form, body, size):
    assert cycles_of(form(BODIES[body], *size), simulator="icarus") <= allowed(size)


@pytest.mark.sweep
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("size", [*SIZES, (16, 16, 16), (1, 20, 40), (20, 2, 40)], ids=str)
def test_every_body_at_every_size(form, body, size):
    assert cycles_of(form(BODIES[body], *size), simulator="icarus") <= allowed(size)
