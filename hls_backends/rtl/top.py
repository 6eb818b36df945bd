"""The top module, with Vitis's block protocol, and the description of the whole design."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from allo_like.hardware.devices import Device
from allo_like.ir.stmt import Design, Function
from allo_like.ir.symbols import Buffer, Lifetime, Parameter, Symbol
from allo_like.ir.visit import declared_in
from allo_like.lowering.layouts import bank_count, banks
from hls_backends import manifest
from hls_backends.manifest import Argument, Manifest, MemoryReport, Pin, RamPort, Rtl
from hls_backends.rtl.compiler import Compiler
from hls_backends.rtl.graph import Bank
from hls_backends.rtl.jitter import LONGEST_STALL
from hls_backends.rtl.lower import lower
from hls_backends.rtl.netlist import HIGH, LOW, RESET, Heading, Instance, Signal, both, invert
from hls_backends.rtl.structure import nodes_of
from hls_backends.rtl.timing import Clock, Mode
from hls_backends.rtl.verilog import module_text
from hls_backends.rtl.workshop import Built

#: Starting and finishing a process can pass this many cycles in which nothing counts as moving.
_QUIET_CYCLES = 16


def compile_design(
    design: Design, device: Device, mhz: float, lock_step: bool = True, stalls: float = 0
) -> Rtl:
    compiler = Compiler(lower(design), Clock(device.fabric, mhz), lock_step, stalls)
    built, returns = _build_top(compiler)
    facts, function = built.facts, compiler.design.top
    arguments = (
        _argument(source, lowered, source in design.top.results, built, returns)
        for source, lowered in zip(design.top.signature, function.signature, strict=True)
    )
    description = Manifest(
        top=built.module.name,
        device=device.name,
        frequency_mhz=mhz,
        pins=tuple(Pin(pin.name, direction, pin.width) for pin, direction in built.module.pins.items()),
        arguments=tuple(arguments),
        fifos=tuple(facts.fifos),
        processes=tuple(replace(process, name=process.name or function.name) for process in facts.processes),
        patience=_QUIET_CYCLES + facts.longest_ii + LONGEST_STALL * bool(stalls),
        stateful=any(
            b.lifetime is Lifetime.STATEFUL for f in design.functions.values() for b in declared_in(f.body)
        ),
    )
    estimated_mhz = 1000 / (facts.longest_path + device.fabric.register)
    slow = f"an operator or a loop counter may be too slow for {mhz:g} MHz; synthesize(place=True) can tell"
    return Rtl(
        function=design.top,
        files=_files(compiler),
        manifest=description,
        events=tuple(compiler.events),
        loops=tuple(facts.loops),
        memories=tuple(_memories(function, facts.banks)),
        notes=(*facts.notes, *[slow] * (estimated_mhz < mhz - 0.01)),
        estimated_cycles=round(facts.cycles) + 1 if facts.predictable and not stalls else None,
        estimated_dsp=facts.dsp,
        estimated_mhz=estimated_mhz,
        links=tuple(facts.links),
        nodes=nodes_of(compiler.design, built),
    )


def _build_top(compiler: Compiler) -> tuple[Built, dict[Buffer, Signal]]:
    function = compiler.design.top
    scalar_results = [result for result in function.results if not result.shape]
    external = [p for p in function.signature if isinstance(p, Buffer) and p not in scalar_results]
    shop = compiler.workshop(function, compiler.top_name, external)
    module = shop.module
    start = module.pin("ap_start", 1, "input")
    done, idle, ready = (module.pin(f"ap_{name}", 1, "output") for name in ("done", "idle", "ready"))
    names = (
        [f"ap_return_{n}" for n in range(len(scalar_results))] if len(scalar_results) > 1 else ["ap_return"]
    )
    returns = {
        r: module.pin(name, r.dtype.bits, "output") for r, name in zip(scalar_results, names, strict=False)
    }
    scalars = {p: module.pin(p.name, p.dtype.bits, "input") for p in function.params if isinstance(p, Symbol)}
    busy = module.declare("busy", 1)
    go = module.wire("go", both(start, invert(busy)))
    last_cycle = compiler.body(shop, function, scalars, go, Mode())
    module.items.append(Heading("The ap_ctrl_hs protocol"))
    finished = module.flag("finished", last_cycle)
    module.update(busy, (RESET, LOW), (go, HIGH), (finished, LOW))
    module.assign(done, finished)
    module.assign(ready, finished)
    module.assign(idle, both(invert(busy), invert(start)))
    for result, pin in returns.items():
        module.assign(pin, shop.storage.answer(Bank(result, ()), "i"))
    return compiler.finish(shop, scalars, is_top=True), returns


def _argument(
    source: Parameter, lowered: Parameter, is_result: bool, built: Built, returns: dict[Buffer, Signal]
) -> Argument:
    argument = Argument(
        source.name, "result" if is_result else "parameter", str(source.dtype), source.dtype.bits, ()
    )
    if isinstance(lowered, Symbol):
        return replace(argument, pin=built.scalars[lowered].name)
    if lowered in returns:
        return replace(argument, pin=returns[lowered].name)
    described = []
    for number, ranges in banks(lowered):
        pins = {role: pin.name for role, pin in built.pins.get(Bank(lowered, number), {}).items()}
        ports = tuple(
            RamPort(
                pins[f"address{n}"], pins[f"ce{n}"], pins.get(f"we{n}"), pins.get(f"d{n}"), pins.get(f"q{n}")
            )
            for n in "01"
            if f"ce{n}" in pins
        )
        slices = tuple((held.start, held.stop, held.step) for held in ranges)
        described.append(manifest.Bank(slices, ports, pins.get("i"), pins.get("o"), pins.get("o_ap_vld")))
    if isinstance(source, Buffer) and (packing := source.packing):
        packed = manifest.Packed(packing.dim + len(source.shape), packing.factor, source.shape)
        argument = replace(argument, width=lowered.dtype.bits, packed=packed)
    return replace(argument, shape=lowered.shape, banks=tuple(described))


def _files(compiler: Compiler) -> dict[str, str]:
    """The modules that the top one uses. Planning may have built others."""
    files: dict[str, str] = {}
    names = {compiler.top_name: compiler.top_name}
    pending = [compiler.modules[compiler.top_name]]
    for module in pending:
        for item in (item for item in module.items if isinstance(item, Instance)):
            if item.module not in names:
                hint, is_draft, _ = item.module.partition("#")
                names[item.module] = compiler.module_name(hint) if is_draft else hint
                if item.module in compiler.modules:
                    pending.append(compiler.modules[item.module])
                else:
                    files[f"{hint}.v"] = compiler.cores.files[f"{hint}.v"]
        files[f"{names[module.name]}.v"] = module_text(module, names)
    return files


def _memories(function: Function, inside: list[Bank]) -> Iterator[MemoryReport]:
    for param in function.signature:
        if isinstance(param, Buffer) and param.shape:
            words = Bank(param, (0,) * len(param.shape)).words
            yield MemoryReport(
                param.name, "port", bank_count(param), words, param.dtype.bits, _resource(param)
            )

    def kind(bank: Bank) -> str:
        return (
            "register" if bank.words == 1 else "rom" if bank.buffer.lifetime is Lifetime.CONSTANT else "ram"
        )

    tally = Counter(
        MemoryReport(buffer.name, kind(bank), 1, bank.words, bank.width, _resource(buffer), buffer.sharers)
        for bank in inside
        if (buffer := bank.buffer).shape
    )
    yield from (replace(memory, banks=count) for memory, count in tally.items())


def _resource(buffer: Buffer) -> str:
    return buffer.memory.resource.lower() if buffer.memory and bank_count(buffer) < buffer.size else "auto"
