"""Arguments for a design: those that the user fixes, and drawn ones for the rest."""

from __future__ import annotations

import contextlib
import difflib
import io
import itertools
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from allo_like.analysis.ports import as_built
from allo_like.analysis.trips import most_steps
from allo_like.cosimulation import calls_math
from allo_like.errors import ConfigError, DeadlockError, SimulationError
from allo_like.ir.ports import is_free_running, ports_of
from allo_like.ir.stmt import Function
from allo_like.ir.symbols import Buffer, Extent, Parameter, Stream, Symbol
from allo_like.lowering.bounding import bounded
from allo_like.runtime.comparison import Trial
from allo_like.runtime.extents import Sizes
from allo_like.runtime.module import Module
from allo_like.runtime.samples import Sampler
from allo_like.subjects import Subject
from allo_like.targets import BuildOptions, back_end
from allo_like.wording import counted

#: By the parameters' names.
Arguments = dict[str, Any]

#: A drawn input may keep the loops whose length it decides going for this many iterations.
_MOST_ITERATIONS = 1 << 20
_MOST_TRIES = 40
#: Of a stream, in one call.
_FEWEST_ITEMS, _MOST_ITEMS = 64, 1 << 20
#: `most_steps` counts 100 turns of an endless loop, and a call should have items for about two.
_STEPS_AN_ENDLESS_ITEM = 50
#: Below this, the ends of a `range` and their distance fit NumPy's integers.
_NUMPY_RANGE = 1 << 62


def _is_drawn(choice: object) -> bool:
    return isinstance(choice, range) or callable(choice)


def _choices(top: Function, args: Sequence[Any], inputs: Mapping[str, Any]) -> dict[str, Any]:
    names = [param.name for param in top.params]
    if not isinstance(inputs, Mapping):
        raise ConfigError(f"inputs is a dict with some of the keys {', '.join(names)}")
    if len(args) > len(names):
        raise ConfigError(f"{top.name} takes {counted(len(names), 'argument')}, not {len(args)}", top.span)
    choices = dict(zip(names, args, strict=False))
    for name, choice in inputs.items():
        if name not in names:
            likely = ", ".join(difflib.get_close_matches(str(name), names) or names)
            raise ConfigError(f"{top.name} has no parameter {name}", top.span, remedy=f"use {likely}")
        if name in choices:
            raise ConfigError(f"{name} is given twice")
        choices[name] = choice
    for name, choice in choices.items():
        if isinstance(choice, range) and not choice:
            raise ConfigError(f"{name} cannot be drawn from the empty {choice}")
    return choices


