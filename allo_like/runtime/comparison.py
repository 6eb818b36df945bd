"""Runs several modules on one set of arguments, and compares what they leave behind."""

from __future__ import annotations

import math
from collections import Counter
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
        self._function = function
        self._convention = _Signature(function, set(), design)
        #: The raw value of each parameter and result before the call.
        self.inputs = self._convention.bind(*args, **(keywords or {})).values
        #: How many words the call streams in, or waits for.
        self.streamed = sum(self.inputs[function.signature.index(s)].size for s in self._convention.ports)
        #: The positions of the output streams, without the status registers.
        self.outputs = [
            function.signature.index(stream)
            for stream, is_output in self._convention.ports.items()
            if is_output and not stream.register
        ]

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
        entries = zip(self._function.signature, values, self.inputs, strict=True)
        return [value if isinstance(p, Stream) else value.reshape(given.shape) for p, value, given in entries]

    def streams(self, outcome: list[Array]) -> dict[str, list[Any]]:
        """The items of each output stream."""
        outputs = (stream for stream, is_output in self._convention.ports.items() if is_output)
        return {s.name: Items(s).as_list(outcome[self._function.signature.index(s)]) for s in outputs}

    def results(self, outcome: list[Array]) -> Any:
        return self._convention.finish(Binding(outcome, [None] * len(outcome)))

    def difference(
        self, got: list[Array], expected: list[Array], roughly: bool = False
    ) -> tuple[Buffer, str] | None:
        """The first element that differs, in words. Any NaN equals any other.

        With `roughly`, floats need agree only in the upper half of their digits, counted from the largest
        float among the inputs and in the same array.
        """
        signature = self._function.signature
        for param, ours, theirs in zip(signature, got, expected, strict=True):
            if not isinstance(param, Buffer) or ours.tobytes() == theirs.tobytes():
                continue
            if ours.size != theirs.size:
                return param, f"{param.name} has {ours.size} items, not {theirs.size}"
            slack = 0.0
            if roughly and isinstance(param.dtype, Float):
                seen = [(theirs, param.dtype), *zip(self.inputs, (p.dtype for p in signature), strict=True)]
                slack = max(_largest(*pair) for pair in seen) * 2.0 ** -(param.dtype.fracs / 2)
            pairs = zip(raw.to_ints(ours, param.dtype), raw.to_ints(theirs, param.dtype), strict=True)
            wrong = [
                (at, a, b)
                for at, (a, b) in enumerate(pairs)
                if a != b and not _alike(a, b, param.dtype, slack)
            ]
            if wrong:
                at, a, b = wrong[0]
                index = f"[{', '.join(map(str, np.unravel_index(at, ours.shape)))}]" if ours.shape else ""
                values = f"{events.shown(a, param.dtype)}, not {events.shown(b, param.dtype)}"
                return param, f"{param.name}{index} is {values} ({len(wrong)} of {ours.size} elements differ)"
        return None

    def require_same(
        self, who: str, got: list[Array], expected: list[Array], roughly: bool, remedy: str = ""
    ) -> None:
        if found := self.difference(got, expected, roughly):
            raise SimulationError(
                f"{who} differs from the unscheduled kernel", found[0].span, witness=found[1], remedy=remedy
            )


class Lead:
    """The words that a free-running module has put before the reference has, which later calls compare."""

    def __init__(self) -> None:
        self._held: dict[int, Array] = {}
        #: By position, how many words the module has put, and how many of them the reference has too.
        self.put: Counter[int] = Counter()
        self.compared: Counter[int] = Counter()

    def aligned(self, trial: Trial, got: list[Array], expected: list[Array], may_grow: bool) -> list[Array]:
        """`got`, with each output starting where the reference's does. `may_grow` also ends it there."""
        got = got.copy()
        for at in trial.outputs:
            words = np.concatenate([self._held[at], got[at]]) if at in self._held else got[at]
            due = len(expected[at]) if may_grow or len(self._held.get(at, ())) else len(words)
            self.put[at] += len(got[at])
            self.compared[at] += due
            got[at], self._held[at] = words[:due], words[due:]
        return got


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
