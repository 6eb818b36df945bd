"""Where a module's registers, RAMs and FIFOs are, and how its regions and instances reach them.

Users ask for a bank's *answers* and add *requests* to it, by role. At the end the requests are merged, and
go to a core in this module if the buffer is its own, or else to pins of the same roles.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from allo_like.errors import KernelError
from allo_like.ir.symbols import Buffer, Lifetime, Stream
from hls_backends import cores
from hls_backends.rendering import render
from hls_backends.rtl import netlist
from hls_backends.rtl.building.jitter import Jitter
from hls_backends.rtl.netlist import CLOCK, LOW, RESET, Heading, Instance, Module, Net, Signal
from hls_backends.rtl.scheduling.banks import Bank

#: The roles that a bank drives. Those of a RAM port end in the port's number.
ANSWERS = frozenset({"i", "q", "dout", "empty_n", "full_n", "gnt"})
#: The strobe that each other role goes with.
STROBES = {"o": "o_ap_vld", "address": "ce", "we": "ce", "d": "ce", "din": "write"}

#: Verilator takes no longer array.
_MOST_WORDS = 1 << 28

Pins = dict[Bank, dict[str, Signal]]


def split_role(role: str) -> tuple[str, str]:
    """`("address", "0")` for `address0`."""
    kind = role.rstrip("01")
    return kind, role[len(kind) :]


def strobe_of(role: str) -> str:
    kind, port = split_role(role)
    return STROBES.get(kind, kind) + port


class Cores:
    """The FIFO, RAM and AXI modules of one design, each written once."""

    def __init__(self, name: Callable[[str], str]) -> None:
        self.files: dict[str, str] = {}
        self._name = name
        self._known: dict[object, str] = {}
        #: The cores inside each core.
        self.parts: dict[str, list[str]] = {}

    def _module(self, hint: str, key: object, text: Callable[[str], str]) -> str:
        if key not in self._known:
            self._known[key] = name = self._name(hint)
            self.files[f"{name}.v"] = text(name)
        return self._known[key]

    def fifo(self, width: int, depth: int) -> str:
        return self._module(
            f"fifo_w{width}_d{depth}", (width, depth), lambda name: cores.fifo(name, width, depth)
        )

    def rendered(self, hint: str, template: str, **values: object) -> str:
        """A module from a template, which may ask for FIFOs."""

        def text(name: str) -> str:
            def fifo(width: int, depth: int) -> str:
                self.parts.setdefault(name, []).append(self.fifo(width, depth))
                return self.fifo(width, depth)

            return render(template, module=name, fifo=fifo, **values)

        return self._module(hint, (template, *values.items()), text)

    def ram(self, bank: Bank, ports: tuple[str, ...], restored: bool = False) -> str:
        buffer = bank.buffer
        if bank.words > _MOST_WORDS:
            raise KernelError(
                f"{buffer.name} would be a RAM of {bank.words} words, and the limit is {_MOST_WORDS}",
                buffer.span,
                remedy="make it smaller, or make it an argument, whose memory is outside the design",
            )
        data = tuple(buffer.data[position] for position in bank.positions()) if buffer.data else ()
        resource = buffer.memory.resource if buffer.memory else "AUTO"
        if not data:
            return self._blank_ram(bank.width, bank.words, ports, resource)
        shape = (bank.width, bank.words, ports, data, resource, restored)
        kind = "rom" if buffer.lifetime is Lifetime.CONSTANT else "ram"
        return self._module(f"{kind}_{buffer.name}", shape, lambda name: cores.ram(name, *shape))

    def _blank_ram(self, width: int, words: int, ports: tuple[str, ...], resource: str) -> str:
        def text(name: str) -> str:
            def part(depth: int) -> str:
                self.parts.setdefault(name, []).append(self._blank_ram(width, depth, ports, resource))
                return self.parts[name][-1]

            if cores.is_ragged(words):
                return cores.ram_pair(name, width, words, ports, part)
            return cores.ram(name, width, words, ports, resource=resource)

        return self._module(f"ram_w{width}_d{words}_{'_'.join(ports)}", (width, words, ports, resource), text)


@dataclass
class Storage:
    module: Module
    cores: Cores
    #: The buffers that are outside the module.
    external: Collection[Buffer]
    #: The chance that a FIFO stalls at random; for testing.
    stalls: float = 0.0
    #: Empties the FIFOs, as reset does.
    flush: Net = LOW
    pins: Pins = field(default_factory=dict)
    #: The banks that are inside, and for each FIFO its instance's name.
    owned: dict[Bank, str] = field(default_factory=dict)
    _answers: Pins = field(default_factory=lambda: defaultdict(dict))
    _requests: dict[Bank, dict[str, list[Mapping[str, Net]]]] = field(
        default_factory=lambda: defaultdict(dict)
    )

    def answer(self, bank: Bank, role: str) -> Signal:
        if role not in self._answers[bank]:
            width = bank.width if split_role(role)[0] in ("i", "q", "dout") else 1
            own_register = role == "i" and bank.buffer not in self.external
            self._answers[bank][role] = self.module.declare(
                bank.name if own_register else f"{bank.name}_{role}", width
            )
        return self._answers[bank][role]

    def request(self, bank: Bank, nets: Mapping[str, Net]) -> None:
        """One user's strobes, each with the roles that go with it. No two users' strobes are high at once."""
        groups: dict[str, dict[str, Net]] = defaultdict(dict)
        for role, net in nets.items():
            groups[strobe_of(role)][role] = net
        for strobe, group in groups.items():
            self._requests[bank].setdefault(strobe, []).append(group)

    def users(self, bank: Bank) -> int:
        """Of a RAM's ports."""
        return sum(len(users) for strobe, users in self._requests[bank].items() if strobe.startswith("ce"))

    def _merged(self, bank: Bank) -> dict[str, Net]:
        merged: dict[str, Net] = {}
        for strobe, users in sorted(self._requests[bank].items()):
            merged[strobe] = netlist.either(*(user[strobe] for user in users))
            for role in dict.fromkeys(role for user in users for role in user if role != strobe):
                choices = [(user[strobe], user[role]) for user in users if role in user]
                if split_role(role)[0] == "we" and len(choices) < len(users):
                    merged[role] = netlist.either(*(netlist.both(*choice) for choice in choices))
                else:
                    merged[role] = netlist.one_hot(choices)
        return merged

    def finish(self, is_top: bool) -> None:
        self.module.items.append(Heading("Storage"))
        for bank in dict.fromkeys([*self._requests, *self._answers]):
            requests, answers = self._merged(bank), self._answers[bank]
            if bank.buffer in self.external:
                self._export(
                    bank, *(_renumbered(requests, answers) if is_top else (requests, answers)), is_top
                )
            elif isinstance(bank.buffer, Stream):
                self._fifo(bank, bank.buffer, requests, answers)
            elif bank.words == 1:
                self._register(bank, requests, answers)
            else:
                self._ram(bank, *_renumbered(requests, answers))

    def _export(self, bank: Bank, requests: dict[str, Net], answers: dict[str, Signal], is_top: bool) -> None:
        self.pins[bank] = pins = {}
        for role, net in requests.items():
            # Vitis drops the `_o` of a register that is only written.
            suffix = role.removeprefix("o") if is_top and "o" in requests and not answers else f"_{role}"
            pins[role] = self.module.output(bank.name + suffix, net)
        for role, signal in answers.items():
            hint = bank.name + ("" if role == "i" and not requests else f"_{role}")
            if is_top and hint != signal.name:
                pins[role] = self.module.pin(hint, signal.width, "input")
                self.module.assign(signal, pins[role])
            else:
                pins[role], self.module.pins[signal] = signal, "input"

    def _register(self, bank: Bank, requests: dict[str, Net], answers: dict[str, Signal]) -> None:
        if not answers:
            return
        data = bank.buffer.data
        first = netlist.bits(data[bank.positions()[0]] if data else 0, bank.width)
        self.owned[bank] = ""
        if not requests:
            self.module.assign(answers["i"], first)
        else:
            self.module.update(
                answers["i"], (RESET if data else LOW, first), (requests["o_ap_vld"], requests["o"])
            )

    def _fifo(self, bank: Bank, stream: Stream, requests: dict[str, Net], answers: dict[str, Signal]) -> None:
        idle = {"din": netlist.bits(0, bank.width), "write": LOW, "read": LOW}
        outputs = {role: self.answer(bank, role) for role in ("full_n", "dout", "empty_n")}
        if self.stalls:
            for flag, strobe in (("full_n", "write"), ("empty_n", "read")):
                outputs[flag] = self._jitter.gated(outputs[flag], requests.get(strobe, LOW))
        self.owned[bank] = name = self.module.namer.fresh(f"u_{bank.name}")
        inputs = {"ap_clk": CLOCK, "ap_rst": netlist.either(RESET, self.flush), **idle, **requests}
        self.module.items.append(Instance(self.cores.fifo(bank.width, stream.depth), name, inputs, outputs))

    @cached_property
    def _jitter(self) -> Jitter:
        return Jitter(self.module, self.stalls)

    def _ram(self, bank: Bank, requests: dict[str, Net], answers: dict[str, Signal]) -> None:
        if not answers:
            return
        numbers = [port for port in "01" if f"ce{port}" in requests]
        ports = tuple("r" * (f"q{port}" in answers) + "w" * (f"we{port}" in requests) for port in numbers)
        is_written = any("w" in port for port in ports)
        if not bank.buffer.data and not is_written:
            for signal in answers.values():
                self.module.assign(signal, netlist.bits(0, signal.width))
            return
        self.owned[bank] = name = self.module.namer.fresh(f"u_{bank.name}")
        restored = is_written and bank.buffer.lifetime is Lifetime.STATEFUL
        inputs = {"ap_clk": CLOCK, **({"ap_rst": RESET} if restored else {}), **requests}
        self.module.items.append(Instance(self.cores.ram(bank, ports, restored), name, inputs, answers))


def _renumbered(
    requests: dict[str, Net], answers: dict[str, Signal]
) -> tuple[dict[str, Net], dict[str, Signal]]:
    """A RAM with one port calls it port 0."""
    if "ce0" in requests:
        return requests, answers
    return (
        {re.sub("1$", "0", role): net for role, net in requests.items()},
        {re.sub("1$", "0", role): signal for role, signal in answers.items()},
    )
