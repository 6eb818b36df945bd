"""The stand-alone bench of a project: one call's arguments, and what the unscheduled kernel makes of them."""

from __future__ import annotations

import contextlib
import io
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from allo_like.analysis.trips import most_steps
from allo_like.errors import AlloError, SimulationError
from allo_like.inputs import Source
from allo_like.ir.ports import is_free_running, tries_in
from allo_like.ir.stmt import Design
from allo_like.ir.symbols import Buffer
from allo_like.lowering.bounding import bounded
from allo_like.runtime import raw
from allo_like.runtime.comparison import Trial
from allo_like.runtime.module import Module
from allo_like.schedule.schedule import Schedule
from allo_like.subjects import Subject
from allo_like.targets import reference_module
from hls_backends.manifest import Rtl
from hls_backends.simulation import hexfiles
from hls_backends.simulation.arrays import Array, Axis
from hls_backends.simulation.bench import render_bench
from hls_backends.simulation.calls import Call

#: Up to this many statements, the interpreter is done before the JIT has loaded.
_MOST_INTERPRETED_STEPS = 100_000
#: Beyond these, drawing vectors would make a build slow or a project large.
_MOST_STEPS, _MOST_ELEMENTS = 1 << 29, 1 << 20
#: For loops whose length a drawn input decides, in the interpreter and otherwise.
_FEW_ITERATIONS, _MOST_ITERATIONS = 1 << 12, 1 << 22
_MOST_TRIES = 14
_ASK = "Call `hw.write_vectors(*arguments)` on the built module to give it some.\n"


@dataclass(frozen=True)
class Case:
    """Raw values for each entry of the signature, before and after a call."""

    inputs: list[raw.Array]
    outcome: list[raw.Array]


class Oracle:
    """The kernel on the CPU. Reordered float sums round otherwise, so then the schedule stands in for it."""

    def __init__(self, design: Design, original: Design | None, convention: Module) -> None:
        self._design, self._convention = design, convention
        self._kernel = design if design.reassociated or original is None else original
        self._interprets = most_steps(self._kernel) <= _MOST_INTERPRETED_STEPS

    def _case(self, kernel: Design, args: Sequence[Any], keywords: dict[str, Any]) -> Case:
        reference = reference_module(kernel, self._interprets)
        inputs = self._convention.bind(*args, **keywords).values
        with contextlib.redirect_stdout(io.StringIO()):
            return Case(inputs, Trial(self._design, args, keywords).outcome(reference))

    def given(self, args: Sequence[Any], keywords: dict[str, Any]) -> Case:
        return self._case(self._kernel, args, keywords)

    def drawn(self) -> Case | str:
        """The first sample input that the kernel takes, or why there is none."""
        kernel = self._kernel
        fixed = (p for p in kernel.top.signature if isinstance(p, Buffer) and not p.dynamic)
        if sum(array.size for array in fixed) > _MOST_ELEMENTS or (
            not kernel.top.extents and most_steps(kernel) > _MOST_STEPS
        ):
            return "a call is too large to run in every build"
        if any(function.external for function in kernel.functions.values()):
            return "the kernel calls code from outside, which a build does not run"
        if tries_in(kernel, kernel.top.body):
            return "with try_get or try_put, results may depend on timing"
        is_slow = self._interprets and not is_free_running(kernel)
        safe, why = bounded(kernel, _FEW_ITERATIONS if is_slow else _MOST_ITERATIONS), ""
        for arguments in itertools.islice(Source(Subject(Schedule(self._design))).each(), _MOST_TRIES):
            try:
                return self._case(safe, (), arguments)
            except SimulationError as error:
                why = error.cause
            except AlloError as error:
                return f"the CPU cannot run the kernel ({error.cause})"
        return f"the kernel took none of the sample inputs ({why})"


@dataclass(frozen=True)
class _View:
    """For the template. The dicts go by the argument's number."""

    image_words: int
    plan_words: int
    #: The items in each file.
    given: dict[int, int]
    expected: dict[int, int]
    axes: dict[int, list[Axis]]


def no_vectors(why: str) -> dict[str, str]:
    return {"sim/vectors/README.txt": f"This project has no test vectors: {why}.\n{_ASK}"}


def vector_files(rtl: Rtl, call: Call, case: Case, written: set[Buffer]) -> dict[str, str]:
    """`sim/testbench.v` and its data, by path."""
    arrays = call.arrays
    before = [array.held(value) for array, value in zip(arrays, case.inputs, strict=True)]
    outputs = [array for array in arrays if array.is_output_stream or array.parameter in written]
    after = {array.number: array.held(case.outcome[array.number]) for array in outputs}
    given = {
        array.number: before[array.number]
        for array in arrays
        if not array.is_output_stream and not array.is_result
    }
    # With room for one item too many, which then shows.
    plan = call.plan_for(before, [after[n].size + 1 if n in after else 0 for n in range(len(arrays))])
    view = _View(
        plan.size // 8,
        len(plan.words),
        {n: items.size for n, items in given.items()},
        {n: items.size for n, items in after.items()},
        {n: _axes(items.shape) for n, items in after.items()},
    )
    lines = (f"{' '.join(f'{word:x}' for word in row.words)}  // {row.note}\n" for row in plan.rows)
    files = {"vectors/host-script.hex": "".join(lines)}
    for suffix, values in ((".hex", given), (".expected.hex", after)):
        files |= {f"vectors/{arrays[n].label}{suffix}": _hex(arrays[n], items) for n, items in values.items()}
    files |= render_bench(rtl, "testbench.v", "testbench.cpp", vectors=view)
    return {f"sim/{name}": text for name, text in files.items()}


def _axes(shape: tuple[int, ...]) -> list[Axis]:
    inners = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return [Axis(count, inner, inner) for count, inner in zip(shape, inners, strict=True)]


def _hex(array: Array, items: raw.Array) -> str:
    """An item a line, in the bits that its pins have."""
    width, size = array.argument.width, array.item_bytes
    mask = np.frombuffer(((1 << width) - 1).to_bytes(size, "little"), np.uint8)
    octets = np.frombuffer(items.tobytes(), np.uint8).reshape(-1, size) & mask
    return hexfiles.lines(hexfiles.digits(octets)[:, : -(-width // 4)])
