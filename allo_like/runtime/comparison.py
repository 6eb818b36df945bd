"""Runs several modules on one set of arguments, and compares what they leave behind."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from allo_like.errors import InternalError, SimulationError
from allo_like.ir import events, floats
from allo_like.ir.scalars import AlloType, Float
from allo_like.ir.stmt import Design, Function
from allo_like.ir.symbols import Buffer, Stream
from allo_like.runtime import raw
from allo_like.runtime.items import Items
from allo_like.runtime.module import Binding, Module
from allo_like.runtime.raw import Array


class _Signature(Module):
    """Only converts arguments."""

    def run(self, values: list[Array]) -> None:
        raise InternalError("a signature has no code")


class Trial:
    """The caller's arguments are never changed."""

    def __init__(
        self, subject: Design | Function, args: Sequence[Any], keywords: Mapping[str, Any] | None = None
    ) -> None:
        """Only a whole design tells which way its streams go."""
        function, design = (subject.top, subject) if isinstance(subject, Design) else (subject, None)
        self.signature = function.signature
        self._convention = _Signature(function, set(), design)
        #: The raw value of each parameter and result before the call.
        self.inputs = self._convention.bind(*args, **(keywords or {})).values
        #: How many words the call streams in, or waits for.
        self.streamed = sum(self.inputs[function.signature.index(s)].size for s in self._convention.ports)
        written = {
            function.signature.index(s): s for s, is_output in self._convention.ports.items() if is_output
        }
        #: The positions of the output streams, and of the status registers.
        self.outputs = [at for at, stream in written.items() if not stream.register]
        self.statuses = [at for at, stream in written.items() if stream.register]
        live = (function.signature.index(s) for s in self._convention.ports if s.register == "live")
        #: The positions of the live registers to which the call commits a value.
        self.commits = [at for at in live if self.inputs[at].size]

    def drop_commits(self) -> None:
        """As if the caller had passed None for each live register."""
        for at in self.commits:
            self.inputs[at] = self.inputs[at][:0]
        self.commits = []

    @property
    def holds_back(self) -> bool:
        """Whether an output stream goes to an array, and so stops being ready."""
        return any(self.inputs[at].size for at in self.outputs)

    def outcome(self, module: Module) -> list[Array]:
        """The raw value of each parameter and result after one call."""
        values = [
            value.reshape(param.shape).copy()
            if isinstance(param, Buffer) and not param.dynamic and not isinstance(param, Stream)
            else value.copy()
            for param, value in zip(module.function.signature, self.inputs, strict=True)
        ]
        module.exchange(values)
        entries = zip(self.signature, values, self.inputs, strict=True)
        return [value if isinstance(p, Stream) else value.reshape(given.shape) for p, value, given in entries]

    def streams(self, outcome: list[Array]) -> dict[str, list[Any]]:
        """The items of each output stream."""
        outputs = (stream for stream, is_output in self._convention.ports.items() if is_output)
        return {s.name: Items(s).as_list(outcome[self.signature.index(s)]) for s in outputs}

    def results(self, outcome: list[Array]) -> Any:
        return self._convention.finish(Binding(outcome, [None] * len(outcome)))

    def difference(
        self, got: list[Array], expected: list[Array], roughly: bool = False
    ) -> tuple[Buffer, str] | None:
        """The first element that differs, in words. Any NaN equals any other.

        With `roughly`, floats need agree only in the upper half of their digits, counted from the largest
        float among the inputs and in the same array.
        """
        for at, param in enumerate(self.signature):
            if isinstance(param, Buffer) and (text := self.difference_at(at, got[at], expected[at], roughly)):
                return param, text
        return None

    def difference_at(self, position: int, got: Array, expected: Array, roughly: bool = False) -> str:
        """Of one entry of the signature; empty if there is none."""
        name, dtype = self.signature[position].name, self.signature[position].dtype
        if got.tobytes() == expected.tobytes():
            return ""
        if got.size != expected.size:
            return f"{name} has {got.size} items, not {expected.size}"
        slack = 0.0
        if roughly and isinstance(dtype, Float):
            seen = [(expected, dtype), *zip(self.inputs, (p.dtype for p in self.signature), strict=True)]
            slack = max(_largest(*pair) for pair in seen) * 2.0 ** -(dtype.fracs / 2)
        pairs = enumerate(zip(raw.to_ints(got, dtype), raw.to_ints(expected, dtype), strict=True))
        wrong = [(at, a, b) for at, (a, b) in pairs if a != b and not _alike(a, b, dtype, slack)]
        if not wrong:
            return ""
        at, a, b = wrong[0]
        if isinstance(stream := self.signature[position], Stream):
            return _stream_difference(stream, got, expected, [at for at, _, _ in wrong])
        values = f"{events.shown(a, dtype)}, not {events.shown(b, dtype)}"
        if not got.shape:
            return f"{name} is {values}"
        index = ", ".join(map(str, np.unravel_index(at, got.shape)))
        return f"{name}[{index}] is {values} ({len(wrong)} of {got.size} elements differ)"

    def require_same(
        self, who: str, got: list[Array], expected: list[Array], roughly: bool, remedy: str = ""
    ) -> None:
        if found := self.difference(got, expected, roughly):
            raise SimulationError(
                f"{who} differs from the unscheduled kernel", found[0].span, witness=found[1], remedy=remedy
            )


def _stream_difference(stream: Stream, got: Array, expected: Array, wrong_words: list[int]) -> str:
    """Shows a whole item, with its lanes and side channels, and not the word that it is packed in."""
    items = Items(stream)
    each, wrong = items.words_each, sorted({word // items.words_each for word in wrong_words})
    ours, theirs = (items.as_list(words.reshape(-1, each)[wrong[0]])[0] for words in (got, expected))
    if stream.register:
        return f"{stream.name} is {ours}, not {theirs}"
    return (
        f"{stream.name}[{wrong[0]}] is {ours}, not {theirs} ({len(wrong)} of {got.size // each} items differ)"
    )


def _largest(values: Array, dtype: AlloType) -> float:
    if not isinstance(dtype, Float):
        return 0.0
    magnitudes = values & (dtype.sign_bit - 1)
    return floats.decode(int(magnitudes.max(where=magnitudes < dtype.infinity, initial=0)), dtype)


def _alike(a: int, b: int, dtype: AlloType, slack: float) -> bool:
    if not isinstance(dtype, Float):
        return False
    x, y = floats.decode(a, dtype), floats.decode(b, dtype)
    return (math.isnan(x) and math.isnan(y)) or (slack > 0 and abs(x - y) <= slack)
