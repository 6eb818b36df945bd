"""A module under construction, and what its parent and the reports need to know once it is finished."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from allo_like.ir.names import Namer
from allo_like.ir.stmt import Call, Function
from allo_like.ir.symbols import Buffer, Symbol
from hls_backends.manifest import Fifo, LinkReport, LoopReport, Process, Step
from hls_backends.rtl import netlist
from hls_backends.rtl.building.storage import Pins, Storage
from hls_backends.rtl.netlist import CLOCK, HIGH, Heading, Instance, Module, Net, Signal
from hls_backends.rtl.planning.crowds import MOST_USERS
from hls_backends.rtl.scheduling.banks import Bank
from hls_backends.rtl.scheduling.modulo import Timetable
from hls_backends.rtl.scheduling.operators import dsp_products
from hls_backends.rtl.verilog import reserved_words

if TYPE_CHECKING:
    from hls_backends.rtl.compiler import Compiler
    from hls_backends.rtl.planning.tempo import Tempo

#: A FIFO's "writer" or "reader".
End = tuple[Bank, str]


@dataclass
class Facts:
    """About one module and everything in it. Paths and names are relative to the module."""

    fifos: list[Fifo] = field(default_factory=list)
    links: list[LinkReport] = field(default_factory=list)
    processes: list[Process] = field(default_factory=list)
    #: The wire on which each end waits, and its process, for the FIFOs that are outside the module.
    ends: dict[End, tuple[str, str]] = field(default_factory=dict)
    loops: dict[LoopReport, None] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    banks: list[Bank] = field(default_factory=list)
    #: The module's own instances, and when those in lock step run.
    placed: list[tuple[Call, Built]] = field(default_factory=list)
    steps: dict[Call, Step] = field(default_factory=dict)
    dsp: int = 0
    longest_path: float = 0.0
    longest_ii: int = 1
    cycles: float = 0.0
    predictable: bool = True

    def note(self, text: str) -> None:
        self.notes[text] = None

    def include(self, inner: Facts) -> None:
        """Adds what does not depend on an instance's name."""
        self.loops |= inner.loops
        self.notes |= inner.notes
        self.banks += inner.banks
        self.links += inner.links
        self.dsp += inner.dsp
        self.longest_path = max(self.longest_path, inner.longest_path)
        self.longest_ii = max(self.longest_ii, inner.longest_ii)
        self.predictable &= inner.predictable


@dataclass
class Built:
    module: Module
    pins: Pins
    #: The pins of the scalar parameters.
    scalars: dict[Symbol, Signal]
    facts: Facts
    #: The pins of the banks that just one access of this module itself uses.
    plain_pins: frozenset[Signal] = frozenset()
    #: Of a process that is built for lock step, and can keep it.
    tempo: Tempo | None = None


@dataclass(frozen=True)
class _SharedUnit:
    result: Signal
    #: Its operands pass through a register once they are chosen.
    is_staged: bool
    #: When each uses it, and with what.
    users: list[tuple[Net, Sequence[Net]]] = field(default_factory=list)


class Workshop:
    def __init__(self, compiler: Compiler, name: str, comment: str, external: Collection[Buffer]) -> None:
        self.compiler = compiler
        self.module = Module(
            name, comment, Namer([*reserved_words(), compiler.final_name(name), compiler.top_name])
        )
        self.storage = Storage(self.module, compiler.cores, external, compiler.stalls)
        self.facts = Facts()
        self.tempo: Tempo | None = None
        #: The scalar parameters, and the counters of the loops around the region being built.
        self.symbols: dict[Symbol, Net] = {}
        #: One of these is high in each cycle in which the process moves.
        self.activity: list[Net] = []
        self.waits: dict[End, list[Net]] = defaultdict(list)
        #: The strobes of the items that the process moves.
        self.transfers: list[Net] = []
        #: For each loop that polls: the pulses of its start and of its turns, and how many may be idle.
        self.polling: list[tuple[Net, Net, int]] = []
        self._shared: dict[tuple[Function, int], list[_SharedUnit]] = defaultdict(list)

    def account_for(self, table: Timetable) -> None:
        facts = self.facts
        facts.dsp += len(dsp_products(table.problem.widths, self.compiler.clock.fabric))
        facts.longest_path = max(facts.longest_path, table.longest_path)
        facts.longest_ii = max(facts.longest_ii, min(table.ii, table.depth))

    def unit(
        self, function: Function, args: Sequence[Net], enables: Sequence[Net], result: Signal | None = None
    ) -> Signal:
        unit = self.compiler.unit(function)
        result = result or self.module.declare(function.name, function.results[0].dtype.bits)
        inputs = dict(zip(unit.inputs, (CLOCK, *enables, *args), strict=True))
        name = self.module.namer.fresh(f"u_{function.name}")
        self.module.items.append(Instance(unit.module.name, name, inputs, {unit.output: result}))
        self.facts.include(unit.facts)
        return result

    def shared_unit(
        self, function: Function, copy: int, selected: Net, args: Sequence[Net], is_staged: bool
    ) -> Signal:
        """A unit that the module's regions use in turn. It never stalls."""
        units = self._shared[function, copy]
        if not units or (len(units[-1].users) == MOST_USERS and not is_staged):
            result = self.module.declare(function.name, function.results[0].dtype.bits)
            units.append(_SharedUnit(result, is_staged))
        units[-1].users.append((selected, args))
        return units[-1].result

    def finish_units(self) -> None:
        self.module.items.append(Heading("Shared arithmetic units"))
        for (function, _), units in self._shared.items():
            enables = [HIGH] * self.compiler.unit(function).timing.latency
            for unit in units:
                args = [
                    netlist.one_hot([(selected, nets[n]) for selected, nets in unit.users])
                    for n in range(len(function.params))
                ]
                if unit.is_staged:
                    args = [self.module.register(f"{function.name}_operand", arg) for arg in args]
                self.unit(function, args, enables, unit.result)
