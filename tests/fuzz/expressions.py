"""Random expressions as source text. None can fault: divisors are never zero, subscripts never outside."""

from dataclasses import dataclass

from tests.fuzz.values import FORMATS, OVERFLOWS, ROUNDINGS, Exact, Format, Type, signed, unsigned

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_LITERALS = (0, 1, 2, 3, -1, 4, 5, 7, -2, -3, 8, 10, 15, 16, 31, 100, 127, -128, 255, 256, 65535)
_LARGE_LITERALS = (2**31 - 1, -(2**31), 2**31, 2**32 - 1, 2**63 - 1, -(2**63), 2**64 - 1, 2**70 + 5)
_DIVISORS = (2, 3, 4, 1, 5, 7, 8, 10, 16, -1, -2, -3, -4, 255, 1000)
#: These are exact in any format, so they mean the same beside a fixed-point value of any width.
_SHORT_REALS = (0.5, 1.0, -1.5, 0.25, 3.0, 0.0, -0.125, 2.75, 100.0)
_REALS = (*_SHORT_REALS, 0.1, -0.3, 3.14159, 1e-7, 65504.0, 1e10, -0.0)


@dataclass(frozen=True)
class Variable:
    name: str
    type: Type
    shape: tuple = ()
    writable: bool = True
    #: Its value comes from the caller, so the compiler cannot take it for a constant.
    is_input: bool = False


@dataclass(frozen=True)
class Counter:
    """A loop variable, and limits on its values."""

    name: str
    lo: int
    hi: int


@dataclass(frozen=True)
class Helper:
    name: str
    params: tuple
    result: Type | None


def integer_type(random):
    bits = random.choice(
        (8, 32, 16, 8, 32, 64, 1, 2, 3, 4, 5, 7, 9, 12, 17, 24, 31, 33, 48, 63, 65, 100, 128)
    )
    return random.choice((signed, unsigned))(bits)


