"""On small affine nests, a primitive is refused exactly when enumerating the iterations shows a conflict."""

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass

import pytest

import allo_like as allo
from allo_like.errors import ScheduleError
from tests.fuzz.harness import Case, apply
from tests.fuzz.sweeping import assert_agree, drawn, option

EXTENT = 16


@dataclass(frozen=True)
class Statement:
    guard: str
    target: str
    source: str
    #: A sum may take its terms in any order. The other form depends on the order.
    is_sum: bool

    def lines(self):
        store = f"{self.target} += {self.source}" if self.is_sum else f"{self.target} = 3 * {self.source} + i"
        return [f"if {self.guard}:", f"    {store}"]

    def accesses(self, values):
        """Each element, with "read", "write" or "sum"."""
        if eval(self.guard, {}, values):
            for text, role in ((self.source, "read"), (self.target, "sum" if self.is_sum else "write")):
                yield (text[0], eval(text[1:], {}, values)[-2:]), role


@dataclass(frozen=True)
class Nest:
    #: Each loop's variable, and the arguments of its `range`.
    loops: dict
    statements: tuple

    @property
    def source(self):
        lines = [line for statement in self.statements for line in statement.lines()]
        for depth, (name, bounds) in reversed(list(enumerate(self.loops.items()))):
            label = ', name="nest"' * (depth == 0)
            lines = [f"for {name} in range({bounds}{label}):", *(f"    {line}" for line in lines)]
        params = ", ".join(f"{name}: int32[{EXTENT}, {EXTENT}]" for name in "ABC")
        return "\n".join([f"def kernel({params}):", *(f"    {line}" for line in lines), ""])

    def points(self):
        points = [{}]
        for name, bounds in self.loops.items():
            points = [{**point, name: n} for point in points for n in eval(f"range({bounds})", {}, point)]
        return points

    def conflicts(self):
        """The pairs of (iteration, number of the statement, role) that share an element, earlier first."""
        events = defaultdict(list)
        for point, (number, statement) in itertools.product(self.points(), enumerate(self.statements)):
            for element, role in statement.accesses(point):
                events[element[0], *element[1]].append((tuple(point.values()), number, role))
        pairs = (pair for shared in events.values() for pair in itertools.combinations(shared, 2))
        return [(a, b) for a, b in pairs if (a[2], b[2]) != ("read", "read")]


def affine_nest(random):
    names, loops = "ijk"[: random.choice((2, 2, 3))], {}
    for depth, name in enumerate(names):
        extent, outer = random.choice((2, 3, 4, 4, 1)), names[max(depth - 1, 0)]
        triangles = (f"{outer} + 1", f"{outer}, {extent}") if depth else ()
        loops[name] = random.choice((str(extent),) * 5 + triangles)

    def element(array):
        a, b = random.sample(names, 2)
        forms = (a, a, a, a, a, "0", f"{a} + {b}", f"2 * {a}", f"3 - {a}", f"{a} // 2", f"{a} % 2")
        first, second = random.choice(forms), random.choice((b, b, b, a, "0", f"{a} - {b} + 3"))
        return f"{array}[{first} + {random.randint(0, 2)}, {second} + {random.randint(0, 1)}]"

    def statement():
        a, b = random.sample(names, 2)
        guard = random.choice(("True",) * 6 + (f"{a} != {b}", f"{a} + {b} < 3", f"{a} % 2 == 0"))
        target, is_sum = random.choice("AAB"), random.random() < 0.3
        source = random.choice([array for array in "AABC" if not is_sum or array != target])
        return Statement(guard, element(target), element(source), is_sum)

    return Nest(loops, tuple(statement() for _ in range(random.randint(1, 2))))


def verdicts(nest):
    """Each step, and whether it is legal."""
    names, conflicts = list(nest.loops), nest.conflicts()
    ordered = [(a, b) for a, b in conflicts if (a[2], b[2]) != ("sum", "sum")]
    for order in list(itertools.permutations(range(len(names))))[1:]:
        legal = all([a[0][n] for n in order] <= [b[0][n] for n in order] for a, b in ordered)
        yield f"s.reorder({', '.join(repr(f'kernel:{names[n]}') for n in order)})", legal
    for depth, name in enumerate(names):

        def carried(pairs, depth=depth):
            return [(a, b) for a, b in pairs if a[0][:depth] == b[0][:depth] and a[0][depth] != b[0][depth]]

        yield f"s.parallel('kernel:{name}')", not carried(ordered)
        yield f"s.bind('kernel:{name}', 2)", not carried(conflicts)
        if nest.loops[name].isdigit():
            races = [(a, b) for a, b in carried(conflicts) if "read" not in (a[2], b[2])]
            yield f"s.unfold('kernel:nest', [{depth}])", not races
    if len(nest.statements) == 2:
        backward = [a for a, b in ordered if a[0][:-1] == b[0][:-1] and a[1] > b[1]]
        yield f"s.fission('kernel:{names[-1]}')", not backward


def check(count, seed):
    tally, accepted = Counter(), []
    for nest in drawn(affine_nest, count, seed):
        original = allo.customize(nest.source)
        for step, legal in verdicts(nest):
            try:
                apply(original.copy(), step)
            except ScheduleError as refusal:
                assert not legal, f"{step} is needlessly refused:\n{nest.source}\n{refusal}"
                assert refusal.witness
            else:
                assert legal, f"{step} is wrongly accepted:\n{nest.source}"
                accepted.append(Case(nest.source, (step,)))
            tally[legal] += 1
    assert min(tally[True], tally[False]) > count / 2
    assert_agree(accepted[::10], ["interpreter"])


def test_verdicts_match_enumeration():
    check(25, seed=1)


@pytest.mark.sweep
def test_sweep():
    check(option("COUNT", 500), option("SEED", 0))
