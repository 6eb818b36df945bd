"""A dataflow function as hardware: its processes side by side, and arbiters for the RAMs that they share."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from allo_like.ir.stmt import Call, Function
from allo_like.ir.symbols import Buffer
from hls_backends.rtl.graph import Bank
from hls_backends.rtl.instances import banks_used, instantiate, params_among
from hls_backends.rtl.netlist import HIGH, LOW, RESET, Heading, Net, both, either, invert
from hls_backends.rtl.storage import split_role
from hls_backends.rtl.workshop import Built, Workshop

#: Cycles that a network adds to its slowest process.
_OVERHEAD = 1


class Network:
    def __init__(self, shop: Workshop, function: Function, arbitrated: frozenset[Buffer]) -> None:
        self.shop, self.module, self.arbitrated = shop, shop.module, arbitrated
        self.calls = [stmt for stmt in function.body if isinstance(stmt, Call)]
        #: For the RAMs whose two users can have a port each: the parent's port for each user's.
        self.own_ports: dict[tuple[Call, Bank], str] = {}
        #: Whether one of the processes placed so far asks for a bank.
        self.taken: dict[Bank, Net] = {}
        self.contended = self._find_contention()

    def _callee(self, call: Call) -> Function:
        return self.shop.compiler.design.functions[call.callee]

    def _built(self, call: Call, contended: frozenset[Buffer]) -> Built:
        return self.shop.compiler.build(call.callee, params_among(self._callee(call), call, contended))

    def _find_contention(self) -> frozenset[Buffer]:
        users: dict[Bank, list[tuple[Call, set[str]]]] = defaultdict(list)
        for call in self.calls:
            for bank, pins in banks_used(self._callee(call), call, self._built(call, self.arbitrated)):
                if ports := {split_role(role)[1] for role in pins} - {""}:
                    users[bank].append((call, ports))
        earlier = _finished_before(self.calls)
        contended = set(self.arbitrated)
        for bank, sharing in users.items():
            if all(
                earlier[later.instance] >> self.calls.index(call) & 1
                for (call, _), (later, _) in itertools.pairwise(sharing)
            ):
                continue
            if sum(len(ports) for _, ports in sharing) == 2 and not bank.buffer.memory:
                self.own_ports.update({(call, bank): str(port) for port, (call, _) in enumerate(sharing)})
            else:
                contended.add(bank.buffer)
                note = f"processes take turns at the ports of {bank.buffer.name}; partition it to avoid that"
                self.shop.facts.notes[note] = None
        # Being arbitrated can change which ports a process uses, and the arbiter covers those banks anyway.
        self.own_ports = {key: port for key, port in self.own_ports.items() if key[1].buffer not in contended}
        return frozenset(contended)

    def run(self, go: Net) -> Net:
        module, facts = self.module, self.shop.facts
        running = module.declare("running", 1)
        finished = {call.instance: module.declare(f"{call.instance}_finished", 1) for call in self.calls}
        cleared: dict[tuple[str, ...], Net] = {}
        ends: dict[str, float] = {}
        for callee, calls in itertools.groupby(self.calls, key=lambda call: call.callee):
            module.items.append(Heading(f"Process {callee}"))
            for call in calls:
                start = go
                if call.after:
                    if call.after not in cleared:
                        cleared[call.after] = self._once(
                            both(running, *map(finished.__getitem__, call.after)), go
                        )
                    start = cleared[call.after]
                    facts.notes[
                        f"{call.callee} waits for earlier processes, since they share an array that is written"
                    ] = None
                built = self._built(call, self.contended)
                done = instantiate(
                    self.shop, call, built, start, partial(self._answer, call), partial(self._request, call)
                )
                module.update(finished[call.instance], (go, LOW), (done, HIGH))
                ends[call.instance] = built.facts.cycles + max(
                    (ends[name] + 1 for name in call.after), default=0
                )
        module.items.append(Heading("Completion"))
        all_done = module.wire("all_done", both(running, *finished.values()))
        module.update(running, (RESET, LOW), (go, HIGH), (all_done, LOW))
        facts.cycles = max(ends.values(), default=0) + self._hops() + _OVERHEAD
        return all_done

    def _once(self, ready: Net, go: Net) -> Net:
        """A pulse in the first cycle of a run in which `ready` is high."""
        module = self.module
        started = module.declare("started", 1)
        pulse = module.wire("cleared", both(ready, invert(started)))
        module.update(started, (go, LOW), (pulse, HIGH))
        return pulse

    def _hops(self) -> int:
        """The longest chain of FIFOs, each of which costs a cycle."""
        ends = self.shop.facts.ends
        feeds: dict[str, list[str]] = defaultdict(list)
        for (bank, side), (_, reader) in ends.items():
            if side == "reader" and (bank, "writer") in ends:
                feeds[reader].append(ends[bank, "writer"][1])
        hops: dict[str, int] = {}
        for call in self.calls:
            hops[call.instance] = max((hops.get(writer, 0) + 1 for writer in feeds[call.instance]), default=0)
        return max(hops.values(), default=0)

    def _role(self, call: Call, bank: Bank, role: str) -> str:
        kind, port = split_role(role)
        return kind + self.own_ports.get((call, bank), port) if port else role

    def _answer(self, call: Call, bank: Bank, role: str) -> Net:
        if role != "gnt":
            return self.shop.storage.answer(bank, self._role(call, bank, role))
        # Fixed priority: the first process that asks always moves, so nobody can wait for ever.
        above = self.shop.storage.answer(bank, role) if bank.buffer in self.arbitrated else HIGH
        return both(above, invert(self.taken.get(bank, LOW)))

    def _request(self, call: Call, bank: Bank, nets: dict[str, Net]) -> None:
        if "req" in nets:
            self.taken[bank] = self.module.wire(
                f"{bank.name}_taken", either(self.taken.get(bank, LOW), nets["req"])
            )
            if bank.buffer not in self.arbitrated:
                del nets["req"]
        self.shop.storage.request(bank, {self._role(call, bank, role): net for role, net in nets.items()})


def _finished_before(calls: Sequence[Call]) -> dict[str, int]:
    """For each instance, a bit for every call that has finished when it starts."""
    numbers = {call.instance: number for number, call in enumerate(calls)}
    masks: dict[str, int] = {}
    by_list: dict[tuple[str, ...], int] = {}
    for call in calls:
        if call.after not in by_list:
            by_list[call.after] = 0
            for name in call.after:
                by_list[call.after] |= masks[name] | 1 << numbers[name]
        masks[call.instance] = by_list[call.after]
    return masks
