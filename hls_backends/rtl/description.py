"""Describes a built design's pins and arguments for its manifest."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from allo_like.analysis.effects import Effects
from allo_like.ir.interface import Interface, item_bytes
from allo_like.ir.ports import ports_of
from allo_like.ir.printer import expr_text
from allo_like.ir.stmt import Design, Function
from allo_like.ir.symbols import Buffer, Extent, Parameter, Stream, Symbol
from allo_like.lowering.layouts import banks
from hls_backends import manifest
from hls_backends.manifest import Argument, Manifest, Pin, RamPort
from hls_backends.rtl.axi.shell import Shell
from hls_backends.rtl.building.workshop import Built
from hls_backends.rtl.netlist import Module, Signal
from hls_backends.rtl.scheduling.banks import Bank

#: A request passes this many registers on its way to a master's pins, and an answer on its way back.
_MASTER_CYCLES = 32


def pins_of(module: Module) -> tuple[Pin, ...]:
    return tuple(Pin(pin.name, direction, pin.width) for pin, direction in module.pins.items())


def type_name(param: Parameter) -> str:
    """As the user wrote it, where a stream's item is a block in one word."""
    if (
        isinstance(param, Stream)
        and param.item
        and param.dtype.bits == param.item.bits * math.prod(param.block)
    ):
        return f"{param.item}{list(param.block) or ''}"
    return str(param.dtype)


def describe(
    design: Design,
    interfaces: Mapping[Parameter, Interface],
    lowered: Function,
    core: Built,
    returns: Mapping[Buffer, Signal],
    shell: Shell | None,
) -> Iterator[Argument]:
    """Each argument of the unlowered design. A shell gets its pins on the way."""
    by_name = {param.name: param for param in lowered.signature}
    outputs, written = ports_of(design), Effects(design).writes(design.top.body)
    for source, interface in interfaces.items():
        param, is_result = by_name[source.name], source in design.top.results
        shape, dynamic = (source.shape, source.dynamic) if isinstance(source, Buffer) else ((), ())
        argument = Argument(
            source.name,
            "result" if is_result else "extent" if isinstance(source, Extent) else "parameter",
            type_name(source),
            source.dtype.bits,
            shape,
            interface=interface.kind,
            written=outputs[source] if isinstance(source, Stream) else is_result or source in written,
            item_bytes=item_bytes(source.dtype),
            extents=tuple((dim, expr_text(e)) for dim, e in dynamic),
            maximum=source.bounds[1] if isinstance(source, Extent) and source.bounds else None,
        )
        # A tensor of no dimensions is a parameter that the design may write: a bank of one element.
        if interface.kind in ("ap_memory", "ap_none") and isinstance(param, Buffer) and param not in returns:
            assert isinstance(source, Buffer)
            yield _ram(argument, source, param, core, shell.passed if shell else lambda pin: pin.name)
        elif shell:
            yield shell.connect(source, argument)
        else:
            yield replace(
                argument, pin=(core.scalars[param] if isinstance(param, Symbol) else returns[param]).name
            )


def _ram(
    argument: Argument, source: Buffer, lowered: Buffer, core: Built, name: Callable[[Signal], str]
) -> Argument:
    described = []
    for number, ranges in banks(lowered):
        pins = {role: name(pin) for role, pin in core.pins.get(Bank(lowered, number), {}).items()}
        ports = tuple(
            RamPort(
                pins[f"address{n}"], pins[f"ce{n}"], pins.get(f"we{n}"), pins.get(f"d{n}"), pins.get(f"q{n}")
            )
            for n in "01"
            if f"ce{n}" in pins
        )
        slices = tuple((held.start, held.stop, held.step) for held in ranges)
        described.append(manifest.Bank(slices, ports, pins.get("i"), pins.get("o"), pins.get("o_ap_vld")))
    if packing := source.packing:
        packed = manifest.Packed(packing.dim + len(source.shape), packing.factor, source.shape)
        argument = replace(
            argument, width=lowered.dtype.bits, item_bytes=item_bytes(lowered.dtype), packed=packed
        )
    return replace(argument, interface="ap_memory", shape=lowered.shape, banks=tuple(described))


def around_core(core: Manifest, shell: Shell) -> Manifest:
    """The core's description, as seen from the finished shell."""

    def below(path: str | None) -> str | None:
        return path and f"{shell.instance}.{path}"

    fifos = (
        replace(
            fifo,
            path=f"{shell.instance}.{fifo.path}",
            writer_waits=below(fifo.writer_waits),
            reader_waits=below(fifo.reader_waits),
        )
        for fifo in core.fifos
    )
    processes = (
        replace(
            process,
            moves=f"{shell.instance}.{process.moves}",
            edge_waits=tuple(f"{shell.instance}.{wire}" for wire in process.edge_waits),
        )
        for process in core.processes
    )
    return replace(
        core,
        pins=pins_of(shell.module),
        fifos=tuple(fifos),
        processes=tuple(processes),
        patience=core.patience + _MASTER_CYCLES * bool(shell.bundles),
        reset=shell.reset.name,
        control=shell.outside.control,
        slave=shell.slave.description if shell.slave else None,
        masters=tuple(bundle.description for bundle in shell.bundles.values()),
        status=shell.status.name if shell.status else None,
        restoring=shell.restoring.name if shell.restoring else None,
    )
