"""The top module, with Vitis's block protocol, and the description of the whole design."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from allo_like.analysis.effects import keeps_state
from allo_like.errors import KernelError
from allo_like.hardware.devices import Device
from allo_like.ir.interface import interfaces_of
from allo_like.ir.ports import is_free_running
from allo_like.ir.stmt import Design, Function
from allo_like.ir.symbols import Buffer, Lifetime, Symbol
from allo_like.ir.visit import declared_in
from allo_like.lowering.layouts import bank_count
from hls_backends.manifest import Manifest, MemoryReport, Rtl
from hls_backends.rtl.axi.shell import Outside, Shell
from hls_backends.rtl.axi.waits import Waits, waits_of
from hls_backends.rtl.building.jitter import LONGEST_STALL
from hls_backends.rtl.building.workshop import Built
from hls_backends.rtl.compiler import Compiler
from hls_backends.rtl.description import around_core, describe, pins_of
from hls_backends.rtl.lowering.passes import lower
from hls_backends.rtl.netlist import HIGH, LOW, RESET, Heading, Instance, Signal, both, invert
from hls_backends.rtl.scheduling.banks import Bank, is_registers
from hls_backends.rtl.scheduling.timing import Clock, Mode
from hls_backends.rtl.structure import nodes_of
from hls_backends.rtl.verilog import module_text

#: Starting and finishing a process can pass this many cycles in which nothing counts as moving.
_QUIET_CYCLES = 16


@dataclass(frozen=True)
class Settings:
    device: Device
    mhz: float
    lock_step: bool = True
    stalls: float = 0
    #: Whether arguments that the schedule gave no interface get AXI.
    axi: bool = False
    has_start: bool = True
    #: None is as Vitis has it: low if there are AXI pins.
    reset_low: bool | None = None
    prefix: str = ""


def compile_design(design: Design, settings: Settings) -> Rtl:
    device, mhz, stalls = settings.device, settings.mhz, settings.stalls
    outside = _outside(design, settings)
    lowered, edge = lower(design, {param.name: chosen for param, chosen in outside.interfaces.items()})
    outside = replace(outside, restored_words=_restored_words(lowered))
    compiler = Compiler(lowered, Clock(device.fabric, mhz), settings.lock_step, stalls, settings.prefix)
    name = compiler.draft_name("core") if outside.needs_shell else compiler.top_name
    built, returns = _build_core(compiler, name, Mode(relays=edge.relays))
    facts, function = built.facts, lowered.top
    shell = Shell(compiler, outside, edge, built, returns) if outside.needs_shell else None
    arguments = tuple(describe(design, outside.interfaces, function, built, returns, shell))
    description = Manifest(
        top=compiler.top_name,
        device=device.name,
        frequency_mhz=mhz,
        pins=pins_of(built.module),
        arguments=arguments,
        fifos=tuple(facts.fifos),
        processes=tuple(replace(process, name=process.name or function.name) for process in facts.processes),
        patience=_QUIET_CYCLES + facts.longest_ii + LONGEST_STALL * bool(stalls),
        stateful=keeps_state(design),
        free_running=outside.endless,
    )
    memories = list(_memories(function, facts.banks, outside))
    if shell:
        shell.finish()
        compiler.modules[compiler.top_name] = shell.module
        description = around_core(description, shell)
        memories += [memory for bundle in shell.bundles.values() for memory in bundle.memories]
        edge.notes += (note for bundle in shell.bundles.values() for note in bundle.notes)
    predictable = facts.predictable and not stalls
    waits = waits_of(edge, shell.masters) if shell and predictable else Waits()
    estimated_mhz = 1000 / (facts.longest_path + device.fabric.register)
    slow = f"an operator or a loop counter may be too slow for {mhz:g} MHz; synthesize(place=True) can tell"
    return Rtl(
        function=design.top,
        files=_files(compiler),
        manifest=description,
        events=tuple(compiler.events),
        loops=tuple(facts.loops),
        memories=tuple(memories),
        notes=(*edge.notes, *facts.notes, *[slow] * (estimated_mhz < mhz - 0.01)),
        estimated_cycles=round(waits.added_to(facts.cycles)) + 1 if predictable else None,
        estimated_dsp=facts.dsp,
        estimated_mhz=estimated_mhz,
        links=tuple(facts.links),
        nodes=nodes_of(compiler.design, built, edge),
        round_trips=waits.round_trips,
    )


def _outside(design: Design, settings: Settings) -> Outside:
    interfaces = interfaces_of(design, settings.axi)
    kinds = {interface.kind for interface in interfaces.values()}
    has_slave = bool(kinds & {"m_axi", "s_axilite"}) or (settings.axi and settings.has_start)
    for param, interface in interfaces.items():
        if interface.kind == "m_axi" and not settings.has_start:
            raise KernelError(
                f"with no control, the design would read {param.name} before the host had given its address",
                param.span,
                remedy='make it a `Live` register or a stream, give it "ap_memory", or leave `control` out',
            )
        if interface.kind == "s_axilite" and isinstance(param, Buffer) and param.dynamic:
            raise KernelError(
                f"{param.name} needs a constant shape to be in registers", param.span, remedy="use m_axi"
            )
    reset_low = has_slave or "axis" in kinds if settings.reset_low is None else settings.reset_low
    endless = is_free_running(design) or not settings.has_start
    return Outside(interfaces, settings.has_start, endless, reset_low, has_slave)


def _restored_words(lowered: Design) -> int:
    """An array's first bank is its largest."""
    declared = (buffer for function in lowered.functions.values() for buffer in declared_in(function.body))
    rams = (array for array in declared if array.lifetime is Lifetime.STATEFUL and not is_registers(array))
    return max((Bank(ram, (0,) * len(ram.shape)).words for ram in rams), default=0)


def _build_core(compiler: Compiler, name: str, mode: Mode) -> tuple[Built, dict[Buffer, Signal]]:
    function = compiler.design.top
    scalar_results = [result for result in function.results if not result.shape]
    external = [p for p in function.signature if isinstance(p, Buffer) and p not in scalar_results]
    shop = compiler.workshop(function, name, external)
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
    last_cycle = compiler.body(shop, function, scalars, go, mode)
    module.items.append(Heading("The ap_ctrl_hs protocol"))
    finished = module.flag("finished", last_cycle)
    module.update(busy, (RESET, LOW), (go, HIGH), (finished, LOW))
    module.assign(done, finished)
    module.assign(ready, finished)
    module.assign(idle, both(invert(busy), invert(start)))
    for result, pin in returns.items():
        module.assign(pin, shop.storage.answer(Bank(result, ()), "i"))
    return compiler.finish(shop, scalars, is_top=True), returns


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
                    cores = (hint, *compiler.cores.parts.get(hint, ()))
                    files |= {f"{core}.v": compiler.cores.files[f"{core}.v"] for core in cores}
        files[f"{names[module.name]}.v"] = module_text(module, names)
    return files


def _memories(function: Function, inside: list[Bank], outside: Outside) -> Iterator[MemoryReport]:
    rams = {param.name for param, interface in outside.interfaces.items() if interface.kind == "ap_memory"}
    for param in function.signature:
        if isinstance(param, Buffer) and param.name in rams:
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
