"""Processes in lock step as hardware: delayed starts, shared control, and registers for FIFOs.

If FIFOs join them to other processes, one enable stops them all while any of those is not ready.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial

from allo_like.ir.expr import Expr
from allo_like.ir.stmt import Call
from allo_like.ir.symbols import Extent, Stream
from hls_backends.manifest import LinkReport, Process, Step
from hls_backends.rtl import netlist
from hls_backends.rtl.building.instances import instantiate, operand_net
from hls_backends.rtl.building.storage import strobe_of
from hls_backends.rtl.building.workshop import Built, Workshop
from hls_backends.rtl.connecting.arbiters import Arbiters
from hls_backends.rtl.connecting.lockstep import Ensemble, Link
from hls_backends.rtl.netlist import (
    CLOCK,
    HIGH,
    LOW,
    RESET,
    Bits,
    Heading,
    Instance,
    Module,
    Net,
    Signal,
    both,
    either,
    invert,
)
from hls_backends.rtl.scheduling.banks import Bank


class _Taps:
    """A signal, and its copies from one, two and more cycles ago."""

    def __init__(self, module: Module, name: str, source: Net, idle: Bits | None, run: Net) -> None:
        self._module, self._name, self._idle, self._taps, self._run = module, name, idle, [source], run

    def __getitem__(self, delay: int) -> Net:
        while len(self._taps) <= delay:
            tap = self._module.declare(f"{self._name}_d{len(self._taps)}", self._taps[0].width)
            reset = [(RESET, self._idle)] if self._idle else []
            self._taps.append(self._module.update(tap, *reset, (self._run, self._taps[-1])))
        return self._taps[delay]


class EnsembleBuilder:
    def __init__(
        self, shop: Workshop, arbiters: Arbiters, ensemble: Ensemble, built: Mapping[Call, Built]
    ) -> None:
        self.shop, self.module, self.arbiters = shop, shop.module, arbiters
        self.offsets, self.links, self.built = ensemble.offsets, ensemble.links, built
        self.cycles = max(offset + built[call].facts.cycles for call, offset in self.offsets.items())
        self._items: dict[Bank, Signal] = {}
        self._puts: dict[Bank, dict[str, Net]] = {}
        self._border = ensemble.border
        self._waits: list[Net] = []
        self._run: Net = self.module.declare("run", 1) if self._border else HIGH

    def run(self, go: Net) -> Net:
        """Returns the pulse of the last cycle of the last process."""
        module, facts = self.module, self.shop.facts
        starts = _Taps(module, "go", go, LOW, self._run)
        kinds: dict[str, list[Call]] = defaultdict(list)
        for call in self.offsets:
            kinds[self.built[call].module.name].append(call)
        done: dict[Call, Net] = {}
        for calls in kinds.values():
            module.items.append(Heading(f"Process {calls[0].callee}, in lock step"))
            built, cues = self._conducted(calls, starts)
            built = replace(built, module=self._stoppable(built.module))
            first = min(self.offsets[call] for call in calls)
            for call in calls:
                offset = self.offsets[call]
                inputs = {cue.name: taps[offset - first] for cue, taps in cues.items()} | self._enable
                hooks = partial(self._answer, call), partial(self._request, call)
                done[call] = instantiate(self.shop, call, built, starts[offset], *hooks, inputs)
        module.items.append(Heading("FIFOs that lock step has made into registers"))
        for link in self.links:
            self._connect(link)
        last = max(done, key=lambda call: self.offsets[call] + self.built[call].facts.cycles)
        if isinstance(self._run, Signal):
            module.assign(self._run, invert(either(*self._waits)))
        is_timed = all(built.facts.predictable for built in self.built.values())
        # Where the sizes decide which kind of process ends last, the latest instance of each is awaited.
        awaited = (
            [last] if is_timed else [max(calls, key=self.offsets.__getitem__) for calls in kinds.values()]
        )
        finished = self._all_done(go, {call: done[call] for call in awaited})
        playing = module.state("in_step", (go, HIGH), (finished, LOW))
        moves = module.probe("in_step_moves", both(playing, self._run))
        facts.processes.append(Process(last.instance, f"line {last.span.line}", moves.name))
        for call, offset in self.offsets.items():
            cycles = (round(self.built[call].facts.cycles), round(self.cycles)) if is_timed else (0, 0)
            facts.steps[call] = Step(last.instance, offset, *cycles)
        facts.note(f"{len(done)} processes run in lock step, so their {len(self.links)} FIFOs are registers")
        return finished

    def _all_done(self, go: Net, pulses: Mapping[Call, Net]) -> Net:
        """A pulse with the last of `pulses`."""
        module = self.module
        if len(pulses) == 1:
            return module.wire("in_step_done", both(*pulses.values(), self._run))
        ended = {call: module.declare(f"{call.instance}_ended", 1) for call in pulses}
        over = (either(ended[call], pulse) for call, pulse in pulses.items())
        finished = module.wire("in_step_done", both(*over, either(*pulses.values()), self._run))
        for call, pulse in pulses.items():
            module.update(ended[call], (go, LOW), (both(pulse, self._run), HIGH))
        return finished

    @property
    def _enable(self) -> dict[str, Net]:
        return {"ap_ce": self._run} if self._border else {}

    def _stoppable(self, module: Module) -> Module:
        return self.shop.compiler.with_enable(module) if self._border else module

    def _conducted(self, calls: list[Call], starts: _Taps) -> tuple[Built, dict[Signal, _Taps]]:
        """The module to instantiate, and its cues if one copy of its control can serve all instances."""
        built, offsets = self.built[calls[0]], [self.offsets[call] for call in calls]
        if len(calls) < 2:
            return built, {}
        pairs = zip(
            self.shop.compiler.design.functions[calls[0].callee].signature, calls[0].args, strict=True
        )
        sizes = {built.scalars[p]: arg for p, arg in pairs if isinstance(p, Extent) and isinstance(arg, Expr)}
        split = self.shop.compiler.split_control(built.module, sizes)
        delaying = sum(cue.width for cue in split.cues) * (max(offsets) - min(offsets))
        # A flip-flop of control comes with a LUT or two, and one of a shift register with none.
        if delaying >= 2 * split.state * (len(calls) - 1):
            return built, {}
        module, name = self.module, calls[0].callee
        outputs = {
            pin.name: module.declare(f"{name}_{cue.name}", cue.width) for cue, (pin, _) in split.cues.items()
        }
        inputs = {"ap_clk": CLOCK, "ap_rst": RESET, "go": starts[min(offsets)]} | self._enable
        inputs |= {pin.name: operand_net(self.shop, size, pin.width) for pin, size in sizes.items()}
        module.items.append(
            Instance(
                self._stoppable(split.control).name, module.namer.fresh(f"u_{name}_control"), inputs, outputs
            )
        )
        taps = {
            cue: _Taps(module, outputs[pin.name].name, outputs[pin.name], idle, self._run)
            for cue, (pin, idle) in split.cues.items()
        }
        return replace(built, module=split.datapath), taps

    def _item(self, bank: Bank) -> Signal:
        if bank not in self._items:
            self._items[bank] = self.module.declare(bank.name, bank.width)
        return self._items[bank]

    def _answer(self, call: Call, bank: Bank, role: str) -> Net:
        if not isinstance(bank.buffer, Stream) or bank in self._border:
            return self.arbiters.answer(call, bank, role)
        return self._item(bank) if bank in self._linked else netlist.bits(0, bank.width)

    @cached_property
    def _linked(self) -> set[Bank]:
        return {link.bank for link in self.links}

    def _request(self, call: Call, bank: Bank, nets: dict[str, Net]) -> None:
        if bank in self._border:
            side, strobe, flag = (
                ("writer", "write", "full_n") if "write" in nets else ("reader", "read", "empty_n")
            )
            ready = self.arbiters.answer(call, bank, flag)
            self._waits.append(
                waits := self.module.probe(f"{bank.name}_{side}_waits", both(nets[strobe], invert(ready)))
            )
            self.shop.facts.ends[bank, side] = waits.name, call.instance
        gated = {role: both(net, self._run) if strobe_of(role) == role else net for role, net in nets.items()}
        if not isinstance(bank.buffer, Stream) or bank in self._border:
            self.arbiters.request(call, bank, gated)
        elif "write" in nets:
            self._puts[bank] = gated

    def _connect(self, link: Link) -> None:
        bank, delay, crowd = link.bank, link.delay(self.offsets), link.in_flight(self.offsets)
        assert isinstance(bank.buffer, Stream)
        item, put = self._item(bank), self._puts[bank]
        if crowd == 1:
            self.module.update(item, (self._run if delay == 1 else put["write"], put["din"]))
        else:
            line = self.module.declare(f"{bank.name}_line", (delay - 1) * bank.width)
            moved = netlist.joined(line, put["din"])
            self.module.update(line, (self._run, netlist.part(moved, 0, line.width)))
            self.module.update(item, (self._run, netlist.part(moved, line.width, bank.width)))
        self.shop.facts.links.append(LinkReport(bank.name, bank.width, bank.buffer.depth, crowd))