class Source:
    """A choice is a value, a `range`, or a function of a NumPy generator."""

    def __init__(
        self,
        subject: Subject,
        args: Sequence[Any] = (),
        inputs: Mapping[str, Any] | None = None,
        seed: int = 0,
        configs: Mapping[str, Any] | None = None,
    ) -> None:
        scheduled, self._example = subject.schedule.design, subject.example
        self.design = design = as_built(subject.schedule.original, configs or {})
        self._choices = _choices(design.top, args, {} if inputs is None else inputs)
        self._rng = np.random.default_rng(seed)
        # Results that are only compared roughly would be meaningless near overflow.
        self._sampler = Sampler(design.top, scheduled.reassociated or calls_math(scheduled), seed)
        self._ports, self._endless = ports_of(design), is_free_running(design)
        self._has_input = any(not (output or stream.register) for stream, output in self._ports.items())
        steps = most_steps(design) // (_STEPS_AN_ENDLESS_ITEM if self._endless else 1)
        self._items = min(max(steps, _FEWEST_ITEMS), _MOST_ITEMS)
        self._screen: Module | None = None
        #: Whether anything is drawn.
        self.varies = any(
            _is_drawn(self._choices[p.name]) if p.name in self._choices else not self._is_implied(p)
            for p in design.top.params
        )

    def _is_implied(self, param: Parameter) -> bool:
        return isinstance(param, Extent) or (isinstance(param, Stream) and self._ports[param])

    def each(self) -> Iterator[Arguments]:
        """Endless."""
        params = self.design.top.params
        # A design that never stops takes its scalars and arrays once.
        once = {p.name for p in params if self._endless and not isinstance(p, Stream)}
        yield (first := self._arguments(0))
        outputs = [first.get(stream.name) for stream, is_output in self._ports.items() if is_output]
        if self._endless and any(isinstance(output, np.ndarray) for output in outputs):
            # Hardware computes ahead of a full array, so which item a new value reaches is up to timing.
            once |= {stream.name for stream in self._ports if stream.register == "live"}
        for number in itertools.count(1):
            yield self._arguments(number) | {name: first[name] for name in once & first.keys()}

    def _arguments(self, number: int) -> Arguments:
        params = {param.name: param for param in self.design.top.params}
        ranges = {name: choice for name, choice in self._choices.items() if isinstance(choice, range)}
        given = {n: c(self._rng) if callable(c) else c for n, c in self._choices.items() if n not in ranges}
        for name in [name for name in ranges if isinstance(params[name], Symbol)]:
            given[name] = int(self._within(ranges.pop(name), (), number))
        if self._example:
            drawn = dict(zip(params, self._example.draw(self._rng), strict=False))
        else:
            sizes = self._sizes(given, number)
            drawn = {name: self._drawn(p, sizes, number) for name, p in params.items() if name not in given}
        for name, values in ranges.items():
            if isinstance(drawn[name], list):
                raise ConfigError(f"{name} is an output, so it cannot be drawn from a range")
            if drawn[name].dtype.names:
                drawn[name] = drawn[name]["data"]
            drawn[name] = self._within(values, drawn[name].shape, number)
        arguments = drawn | given
        return {name: arguments[name] for name in params if name in arguments}

    def _within(self, values: range, shape: tuple[int, ...], number: int) -> Any:
        # As for a whole type, inputs 1 and 2 are the two ends.
        values = {1: values[:1], 2: values[-1:]}.get(number, values)
        if max(abs(values[0]), abs(values[-1]), abs(values.step)) < _NUMPY_RANGE:
            return values.start + values.step * self._rng.integers(0, len(values), shape)
        draw = random.Random(self._rng.bytes(8)).randrange
        items = [draw(values.start, values.stop, values.step) for _ in range(math.prod(shape))]
        return np.array(items, object).reshape(shape)

    def _sizes(self, given: Arguments, number: int) -> Sizes:
        top = self.design.top
        shapes = {p: np.shape(given[p.name]) for p in top.params if type(p) is Buffer and p.name in given}
        stated: Sizes = {extent: given[extent.name] for extent in top.extents if extent.name in given}
        for extent, size in stated.items():
            assert extent.bounds
            if size not in range(extent.bounds[0], extent.bounds[1] + 1):
                remedy = "give an integer from {} to {}".format(*extent.bounds)
                raise ConfigError(f"the size {extent.name} is {size!r}", extent.span, remedy=remedy)
        return self._sampler.sizes(number) | self._sampler.shapes.inferred(shapes, stated)

    def _drawn(self, param: Parameter, sizes: Sizes, number: int) -> Any:
        if not isinstance(param, Stream):
            return self._sampler.argument(param, sizes, number)
        if param.register:
            return [] if self._ports[param] else self._sampler.items(param, 1, number)[0, ...]
        # Only a full array ends the call of a design that runs for ever on no input.
        if self._ports[param] and (self._has_input or not self._endless):
            return []
        return self._sampler.items(param, self._items, number)

    def trial(self, arguments: Arguments) -> Trial:
        """Raises `SimulationError` for arguments that do not fit the signature."""
        return Trial(self.design, (), arguments)

    def screened(self, arguments: Arguments) -> Arguments:
        """Tries them on the CPU, where a call that never ends costs little and can be stopped.

        Raises `SimulationError` if the kernel faults or runs on. Drawn streams are cut to what it takes.
        """
        if self._endless or (self._example and not self._choices):
            return arguments
        if self._screen is None:
            self._screen = back_end("llvm")(bounded(self.design, _MOST_ITERATIONS), BuildOptions())
        with contextlib.redirect_stdout(io.StringIO()):
            self.trial(arguments).outcome(self._screen)
        spare = {
            name: count
            for name, count in self._screen.unread.items()
            if count and isinstance(self._choices.get(name, range(0)), range) and not self._example
        }
        if spare:
            self._screen.forget_inputs()
        return arguments | {name: arguments[name][:-count] for name, count in spare.items()}

    def restart(self) -> None:
        """The next input is screened from power-up."""
        self._screen = None

    def is_no_input(self, error: SimulationError) -> bool:
        """Whether the plain kernel's error only means that other arguments must be drawn."""
        return self.varies and (self._has_input or not isinstance(error, DeadlockError))

    def first_valid(self) -> Arguments:
        """If the kernel takes none of many, the last one will show why."""
        for arguments in itertools.islice(self.each(), _MOST_TRIES):
            self.trial(arguments)
            try:
                return self.screened(arguments) if self.varies else arguments
            except SimulationError as error:
                self.restart()
                if not self.is_no_input(error):
                    break
        return arguments
