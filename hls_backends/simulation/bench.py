"""The view of a manifest from which test benches are rendered."""

from __future__ import annotations

from collections.abc import Iterator

from hls_backends.manifest import Manifest, Rtl
from hls_backends.rendering import render
from hls_backends.simulation.arrays import arrays_of, place, plain
from hls_backends.simulation.image import Action, Counter, Entry, Header, Stop, counters_of, entries_of

#: The files of `sim/` that are the same for every design.
SHARED_FILES = ("harness.h", "harness.cpp", "headers.h", "runtime.mk")
_DESIGN_FILES = ("bench.sv", "peers.v", "model.cpp", "Makefile")
#: Register stages between a bus and a process pass up to this many cycles in which neither moves.
_BUS_PATIENCE = 16
#: What follows the name of a RAM's address pin in a fault, in C++ as in Verilog.
_RAM_FAULTS = {
    "BAD_ADDRESS": " is %s, beyond the end of its bank",
    "DOUBLE_WRITE": " writes address %s, and so does the bank's other port",
}


def bench_name(rtl: Rtl) -> str:
    """The top module of a bench. The names of its peers start with it, and none of the design's do."""
    name = "bench"
    while any(file == f"{name}.v" or file.startswith(f"{name}_") for file in rtl.files):
        name += "0"
    return name


def _served_pins(manifest: Manifest) -> Iterator[str | None]:
    """Those that the peers leave to the bench around them."""
    yield from ("ap_clk", manifest.status, "ap_done" if manifest.control == "ap_ctrl_hs" else None)
    for argument in manifest.arguments:
        yield argument.pin
        for bank in argument.banks:
            yield from (bank.read, bank.write, bank.valid)
            yield from (pin for port in bank.ports for pin in vars(port).values())


def render_bench(rtl: Rtl, *names: str, **more: object) -> dict[str, str]:
    manifest = rtl.manifest
    arrays = arrays_of(rtl)
    banks = [(array, bank) for array in arrays for bank in array.argument.banks]
    written = [bank for _, bank in banks if bank.valid and not bank.ports]
    ports = [argument.stream for argument in manifest.arguments if argument.stream]
    values = {
        "manifest": manifest,
        "bench": bench_name(rtl),
        "arrays": arrays,
        "streams": [array for array in arrays if array.argument.stream],
        "directions": {way: any(port.direction == way for port in ports) for way in ("input", "output")},
        "banks": [place(array, bank) for array, bank in banks if bank.ports or bank.read or bank.write],
        "served": set(_served_pins(manifest)),
        "valids": [bank.valid for bank in written],
        "held": {pin for bank in written for pin in (bank.write, bank.valid)},
        "numbers": {pin.name: number for number, pin in enumerate(manifest.pins)},
        "wires": {pin.name: f"p{number}_{plain(pin.name)}" for number, pin in enumerate(manifest.pins)},
        "process_numbers": {process.name: number for number, process in enumerate(manifest.processes)},
        "patience": manifest.patience + _BUS_PATIENCE * bool(ports or manifest.slave),
        "period_ps": max(2, round(1e6 / manifest.frequency_mhz)),
        "entries": entries_of(manifest),
        "counters": counters_of(manifest),
        "plain": plain,
        **{kind.__name__: kind for kind in (Action, Counter, Entry, Header, Stop)},
        **_RAM_FAULTS,
        **more,
    }
    return {name: render(f"sim/{name}.j2", **values) for name in names}


def rtl_files(rtl: Rtl) -> dict[str, str]:
    return {f"rtl/{name}": text for name, text in rtl.files.items()}


def model_files(rtl: Rtl) -> dict[str, str]:
    """`rtl/`, and what `sim/` needs for the library that Python calls, by path."""
    bench = render_bench(rtl, *SHARED_FILES, *_DESIGN_FILES)
    return rtl_files(rtl) | {f"sim/{name}": text for name, text in bench.items()}
