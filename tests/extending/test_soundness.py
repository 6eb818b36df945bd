"""Whatever `tensorize` accepts keeps the kernel's results, and a nest always fits its own copy."""

import random

import pytest

import allo_like as allo
from allo_like.runtime.comparison import Trial
from allo_like.runtime.interpreted import InterpretedModule
from allo_like.runtime.samples import some_inputs

TYPES = ["int8", "uint8", "int16", "int32", "Fixed(10, 3)", "float32"]
#: The spellings in one group are often, but not always, the same computation.
TERMS = [
    ["a[n] * b[n]", "b[n] * a[n]", "a[n] * b[2 - n]", "a[n] * b[0]"],
    ["a[n] + b[n] * 2", "b[n] + a[n] + b[n]", "a[n] - b[n] * 2", "(a[n] + b[n]) * 2"],
    ["max(a[n], b[n])", "a[n] if a[n] > b[n] else b[n]", "b[n] if a[n] <= b[n] else a[n]", "min(b[n], a[n])"],
    ["a[n] if b[n] > 0 else 0", "0 if b[n] <= 0 else a[n]", "a[n] if b[n] > 1 else 0", "b[n] - a[n]"],
]
UPDATES = [
    "c[{at}] += {term}",
    "c[{at}] = ({term}) + c[{at}]",
    "c[{at}] = {term}",
    "t: {temporary} = {term}; c[{at}] += t",
    "c[{at}] -= {term}",
]


def function(name, types, at, terms, source):
    update = source.choice(UPDATES).format(at=at, term=source.choice(terms), temporary=source.choice(types))
    signature = f"a: {types[0]}[3], b: {types[0]}[3], c: {types[1]}[{3 if at == 'n' else 1}]"
    order = source.choice(["range(3)", "range(2, -1, -1)"])
    return f"def {name}({signature}):\n    for n in {order}:\n        {update}"


def accepted(seed):
    source = random.Random(seed)
    common = [source.choice(TYPES) for _ in range(2)], source.choice(["n", "0"]), source.choice(TERMS)
    kernel, other = (function(name, *common, source) for name in ("kernel", "unit"))
    allo.customize(kernel).tensorize("n", allo.Intrinsic(kernel))
    s = allo.customize(kernel)
    try:
        s.tensorize("n", allo.Intrinsic(other))
    except allo.ScheduleError:
        return False
    before, after = InterpretedModule(s.original), InterpretedModule(s.design)
    for _, args in zip(range(35), some_inputs(s.design.top, tame=False), strict=False):
        trial = Trial(s.design.top, args)
        assert not trial.difference(trial.outcome(after), trial.outcome(before)), f"{kernel}\n{other}"
    return True


@pytest.mark.parametrize("count", [100, pytest.param(3000, marks=pytest.mark.sweep)])
def test_random_pairs(count):
    assert count // 10 < sum(map(accepted, range(count))) < count * 3 // 4
