"""Top-level streams and registers in a call: what is passed for them, and what waits for the next call."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from allo_like.errors import ConfigError, SimulationError
from allo_like.ir.symbols import Extent, Parameter, Stream
from allo_like.runtime import raw
from allo_like.runtime.items import Items, ShapeError
from allo_like.runtime.raw import Array, UnfitError

_MOST_WORDS, _MOST_BYTES = 1 << 26, 1 << 30
_ENDS = "pass an array: the call ends when that is full"


def room_for(entry: Array) -> int:
    """The words that an output takes in one call. There is always a limit, so that a runaway design stops."""
    return entry.size or min(_MOST_WORDS, _MOST_BYTES // entry.itemsize)


class Port:
    def __init__(self, stream: Stream, is_output: bool) -> None:
        self.stream, self.is_output, self.items = stream, is_output, Items(stream)
        self.nothing = np.empty(0, raw.storage_dtype(stream.dtype))

    def error(self, problem: str, remedy: str) -> SimulationError:
        return SimulationError(f"argument {self.stream.name} {problem}", self.stream.span, remedy=remedy)

    @contextmanager
    def _converting(self, verb: str) -> Iterator[None]:
        items = f"{self.items.dtype}{list(self.items.block) or ''}"
        try:
            yield
        except UnfitError as error:
            raise self.error(
                f"{verb} {error}, at element {error.position}", f"its items are {items}"
            ) from None
        except ShapeError as error:
            if self.stream.register:
                raise self.error("has the wrong shape", f"pass one {items}, or None") from None
            raise self.error(str(error), f"pass a sequence of {items}") from None
        except (ValueError, TypeError) as error:
            raise self.error(f"is not an array: {error}", f"pass a sequence of {items}") from None

    def entry(self, given: object) -> Array:
        """What `Module.exchange` takes for the caller's argument."""
        if self.is_output:
            return self._room(given)
        if self.stream.register:
            if given is None:
                return self.nothing
            given = given[np.newaxis] if isinstance(given, np.ndarray) else [given]
        with self._converting("has"):
            return self.items.words(given)

    def _room(self, given: object) -> Array:
        if isinstance(given, list):
            return self.nothing
        if self.stream.register or not isinstance(given, np.ndarray) or not given.flags.writeable:
            remedy = "pass a list to append to" + ", or a writable array to fill" * (not self.stream.register)
            raise self.error(f"is an output, and cannot go to this {type(given).__name__}", remedy)
        with self._converting("has"):
            self.items.check_room(given)
        return np.zeros(len(given) * self.items.words_each, self.nothing.dtype)

    def delivery(self, words: Array, given: list[Any] | Array) -> Callable[[], None]:
        """Converts an output's words now. The result hands them over, and cannot fail."""
        count = len(words) // self.items.words_each
        if isinstance(given, np.ndarray) and count != len(given):
            remedy = "pass a list, which takes any number"
            raise self.error(f"has room for {len(given)} items, but got {count}", remedy)
        with self._converting("cannot take"):
            if isinstance(given, list):
                listed = self.items.as_list(words)
                return lambda: given.extend(listed)
            array = self.items.as_array(words, given.dtype)
        return lambda: np.copyto(given, array)


