"""The files of a project, and the view of a manifest from which test benches are rendered."""

from __future__ import annotations

import json
import math
import re
from dataclasses import dataclass

from allo_like.ir.scalars import AlloType
from allo_like.lowering.words import word_type
from allo_like.runtime.raw import storage_dtype
from hls_backends.manifest import Argument, Bank, Rtl
from hls_backends.rendering import render
from hls_backends.simulation.outcome import Stop

#: The files of `sim/` that are the same for every design.
SHARED_FILES = ("harness.h", "harness.cpp", "runtime.mk")
_DESIGN_FILES = ("bench.sv", "model.cpp", "main.cpp", "Makefile")


@dataclass(frozen=True)
class Array:
    """An argument, as the raw array that holds it."""

    number: int
    argument: Argument
    #: Unique, and safe as a file name and in a string literal.
    label: str
    #: Of an element or, if the argument is packed, of a word.
    dtype: AlloType

    @property
    def signed(self) -> bool:
        return self.dtype.signed

    @property
    def item_bytes(self) -> int:
        return storage_dtype(self.dtype).itemsize

    @property
    def size(self) -> int:
        return math.prod(self.argument.shape)


@dataclass(frozen=True)
class Axis:
    """One dimension of a bank: `count` items, `step` apart in the array and `inner` apart in the bank."""

    count: int
    step: int
    inner: int


@dataclass(frozen=True)
class PlacedBank:
    array: Array
    bank: Bank
    first: int
    axes: tuple[Axis, ...]

    @property
    def words(self) -> int:
        return math.prod(axis.count for axis in self.axes)


def arrays_of(rtl: Rtl) -> list[Array]:
    arguments = rtl.manifest.arguments
    labels = [_plain(argument.name) for argument in arguments]
    if len({label.lower() for label in labels if label}) < len(labels):
        labels = [f"{number}_{label}" for number, label in enumerate(labels)]
    dtypes = [
        word_type(parameter.dtype, argument.packed.factor) if argument.packed else parameter.dtype
        for parameter, argument in zip(rtl.function.signature, arguments, strict=True)
    ]
    return [
        Array(number, argument, label, dtype)
        for number, (argument, label, dtype) in enumerate(zip(arguments, labels, dtypes, strict=True))
    ]


def place(array: Array, bank: Bank) -> PlacedBank:
    first, stride, inner = 0, 1, 1
    axes: list[Axis] = []
    for extent, bounds in zip(reversed(array.argument.shape), reversed(bank.slices), strict=True):
        taken = range(extent)[slice(*bounds)]
        first += taken[0] * stride
        if len(taken) > 1:
            axes.insert(0, Axis(len(taken), taken.step * stride, inner))
        stride *= extent
        inner *= len(taken)
    return PlacedBank(array, bank, first, tuple(axes))


def _plain(name: str) -> str:
    """Verilator renames anything with a double underscore or a `$`."""
    return "_".join(re.findall("[A-Za-z0-9]+", name))[:60]


def unused_module_name(rtl: Rtl, name: str) -> str:
    while f"{name}.v" in rtl.files:
        name += "0"
    return name


def render_bench(rtl: Rtl, *names: str) -> dict[str, str]:
    manifest = rtl.manifest
    arrays = arrays_of(rtl)
    banks = [(array, bank) for array in arrays for bank in array.argument.banks]
    values = {
        "manifest": manifest,
        "bench": unused_module_name(rtl, "bench"),
        "arrays": arrays,
        "banks": [place(array, bank) for array, bank in banks if bank.ports or bank.read or bank.write],
        "numbers": {pin.name: number for number, pin in enumerate(manifest.pins)},
        "wires": {pin.name: f"p{number}_{_plain(pin.name)}" for number, pin in enumerate(manifest.pins)},
        "process_numbers": {process.name: number for number, process in enumerate(manifest.processes)},
        "patience": manifest.patience if manifest.processes else 0,
        "period_ps": max(2, round(1e6 / manifest.frequency_mhz)),
        "Stop": Stop,
    }
    return {name: render(f"sim/{name}.j2", **values) for name in names}


def rtl_files(rtl: Rtl) -> dict[str, str]:
    return {f"rtl/{name}": text for name, text in rtl.files.items()}


def simulation_files(rtl: Rtl) -> dict[str, str]:
    """`rtl/` and `sim/`, by path."""
    bench = render_bench(rtl, *SHARED_FILES, *_DESIGN_FILES)
    return rtl_files(rtl) | {f"sim/{name}": text for name, text in bench.items()}


def project_files(rtl: Rtl) -> dict[str, str]:
    return simulation_files(rtl) | {"manifest.json": json.dumps(rtl.manifest, default=vars, indent=1) + "\n"}
