"""Random kernels of the shapes that schedules are written for, each with steps that may suit it."""

from tests.fuzz.expressions import Counter, Variable, integer_type
from tests.fuzz.kernels import Function, indented, kernel_source
from tests.fuzz.values import FORMATS, Exact, signed, unsigned


def element_type(random):
    """Mostly C's own types, which compile fastest. No float sum may be reordered: none is a `reduction`."""
    draw = random.random()
    if draw < 0.9:
        return random.choice((signed(32), signed(32), signed(16), signed(8), unsigned(8), unsigned(32)))
    if draw < 0.97:
        return integer_type(random) if draw < 0.94 else Exact("fixed", True, 12, 4, overflow="saturate")
    return FORMATS[0]


class Nest(Function):
    """Plain arithmetic under affine loops, with a few statements that analysis cannot see through."""

    def subscript(self, extent):
        forms = {self.affine_subscript: 30, self.wrapped_subscript: 0.7}
        return self.one_of(forms | {self.constant_subscript: 1, self.indirect_subscript: 0.3}, extent)

    def of_kind(self, kind, depth):
        if depth <= 0:
            return self.one_of({self.read: 10, self.leaf: 1}, kind)
        return self.one_of({self.sum: 10, self.extreme: 1, self.choice: 0.5}, kind, depth - 1)

    def depth(self):
        return self.random.choice((1, 1, 2))

    def statement(self):
        self.statements_left -= 1
        return self.one_of({self.store: 5, self.update: 5, self.branch: 0.7, self.jump: 0.1})

    def nest(self, depth):
        if not depth:
            self.statements_left = self.random.choice((1, 1, 2))
            return self.block()
        forms = {self.plain: 10, self.stepped: 1, self.triangular: 3, self.run_time: 0.4}
        header, ((lo, hi),) = self.one_of(forms, self.random.choice((4, 3, 5, 2, 4, 6, 1)))
        name, imperfect = self.fresh("i"), depth > 1 and self.chance(0.35)
        with self.scope():
            self.counters.append(Counter(name, lo, hi))
            self.loops += 1
            before = after = []
            if imperfect and self.chance(0.5):
                total = Variable(self.fresh("v"), self.random.choice(self.types))
                before = [f"{total.name}: {total.type} = {self.of_kind(total.type.kind, 0)}"]
                after = [f"{self.element(self.target())} = {total.name}"]
                self.variables += [total] * 3
            elif imperfect:
                before, after = (self.store() if self.chance(0.6) else [] for _ in range(2))
            body = [*indented(before), *self.nest(depth - 1), *indented(after)]
        return indented([f"for {name} in {header}:", *body])

    def plain(self, extent):
        return f"range({extent})", [(0, extent - 1)]


def nests(random):
    """Perfect, imperfect and triangular nests that update arrays in place."""
    function = Nest(random, [element_type(random) for _ in range(2)], [], 0)
    for position in range(3):
        shape = tuple(random.randint(6, 8) for _ in range(random.choice((1, 2, 2))))
        function.parameter(function.types[position % 2], shape, position == 0 or function.chance(0.4))
    depths = random.choice(((2,), (3,), (2,), (3,), (2, 2), (1, 2)))
    lines = [line.removeprefix("    ") for depth in depths for line in function.nest(depth)]
    function.statements_left = 0
    return function.text("kernel", [], lines) + "\n", []


