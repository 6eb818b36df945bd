"""The fused sum against exact rational arithmetic, and every target against the CPU."""

import math
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

import allo_like as allo
from allo_like.hardware.devices import device_named
from allo_like.hardware.fused import fused_sum_cost
from allo_like.ir.types import float16, float32, float64
from allo_like.library.arith import catalog, fused
from hls_backends.rtl.compiler import Compiler
from hls_backends.rtl.scheduling.timing import Clock
from tests.library.units_support import (
    FORMATS,
    assert_same_floats,
    edges,
    from_bits,
    random_floats,
    to_bits,
)

ROWS = 256
#: Each term, and the roundings of one term before the sequential sum adds it.
TERMS = {"A[i, k]": 0, "A[i, k] * B[i, k]": 1, "S[i] * A[i, k] * B[i, k]": 2}
PLAIN, PRODUCTS, SCALED = TERMS


def schedule(dtype, lanes, term, rows=ROWS):
    source = f"""
def sums(X: T[{rows}], S: T[{rows}], A: T[{rows}, {lanes}], B: T[{rows}, {lanes}]):
    for i in range({rows}):
        for k in allo.reduction({lanes}):
            X[i] += {term}
"""
    s = allo.customize(source, global_vars={"T": dtype, "allo": allo})
    s.fuse_sum("k")
    for array in "AB":
        s.partition(array, dim=2)
    return s


@cache
def compiled(dtype, lanes, term):
    return schedule(dtype, lanes, term).build()


def run(module, x, s, a, b):
    result = x.copy()
    module(result, s, a, b)
    return result


def one_sum(x, a, b=None, scale=None):
    """A `float32` sum of four lanes."""
    term = PLAIN if b is None else PRODUCTS if scale is None else SCALED
    operands = (x, scale or 0, a, b or [0] * 4)
    rows = (np.resize(np.float32(value), (ROWS, *np.shape(value))) for value in operands)
    return run(compiled(float32, 4, term), *rows)[0]


def with_exponents(dtype, fields, rng):
    """Random signs and fractions. Half of the subnormals have many leading zeros."""
    fields = np.clip(fields, 0, 2 * dtype.bias).astype(np.uint64)
    fraction = rng.integers(1 << dtype.fracs, size=fields.shape, dtype=np.uint64)
    fraction >>= np.where(fields == 0, rng.integers(dtype.fracs, size=fields.shape), 0).astype(np.uint64)
    sign = rng.integers(2, size=fields.shape, dtype=np.uint64) << np.uint64(dtype.bits - 1)
    return from_bits(sign | fields << np.uint64(dtype.fracs) | fraction, dtype)


