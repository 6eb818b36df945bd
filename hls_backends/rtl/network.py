"""A dataflow function as hardware: its processes side by side, and arbiters for the RAMs that they share."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from allo_like.ir.stmt import Call, Function
from allo_like.ir.symbols import Buffer
from hls_backends.rtl.arbiters import Arbiters, User, needs_arbiter
from hls_backends.rtl.graph import Bank
from hls_backends.rtl.instances import banks_used, instantiate, params_among
from hls_backends.rtl.netlist import HIGH, LOW, RESET, Heading, Net, both, either, invert
from hls_backends.rtl.workshop import Built, Workshop

#: Up to this many processes, the network ends in the very cycle of the last one.
_MOST_UNREGISTERED = 4


class Network:
    def __init__(self, shop: Workshop, function: Function, arbitrated: frozenset[Buffer]) -> None:
        self.shop, self.module, self.arbitrated = shop, shop.module, arbitrated
        self.calls = [stmt for stmt in function.body if isinstance(stmt, Call)]
        self.arbiters = Arbiters(shop, arbitrated)
        self.contended = self._find_contention()

    def _callee(self, call: Call) -> Function:
        return self.shop.compiler.design.functions[call.callee]

    def _built(self, call: Call, contended: frozenset[Buffer]) -> Built:
        return self.shop.compiler.build(call.callee, params_among(self._callee(call), call, contended))

    def _rams(self, contended: frozenset[Buffer]) -> dict[Bank, list[User]]:
        """The users of each RAM that two processes may want at once."""
        users: dict[Bank, list[User]] = defaultdict(list)
        for call in self.calls:
            built = self._built(call, contended)
            for bank, pins in banks_used(self._callee(call), call, built):
                if any(role.startswith("ce") for role in pins):
                    users[bank].append(User(call, pins, built.plain_pins.issuperset(pins.values())))
        earlier = _finished_before(self.calls)
        numbers = {call: number for number, call in enumerate(self.calls)}
        return {
            bank: sharing
            for bank, sharing in users.items()
            if not all(
                earlier[b.call.instance] >> numbers[a.call] & 1 for a, b in itertools.pairwise(sharing)
            )
        }

    def _find_contention(self) -> frozenset[Buffer]:
        rams = self._rams(self.arbitrated)
        contended = self.arbitrated | {
            bank.buffer for bank, users in rams.items() if needs_arbiter(bank, users)
        }
        for bank, users in self._rams(contended).items():
            self.arbiters.share(bank, users)
            if bank.buffer in contended:
                self.shop.facts.notes[
                    f"processes share the ports of {bank.buffer.name}, and take turns if they meet"
                ] = None
        return contended

    def run(self, go: Net) -> Net:
        module, facts = self.module, self.shop.facts
        running = module.declare("running", 1)
        finished = {call.instance: module.declare(f"{call.instance}_finished", 1) for call in self.calls}
        cleared: dict[tuple[str, ...], Net] = {}
        ends: dict[str, float] = {}
        over: list[Net] = []
        quick = 0 < len(self.calls) <= _MOST_UNREGISTERED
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
                    self.shop,
                    call,
                    built,
                    start,
                    partial(self.arbiters.answer, call),
                    partial(self.arbiters.request, call),
                )
                module.update(finished[call.instance], (go, LOW), (done, HIGH))
                over.append(either(finished[call.instance], done) if quick else finished[call.instance])
                ends[call.instance] = built.facts.cycles + max(
                    (ends[name] + 1 for name in call.after), default=0
                )
        module.items.append(Heading("Completion"))
        all_done = module.wire("all_done", both(running, *over))
        module.update(running, (RESET, LOW), (go, HIGH), (all_done, LOW))
        facts.cycles = max(ends.values(), default=0) + self._hops() + (not quick)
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
