"""Random kernels that talk through FIFOs, in a row whose ends may be top-level streams.

Each kernel works in rounds. In one it gets a round's items from each of its inputs, and then puts a round's.
"""

from dataclasses import dataclass, replace

from tests.fuzz.expressions import Counter, Variable
from tests.fuzz.kernels import Function, annotated, indented, palette
from tests.fuzz.values import ITEMS, Type, unsigned


@dataclass(frozen=True)
class Link:
    """One end of a FIFO."""

    name: str
    type: Type
    #: The items of a round. 0 stands for a length from 0 to 3, and then that many.
    count: int
    is_output: bool = False


class Stage(Function):
    """Writes one kernel: transfers of several forms, with random statements between them."""

    def __init__(self, random, types, shared):
        super().__init__(random, types, [], 0)
        self.total = Variable("total", random.choice(types))
        self.variables, self.iterations = [*shared, self.total], ITEMS

    def jump(self):
        """None may skip a transfer, whose loops are not among `self.loops`."""
        if not self.loops:
            return None
        return [f"if {self.condition(1)}:", f"    {self.random.choice(('break', 'continue'))}"]

    def work(self):
        self.statements_left, lines = self.random.choice((0, 0, 0, 0, 1, 1, 2)), []
        while self.statements_left > 0:
            lines += self.statement()
        return lines

    def transfer(self, link):
        if link.is_output:
            value = self.random.choice(("total", "total + {}", "total - {}", "{}"))
            return [f"{link.name}.put({value.format(self.of_kind(self.total.type.kind, 1))})"]
        if self.chance(0.3):
            return [f"total = {self.random.choice(('total * 3 +', 'total -'))} {link.name}.get()"]
        item = Variable(self.fresh("v"), link.type, is_input=True)
        self.variables += [item] * 2
        kept = self.element(self.target()) if self.chance(0.3) else "total"
        return [
            f"{annotated(item)} = {link.name}.get()",
            f"{kept} {'=' if self.chance(0.2) else '+='} {item.name}",
        ]

    def once(self, links, may_branch=True):
        """Moves one item of each link."""
        with self.scope():
            if not (may_branch and self.chance(0.12)):
                return [line for link in links for line in (*self.transfer(link), *self.work())]
            condition = self.condition(1)
            first, second = (indented(self.once(links, False)) for _ in range(2))
            return [f"if {condition}:", *first, "else:", *second]

    def repeated(self, bound, most, links, guard=""):
        with self.scope():
            self.counters.append(Counter(name := self.fresh("k"), 0, most - 1))
            body = [f"if {guard.format(name)}:", *indented(self.once(links))] if guard else self.once(links)
        return [f"for {name} in range({bound}):", *indented(body)]

    def packet(self, link):
        length = self.fresh("n")
        if link.is_output:
            lines = [f"{length}: uint8 = {self.integer(1)} & 3", f"{link.name}.put({length})"]
        else:
            lines = [f"{length}: uint8 = {link.name}.get()"]
        if self.chance(0.5):
            return [*lines, *self.repeated(length, 3, [link])]
        if self.chance(0.5):
            return [*lines, *self.repeated(3, 3, [link], f"{{}} < {length}")]
        return [*lines, f"while {length} > 0:", *indented([f"{length} -= 1", *self.once([link])])]

    def together(self, links):
        """Moves a round's items of links that have as many."""
        count, draw = links[0].count, self.random.random()
        if not count:
            return [line for link in links for line in self.packet(link)]
        if count == 1 and draw < 0.85:
            return self.once(links)
        if draw < 0.2:
            return [*self.once(links), *self.together([replace(link, count=count - 1) for link in links])]
        if draw < 0.35 or draw > 0.95:
            return self.repeated(count + 1, count + 1, links, f"{{}} != {self.random.randint(0, count)}")
        return self.repeated(count, count, links)

    def round(self, links):
        groups = [links[:1]]
        for link in links[1:]:
            if link.count == groups[-1][0].count and self.chance(0.8):
                groups[-1].append(link)
            else:
                groups.append([link])
        return [*self.work(), *(line for group in groups for line in self.together(group))]

    def body(self, links, rounds, output):
        """With no `rounds` it never ends."""
        lines = [f"{annotated(self.total)}{' @ Stateful' * self.chance(0.15)} = 1"]
        lines += [line for _ in range(self.random.randint(0, 2)) for line in self.declaration()]
        if not rounds:
            return [*lines, "while True:", *indented(self.round(links))]
        self.counters.append(Counter("r", 0, rounds - 1))
        self.variables.append(output)
        body = [*self.round(links), f"{output.name}[r] += total"]
        return [*lines, f"for r in range({rounds}):", *indented(body)]


