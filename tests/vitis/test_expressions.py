"""Random expressions over every type and operator: C simulation against the interpreter, bit for bit."""

import random
from typing import get_args

import pytest

from allo_like.errors import GENERATED
from allo_like.ir import build, floats
from allo_like.ir.expr import Const, Load
from allo_like.ir.interpreter import Array, Interpreter
from allo_like.ir.intervals import result_interval
from allo_like.ir.ops import COMPARISONS, Op
from allo_like.ir.scalars import (
    BOOL,
    Fixed,
    FixedType,
    Float,
    Int,
    Overflow,
    Rounding,
    UFixed,
    UInt,
    holding,
    integer,
)
from allo_like.ir.stmt import Design, Function, Store
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import loaded_by
from allo_like.runtime import raw
from allo_like.targets import BuildOptions
from hls_backends.vitis import build as build_hls

ROWS = 48
NATIVE = [BOOL, *(integer(bits, signed) for bits in (8, 16, 32, 64) for signed in (True, False))]
ODD = [Int(1), UInt(3), Int(12), UInt(31), Int(33), UInt(63), Int(65), UInt(100), Int(128), Int(200)]
FLOATS = [Float(16, 10), Float(16, 7), Float(32, 23), Float(64, 52)]
FIXED = [
    *(Fixed(8, 4), UFixed(8, 3), Fixed(16, 15, "even", "saturate"), UFixed(32, 16), Fixed(32, 30)),
    *(Fixed(6, 9), Fixed(7, -2), UFixed(64, 40), Fixed(70, 33), Fixed(9, 4, "half_up", "symmetric")),
]
FAMILIES = {
    "native": NATIVE,
    "odd": [*NATIVE[::2], *ODD],
    "floats": [*FLOATS, *NATIVE[1::3], *ODD[2::3]],
    "conversions": [*FIXED[1::2], *FLOATS],
    "fixed": [*FIXED, Int(8), Int(32), UInt(32), UInt(64), Int(12), *FLOATS[1:3]],
}
RING = [Op.ADD, Op.SUB, Op.MUL]
ORDERS = sorted(COMPARISONS, key=lambda op: op.name)


def sample(rng, dtype):
    if isinstance(dtype, Float) and rng.random() < 0.7:
        scale = 2.0 ** rng.choice([-20, -2, 0, 0, 3, 7, 15, 31, 32, 63, 64, 100])
        return floats.encode(rng.choice([1.0, -1.0, 0.0, -0.0, 2.5, rng.uniform(-2, 2)]) * scale, dtype)
    power, small = 1 << rng.randrange(dtype.bits), rng.randint(-70, 70)
    edges = [dtype.lo, dtype.hi, 0, 1, -1, dtype.lo + 1, power, power - 1, -power, power + small, small]
    if isinstance(dtype, Float):
        edges += [dtype.infinity, dtype.infinity | dtype.sign_bit]
    return dtype.wrap(rng.choice(edges) if rng.random() < 0.6 else rng.getrandbits(dtype.bits))


