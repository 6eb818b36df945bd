"""Random endless loops, fed in pieces. After every call, each target has put just what the program has."""

import random

import pytest

import allo_like as allo
from allo_like.ir.types import Live, Status, Stream, int8, int16
from allo_like.runtime.interpreted import InterpretedModule

TYPES = {"Live": Live, "Status": Status, "Stream": Stream, "int8": int8, "int16": int16}


def statements(dice, counters, depth):
    def value():
        index = f"({dice.choice([*counters, 'a'])} + {dice.randrange(3)}) & 7"
        return dice.choice(["a", "b", "k[1]", f"k[({index}) & 1]", f"ram[{index}]", *counters])

    lines = []
    for _ in range(dice.randint(1, 3)):
        kind, target = dice.randrange(10 if depth < 2 else 7), dice.choice("ab")
        if kind < 7:
            lines.append(
                [
                    f"{target} = x.get()",
                    f"{target} = {value()} + x.get()",
                    f"y.put({value()})",
                    f"y.put({value()} ^ {value()})",
                    f"ram[{dice.choice([*counters, 'b'])} & 7] = {value()}",
                    dice.choice(["k.swap()", f"seen.put({value()})"]),
                    f"{target} = {value()} - {value()}",
                ][kind]
            )
            continue
        counter = f"i{len(counters)}"
        head = [f"if {value()} & 1:", f"for {counter} in range({dice.randint(2, 8)}):"][kind > 7]
        if kind == 9 and dice.random() < 0.5:
            head = f"for {counter} in range(a & 3):"
        inner = statements(dice, [*counters, counter] if kind > 7 else counters, depth + 1)
        lines += [head, *(f"    {line}" for line in inner)]
    return lines


def source_of(seed):
    dice = random.Random(seed)
    if dice.random() < 0.4:
        loop = statements(dice, ["i0"], 2) + statements(dice, ["i0"], 2)
        loop.insert(dice.randint(0, len(loop)), "a += x.get()")
        body = [*statements(dice, [], 2)[:1], f"for i0 in range({dice.randint(2, 8)}):"]
        body += [*(f"    {line}" for line in loop), "y.put(b)"]
    else:
        body = [*statements(dice, [], 0), "b += x.get()", *statements(dice, [], 0), "y.put(a + b)"]
    head = "def top(x: Stream[int8], y: Stream[int16], k: Live[int8[2]], seen: Status[int16]):"
    locals_ = ["a: int8 = 1", "b: int8 = 2", "ram: int8[8] = 0", "while True:"]
    return "\n    ".join([head, *locals_, *(f"    {line}" for line in body)])


def transcript(module, seed):
    dice, calls = random.Random(seed), []
    for number in range(6):
        items = [dice.randint(-128, 127) for _ in range(dice.choice([0, 1, 2, 7, 40]))]
        k = [dice.randint(-128, 127) for _ in range(2)] if number % 3 != 1 else None
        module(items, y := [], k, seen := [])
        calls.append((y, seen))
    return calls


def check(seed, simulator):
    s = allo.customize(source_of(seed), global_vars=TYPES)
    expected = transcript(InterpretedModule(s.design), seed)
    hw = s.build("verilog", configs={"simulator": simulator, "stream_stalls": 0.3 * (seed % 2)})
    assert transcript(s.build(), seed) == expected, source_of(seed)
    assert transcript(hw, seed) == expected, source_of(seed)


@pytest.mark.system
@pytest.mark.parametrize("seed", range(12))
def test_every_call_ends_with_what_the_program_has_put(seed):
    check(seed, "icarus")


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(12, 300))
def test_many_more(seed):
    check(seed, "icarus")