class Row:
    """Writes the region. A row cannot deadlock, and `bypass` keeps that so only while it has no schedule."""

    def __init__(self, random, has_ports, is_endless, bypass):
        self.random, self.types, self.bypass = random, palette(random), bypass
        self.params, self.streams, self.kernels, self.shared = [], [], [], []
        self.source = self.link("source", (1, 1, 2, 3, 4)) if has_ports else None
        self.rounds = 0 if is_endless else ITEMS // self.source.count if has_ports else random.randint(1, 8)
        if not is_endless:
            shapes = ((random.randint(2, 8),), random.choice(((), (3, 4))))
            self.shared = [
                Variable(f"X{n}", self.types[n], shape, False, True) for n, shape in enumerate(shapes)
            ]
        self.params += map(annotated, self.shared)

    def link(self, name, counts=(1, 1, 1, 1, 2, 3, 4, 0)):
        count = self.random.choice(counts)
        return Link(name, self.random.choice(self.types) if count else unsigned(8), count)

    def declared(self, link, fifos=1):
        """Behind a bypass each FIFO has to hold a round."""
        depth = max(self.random.choice((1, 2, 2, 2, 3, 5)), (link.count or 4) * self.bypass)
        self.streams.append(f"{link.name}: Stream[{link.type}, {depth}]{f'[{fifos}]' * (fifos > 1)}")
        return link

    def kernel(self, inputs, outputs, instances=1):
        stage, number = Stage(self.random, self.types, self.shared), len(self.kernels)
        output, lines = Variable(f"Y{number}", stage.total.type, (self.rounds,)), []
        if instances > 1:
            stage.counters.append(Counter("pid", 0, instances - 1))
            lines.append("pid = df.get_pid()")
        if self.rounds:
            self.params.append(annotated(replace(output, shape=(instances,) * len(lines) + output.shape)))
        if self.rounds and instances > 1:
            lines.append(f"own = {output.name}[pid]")
            output = replace(output, name="own")
        links = [*inputs, *(replace(link, is_output=True) for link in outputs)]
        self.kernels.append((instances, lines + stage.body(links, self.rounds, output)))

    def text(self):
        count = self.random.choice((1, 2, 2, 3)[not self.source :])
        inputs = [self.source] if self.source else []
        around = [self.declared(self.link("around"))] if self.bypass and count > 1 else []
        for number in range(count - 1):
            instances = self.random.choice((1, 1, 1, 1, 2, 3))
            link = self.declared(self.link(f"s{number}"), instances + 1 if instances > 1 else 1)
            ends = [replace(link, name=f"{link.name}[{at}]") for at in (0, "pid", "pid + 1", instances)]
            self.kernel(inputs, [ends[0] if instances > 1 else link, *around * (number == 0)])
            if instances > 1:
                self.kernel([ends[1]], [ends[2]], instances)
            inputs = [ends[3] if instances > 1 else link]
        sinks = [self.link("sink")] if self.source else []
        self.kernel(self.random.sample(inputs + around, len(inputs + around)), sinks)
        ports = [f"{link.name}: Stream[{link.type}]" for link in (self.source, *sinks) if link]
        header = f"def kernel({', '.join(ports + self.params)}):"
        if count == 1:
            return "\n".join([header, *indented(self.kernels[0][1]), ""])
        lines = list(self.streams)
        for number, (instances, body) in enumerate(self.kernels):
            lines += [f"@df.kernel(mapping=[{instances}])", f"def stage{number}():", *indented(body)]
        return "\n".join(["@df.region()", header, *indented(lines), ""])


def region(random, has_ports=False, is_endless=False, bypass=False):
    return Row(random, has_ports, is_endless, bypass).text(), []