def operands(dtype, lanes, kind, rng):
    """`x`, a scale and two factors, where the kind chooses their exponents."""
    bias, shape = dtype.bias, (ROWS, lanes)

    def near(centre, spread, size):
        return with_exponents(dtype, centre + rng.integers(-spread, spread + 1, size), rng)

    x, s, a, b = near(bias, 3, ROWS), near(bias, 2, ROWS), near(bias, 2, shape), near(bias, 2, shape)
    if kind == "spread":
        a, x = near(bias, dtype.fracs, shape), near(bias, dtype.fracs, ROWS)
    elif kind == "cancelling":
        half = lanes // 2
        a[:, half : 2 * half] = from_bits(to_bits(-a[:, :half]) ^ np.uint64(1), dtype)
        b[:, half : 2 * half] = b[:, :half]
        x = near(bias - dtype.fracs, 3, ROWS)
    elif kind == "subnormal times huge":
        # The sum of the exponent fields says that these terms are far larger than they are.
        chosen = rng.random(shape) < 0.3
        a = np.where(chosen, near(0, 0, shape), near(bias - dtype.fracs, dtype.fracs // 2, shape))
        b = np.where(chosen, near(2 * bias, 1, shape), b)
        a, b = (np.where(np.arange(lanes) % 2, one, other) for one, other in ((a, b), (b, a)))
        x = near(bias - dtype.fracs, 3, ROWS)
    elif kind == "zero times huge":
        a[:, 0], b[:, 0] = 0, near(2 * bias, 0, ROWS)
    elif kind == "tiny":
        x, a, b = near(0, 2, ROWS), near(0, 3, shape), near(bias, 3, shape)
    elif kind == "two subnormals":
        x, s, a, b = near(0, 1, ROWS), near(2 * bias, 1, ROWS), near(0, 0, shape), near(0, 1, shape)
    elif kind == "subnormal scale":
        s, a = near(0, 0, ROWS), near(2 * bias - 2, 2, shape)
    elif kind == "huge":
        x, a = near(2 * bias, 2, ROWS), near(2 * bias - 2, 2, shape)
    elif kind == "one large, the rest just cut":
        a[:] = from_bits(((bias - dtype.fracs - 2) << dtype.fracs) - 1, dtype)
        a[:, 0], b[:], x[:], s[:] = 1, 1, 0, near(bias, 0, ROWS)
        a[:, 1:] *= np.asarray(2.0 ** rng.integers(-3, 4, (ROWS, 1)), a.dtype)
    elif kind == "any":
        x, s, a, b = (random_floats(dtype, v.size, rng).reshape(v.shape) for v in (x, s, a, b))
    elif kind == "edges":
        special = np.asarray([0, -0.0, np.inf, -np.inf, np.nan], a.dtype)
        pool = np.concatenate([edges(dtype), np.repeat(special, 20)])
        x, s, a, b = (np.where(rng.random(v.shape) < 0.3, rng.choice(pool, v.shape), v) for v in (x, s, a, b))
    return x, s, a, b


KINDS = ["even", "spread", "cancelling", "subnormal times huge", "zero times huge", "tiny", "two subnormals"]
KINDS += ["subnormal scale", "huge", "one large, the rest just cut", "any", "edges"]


def check_row(dtype, got, x, terms, roundings):
    """Each term is its factors. Returns the error as a part of the sequential sum's bound."""
    if not all(map(math.isfinite, [x, *(factor for term in terms for factor in term)])):
        # Only what is not finite counts, and of a finite factor only its sign.
        def kind(value):
            return float(np.sign(value)) if math.isfinite(value) else value

        wanted = sum(math.prod(map(kind, term)) for term in [[x], *terms])
        assert got == wanted or (math.isnan(got) and math.isnan(wanted))
        return 0
    addends = [Fraction(x), *(math.prod(map(Fraction, term)) for term in terms)]
    unit, least = Fraction(1, 2 << dtype.fracs), Fraction(2) ** (1 - dtype.bias - dtype.fracs)
    bound = (len(terms) + roundings) * unit * sum(map(abs, addends)) + bool(roundings) * len(
        terms
    ) * least / 2
    exact = sum(addends)
    if math.isinf(got):
        assert (exact if got > 0 else -exact) + bound >= 2 ** (dtype.bias + 1) * (1 - unit / 2)
        return 0
    error = abs(Fraction(got) - exact)
    assert error <= bound, (got, x, terms)
    return error / bound if bound else 0


def check_accuracy(dtype, lanes, term, rounds, rows):
    rng, worst = np.random.default_rng(lanes), 0
    for kind in KINDS * rounds:
        with np.errstate(all="ignore"):
            x, s, a, b = operands(dtype, lanes, kind, rng)
            got = run(compiled(dtype, lanes, term), x, s, a, b)
            got, x, s, a, b = (v[:rows].astype(np.float64).tolist() for v in (got, x, s, a, b))
        for i in range(rows):
            terms = [[p, q, s[i]][: TERMS[term] + 1] for p, q in zip(a[i], b[i], strict=True)]
            worst = max(worst, check_row(dtype, got[i], x[i], terms, TERMS[term]))
    return worst


@pytest.mark.parametrize("term", TERMS)
@pytest.mark.parametrize("dtype", FORMATS)
def test_the_error_is_within_the_sequential_bound(dtype, term):
    check_accuracy(dtype, 4 if dtype is float32 else 3, term, 1, ROWS if dtype is float32 else 96)


@pytest.mark.sweep
@pytest.mark.parametrize("lanes", [2, 3, 8, 33])
@pytest.mark.parametrize("term", TERMS)
@pytest.mark.parametrize("dtype", FORMATS)
def test_the_error_on_many_sums(dtype, term, lanes):
    worst = check_accuracy(dtype, lanes, term, 3, ROWS)
    print(f"{dtype}, {lanes} lanes of {term}: {float(worst):.2f} of the bound")


def test_sums_of_whole_numbers_are_exact():
    rng = np.random.default_rng(0)
    x, s, a, b = (rng.integers(-100, 100, shape).astype(np.float32) for shape in [ROWS] * 2 + [(ROWS, 4)] * 2)
    assert (run(compiled(float32, 4, SCALED), x, s, a, b) == x + s * (a * b).sum(1)).all()


def test_only_the_result_can_overflow():
    big = float(np.float32(3e38))
    assert one_sum(-big, [big, big, 0, 0]) == big
    assert one_sum(0, [big, -big, 0, 0], [big, big, 0, 0]) == 0
    assert one_sum(0, [2.0**100, 0, 0, 0], [2.0**100, 0, 0, 0], 2.0**-100) == 2.0**100
    assert one_sum(big, [big, 0, 0, 0]) == np.inf


def test_a_subnormal_times_a_huge_number_hides_no_other_term():
    small = 2.0**-22 * (1 + 2.0**-22)
    assert one_sum(0, [2.0**-149, small, 0, 0], [2.0**127, 1, 0, 0]) == 2.0**-22 + small


def test_the_one_rounding_is_to_nearest_even():
    assert one_sum(1, [2.0**-25] * 2 + [0, 0]) == 1
    assert one_sum(1, [2.0**-25] * 3 + [0]) == 1 + 2.0**-23
    assert one_sum(1 + 2.0**-23, [2.0**-25] * 2 + [0, 0]) == 1 + 2.0**-22


@pytest.mark.parametrize(
    ("dtype", "term", "target", "configs"),
    [
        (float32, SCALED, "verilog", {"device": "u280", "frequency": 300}),
        pytest.param(float16, PRODUCTS, "verilog", {}, marks=pytest.mark.system),
        (float32, SCALED, "vitis_hls", {}),
        (float32, SCALED, "simulator", {}),
        *(
            pytest.param(dtype, term, target, {"device": "u280"}, marks=pytest.mark.sweep)
            for dtype in FORMATS
            for term in TERMS
            for target in ("verilog", "vitis_hls")
        ),
    ],
)
def test_every_target_gives_the_same_bits(dtype, term, target, configs, tmp_path):
    lanes = 4 if dtype is float32 else 3
    s, rng = schedule(dtype, lanes, term), np.random.default_rng(1)
    options = {"mode": "csim", "project": tmp_path} if target == "vitis_hls" else {"configs": configs}
    module = s.build(target, **options)
    for kind in KINDS:
        with np.errstate(all="ignore"):
            drawn = operands(dtype, lanes, kind, rng)
            assert_same_floats(run(module, *drawn), run(compiled(dtype, lanes, term), *drawn), kind, drawn[0])


def test_the_interpreter_gives_the_same_bits():
    rng = np.random.default_rng(2)
    x, s, a, b = (v[:24].copy() for v in operands(float32, 4, "edges", rng))
    report = allo.cosim(
        schedule(float32, 4, PRODUCTS, 24), *(np.nan_to_num(v) % 9 for v in (x, s, a, b)), targets=["llvm"]
    )
    assert (report.reference, report.agreed) == ("interpreter", ["llvm"])


def units_of(device, mhz, dtype, lanes):
    compiler = Compiler(schedule(dtype, 2, PLAIN).design, Clock(device_named(device).fabric, mhz), False, 0)
    width = fused.sum_width(dtype, lanes)
    units = (
        catalog.terms_unit(dtype, lanes, 2),
        catalog.scale_unit(dtype, width),
        catalog.accumulate_unit(dtype, width),
    )
    return [compiler.unit(unit) for unit in units]


@pytest.mark.parametrize(("dtype", "lanes"), [(float32, 8), (float16, 5), (float64, 3)])
@pytest.mark.parametrize(
    ("device", "mhz"), [("ecp5-85f", 100), ("u280", 100), ("u280", 300), ("pynqz2", 100)]
)
def test_the_estimates_follow_the_back_end(device, mhz, dtype, lanes):
    cost = fused_sum_cost(dtype, lanes, device_named(device).fabric, mhz, scaled=True)
    for estimate, unit in zip(
        (cost.dot, cost.scale, cost.accumulate), units_of(device, mhz, dtype, lanes), strict=True
    ):
        assert unit.facts.dsp <= estimate.dsp <= 1.12 * unit.facts.dsp
        assert abs(estimate.latency - unit.timing.latency) <= max(1, unit.timing.latency // 3)


def test_at_300_mhz_the_u280_has_pipelines_as_deep_as_those_that_close_on_the_default_device():
    pairs = zip(units_of("u280", 300, float32, 8), units_of("ecp5-85f", 100, float32, 8), strict=True)
    assert all(fast.timing.latency >= checked.timing.latency for fast, checked in pairs)
