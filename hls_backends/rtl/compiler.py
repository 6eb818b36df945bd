"""Builds the modules of a lowered design, each distinct one once."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from allo_like.hardware.widths import full_width
from allo_like.ir.expr import Var
from allo_like.ir.names import Namer, identifier
from allo_like.ir.ports import is_free_running
from allo_like.ir.stmt import Design, Function
from allo_like.ir.symbols import Buffer, Stream, Symbol
from hls_backends.manifest import Fifo, Process
from hls_backends.rtl.building.adopted import place_process
from hls_backends.rtl.building.polling import resting
from hls_backends.rtl.building.sequencer import Sequencer
from hls_backends.rtl.building.storage import Cores
from hls_backends.rtl.building.units import Unit, build_unit
from hls_backends.rtl.building.workshop import Built, Workshop
from hls_backends.rtl.building.wrappers import build_wrapper
from hls_backends.rtl.connecting.conductor import Split, split_control, with_enable
from hls_backends.rtl.connecting.network import Network
from hls_backends.rtl.lowering.fences import needing_fences
from hls_backends.rtl.netlist import LOW, Heading, Module, Net, Signal, both, either, invert
from hls_backends.rtl.planning.control import Planner, cycles
from hls_backends.rtl.planning.counting import counted_cycles
from hls_backends.rtl.planning.crowds import uncrowded
from hls_backends.rtl.planning.tempo import tempo_of
from hls_backends.rtl.scheduling.graph import Event
from hls_backends.rtl.scheduling.timing import Clock, Context, Mode, Timing
from hls_backends.rtl.verilog import reserved_words


class Compiler:
    def __init__(
        self, design: Design, clock: Clock, lock_step: bool, stalls: float, prefix: str = ""
    ) -> None:
        self.design, self.clock = design, clock
        self.lock_step, self.stalls = lock_step and not stalls, stalls
        self._free_running = is_free_running(design)
        self.fenced = needing_fences(design)
        self._names = Namer(reserved_words())
        self.top_name = self._names.fresh(prefix + design.top_name)
        self.cores = Cores(self.module_name)
        self.modules: dict[str, Module] = {}
        self.events: list[Event] = []
        self._event_numbers: dict[int, int] = {}
        self._built: dict[tuple[str, Mode], Built] = {}
        self._splits: dict[str, Split] = {}
        self._drafts = itertools.count()
        self._units: dict[Function, Unit] = {}

    def module_name(self, hint: str) -> str:
        """Every module starts with the top's name, so that two designs can live side by side."""
        return self._names.fresh(f"{self.top_name}_{hint.removeprefix(f'{self.design.top_name}_')}")

    def draft_name(self, hint: str) -> str:
        """A function may be built several ways before one is chosen, which then gets the plain name."""
        return f"{hint}#{next(self._drafts)}"

    def final_name(self, name: str) -> str:
        """What a draft will be called, unless that is taken."""
        return identifier(f"{self.top_name}_{name.partition('#')[0]}")

    def split_control(self, module: Module, steady: Collection[Signal]) -> Split:
        if module.name not in self._splits:
            hint = module.name.partition("#")[0]
            names = self.draft_name(f"{hint}_control"), self.draft_name(hint)
            self._splits[module.name] = split = split_control(module, steady, *names, reserved_words())
            self.modules.update({part.name: part for part in (split.control, split.datapath)})
        return self._splits[module.name]

    def with_enable(self, module: Module) -> Module:
        gated = with_enable(module, self.draft_name(module.name.partition("#")[0]))
        self.modules[gated.name] = gated
        return gated

    def event_number(self, event: Event) -> int:
        if id(event) not in self._event_numbers:
            self._event_numbers[id(event)] = len(self.events)
            self.events.append(event)
        return self._event_numbers[id(event)]

    def unit(self, function: Function) -> Unit:
        if function not in self._units:
            user = function.external.verilog if function.external else None
            unit = build_wrapper(self, function, user) if user else build_unit(self, function)
            self._units[function] = unit
            self.modules[unit.module.name] = unit.module
        return self._units[function]

    def unit_timing(self, function: Function) -> Timing:
        return self.unit(function).timing

    def build(self, name: str, mode: Mode) -> Built:
        """A module that starts on a pulse of `go` and pulses `done`."""
        if (name, mode) not in self._built:
            function = self.design.functions[name]
            external = [param for param in function.signature if isinstance(param, Buffer)]
            shop = self.workshop(function, self.draft_name(name), external)
            go, done = shop.module.pin("go", 1, "input"), shop.module.pin("done", 1, "output")
            scalars = {
                param: shop.module.pin(param.name, full_width(Var(param)), "input")
                for param in function.params
                if isinstance(param, Symbol)
            }
            shop.module.assign(done, self.body(shop, function, scalars, go, mode))
            self._built[name, mode] = self.finish(shop, scalars, is_top=False)
        return self._built[name, mode]

    def workshop(self, function: Function, name: str, external: list[Buffer]) -> Workshop:
        return Workshop(self, name, f"{function.name}, from {_source(function)}.", external)

    def body(
        self,
        shop: Workshop,
        function: Function,
        scalars: dict[Symbol, Signal],
        go: Net,
        mode: Mode,
    ) -> Net:
        shop.symbols.update(scalars)
        if function.dataflow:
            return Network(shop, function, mode).run(go)
        if function.external and function.external.verilog:
            place_process(shop, function, function.external.verilog, go)
            _add_probes(shop, function)
            return LOW
        runs_freely = self._free_running and not mode.in_step
        if runs_freely:
            # Whenever the inputs run dry, just those items have come out that the program has put by then.
            mode = replace(mode, ordered=True, relays=True)
        outside = frozenset(shop.storage.external)
        context = Context(self.clock, self.unit_timing, mode, outside=outside, sizes_change=runs_freely)
        plan = uncrowded(
            lambda units: Planner(self.design, function, replace(context, crowded=units)),
            lambda unit: self.unit(unit).facts.dsp > 0,
        )
        sequencer = Sequencer(shop, function.name, mode)
        done = sequencer.run(plan.steps, go) if plan.steps else shop.module.flag("idle", go)
        shop.finish_units()
        facts = shop.facts
        counted = counted_cycles(function.body, plan.steps, sequencer.callee_cycles)
        facts.cycles = cycles(plan.steps, sequencer.callee_cycles) if counted is None else counted
        facts.predictable &= counted is not None
        facts.notes |= dict.fromkeys(plan.notes)
        if mode.in_step:
            shop.tempo, facts.cycles = tempo_of(plan.steps, function.body), max(facts.cycles, 1)
            return done
        _add_probes(shop, function)
        return done

    def finish(self, shop: Workshop, scalars: dict[Symbol, Signal], is_top: bool) -> Built:
        shop.storage.finish(is_top)
        shop.module.finish()
        facts = shop.facts
        for bank, instance in shop.storage.owned.items():
            if isinstance(bank.buffer, Stream):
                (writer_waits, writer), (reader_waits, reader) = (
                    facts.ends.pop((bank, side), (None, None)) for side in ("writer", "reader")
                )
                waits = writer_waits, reader_waits, writer, reader
                facts.fifos.append(Fifo(bank.name, instance, bank.width, bank.buffer.depth, *waits))
            else:
                facts.banks.append(bank)
        if is_top:
            facts.processes = [_at_edge(process, facts.ends.values()) for process in facts.processes]
        self.modules[shop.module.name] = shop.module
        alone = (pins for bank, pins in shop.storage.pins.items() if shop.storage.users(bank) == 1)
        plain = frozenset(pin for pins in alone for pin in pins.values() if len(facts.processes) == 1)
        return Built(shop.module, shop.storage.pins, scalars, facts, plain, shop.tempo)


def _at_edge(process: Process, ends: Iterable[tuple[str, str]]) -> Process:
    """`ends` has the wire and the process at each FIFO end that leaves the top module."""
    wires = tuple(wire for wire, name in ends if name == process.name)
    return replace(process, edge_waits=wires)


def _add_probes(shop: Workshop, function: Function) -> None:
    module, facts = shop.module, shop.facts
    module.items.append(Heading("For test benches"))
    moves = both(either(*shop.activity), invert(resting(shop)))
    facts.processes.append(
        Process("", _source(function), module.probe("moves", moves).name, bool(shop.polling))
    )
    for (bank, side), waits in shop.waits.items():
        facts.ends[bank, side] = module.probe(f"{bank.name}_{side}_waits", either(*waits)).name, ""


def _source(function: Function) -> str:
    return f"{Path(function.span.file).name}:{function.span.line}"
