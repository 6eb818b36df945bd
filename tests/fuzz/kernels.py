"""Random kernels as source text: helpers first, and last the function `kernel`."""

import itertools
import math
from contextlib import contextmanager
from dataclasses import replace

from tests.fuzz.expressions import Counter, Expressions, Helper, Variable, fixed_type, integer_type
from tests.fuzz.values import FORMATS, Shaped, signed, unsigned

_MOST_ITERATIONS = 100


def palette(random):
    """The few types of one kernel. Floats are rare, because their hardware is slow to simulate."""
    draw = random.random()
    if draw < 0.35:
        return [random.choice((signed, unsigned))(random.choice((8, 16, 32, 32, 64))) for _ in range(3)]
    integers = [integer_type(random) for _ in range(3)]
    if draw < 0.72:
        return integers
    if draw < 0.91:
        return [integers[0], fixed_type(random), fixed_type(random)]
    format = random.choice(FORMATS)
    return [integers[0], format, format, random.choice((format, fixed_type(random), random.choice(FORMATS)))]


def annotated(variable):
    return f"{variable.name}: {Shaped(variable.type, variable.shape)}"


class Function(Expressions):
    """Writes one function. Each statement method gives its lines, or None if it has no place here."""

    def __init__(self, random, types, helpers, statements):
        super().__init__(random, types)
        self.helpers, self.statements_left = helpers, statements
        self.numbers = itertools.count()
        self.results, self.iterations, self.loops, self.nesting = [], 1, 0, 0

    def fresh(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    def shape(self):
        if self.chance(0.7):
            return (self.random.choice((8, 4, 6, 5, 7, 3, 1, 12)),)
        return tuple(self.random.choice((4, 3, 5, 2, 1)) for _ in range(2 + self.chance(0.15)))

    def parameter(self, type, shape=(), writable=True):
        name = self.fresh("A" if shape else "p")
        self.variables.append(Variable(name, type, shape, writable, is_input=True))
        return self.variables[-1]

    def text(self, name, results, opening=()):
        """The definition. `results` are the variables that it returns, or types to return any value of."""
        params = ", ".join(annotated(variable) for variable in self.variables if variable.is_input)
        self.results, lines = results, list(opening)
        while self.statements_left > 0:
            lines += self.statement()
        if results:
            lines.append(self.returning(0))
        types = [str(Shaped(r.type, r.shape) if isinstance(r, Variable) else r) for r in results]
        returns = f" -> ({', '.join(types)})" * bool(results)
        return "\n".join([f"def {name}({params}){returns}:", *indented(lines)])

    def returning(self, change):
        def value(result):
            if not isinstance(result, Variable):
                return self.value_for(result, 2)
            return self.value_for(result.type, 1) if not result.shape and self.chance(change) else result.name

        return f"return {', '.join(map(value, self.results))}"

    @contextmanager
    def scope(self):
        saved = list(self.variables), list(self.counters), list(self.temporaries), self.iterations, self.loops
        self.nesting += 1
        yield
        self.nesting -= 1
        self.variables, self.counters, self.temporaries, self.iterations, self.loops = saved

    def block(self):
        with self.scope():
            lines = self.statement()
            while self.statements_left > 0 and self.chance(0.55):
                lines += self.statement()
        return indented(lines)

    def statement(self):
        self.statements_left -= 1
        forms = {self.store: 9, self.update: 6, self.store_bits: 1, self.swap: 0.5, self.store_array: 0.7}
        forms |= {self.call_statement: 3, self.guarded_store: 0.7}
        if self.statements_left > 0:
            forms |= {
                self.declaration: 3,
                self.naming: 1.5,
                self.struct: 0.6,
                self.alias: 0.4,
                self.jump: 2.5,
            }
        if self.statements_left > 0 and self.nesting < 5:
            forms |= {self.for_loop: 9 if self.loops else 50, self.branch: 5, self.while_loop: 1.3}
            forms |= {self.meta_for: 1 if self.loops else 3}
        return self.one_of(forms)

    def target(self):
        return self.pick(lambda v: v.writable)

    def depth(self):
        return self.random.choice((1, 1, 2, 2, 0, 3))

    def store(self):
        target = self.target()
        return [f"{self.element(target)} = {self.value_for(target.type, self.depth())}"]

    def update(self):
        target = self.target()
        operator = self.random.choice("+++--*^|&" if target.type.kind == "int" else "+++--*")
        return [f"{self.element(target)} {operator}= {self.of_kind(target.type.kind, self.depth() - 1)}"]

    def store_bits(self):
        target = self.pick(lambda v: v.writable and v.type not in FORMATS)
        return target and [f"{self.element(target)}[{self.field(target.type)}] = {self.integer(1)}"]

    def swap(self):
        first, second = self.element(self.target()), self.element(self.target())
        return [f"{first}, {second} = {second}, {first}"]

    def guarded_store(self):
        array, key = self.pick(lambda v: v.writable and len(v.shape) == 1), self.input("int")
        if array is None or key is None:
            return None
        value = self.of_kind(array.type.kind, 0)
        return [f"if 0 <= {key} < {array.shape[0]}:", f"    {array.name}[{key}] += {value}"]

    def store_array(self):
        shape = (self.random.randint(1, 4),)
        target, source = self.view(None, shape, True), self.view(None, shape, False)
        if target is None:
            return None
        scalar = self.of_kind(self.any_kind(), 0)
        value = self.random.choice(
            (source, scalar, f"{source} + {scalar}", f"{source} {self.random.choice('-*')} {target}")
        )
        return [f"{target}{'' if target.endswith(']') else '[:]'} {self.random.choice(('=', '+='))} {value}"]

    def call_statement(self):
        helpers = [helper for helper in self.helpers if helper.result is None]
        call = self.call_of(self.random.choice(helpers), 1) if helpers else None
        return call and [call]

    def declaration(self):
        shape = self.shape() if self.chance(0.35) else ()
        variable = Variable(self.fresh("L" if shape else "v"), self.random.choice(self.types), shape)
        line, draw = annotated(variable), self.random.random()
        if draw < 0.15:
            line += f" @ Stateful = {self.constant(variable.type)}"
        elif draw < 0.55 and 0 < len(shape) < 3:
            line += f" = {self.table(variable.type, shape)}"
            variable = replace(variable, writable=self.chance(0.3))
        elif draw < 0.85:
            line += f" = {self.value_for(variable.type, 0 if shape else self.depth())}"
        self.variables.append(variable)
        return [line]

    def table(self, type, shape):
        if not shape:
            return self.constant(type)
        return f"[{', '.join(self.table(type, shape[1:]) for _ in range(shape[0]))}]"

    def naming(self):
        kind, name = self.any_kind(), self.fresh("t")
        line = f"{name} = {self.sum(kind, 1)}"
        self.temporaries.append((name, kind))
        return [line]

    def struct(self):
        name, fields = self.fresh("S"), {key: self.random.choice(self.types) for key in "abc"}
        types = ", ".join(f'"{key}": {type}' for key, type in fields.items())
        values = ", ".join(f'"{key}": {self.value_for(type, 1)}' for key, type in fields.items())
        self.temporaries += [(f'{name}["{key}"]', type.kind) for key, type in fields.items()]
        return [f"{name}: Struct({{{types}}}) = {{{values}}}"]

    def alias(self):
        array = self.pick(lambda v: len(v.shape) > 1)
        if array is None:
            return None
        line = f"{(name := self.fresh('R'))} = {array.name}[{self.subscript(array.shape[0])}]"
        self.variables.append(Variable(name, array.type, array.shape[1:], array.writable))
        return [line]

    def jump(self):
        jumps = [self.returning(0.5), *("break", "continue") * 2 * bool(self.loops)]
        if not self.loops and self.chance(0.5):
            return None
        with self.scope():
            before = self.store() if self.chance(0.3) else []
        return [f"if {self.condition(1)}:", *indented([*before, self.random.choice(jumps)])]

    def branch(self):
        lines = [f"if {self.condition(1)}:", *self.block()]
        if self.chance(0.15):
            lines += [f"elif {self.condition(1)}:", *self.block()]
        return [*lines, "else:", *self.block()] if self.chance(0.4) else lines

    def for_loop(self):
        forms = {self.counted: 10, self.stepped: 3, self.triangular: 5, self.run_time: 3, self.grid: 2}
        header, limits = self.one_of(forms, self.random.choice((4, 3, 2, 5, 6, 8, 1)))
        iterations = self.iterations * math.prod(hi - lo + 1 for lo, hi in limits)
        if iterations > _MOST_ITERATIONS:
            return None
        counters = [Counter(self.fresh("i"), lo, hi) for lo, hi in limits]
        with self.scope():
            self.iterations, self.loops = iterations, self.loops + 1
            self.counters += counters
            return [f"for {', '.join(counter.name for counter in counters)} in {header}:", *self.block()]

    def counted(self, extent):
        directive = self.random.choice(("pipeline=True", "pipeline=2", "unroll=2", "unroll=True"))
        return f"range({extent}{f', {directive}' * (extent <= 4 and self.chance(0.25))})", [(0, extent - 1)]

    def stepped(self, extent):
        lo, step = self.random.randint(-2, 2), self.random.choice((1, 2, -1, -2, 3))
        ends = (lo, lo + extent) if step > 0 else (lo + extent - 1, lo - 1)
        return f"range({ends[0]}, {ends[1]}, {step})", [(lo, lo + extent - 1)]

    def triangular(self, extent):
        if not self.counters:
            return None
        outer = self.random.choice(self.counters)
        bounds, lo, hi = self.random.choice(
            (
                (outer.name, 0, outer.hi - 1),
                (f"{outer.name} + 1", 0, outer.hi),
                (f"{outer.name}, {extent}", outer.lo, extent - 1),
                (f"{outer.name}, {outer.name} + 2", outer.lo, outer.hi + 1),
                (f"{outer.name}, -1, -1", 0, outer.hi),
            )
        )
        return (f"range({bounds})", [(lo, hi)]) if lo <= hi else None

    def run_time(self, extent):
        value, start = self.integer(0), f"{self.integer(0)} & 3"
        bounds, lo, hi = self.random.choice(
            (
                (f"{value} & 7", 0, 6),
                (f"max(-1, min({value}, {extent}))", 0, extent - 1),
                (f"{start}, ({value} & 3) + 2", 0, 4),
                (f"0, {extent}, ({value} & 1) + 1", 0, extent - 1),
                (f"{start}, {value} & 3, 1 - 2 * ({self.integer(0)} & 1)", 0, 3),
            )
        )
        return f"range({bounds})", [(lo, hi)]

    def grid(self, extent):
        inner = self.random.randint(1, 4)
        return f"allo.grid({extent}, {inner})", [(0, extent - 1), (0, inner - 1)]

    def meta_for(self):
        """Its variable is a constant, so the front end folds what a loop leaves to the targets."""
        counter = Counter(self.fresh("m"), 0, self.random.randint(0, 2))
        with self.scope():
            self.iterations, self.loops = self.iterations * (counter.hi + 1), 0
            self.counters.append(counter)
            return [f"with allo.meta_for({counter.hi + 1}) as {counter.name}:", *self.block()]

    def while_loop(self):
        limit, name = self.random.randint(1, 6), self.fresh("w")
        if self.iterations * limit > _MOST_ITERATIONS:
            return None
        test = f"{name} < {limit}" + f" and {self.condition(1)}" * self.chance(0.6)
        self.variables.append(Variable(name, unsigned(8), writable=False))
        with self.scope():
            self.iterations, self.loops = self.iterations * limit, self.loops + 1
            self.counters.append(Counter(name, 1, limit))
            return [f"{name}: uint8 = 0", f"while {test}:", f"    {name} += 1", *self.block()]


def indented(lines):
    return [f"    {line}" for line in lines]


def helper(random, caller):
    """A function that `caller` can pass its arrays, or parts of them."""
    function = Function(random, caller.types, list(caller.helpers), random.randint(1, 3))
    function.iterations = _MOST_ITERATIONS // 8
    result = random.choice(caller.types) if random.random() < 0.65 else None
    function.parameter(random.choice(caller.types))
    for _ in range(random.randint(result is None, 2)):
        array = caller.pick(lambda v: v.shape)
        shape = array.shape if random.random() < 0.4 else (random.randint(1, max(array.shape)),)
        function.parameter(array.type, shape, array.writable)
    name = f"helper{len(caller.helpers)}"
    caller.helpers.append(Helper(name, tuple(function.variables), result))
    return function.text(name, [result] if result else [])


def kernel_source(random):
    types = palette(random)
    top = Function(random, types, [], random.randint(3, 7))
    for position in range(random.randint(2, 3)):
        top.parameter(types[position], top.shape(), writable=position == 1 or top.chance(0.6))
    for _ in range(random.randint(0, 2)):
        top.parameter(random.choice(types))
    helpers = [helper(random, top) for _ in range(random.choice((0, 0, 0, 1, 1, 2)))]
    opening = [line for _ in range(random.randint(0, 2)) for line in top.declaration()]
    results = [variable for variable in top.variables if variable.writable and not variable.is_input]
    return "\n\n".join([*helpers, top.text("kernel", results, opening)]) + "\n"