def _stage(random, number, source, shape, target):
    """Lines that compute `target` from `source`, and the shape of `target`."""
    counters = [f"{letter}{number}" for letter in "yx"[-len(shape) :]]
    form = random.choice(("map", "map", "stencil", "window", "padded", "mirror"))
    reach = [random.randint(0, min(2, n - 1)) if form in ("stencil", "window") else 0 for n in shape]
    stride, padding = random.choice((1, 1, 1, 2)) if any(reach) else 1, random.choice((0, 7))
    result = tuple((n - r - 1) // stride + 1 for n, r in zip(shape, reach, strict=True))
    place = f"{target}[{', '.join(counters)}]"
    loops = [f"for {name} in range({extent}):" for name, extent in zip(counters, result, strict=True)]
    if random.random() < 0.1:
        loops.reverse()

    def tap(offsets):
        index = (f"{stride} * {name} + {offset}" for name, offset in zip(counters, offsets, strict=True))
        return f"{source}[{', '.join(index)}]"

    def padded(offset):
        at = f"{counters[-1]} + {offset}"
        inside = f"{source}[{', '.join([*counters[:-1], at])}]"
        return f"({inside} if 0 <= {at} < {shape[-1]} else {padding})"

    if form == "window":
        taps = [f"r{name}" for name in counters]
        loops += [f"for {name} in range({r + 1}):" for name, r in zip(taps, reach, strict=True)]
        body = [f"{place} += {tap(taps)} * ({' + '.join(taps)} + 1)"]
    elif form == "padded":
        body = [f"{place} = {padded(-1)} - 2 * {padded(0)} + 3 * {padded(1)}"]
    elif form == "mirror":
        body = [f"{place} = {source}[{', '.join([*counters[:-1], f'{shape[-1] - 1} - {counters[-1]}'])}] + 1"]
    else:
        terms = [f"{n + 2} * {tap([random.randint(0, r) for r in reach])}" for n in range(1 + 2 * any(reach))]
        body = [f"{place} = {' - '.join(terms)} + {counters[0]}"]
    if random.random() < 0.15:
        body = [
            f"if {random.choice((f'{counters[0]} > 0', f'{tap([0] * len(shape))} > 2'))}:",
            *indented(body),
        ]
    corner = f"{target}[{', '.join(str(random.randrange(extent)) for extent in result)}]"
    for depth, header in reversed(list(enumerate(loops))):
        if random.random() < 0.1:
            written = place if depth >= len(counters) - 1 and random.random() < 0.7 else corner
            body.insert(random.choice((0, len(body))), f"{written} {random.choice(('=', '+='))} 5")
        body = [header, *indented(body)]
    body[0] = body[0].replace("):", f', name="stage{number}"):')
    return body, result, counters


def _sized(type, shape):
    return f"{type}[{', '.join(map(str, shape))}]"


def stages(random):
    """Producers and consumers, as nests or as calls: maps, stencils, windowed sums and mirrors."""
    type, count = element_type(random), random.choice((1, 2, 2, 3))
    first = shape = random.choice(((random.randint(4, 12),), (random.randint(3, 6), random.randint(3, 7))))
    helpers, lines, steps, source, previous = [], [], [], "A", None
    for number in range(count):
        target = "B" if number == count - 1 else f"T{number}"
        body, result, counters = _stage(random, number, source, shape, target)
        home = f"part{number}" if random.random() < 0.25 else "kernel"
        if home != "kernel":
            params = f"{source}: {_sized(type, shape)}, {target}: {_sized(type, result)}"
            helpers += [f"def {home}({params}):", *indented(body), ""]
            body = [f"{home}({source}, {target})"]
        lines += [f"{target}: {_sized(type, result)}"] * (target != "B") + body
        here = f"{home}:{random.choice(counters)}"
        options = [[f's.reuse_at("{home}:{source}", "{home}:{name}")' for name in counters]]
        options += [[f's.buffer_at("{home}:{source}", "{here}")', f's.double_buffer("{home}:{source}_buf")']]
        if previous:
            stage = f"stage{number}" if home == "kernel" else home
            options += 2 * [[f's.to("kernel:{source}", "{stage}", depth={random.choice((-1, 1, 2, 4))})']]
            options += [[f's.compute_at("{previous}", "{here}")'], ['s.dataflow("kernel")']]
            options += [
                [f's.compute_at("{previous}", "{here}")', f's.allocate_at("kernel:{source}", "{here}")']
            ]
        steps += random.choice(options)
        source, shape, previous = target, result, here
    header = f"def kernel(A: {_sized(type, first)}, B: {_sized(type, shape)}):"
    return "\n".join([*helpers, header, *indented(lines), ""]), steps


def _fold(random, total, a, b):
    folds = (
        "{0} + {1} * {2}",
        "min({0}, {1} + {2})",
        "{0} * 3 + {1} - {2}",
        "{0} + ({1} if {1} > {2} else k)",
    )
    return f"{total} = {random.choice(folds).format(total, a, b)}"


def relayed(random):
    """A product of two matrices, or nearly one, and the steps that make it a systolic array."""
    type, (M, N), K = element_type(random), (random.randint(1, 3) for _ in range(2)), random.randint(1, 5)
    a = random.choice((*["A[i, k]"] * 4, f"A[i, {K - 1} - k]", "A[i, k // 2]", "A[0, k]", "A[i, 0]"))
    b = random.choice((*["B[k, j]"] * 6, "B[k, j] * B[0, j]", f"B[k, (i + j) % {N}]"))
    loop = f"for k in range({random.choice((K, K, K, K, f'min(i + 1, {K})'))}):"
    body = [loop, "    " + _fold(random, "C[i, j]", a, b)]
    if random.random() < 0.4:
        body = [f"total: {type} = i", loop, "    " + _fold(random, "total", a, b), "C[i, j] = total"]
    header = f"def kernel(A: {type}[{M}, {K}], B: {type}[{K}, {N}], C: {type}[{M}, {N}]):"
    lines = [f'for i, j in allo.grid({M}, {N}, name="PE"):', *indented(body)]
    steps = ['s.buffer_at("kernel:A", "kernel:j")', 's.buffer_at("kernel:B", "kernel:j")']
    steps += ['s.unfold("kernel:PE", [0, 1])', 's.partition("kernel:C")']
    for name, axis in (("A", 1), ("B", 0)):
        steps.append(
            f's.relay("kernel:{name}_buf", [0, 1], axis={axis}, depth={random.choice((1, 2, 2, -1))})'
        )
    return "\n".join([header, *indented(lines), ""]), steps


def reduction(random):
    """Rows folded into one value each, in several spellings."""
    type, M, K = element_type(random), random.randint(1, 4), random.randint(1, 9)
    total = random.choice(("C[i]", "total", "C[0]"))
    folds = ("{0} += {1}", "{0} = {1} + {0}", "{0} -= {1}", "{0} = max({0}, {1})", "{0} = min({1}, {0})")
    term = random.choice(("A[i, k] * B[k]", "A[i, k]", "(A[i, k] + k)"))
    body = [random.choice((*folds, "{0} *= {1}", "{0} = {1} - {0}")).format(total, term)]
    if random.random() < 0.25:
        body = [f"if {random.choice(('B[k] > 0', 'k != i'))}:", *indented(body)]
    bounds = random.choice((K, K, f"1, {K}", f"i, {K}", f"min(i + 1, {K})", f"{K - 1}, -1, -2"))
    body = [f"for k in range({bounds}):", *indented(body)]
    if total == "total":
        body = [f"total: {type} = {random.choice(('0', 'B[0]'))}", *body, "C[i] = total"]
    elif random.random() < 0.5:
        body = [f"{total} = 1", *body]
    header = f"def kernel(A: {type}[{M}, {K}], B: {element_type(random)}[{K}], C: {type}[{M}]):"
    steps = [f's.rfactor("kernel:k", {random.randint(1, 5)})', 's.reorder("kernel:k", "kernel:i")']
    return "\n".join([header, *indented([f"for i in range({M}):", *indented(body)]), ""]), random.sample(
        steps, 2
    )


def float_sums(random):
    """Float sums of small whole numbers, which are exact in any order, so even fused ones must not change."""
    M, K = random.randint(1, 5), random.randint(2, 9)
    a, b = "float(A[i, k])", "float(B[k])"
    terms = (
        f"{a} * {b}",
        a,
        f"3.0 * {a} * {b}",
        f"{a} * float(B[0])",
        f"{a} * {b} - {b} * {b}",
        "named * 2.0",
    )

    def update(total):
        form = random.choice(("{0} += {1}", "{0} -= {1}", "{0} = {1} + {0}"))
        line = form.format(total, random.choice(terms))
        condition = random.choice((None, None, "B[k] > 0", "k != i", "A[i, 0] > 0"))
        return [f"if {condition}:", *indented([line])] if condition else [line]

    body = [f"named: float32 = {a} + {b}"]
    for total in random.sample(("rows[i]", "other[i]", "columns[k]"), random.randint(1, 3)):
        body += update(total)
    bounds = random.choice((K, K, K, f"min(i, {K})", f"min(i + 2, {K})"))
    lines = [f"{name}: float32[{size}] = 1.0" for name, size in (("rows", M), ("other", M), ("columns", K))]
    lines += [
        f"for i in allo.reduction({M}):",
        *indented([f"for k in allo.reduction({bounds}):", *indented(body)]),
    ]
    header = f"def kernel(A: int8[{M}, {K}], B: int8[{K}]) -> (float32[{M}], float32[{M}], float32[{K}]):"
    split = [f's.split("kernel:k", {random.randint(2, 4)})', 's.fuse_sum("kernel:k.inner")']
    steps = random.choice((split, split, ['s.fuse_sum("kernel:k")'], ['s.fuse_sum("kernel:i")']))
    return "\n".join([header, *indented([*lines, "return rows, other, columns"]), ""]), steps


def chained(random):
    """A row of processing elements whose links are an array in the kernel."""
    type, N, K = element_type(random), random.randint(1, 4), random.randint(1, 6)
    passed = random.choice(("item", "item + W[j]", "total"))
    step = ["item = link[j, k]", _fold(random, "total", "item", "W[j]"), f"link[j + 1, k] = {passed}"]
    lines = [
        f"link: {type}[{N + 1}, {K}]",
        f"for t in range({K}):",
        "    link[0, t] = A[t]",
        f'for j in range({N}, name="PE"):',
        f"    total: {type} = 1",
        f"    for k in range({K}):",
        *indented(indented(step)),
        "    C[j] = total",
        f"for u in range({K}):",
        f"    {random.choice('AB')}[u] = link[{N}, {random.choice(('u', 'u', 'u', f'{K - 1} - u'))}]",
    ]
    header = f"def kernel(A: {type}[{K}], W: {type}[{N}], B: {type}[{K}], C: {type}[{N}]):"
    steps = ['s.partition("kernel:C")', 's.partition("kernel:W")', 's.unfold("kernel:PE", [0])']
    steps.append(f's.to("kernel:link", [0], axis=0, depth={random.choice((1, 2, K, -1))})')
    return "\n".join([header, *indented(lines), ""]), steps


def recut(random):
    """Nests that short FIFOs join, and steps that then cut or merge those processes."""
    type, size, count = random.choice(("int8", "int32")), random.randint(3, 7), random.randint(2, 4)
    lines, steps, fresh, results = [], [], ["A"], []
    for number in range(count):
        i, body, made = f"i{number}", [], []
        for part in range(random.randint(1, 2)):
            is_local = number < count - 1 and random.random() < 0.75
            target, source = f"{'T' if is_local else 'B'}{number}{part}", random.choice(fresh)
            if source != "A":
                fresh.remove(source)
                steps.append(f's.to("kernel:{source}", "stage{number}", depth={random.choice((1, 2, -1))})')
            value = f"{source}[{i}] + {random.choice([i, *(f'{name}[{size - 1}]' for name in results)])}"
            store = f"{target}[{i}] = {value}"
            halves = [f"if {i} < 2:", f"    {store}", f"if {i} >= 2:", f"    {store} + 1"]
            body += random.choice(([store], halves))
            made.append(target)
        fresh += [name for name in made if name[0] == "T"]
        results += [name for name in made if name[0] == "B"]
        lines += [f"{name}: {type}[{size}]" for name in made if name[0] == "T"]
        lines += [f'for {i} in range({size}, name="stage{number}"):', *indented(body)]
    for _ in range(random.randint(1, 2)):
        early, late = (f'"kernel:i{number}"' for number in sorted(random.sample(range(count), 2)))
        loop = random.choice((early, late))
        cuts = (f"s.fission({loop})", f"s.fission({loop}, 1)", f"s.jam({loop}, 2)")
        steps.append(random.choice((*cuts, *[f"s.compute_at({early}, {late})"] * 2)))
    params = ", ".join(f"{name}: {type}[{size}]" for name in ("A", *results))
    return "\n".join([f"def kernel({params}):", *indented(lines), ""]), steps


def anything(random):
    return kernel_source(random), []


#: With their weights.
FAMILIES = {
    nests: 9,
    stages: 7,
    reduction: 2,
    float_sums: 1.5,
    relayed: 2,
    chained: 1,
    recut: 1.5,
    anything: 3,
}
