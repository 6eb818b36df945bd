"""Arguments for a design: those that the user fixes, and drawn ones for the rest."""

from __future__ import annotations

import contextlib
import difflib
import io
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from allo_like.cosimulation import calls_math
from allo_like.errors import ConfigError, DeadlockError, SimulationError
from allo_like.ir.stmt import Design
from allo_like.lowering.bounding import bounded
from allo_like.runtime.comparison import Trial
from allo_like.runtime.module import Module
from allo_like.runtime.samples import some_inputs
from allo_like.subjects import Subject
from allo_like.targets import BuildOptions, back_end

#: By the parameters' names.
Arguments = dict[str, Any]

#: A drawn input may keep the loops whose length it decides going for this many iterations.
_MOST_ITERATIONS = 1 << 20
_MOST_TRIES = 40


def _is_drawn(choice: object) -> bool:
    return isinstance(choice, range) or callable(choice)


def _chosen(choice: Any, sample: Any, number: int, rng: np.random.Generator) -> Any:
    if not isinstance(choice, range):
        return choice(rng) if callable(choice) else choice
    # As for a whole type, the second and third inputs are the two ends.
    ends = {1: (0, 1), 2: (len(choice) - 1, len(choice))}.get(number, (0, len(choice)))
    return (choice.start + choice.step * rng.integers(*ends, np.shape(sample)))[()]


@dataclass(frozen=True)
class Source:
    subject: Subject
    choices: Mapping[str, Any]
    seed: int

    @property
    def varies(self) -> bool:
        params = self.subject.schedule.design.top.params
        return any(p.name not in self.choices or _is_drawn(self.choices[p.name]) for p in params)

    def each(self) -> Iterator[Arguments]:
        """Endless."""
        design, rng = self.subject.schedule.design, np.random.default_rng(self.seed)
        samples: Iterator[Sequence[Any]]
        if example := self.subject.example:
            samples = (example.draw(rng) for _ in itertools.count())
        else:
            # Results that are only compared roughly would be meaningless near overflow.
            samples = some_inputs(design.top, design.reassociated or calls_math(design), self.seed)
        for number, sample in enumerate(samples):
            named = dict(zip((param.name for param in design.top.params), sample, strict=False))
            yield named | {
                name: _chosen(choice, named.get(name), number, rng) for name, choice in self.choices.items()
            }


def drawn(subject: Subject, args: Sequence[Any], inputs: Mapping[str, Any], seed: int) -> Source:
    top = subject.schedule.design.top
    names = [param.name for param in top.params]
    if not isinstance(inputs, Mapping):
        raise ConfigError(f"inputs is a dict with some of the keys {', '.join(names)}")
    if len(args) > len(names):
        raise ConfigError(f"{top.name} takes {len(names)} arguments, not {len(args)}", top.span)
    choices = dict(zip(names, args, strict=False))
    for name, choice in inputs.items():
        if name not in names:
            likely = difflib.get_close_matches(str(name), names) or names
            raise ConfigError(
                f"{top.name} has no parameter {name}", top.span, remedy=f"use {', '.join(likely)}"
            )
        if name in choices:
            raise ConfigError(f"{name} is given twice")
        choices[name] = choice
    for name, choice in choices.items():
        if isinstance(choice, range) and not choice:
            raise ConfigError(f"{name} cannot be drawn from the empty {choice}")
    return Source(subject, choices, seed)


class Screen:
    """Tries inputs on the CPU, where one that never ends costs little and can be stopped."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._module: Module | None = None

    def restart(self) -> None:
        self._module = None

    def trial(self, arguments: Arguments) -> Trial:
        return Trial(self._design.top, list(arguments.values()))

    def run(self, arguments: Arguments) -> None:
        """Raises `SimulationError` if the design faults or runs on."""
        if self._module is None:
            self._module = back_end("llvm")(bounded(self._design, _MOST_ITERATIONS), BuildOptions())
        with contextlib.redirect_stdout(io.StringIO()):
            self.trial(arguments).outcome(self._module)


def first_valid(source: Source) -> Arguments:
    """The first input that the kernel takes. If it takes none of many, the last one shows why."""
    screen = Screen(source.subject.schedule.original)
    for arguments in itertools.islice(source.each(), _MOST_TRIES if source.varies else 1):
        screen.trial(arguments)
        try:
            screen.run(arguments)
        except DeadlockError:
            break
        except SimulationError:
            screen.restart()
        else:
            break
    return arguments
