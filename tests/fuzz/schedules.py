"""Random sequences of primitives, as Python text. To draw another primitive, add a row to `PRIMITIVES`."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from functools import partial

import allo_like as allo
from allo_like.analysis.kernels import groups_in
from allo_like.errors import ScheduleError
from allo_like.ir.visit import buffers_in, declared_in, loops_in
from allo_like.schedule.handles import LoopHandle, bands_of, buffers_of
from tests.fuzz.harness import Case, apply, customized
from tests.fuzz.nests import FAMILIES
from tests.fuzz.regions import region


class Arguments:
    """Draws arguments that fit one loop of the current design. Each attribute is their text."""

    def __init__(self, random, function, bands, buffers, body):
        self.random, self.function, self.bands, self.buffers = random, function, bands, buffers
        self.band_name = random.choice(list(bands))
        self.members = {cursor.loop: name for name, cursor in bands[self.band_name].items()}
        self.chosen = random.choice(list(self.members))
        self.locals = set(declared_in(body))
        used = [buffer for buffer in self.buffers if buffer in buffers_in([self.chosen])]
        self.buffer = random.choice(used or self.buffers)

    def __getitem__(self, name):
        return getattr(self, name)()

    def _named(self, band, name):
        if sum(name in loops for loops in self.bands.values()) == 1:
            return f'"{self.function}:{name}"'
        return f's.get_loops("{self.function}")["{band}"]["{name}"]'

    def _listed(self, loops):
        return ", ".join(self._named(self.band_name, self.members[loop]) for loop in loops)

    def _chain(self):
        """Loops that lie one in the other, with the chosen one among them."""
        chain = [loop for loop in self.members if self.chosen in loops_in([loop])]
        while inner := [loop for loop in loops_in(chain[-1].body) if loop in self.members]:
            chain.append(inner[0])
        return chain

    def loop(self):
        return self._listed([self.chosen])

    def adjacent(self):
        chain = self._chain()
        first = self.random.randrange(len(chain) - 1) if chain[1:] else 0
        return self._listed((chain * 2)[first : first + 2])

    def shuffled(self):
        chain = self._chain()
        return self._listed(self.random.sample(chain, self.random.randint(min(2, len(chain)), len(chain))))

    def later_loop(self):
        names = list(self.bands)
        band = self.random.choice(names[names.index(self.band_name) + 1 :] or names)
        return self._named(band, self.random.choice(list(self.bands[band])))

    def band(self):
        return f'"{self.function}:{self.band_name}"'

    def stage(self):
        return f'"{self.random.choice(list(self.bands))}"'

    def name(self):
        return f'"{self.function}"'

    def array(self):
        return f'"{self.function}:{self.buffer.name}"'

    def local(self):
        """Also makes it the array that later arguments describe."""
        self.buffer = self.random.choice([buffer for buffer in self.buffers if buffer in self.locals])
        return self.array()

    def handle(self):
        return f's.get_loops("{self.function}")["{self.band_name}"]["{self.members[self.chosen]}"]'

    def scope(self):
        return repr(self.random.choice(("registers", "lutram", "bram")))

    def axis(self):
        return self.random.randrange(len(self.buffer.shape))

    def shape(self):
        return self.random.choice(((self.buffer.size,), self.buffer.shape[::-1], (1, self.buffer.size)))

    def alignments(self):
        return ", ".join(str(self.factor()) for _ in self.buffer.shape)

    def extents(self):
        return ", ".join(str(self.random.choice((None, n, n + 1, n - 1))) for n in self.buffer.shape)

    def dim(self):
        return self.random.randint(0, len(self.buffer.shape))

    def banking(self):
        """Block or cyclic. A complete partition has no factor."""
        return self.random.choice((1, 2))

    def factor(self):
        return self.random.choice((2, 3, 2, 4, 1, 5))

    def small(self):
        return self.random.choice((0, 1, 2))

    def depths(self):
        return self.random.choice(([0], [0], [1], [0, 1]))


#: Each primitive's weight, and its forms. A name in braces is a method of `Arguments`.
PRIMITIVES = {
    "split": (5, "{loop}, {factor}", "{loop}, {factor}", "{loop}, nparts={factor}"),
    "reorder": (6, "{shuffled}"),
    "tile": (1.5, "{adjacent}, {factor}, {factor}"),
    "fuse": (2, "{adjacent}"),
    "fission": (1.5, "{loop}", "{loop}", "{loop}, 1"),
    "jam": (1, "{loop}, {factor}"),
    "skew": (1, "{adjacent}", "{adjacent}, {factor}", "{adjacent}, {factor}, wrap=True"),
    "unroll": (2, "{loop}", "{loop}, {factor}"),
    "pipeline": (3, "{loop}", "{loop}, {small}", "{loop}, {factor}, share=True"),
    "parallel": (1.5, "{loop}", "{loop}, {factor}"),
    "vectorize": (1.5, "{loop}", "{loop}, {factor}"),
    "bind": (1.5, "{loop}", "{loop}, {factor}"),
    "unfold": (2, "{band}, {depths}"),
    "rfactor": (1.5, "{loop}, {factor}"),
    "fuse_sum": (0.3, "{loop}"),
    "partition": (4, "{array}, dim={dim}", *["{array}, {banking}, dim={dim}, factor={factor}"] * 2),
    "buffer_at": (4, "{array}, {loop}"),
    "reuse_at": (2, "{array}, {loop}"),
    "compute_at": (1, "{loop}, {later_loop}"),
    "to": (0.5, "{local}, {stage}, depth={factor}"),
    "dataflow": (1.2, "{name}", "{handle}"),
    "double_buffer": (1.5, "{local}", "{local}, {factor}"),
    "set_scope": (1, "{array}, {scope}"),
    "pack": (2, "{array}, {axis}, {factor}"),
    "reshape": (1.5, "{local}, {shape}"),
    "cache_read": (2, "{array}", "{array}, {scope}, {loop}", "{array}, axis={loop}, pad=7"),
    "cache_write": (2, "{array}", "{array}, {scope}, {loop}", "{array}, axis={loop}"),
    "allocate_at": (1.5, "{local}, {loop}"),
    "buffer_tile": (1, "{local}, {extents}"),
    "buffer_align": (1, "{local}, {alignments}"),
    "reused_by": (1.5, "{local}, {local}"),
    "mem_unique": (0.2, "{local}"),
    "dma_copy": (1, "{local}"),
    "inline": (0.3, "{name}"),
}


def _places(design):
    """Each function, or each kernel if it is a region, that has a loop and an array."""
    for function in design.functions.values():
        kernels = [(g.stage.label, buffers_in(g.body), g.body) for g in groups_in(design, function)]
        for name, buffers, body in kernels or [(function.name, buffers_of(function), function.body)]:
            if (arrays := [buffer for buffer in buffers if buffer.shape]) and (
                bands := bands_of(design, name)
            ):
                yield name, bands, arrays, body


def random_step(random, design):
    places = list(_places(design))
    if not places:
        return None
    arguments = Arguments(random, *random.choice(places))
    has_local = not arguments.locals.isdisjoint(arguments.buffers)
    rows = {name: row for name, row in PRIMITIVES.items() if has_local or "{local}" not in row[1]}
    (primitive,) = random.choices(list(rows), [weight for weight, *_ in rows.values()])
    return f"s.{primitive}({random.choice(rows[primitive][1:]).format_map(arguments)})"


@dataclass(frozen=True)
class Trial:
    #: With the steps that were not refused.
    case: Case
    refused: tuple


def trial(random, families=FAMILIES):
    """A kernel, and random steps among those that suit it. It has at least one step, if any is accepted."""
    (family,) = random.choices(list(families), list(families.values()))
    source, suited = family(random)
    plan = [step for step in suited if random.random() < 0.93]
    for _ in range(random.randint(0, 3) if plan else random.randint(2, 6)):
        plan.insert(random.choice((random.randint(0, len(plan)), len(plan))), None)
    schedule, steps, refused = customized(source), [], []
    while plan or (not steps and len(refused) < 8):
        design = schedule.design
        step = (plan and plan.pop(0)) or random_step(random, design)
        if step is None:
            break
        try:
            apply(schedule, step)
        except ScheduleError:
            assert schedule.design is design, f"{step} was refused, but changed the design of\n{source}"
            refused.append(step)
            continue
        except Exception:
            # The case keeps the step, so the crash comes again where it can be reported and shrunk.
            steps.append(step)
            break
        steps.append(step)
    return Trial(Case(source, tuple(steps), random.getrandbits(32)), tuple(refused))


def region_trial(random, **kind):
    if random.random() < 0.4:
        source, _ = region(random, **kind, bypass=random.random() < 0.6)
        return Trial(Case(source, seed=random.getrandbits(32)), ())
    return trial(random, {partial(region, **kind): 1})


def autoscheduled(random):
    """The steps are the script of the autoscheduler's choice."""
    (family,) = random.choices(list(FAMILIES), list(FAMILIES.values()))
    source, device = family(random)[0], random.choice(("ecp5-85f", "u280"))
    try:
        schedule = allo.autoschedule(source, device, dsp=random.choice((4, 8, 16, 40)))
    except allo.BudgetError as error:
        schedule = allo.autoschedule(source, device, dsp=math.ceil(error.smallest.dsp))
    # In a batch the kernel is not the top function.
    loops = {arg.name for step in schedule.steps for arg in step.args if isinstance(arg, LoopHandle)}
    script = re.sub(r"(?<!\[)'([\w.]+)'", lambda m: repr("kernel:" * (m[1] in loops) + m[1]), schedule.script)
    return Trial(Case(source, tuple(script.splitlines()[1:]), random.getrandbits(32)), ())


def acceptance(trials):
    """For each primitive, how often it was accepted and how often it was tried."""

    def counted(steps):
        return Counter(step.removeprefix("s.").partition("(")[0] for step in steps)

    accepted = counted(step for trial in trials for step in trial.case.steps)
    tried = accepted + counted(step for trial in trials for step in trial.refused)
    return {name: (accepted[name], count) for name, count in sorted(tried.items())}
