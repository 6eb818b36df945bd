"""Running one expression over arrays with every operator replaced by its unit, and operands to run it on."""

import itertools

import ml_dtypes
import numpy as np

import allo_like as allo
from allo_like.frontend import elaborate
from allo_like.ir.types import bfloat16, float16, float32, float64
from allo_like.lowering.fixed import lower_fixed
from allo_like.lowering.units import apply_units
from allo_like.targets import BuildOptions, back_end

FORMATS = [float16, bfloat16, float32, float64]
NUMPY = {float16: np.float16, bfloat16: ml_dtypes.bfloat16, float32: np.float32, float64: np.float64}
CHUNK = 1 << 12


def elementwise(expressions, operands, result, size=CHUNK):
    """A design that gives one row for each expression over `a` and `b`, which have the types `operands`."""
    names = "ab"[: len(operands)]
    parameters = ", ".join(f"{name.upper()}: T{name}[{size}]" for name in names)
    lines = [
        f"def top({parameters}) -> R[{len(expressions)}, {size}]:",
        f"    out: R[{len(expressions)}, {size}]",
        f"    for i in range({size}):",
        *(f"        {name} = {name.upper()}[i]" for name in names),
        *(f"        out[{row}, i] = {expression}" for row, expression in enumerate(expressions)),
        "    return out",
    ]
    types = {f"T{name}": dtype for name, dtype in zip(names, operands, strict=True)}
    return lower_fixed(elaborate("\n".join(lines), global_vars={"allo": allo, "R": result, **types}))


def compiled(expressions, operands, result, target="llvm"):
    """A function of arrays of any length. Without `apply_units`, the CPU would use its own instructions."""
    design = elementwise(expressions, operands, result)
    module = back_end(target)(apply_units(design) if target == "llvm" else design, BuildOptions(target))

    def run(*arrays):
        length = len(arrays[0])
        padded = [np.resize(array, (-(-length // CHUNK), CHUNK)) for array in arrays]
        return np.concatenate([module(*chunk) for chunk in zip(*padded, strict=True)], axis=1)[:, :length]

    return run


def from_bits(bits, dtype):
    return np.asarray(bits, dtype=np.uint64).astype(f"u{dtype.bits // 8}").view(NUMPY[dtype])


def to_bits(values):
    return values.view(f"u{values.itemsize}").astype(np.uint64)


def edges(dtype):
    """Both signs of the fractions where carries and ties happen, at the exponents where cases change."""
    f, bias = dtype.fracs, dtype.bias
    top, half = (1 << f) - 1, 1 << f - 1
    fractions = [0, 1, 2, 3, half - 1, half, half + 1, top - 1, top]
    near = [-f - 3, -f - 2, -f - 1, -f, -2, -1, 0, 1, 2, f, f + 1]
    fields = {0, 1, 2, f, f + 1, f + 2, bias // 2, bias + bias // 2 + 1, *(bias + d for d in near)}
    fields |= {2 * bias - 1, 2 * bias, 2 * bias + 1}
    cases = itertools.product((0, dtype.sign_bit), sorted(fields), fractions)
    return from_bits([sign | field << f | fraction for sign, field, fraction in cases], dtype)


def random_floats(dtype, count, rng):
    """A quarter each: any bits; an exponent near the bias; subnormal or nearly; a short fraction."""
    f = np.uint64(dtype.fracs)
    kind = rng.integers(4, size=count)
    spread = min(dtype.fracs + 4, dtype.bias)
    field = np.select(
        [kind == 1, kind == 2],
        [dtype.bias + rng.integers(-spread, spread, count), rng.integers(3, size=count)],
        rng.integers(2 * dtype.bias + 2, size=count),
    ).astype(np.uint64)
    fraction = rng.integers(1 << dtype.fracs, size=count, dtype=np.uint64)
    shift = rng.integers(dtype.fracs, size=count, dtype=np.uint64)
    fraction = np.select([kind == 2, kind == 3], [fraction >> shift, fraction >> shift << shift], fraction)
    sign = rng.integers(2, size=count, dtype=np.uint64) << np.uint64(dtype.bits - 1)
    return from_bits(sign | field << f | fraction, dtype)


def single_operands(dtype, count, seed=0):
    """Every value of a 16-bit format, or else the edges and `count` random values."""
    if dtype.bits == 16:
        return from_bits(np.arange(1 << 16), dtype)
    return np.concatenate([edges(dtype), random_floats(dtype, count, np.random.default_rng(seed))])


def operand_pairs(dtype, count, seed=0):
    """Every pair of edges, then `count` random pairs, of which a quarter nearly cancel."""
    rng = np.random.default_rng(seed)
    a, b = random_floats(dtype, count, rng), random_floats(dtype, count, rng)
    low = to_bits(b) & (
        np.uint64(1) << rng.integers(dtype.fracs + 3, size=count, dtype=np.uint64)
    ) - np.uint64(1)
    b[::4] = from_bits(to_bits(a) ^ low, dtype)[::4]
    grid = np.meshgrid(edges(dtype), edges(dtype))
    return np.concatenate([grid[0].ravel(), a]), np.concatenate([grid[1].ravel(), b])


def assert_none(wrong, what, *columns):
    """Shows the first few rows of operands and results where `wrong` is set."""
    rows = [tuple(float(column[i]).hex() for column in columns) for i in np.flatnonzero(wrong)[:5]]
    assert not rows, f"{what}: {np.count_nonzero(wrong)} wrong, such as {rows}"


def assert_same_floats(got, want, what, *operands):
    """Bit for bit, except that any NaN equals any NaN."""
    assert got.dtype == want.dtype
    wrong = (to_bits(got) != to_bits(want)) & ~(np.isnan(got) & np.isnan(want))
    assert_none(wrong, what, *operands, got, want)