class Queues:
    """What a module keeps between calls, in the same way for every target."""

    def __init__(self, signature: Sequence[Parameter], ports: Mapping[int, Port], free_running: bool) -> None:
        self._signature, self._ports, self._free_running = signature, ports, free_running
        #: By position: unread items, a register's value, or the start of a block.
        self._kept: dict[int, Array] = {}
        #: The other arguments of a running design, which it took when it started.
        self._fixed: dict[int, Array] = {}
        #: The live registers whose latest value a running design has taken.
        self._taken: set[int] = set()

    def unread(self) -> dict[str, int]:
        return {
            port.stream.name: len(self._kept.get(at, ())) // port.items.words_each
            for at, port in self._ports.items()
            if not port.is_output and not port.stream.register
        }

    def clear(self) -> None:
        """For a design that starts again."""
        self._kept.clear()
        self._taken.clear()
        self._fixed.clear()

    def _restart(self, values: list[Array]) -> None:
        """After a call that failed. Each live register keeps the value that it was last given."""
        live = [at for at, port in self._ports.items() if port.stream.register == "live"]
        latest = {at: values[at].copy() if values[at].size else self._kept[at] for at in live}
        self.clear()
        self._kept.update(latest)

    def exchange(self, values: list[Array], run: Callable[[list[Array]], None]) -> None:
        self._check(values)
        offered = [self._offer(at, value) for at, value in enumerate(values)]
        entries = offered.copy()
        try:
            run(entries)
        except BaseException as error:
            # A wrong setting stops a call before it begins. After anything else, the design starts again.
            if not isinstance(error, ConfigError):
                self._restart(values)
            raise
        if self._free_running and not self._fixed:
            self._fixed = {at: value.copy() for at, value in enumerate(values) if at not in self._ports}
        for at, port in self._ports.items():
            values[at] = self._settle(at, port, offered[at], entries[at])
        for at, port in self._ports.items():
            if port.is_output and not offered[at].size and entries[at].size >= room_for(offered[at]):
                raise port.error(
                    f"got {entries[at].size} items in one call, so the design may never stop", _ENDS
                )

    def _check(self, values: list[Array]) -> None:
        has_input = any(not p.is_output and not p.stream.register for p in self._ports.values())
        outputs = [at for at, p in self._ports.items() if p.is_output and not p.stream.register]
        if self._free_running and outputs and not has_input and not any(values[at].size for at in outputs):
            problem = "would grow for ever, since the design has no input stream to use up"
            raise self._ports[outputs[0]].error(problem, _ENDS)
        for at, port in self._ports.items():
            if port.stream.register == "live" and at not in self._kept and not values[at].size:
                raise port.error(
                    "is None, but has no value yet", "give it one in the first call, and after a reset"
                )
        # Sizes come last, and explain a change of shape.
        for at, first in reversed(self._fixed.items()):
            if (first.shape, first.tobytes()) != (values[at].shape, values[at].tobytes()):
                raise _changed(self._signature[at], first, values[at])

    def _offer(self, at: int, value: Array) -> Array:
        port, kept = self._ports.get(at), self._kept.get(at)
        if port is None or kept is None:
            return value
        if port.is_output:
            return value[len(kept) :] if not port.stream.register else value
        if port.stream.register:
            return value if value.size or at in self._taken else kept
        return np.concatenate([kept, value]) if kept.size else value

    def _settle(self, at: int, port: Port, offered: Array, left: Array) -> Array:
        """The entry that the call gives back."""
        if port.stream.register == "status":
            self._kept[at] = left[-1:] if left.size else self._kept.get(at, np.zeros(1, left.dtype))
            return self._kept[at]
        if port.is_output:
            words = np.concatenate([self._kept[at], left]) if len(self._kept.get(at, ())) else left
            whole = len(words) - len(words) % port.items.words_each
            self._kept[at] = words[whole:].copy()
            return words[:whole]
        if port.stream.register and offered.size:
            self._kept[at] = offered.copy()
            self._taken.discard(at)
            self._taken.update([at] if self._free_running and not left.size else [])
        elif not port.stream.register:
            self._kept[at] = left.copy()
        return port.nothing


def _changed(param: Parameter, first: Array, value: Array) -> SimulationError:
    if isinstance(param, Extent):
        cause = f"the size {param.name} is {value}, but the running design started with {first}"
        remedy = "build another module, or one that takes a frame a call: no `while True` and no `control`"
    else:
        cause = f"argument {param.name} has changed, but the running design took it when it started"
        remedy = "declare it as `Live[...]`, or build another module"
    return SimulationError(cause, param.span, remedy=remedy)