def fixed_type(random):
    bits = random.choice((8, 16, 12, 4, 5, 1, 2, 18, 24, 32, 33, 64, 70))
    fracs = random.choice((bits // 2, 0, 1, bits - 1, bits, bits + 2, -2, bits // 3))
    modes = random.choice((None, *ROUNDINGS)), random.choice(("wrap", *OVERFLOWS))
    return Exact("fixed", random.random() < 0.7, bits, fracs, *modes)


class Expressions:
    """Writes expressions over the names in scope. A kind is "int", "fixed" or a float format."""

    def __init__(self, random, types):
        self.random, self.types = random, types
        self.variables, self.counters, self.helpers = [], [], []
        #: Unannotated names, which are never assigned again, with their kinds.
        self.temporaries = []

    def chance(self, probability):
        return self.random.random() < probability

    def one_of(self, weighted, *args):
        """Calls the first of the functions, in a weighted random order, that has something to give."""
        weighted = dict(weighted)
        while True:
            (function,) = self.random.choices(list(weighted), list(weighted.values()))
            if (text := function(*args)) is not None:
                return text
            del weighted[function]

    def type_of(self, kind):
        if isinstance(kind, Format):
            return kind
        listed = [type for type in self.types if type.kind == kind]
        return self.random.choice(listed or [signed(32)])

    def any_kind(self):
        return self.random.choice(self.types).kind

    def of_kind(self, kind, depth):
        if depth <= 0:
            return self.one_of({self.read: 10, self.temporary: 3, self.leaf: 4}, kind)
        shared = {self.shallower: 4, self.choice: 2, self.extreme: 2, self.sign: 1.5, self.cast: 2}
        shared |= {self.call: 4, self.reinterpreted: 0.5}
        if kind == "int":
            own = {self.sum: 12, self.bitwise: 4, self.shift: 3, self.division: 3, self.bits: 3}
            own |= {self.flag: 2, self.logic: 0.7, self.power: 0.3}
        elif kind == "fixed":
            own = {self.sum: 12, self.shift: 1.5, self.fixed_division: 1.5}
        else:
            own = {self.sum: 12, self.float_division: 1}
        return self.one_of(shared | own, kind, depth - 1)

    def integer(self, depth):
        return self.of_kind("int", depth)

    def value_for(self, type, depth):
        if self.chance(0.06):
            return self.constant(type)
        return self.of_kind(type.kind if self.chance(0.7) else self.any_kind(), depth)

    def literal(self):
        value = self.random.choice(_LARGE_LITERALS if self.chance(0.06) else _LITERALS)
        return f"({value})" if value < 0 else str(value)

    def constant(self, type):
        return self.literal() if type.kind == "int" else repr(self.random.choice(_REALS))

    def shallower(self, kind, depth):
        return self.of_kind(kind, 0)

    def leaf(self, kind):
        if kind != "int":
            return f"allo.cast({self.integer(0)}, {self.type_of(kind)})"
        return (
            self.random.choice(self.counters).name if self.counters and self.chance(0.6) else self.literal()
        )

    def temporary(self, kind):
        names = [name for name, its in self.temporaries if its == kind]
        return self.random.choice(names) if names else None

    def pick(self, accept):
        fitting = [variable for variable in self.variables if accept(variable)]
        return self.random.choice(fitting) if fitting else None

    def read(self, kind):
        variable = self.pick(lambda v: v.type.kind == kind)
        return variable and self.element(variable)

    def input(self, *kinds):
        variable = self.pick(lambda v: v.is_input and v.type.kind in kinds)
        return variable and self.element(variable)

    def element(self, variable):
        subscripts = ", ".join(map(self.subscript, variable.shape))
        return f"{variable.name}[{subscripts}]" if subscripts else variable.name

    def subscript(self, extent):
        forms = {self.affine_subscript: 10, self.constant_subscript: 2.5, self.wrapped_subscript: 1.5}
        return self.one_of(forms | {self.indirect_subscript: 1}, extent)

    def constant_subscript(self, extent):
        return str(self.random.randrange(-1, extent))

    def affine_subscript(self, extent):
        if not self.counters:
            return None
        chosen = self.random.sample(self.counters, 2 if len(self.counters) > 1 and self.chance(0.25) else 1)
        terms = [(self.random.choice((1, 1, 1, 1, -1, 2)), counter) for counter in chosen]
        lo = sum(min(scale * c.lo, scale * c.hi) for scale, c in terms)
        hi = sum(max(scale * c.lo, scale * c.hi) for scale, c in terms)
        text = " + ".join(c.name if scale == 1 else f"{scale} * {c.name}" for scale, c in terms)
        if hi - lo >= extent:
            return f"({text}) % {extent}" if self.chance(0.4) else None
        offset = self.random.randint(-lo, extent - 1 - hi)
        return f"{text} + {offset}" if offset else text

    def wrapped_subscript(self, extent):
        if not self.counters:
            return None
        shifted = f"({self.random.choice(self.counters).name} - {self.random.randint(0, 4)})"
        return f"{shifted}{self.random.choice(('', ' // 2', ' // -2', ' * 3'))} % {extent}"

    def indirect_subscript(self, extent):
        value = (self.chance(0.85) and self.read("int")) or self.integer(1)
        if extent & extent - 1 == 0:
            return f"{value} & {extent - 1}"
        return f"{value} % {extent}" if self.chance(0.4) else f"min(max({value}, 0), {extent - 1})"

    def typed(self, kind, depth):
        """An operand whose width is declared, and its type."""
        variable = self.pick(lambda v: v.type.kind == kind)
        if variable and self.chance(0.75):
            return self.element(variable), variable.type
        type = self.type_of(kind)
        return f"allo.cast({self.value_for(type, depth)}, {type})", type

    def operands(self, kind, depth):
        """Two operands that meet in `kind`."""
        pair = [self.of_kind(kind, depth)]
        if kind == "int" or self.chance(0.6):
            pair.append(self.of_kind(kind, depth))
        elif self.chance(0.5):
            pair.append(f"({self.random.choice(_SHORT_REALS if kind == 'fixed' else _REALS)})")
        else:
            lesser = [
                t.kind for t in self.types if kind != "fixed" and (t not in FORMATS or t.bits < kind.bits)
            ]
            pair.append(self.of_kind(self.random.choice(["int", *lesser]), depth))
        self.random.shuffle(pair)
        return pair

    def sum(self, kind, depth):
        left, right = self.operands(kind, depth)
        return f"({left} {self.random.choice('++--*')} {right})"

    def extreme(self, kind, depth):
        return f"{self.random.choice(('min', 'max'))}({', '.join(self.operands(kind, depth))})"

    def choice(self, kind, depth):
        return f"({self.of_kind(kind, depth)} if {self.condition(depth)} else {self.of_kind(kind, depth)})"

    def sign(self, kind, depth):
        return self.random.choice(("(-{})", "abs({})")).format(self.of_kind(kind, depth))

    def cast(self, kind, depth):
        type, modes = self.type_of(kind), ""
        value = self.of_kind(self.any_kind(), depth)
        if not isinstance(type, Format):
            modes += f', round="{self.random.choice(ROUNDINGS)}"' * self.chance(0.4)
            modes += f', overflow="{self.random.choice(OVERFLOWS)}"' * self.chance(0.4)
        return f"int({value})" if type == signed(32) and not modes else f"allo.cast({value}, {type}{modes})"

    def reinterpreted(self, kind, depth):
        if kind != "int":
            type = self.type_of(kind)
            return f"allo.cast({self.integer(depth)}, {unsigned(type.bits)}).bitcast({type})"
        value, type = self.typed(self.any_kind(), 0)
        if isinstance(type, Format):
            # Targets may differ in the payload of a NaN.
            return f"({value}.bitcast() if {value} == {value} else 1)"
        return f"{value}.bitcast({self.random.choice((signed, unsigned))(type.bits)})"

    def call(self, kind, depth):
        helpers = [helper for helper in self.helpers if helper.result and helper.result.kind == kind]
        return self.call_of(self.random.choice(helpers), depth) if helpers else None

    def call_of(self, helper, depth):
        args = [
            self.view(p.type, p.shape, p.writable) if p.shape else self.value_for(p.type, depth)
            for p in helper.params
        ]
        return None if None in args else f"{helper.name}({', '.join(args)})"

    def view(self, type, shape, writable):
        """A whole array, or a row, a column or a slice of one. With no `type`, any will do."""
        array = self.pick(
            lambda v: (
                type in (None, v.type)
                and v.writable >= writable
                and (v.shape == shape or (len(shape) == 1 and max(v.shape, default=0) >= shape[0]))
            )
        )
        if array is None or array.shape == shape:
            return array and array.name
        (length,) = shape
        axis = self.random.choice([n for n, extent in enumerate(array.shape) if extent >= length])
        step = 2 if 2 * length - 1 <= array.shape[axis] and self.chance(0.4) else 1
        reach = step * (length - 1) + 1
        start = self.random.randint(0, array.shape[axis] - reach)
        parts = [self.subscript(extent) for extent in array.shape]
        parts[axis] = f"{start}:{start + reach}" + ":2" * (step == 2)
        return f"{array.name}[{', '.join(parts)}]"

    def bitwise(self, kind, depth):
        if self.chance(0.2):
            return f"(~{self.typed(kind, depth)[0]})"
        return f"({self.integer(depth)} {self.random.choice('&|^')} {self.integer(depth)})"

    def shift(self, kind, depth):
        direction = self.random.choice(("<<", ">>"))
        if self.chance(0.6):
            value = self.integer(depth) if kind == "int" else self.typed(kind, depth)[0]
            return f"({value} {direction} {self.random.choice((1, 2, 3, 0, 7, 8, 31, 32, 33, 64))})"
        count = self.input("int")
        if count is None:
            return None
        count = self.random.choice(("({} & 7)", "({} & 127)", "{}")).format(count)
        return f"({self.typed(kind, depth)[0]} {direction} {count})"

    def division(self, kind, depth):
        operator, dividend = self.random.choice(("//", "%", "/")), self.integer(depth)
        divisor, guard = f"({self.random.choice(_DIVISORS)})", ""
        narrow = self.pick(lambda v: v.type.kind == "int" and v.type.bits <= 33)
        if narrow and self.chance(0.25):
            divisor = self.element(narrow)
            if self.chance(0.5):
                guard = f" if {divisor} else {self.literal()}"
            else:
                divisor = self.random.choice(("({} | 1)", "({} or 3)")).format(divisor)
        # The cast keeps a truncated quotient from being refused where it meets a real number.
        quotient = f"{dividend} {operator} {divisor}"
        return (
            f"(allo.cast({quotient}, {self.type_of(kind)}){guard})"
            if operator == "/"
            else f"({quotient}{guard})"
        )

    def fixed_division(self, kind, depth):
        dividend, divisor = self.input("fixed"), self.input("fixed", "int")
        if dividend is None:
            return None
        operator = self.random.choice("//%")
        if self.chance(0.6):
            return f"({dividend} {operator} ({self.random.choice(_DIVISORS)}))"
        return f"({dividend} {operator} {divisor} if {divisor} != 0 else {dividend})"

    def float_division(self, kind, depth):
        if self.chance(0.3):
            return f"allo.sqrt({self.of_kind(kind, depth)})"
        return f"({' / '.join(self.operands(kind, depth))})"

    def power(self, kind, depth):
        return f"({self.integer(0)} ** {self.random.randint(0, 3)})"

    def field(self, type):
        """A subscript that selects bits."""
        width = self.random.randint(1, type.bits)
        position = self.input("int")
        if position and self.chance(0.3):
            start = f"{position} & {self.random.choice((3, 7, 63))}"
            return self.random.choice((position, start, f"{start}:({start}) + {width}"))
        start = self.random.randint(0, type.bits - width)
        return self.random.choice((f"{start}:{start + width}", f"{start}:{start + width}", str(start), "-1"))

    def bits(self, kind, depth):
        value, type = self.typed("fixed" if self.any_kind() == "fixed" else "int", depth)
        if type.kind == "int" and self.chance(0.15):
            return f"{value}.reverse()"
        return f"{value}[{self.field(type)}]"

    def flag(self, kind, depth):
        return self.condition(depth + 1)

    def logic(self, kind, depth):
        return f"({self.integer(depth)} {self.random.choice(('and', 'or'))} {self.integer(depth)})"

    def condition(self, depth):
        """An integer that is often zero and often not."""
        draw, compare = self.random.random(), self.random.choice(COMPARISONS)
        if depth > 0 and draw < 0.2:
            joint = self.random.choice(("and", "or"))
            return f"({self.condition(depth - 1)} {joint} {self.condition(depth - 1)})"
        if draw < 0.26:
            return f"(not {self.of_kind(self.any_kind(), depth - 1)})"
        if draw < 0.38:
            return f"({self.integer(depth - 1)} & {self.random.choice((1, 2, 3))})"
        if draw < 0.42:
            return f"({self.integer(0)} {compare} {self.integer(0)} <= {self.integer(0)})"
        if draw < 0.45:
            return f"({self.integer(0)} in (0, 1, {self.literal()}))"
        if draw < 0.48:
            return f"({self.of_kind(self.any_kind(), 0)} {compare} {self.random.choice(_REALS)})"
        if draw < 0.65 and self.counters:
            counter = self.random.choice(self.counters)
            others = [str(self.random.randint(counter.lo, counter.hi)), *(c.name for c in self.counters)]
            return f"({counter.name} {compare} {self.random.choice(others)})"
        return f"({f' {compare} '.join(self.operands(self.any_kind(), depth - 1))})"
