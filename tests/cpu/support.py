"""Designs that tabulate expressions over edge values, and comparison with the interpreter."""

import random
from typing import get_args

import numpy as np

from allo_like.errors import GENERATED
from allo_like.ir import build, floats
from allo_like.ir.expr import Load
from allo_like.ir.scalars import Float, Overflow, Rounding
from allo_like.ir.stmt import Design, Function, Store
from allo_like.ir.symbols import Buffer
from allo_like.ir.types import bfloat16, float16, float32, float64
from allo_like.ir.verify import verify
from allo_like.runtime import raw
from allo_like.runtime.interpreted import InterpretedModule

FORMATS = [float16, bfloat16, float32, float64]
MODES = [(rounding, overflow) for rounding in get_args(Rounding) for overflow in get_args(Overflow)]


def samples(dtype, count, seed=0):
    """Raw values: the type's edges, then random ones of every size, many of them ties."""
    rng = random.Random(seed)
    if isinstance(dtype, Float):
        edges = [
            0,
            1,
            (1 << dtype.fracs) - 1,
            1 << dtype.fracs,
            dtype.infinity - 1,
            dtype.infinity,
            dtype.nan,
        ]
        edges += [
            floats.encode(x, dtype) for x in (0.5, 1.0, 1.5, 2.5, 127.5, 128.0, 2.0**31, 2.0**63, 2.0**64)
        ]
        values = [edge | sign for edge in edges for sign in (0, dtype.sign_bit)]
    else:
        values = [dtype.wrap(v) for v in (0, 1, -1, 2, dtype.lo, dtype.lo + 1, dtype.hi, dtype.hi - 1)]
    while len(values) < count:
        length = rng.randint(1, dtype.bits)
        zeros = rng.randrange(length)
        value = (rng.getrandbits(length) >> zeros << zeros) + rng.choice([0, 0, 1, -1])
        if not isinstance(dtype, Float):
            values.append(dtype.wrap(rng.choice([value, -value])))
            continue
        zeros, reach = rng.randint(0, dtype.fracs), rng.choice([4, 30, 160, 2000])
        exponent = min(max(dtype.bias + rng.randint(-reach, reach), 0), 2 * dtype.bias)
        fraction = (rng.getrandbits(dtype.fracs) >> zeros << zeros) + rng.choice([0, 0, 1, -1])
        values.append(
            rng.choice([0, dtype.sign_bit]) | exponent << dtype.fracs | fraction % (1 << dtype.fracs)
        )
    return values


def operand_columns(dtypes, count, seed=0):
    """For two types, every pair of their first samples and then `count` random pairs."""
    columns = [samples(dtype, count, seed + at) for at, dtype in enumerate(dtypes)]
    if len(columns) != 2:
        return columns
    a, b = columns
    random.Random(seed).shuffle(rest := b.copy())
    return [
        [x for x in a[:14] for _ in b[:14]] + a,
        b[:14] * len(a[:14]) + rest[: len(a)] + b[: len(a) - len(b)],
    ]


def tabulated(dtypes, expressions, rows):
    """A design with one array for each operand, and one result array for each of `expressions(*operands)`."""
    inputs = [Buffer(f"x{at}", dtype, (rows,), GENERATED) for at, dtype in enumerate(dtypes)]
    results = []

    def body(index):
        values = expressions(*(Load(buffer, index) for buffer in inputs))
        results.extend(Buffer(f"y{at}", value.dtype, (rows,), GENERATED) for at, value in enumerate(values))
        return tuple(
            Store(result, index, value, span=GENERATED) for result, value in zip(results, values, strict=True)
        )

    block = build.loop_nest(["row"], [rows], body, GENERATED)
    return verify(
        Design({"table": Function("table", tuple(inputs), tuple(results), block, GENERATED)}, "table"),
        "a test",
    )


def raw_results(module, columns):
    """Every NaN comes back as the same one."""
    top = module.function
    values = [raw.from_ints(column, p.dtype, p.shape) for column, p in zip(columns, top.params, strict=True)]
    results = [np.zeros(result.shape, raw.storage_dtype(result.dtype)) for result in top.results]
    module.run([*values, *results])
    return [
        [_canonical(item, result.dtype) for item in raw.to_ints(array, result.dtype)]
        for array, result in zip(results, top.results, strict=True)
    ]


def _canonical(item, dtype):
    return dtype.nan if isinstance(dtype, Float) and item % dtype.sign_bit > dtype.infinity else item


def assert_tabulates_as_interpreter(make_module, dtypes, expressions, count=60, seed=0):
    columns = operand_columns(dtypes, max(count, 32), seed)
    design = tabulated(dtypes, expressions, len(columns[0]))
    wanted = raw_results(InterpretedModule(design), columns)
    stores = design.top.body[0].body
    for store, got, want in zip(stores, raw_results(make_module(design), columns), wanted, strict=True):
        for row, (a, b) in enumerate(zip(got, want, strict=True)):
            assert a == b, f"{store.value} of {[column[row] for column in columns]}"