class Generator:
    def __init__(self, rng, types, row):
        self.rng, self.types, self.row = rng, types, row
        self.inputs = {t: [Buffer(f"x_{t.name}", t, (ROWS,), GENERATED) for _ in "ab"] for t in types}

    def of(self, dtype, depth):
        rng = self.rng
        if depth == 0 and dtype in self.inputs:
            if rng.random() < 0.2:
                return Const(sample(rng, dtype), dtype)
            return Load(rng.choice(self.inputs[dtype]), (self.row,))
        value = self.any(depth)
        if isinstance(value.dtype, Float) and rng.random() < (0.5 if isinstance(dtype, FixedType) else 0.9):
            return build.cast(value, dtype, "zero")
        if isinstance(dtype, FixedType) and rng.random() < 0.5:
            return build.cast(value, dtype, dtype.rounding or "floor", dtype.overflow)
        if rng.random() < (0.8 if isinstance(dtype, FixedType) else 0.1):
            return build.cast(value, dtype, rng.choice(get_args(Rounding)), rng.choice(get_args(Overflow)))
        return build.cast(value, dtype)

    def any(self, depth):
        dtype = self.rng.choice(self.types)
        if depth == 0 or self.rng.random() < 0.15:
            return self.of(dtype, max(0, depth - 1))
        if isinstance(dtype, Float):
            return self.floating(dtype, depth - 1)
        return self.fixed(dtype, depth - 1) if isinstance(dtype, FixedType) else self.integer(depth - 1)

    def operand(self, depth, kinds=(Float, FixedType)):
        while (
            isinstance((value := self.any(self.rng.randint(0, depth))).dtype, kinds) or value.dtype.bits > 260
        ):
            pass
        return value

    def condition(self, depth):
        a, b = self.operand(depth, Float), self.operand(0, Float)
        test = build.operation(self.rng.choice(ORDERS), [a, b], BOOL)
        if depth and self.rng.random() < 0.3:
            return self.rng.choice([build.all_of, build.any_of])([test, build.negation(self.condition(0))])
        return test

    def integer(self, depth):
        rng, a, b = self.rng, self.operand(depth), self.operand(depth)
        op = rng.choice([*RING * 2, *Op.__members__.values()])
        if op in (Op.DIV, Op.FLOORDIV, Op.MOD):
            b = rng.choice([b, b, build.as_expr(rng.choice([2, 8, 3, -1, -5, 1 << 40]))])
            return build.select(build.exact(Op.NE, b, 0), build.exact(op, a, b), a)
        if op in (Op.SHL, Op.SHR):
            b = rng.choice(
                [build.exact(Op.ABS, b), build.exact(Op.AND, b, 15), build.as_expr(rng.randrange(70))]
            )
            if op is Op.SHL and (b.hi > 70 or rng.random() < 0.3):
                return build.operation(
                    op, [a, b], integer(max(rng.choice([0, 64]), a.dtype.bits), a.dtype.signed)
                )
            return build.exact(op, a, b)
        if op in (Op.NEG, Op.ABS):
            return build.exact(op, a)
        if op is Op.REVERSE:
            return build.operation(op, [a], a.dtype)
        if op is Op.BITCAST:
            a = self.of(rng.choice(self.types), 0)
            return build.operation(op, [a], integer(a.dtype.bits, rng.random() < 0.5))
        if op in (*RING, Op.AND, Op.OR, Op.XOR, Op.MIN, Op.MAX):
            return build.exact(op, a, b)
        return self.condition(depth) if op in COMPARISONS else build.select(self.condition(depth), a, b)

    def floating(self, dtype, depth):
        a, b = self.of(dtype, self.rng.randint(0, depth)), self.of(dtype, 0)
        op = self.rng.choice([*RING, Op.DIV, Op.MIN, Op.MAX, Op.NEG, Op.ABS, Op.SQRT, Op.SELECT, Op.BITCAST])
        if op is Op.SELECT:
            return build.select(build.operation(self.rng.choice(ORDERS), [a, b], BOOL), b, a)
        if op is Op.BITCAST:
            return build.operation(op, [self.of(UInt(dtype.bits), 0)], dtype)
        return build.operation(op, [a] if op in (Op.NEG, Op.ABS, Op.SQRT) else [a, b], dtype)

    def fixed(self, dtype, depth):
        args = [self.of(dtype, self.rng.randint(0, depth)), self.operand(depth, Float)]
        self.rng.shuffle(args)
        op = self.rng.choice([*RING * 2, Op.MIN, Op.MAX, Op.NEG, Op.ABS, Op.SELECT])
        if op in (Op.NEG, Op.ABS):
            args = [self.of(dtype, depth)]
        fracs = sum(a.dtype.fracs for a in args) if op is Op.MUL else max(a.dtype.fracs for a in args)
        shifts = [0 if op is Op.MUL else fracs - a.dtype.fracs for a in args]
        ranges = [(a.dtype.lo << shift, a.dtype.hi << shift) for a, shift in zip(args, shifts, strict=True)]
        if op is Op.SELECT:
            args, ranges = [self.condition(0), *args], [(0, 1), *ranges]
        lows, highs = zip(result_interval(op, ranges, None), *(ranges[-2:] * (op not in RING)), strict=True)
        exact = holding(min(lows), max(highs))
        return build.operation(op, args, (Fixed if exact.signed else UFixed)(exact.bits, fracs))


def random_design(rng, types, count):
    inputs, outputs = [], []

    def body(index):
        generator = Generator(rng, types, index[0])
        inputs.extend(buffer for pair in generator.inputs.values() for buffer in pair)
        stores = []
        for number in range(count):
            value = generator.of(rng.choice(types), rng.randint(1, 3)) if number % 2 else generator.any(2)
            outputs.append(Buffer(f"y{number}", value.dtype, (ROWS,), GENERATED))
            stores.append(Store(outputs[-1], index, value, span=GENERATED))
        return tuple(stores)

    nest = build.loop_nest(["i"], [ROWS], body, GENERATED)
    return Design({"top": Function("top", tuple(inputs), tuple(outputs), nest, GENERATED)}, "top")


def canonical(item, dtype):
    return dtype.nan if isinstance(dtype, Float) and item & ~dtype.sign_bit > dtype.infinity else item


def differences(family, seed, count):
    """For each output that differs: its line of C++, and inputs on which it does."""
    rng = random.Random(f"{family}{seed}")
    design = random_design(rng, FAMILIES[family], count)
    signature = design.top.signature
    given = [[sample(rng, buffer.dtype) for _ in range(ROWS)] for buffer in signature]
    expected = [Array.of(list(items), (ROWS,)) for items in given]
    Interpreter(design).run(expected)

    module = build_hls(design, BuildOptions("vitis_hls", "csim"))
    values = [raw.from_ints(items, b.dtype, b.shape) for items, b in zip(given, signature, strict=True)]
    module.run(values)
    for buffer, value, wanted in zip(signature, values, expected, strict=True):
        for row, (got, want) in enumerate(zip(raw.to_ints(value, buffer.dtype), wanted.items, strict=True)):
            if canonical(got, buffer.dtype) != canonical(want, buffer.dtype):
                line = next(line for line in module.hls_code.splitlines() if f" {buffer.name}[i] =" in line)
                store = next(store for store in design.top.body[0].body if store.buffer is buffer)
                inputs = [given[signature.index(b)][row] for b in loaded_by(store.value)]
                yield f"{line.strip()} gives {got}, not {want}, for {inputs}"
                break


@pytest.mark.parametrize(("family", "count"), [("native", 150), ("odd", 40), ("floats", 60), ("fixed", 24)])
def test_expressions_match_the_interpreter(family, count):
    assert list(differences(family, 0, count)) == []


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(1, 21))
@pytest.mark.parametrize("family", FAMILIES)
def test_many_expressions_match_the_interpreter(family, seed):
    assert list(differences(family, seed, 150)) == []
