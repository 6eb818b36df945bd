"""The index of subscripts, against trying every value of the counters."""

import itertools
import random

import pytest

from allo_like.errors import GENERATED
from allo_like.ir.build import as_expr, counter
from allo_like.ir.expr import Var
from allo_like.ir.linear import differ, linear
from allo_like.ir.places import Places, rivals

I, J = (linear(Var(counter(name, as_expr(0), as_expr(4), GENERATED))) for name in "ij")  # noqa: E741
POINTS = list(itertools.product(range(4), repeat=2))


def subscripts(seed):
    rng = random.Random(seed)
    factors = [
        [(rng.choice([0, 2, 4]), rng.choice([0, 0, 3]), rng.randrange(6)) for _ in range(2)]
        for _ in range(40)
    ]
    indices = [tuple((I * a + J * b + c).expr() for a, b, c in dims) for dims in factors]
    elements = [{tuple(a * i + b * j + c for a, b, c in dims) for i, j in POINTS} for dims in factors]
    return indices, elements


@pytest.mark.parametrize("seed", range(5))
def test_meeting_finds_what_comparing_every_pair_does(seed):
    indices, _ = subscripts(seed)
    places = Places()
    for count, index in enumerate([*indices, (None, indices[0][1])]):
        assert set(places.meeting(index)) == {x for x in indices[:count] if not differ(x, index)}
        places.add(index)


@pytest.mark.parametrize("seed", range(5))
def test_rivals_include_all_that_share_an_element_and_leave_out_others(seed):
    indices, elements = subscripts(seed)
    found = rivals(indices)
    for ours, near in zip(elements, found, strict=True):
        assert {n for n, theirs in enumerate(elements) if ours & theirs} <= set(near)
    assert sum(map(len, found)) < len(indices) ** 2
