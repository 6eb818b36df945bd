"""A dataflow function as hardware: its processes side by side, each started once those before it allow."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from allo_like.ir.stmt import Call, Function
from hls_backends.rtl.axi.ports import MemoryStream
from hls_backends.rtl.building.instances import banks_used, instantiate, outer_bank, params_among
from hls_backends.rtl.building.workshop import Built, Workshop
from hls_backends.rtl.connecting import lockstep
from hls_backends.rtl.connecting.arbiters import Arbiters, User, needs_arbiter
from hls_backends.rtl.connecting.ensemble import EnsembleBuilder
from hls_backends.rtl.netlist import HIGH, LOW, RESET, Heading, Net, Signal, both, either, invert
from hls_backends.rtl.planning.tempo import Beats
from hls_backends.rtl.scheduling.banks import Bank
from hls_backends.rtl.scheduling.graph import Kind
from hls_backends.rtl.scheduling.timing import Mode

#: Up to this many processes, the network ends in the very cycle of the last one.
_MOST_UNREGISTERED = 4


class Network:
    def __init__(self, shop: Workshop, function: Function, mode: Mode) -> None:
        self.shop, self.module, self.function, self.mode = shop, shop.module, function, mode
        self.calls = [stmt for stmt in function.body if isinstance(stmt, Call)]
        self.arbiters = Arbiters(shop, mode.arbitrated)
        self.contended = mode.arbitrated
        self.looped: set[Call] = set()
        self.relays = mode.relays or any(call.callee in shop.compiler.fenced for call in self.calls)
        #: The banks that each call uses, with its pins there.
        self.uses = {call: self._banks(call) for call in self.calls}
        #: Each FIFO's writer and reader.
        self.ends: dict[Bank, dict[str, Call]] = defaultdict(dict)
        for call, banks in self.uses.items():
            for bank, pins in banks:
                self.ends[bank].update({role: call for role in ("write", "read") if role in pins})
        self.looped = self._find_loops()
        self._find_contention()

    def _callee(self, call: Call) -> Function:
        return self.shop.compiler.design.functions[call.callee]

    def _built(self, call: Call, in_step: bool = False) -> Built:
        arbitrated = params_among(self._callee(call), call, self.contended) if self.contended else frozenset()
        ordered = not in_step and (self.mode.ordered or call in self.looped)
        return self.shop.compiler.build(call.callee, Mode(arbitrated, ordered, in_step, self.relays))

    def _banks(self, call: Call) -> list[tuple[Bank, dict[str, Signal]]]:
        return list(banks_used(self._callee(call), call, self._built(call)))

    def _flows(self) -> list[tuple[Call, Call]]:
        return [(ends["write"], ends["read"]) for ends in self.ends.values() if len(ends) == 2]

    def _find_loops(self) -> set[Call]:
        """The processes whose items may come back to them."""
        numbers = {call: number for number, call in enumerate(self.calls)}
        if all(numbers[writer] < numbers[reader] for writer, reader in self._flows()):
            return set()
        import networkx

        parts = networkx.strongly_connected_components(networkx.DiGraph(self._flows()))
        return {call for part in parts if len(part) > 1 for call in part}

    def _shared_rams(self) -> dict[Bank, list[User]]:
        """The users of each RAM that two processes may want at once."""
        users: dict[Bank, list[User]] = defaultdict(list)
        for call, banks in self.uses.items():
            for bank, pins in banks:
                if "ce0" in pins or "ce1" in pins:
                    users[bank].append(
                        User(call, pins, self._built(call).plain_pins.issuperset(pins.values()))
                    )
        earlier = _finished_before(self.calls)
        numbers = {call: number for number, call in enumerate(self.calls)}
        return {
            bank: sharing
            for bank, sharing in users.items()
            if not all(
                earlier[b.call.instance] >> numbers[a.call] & 1 for a, b in itertools.pairwise(sharing)
            )
        }

    def _find_contention(self) -> None:
        # How a process is built can change which ports it uses, so look again until nothing changes.
        while True:
            if self.contended or self.looped:
                self.uses = {call: self._banks(call) for call in self.calls}
            self.rams = self._shared_rams()
            crowded = {bank.buffer for bank, users in self.rams.items() if needs_arbiter(bank, users)}
            if crowded <= self.contended:
                break
            self.contended |= crowded
        for bank, users in self.rams.items():
            self.arbiters.share(bank, users)
            if bank.buffer in self.contended:
                self.shop.facts.note(
                    f"processes share the ports of {bank.buffer.name}, and take turns if they meet"
                )

    def _ensembles(self) -> Iterator[EnsembleBuilder]:
        compiler = self.shop.compiler
        users = {bank: list(ends.values()) for bank, ends in self.ends.items() if ends}
        # A user's module has no enable that we know of.
        stoppable = not any(function.external for function in compiler.design.functions.values())
        for calls in lockstep.components(users) if compiler.lock_step else ():
            fifos = {bank: users[bank] for call in calls for bank, _ in self.uses[call] if bank in users}
            if len({call.after for call in calls}) > 1 or any(
                bank.buffer in self.function.params and not isinstance(bank.buffer, MemoryStream)
                for bank in fifos
            ):
                continue
            beats = {
                call: found for call in calls if self._is_independent(call) and (found := self._beats(call))
            }
            for ensemble in lockstep.ensembles(fifos, beats, stoppable):
                built = {call: self._built(call, in_step=True) for call in ensemble.offsets}
                yield EnsembleBuilder(self.shop, self.arbiters, ensemble, built)

    def _is_independent(self, call: Call) -> bool:
        """Whether only FIFOs can hold the process up."""
        return not self._callee(call).dataflow and self.contended.isdisjoint(
            bank.buffer for bank, _ in self.uses[call]
        )

    def _beats(self, call: Call) -> dict[tuple[Bank, Kind], Beats]:
        """Empty if the process cannot keep step."""
        callee, built = self._callee(call), self._built(call, in_step=True)
        shared = (
            User(call, pins, False) for bank, pins in banks_used(callee, call, built) if bank in self.rams
        )
        # Ports were dealt out on the strength of the process as it was built before.
        if not built.tempo or (self.rams and any(user.ports > 1 for user in shared)):
            return {}
        views = callee.views(call)
        return {
            (outer_bank(views[bank.buffer], bank), kind): beats for (bank, kind), beats in built.tempo.items()
        }

    def run(self, go: Net) -> Net:
        module = self.module
        running = module.declare("running", 1)
        # A region may leave items unread, which its next run must not see.
        self.shop.storage.flush = go if self.function.concurrent else LOW
        ensembles = {call: builder for builder in self._ensembles() for call in builder.offsets}
        parts = list(dict.fromkeys(ensembles.get(call, call) for call in self.calls))
        finished = {
            part: module.declare(f"{part.instance if isinstance(part, Call) else 'in_step'}_finished", 1)
            for part in parts
        }
        part_of = {call.instance: ensembles.get(call, call) for call in self.calls}
        quick = 0 < len(parts) <= _MOST_UNREGISTERED
        starts: dict[tuple[str, ...], Net] = {(): go}
        ends: dict[Call | EnsembleBuilder, float] = {}
        over: list[Net] = []
        heading = ""
        for part in parts:
            call = part if isinstance(part, Call) else next(iter(part.offsets))
            earlier = list(dict.fromkeys(part_of[name] for name in call.after))
            if call.after not in starts:
                starts[call.after] = self._once(both(running, *map(finished.__getitem__, earlier)), go)
            if call.after:
                self.shop.facts.note(
                    f"{call.callee} waits for earlier processes, because they share {call.why}"
                )
            if isinstance(part, Call):
                if heading != call.callee:
                    module.items.append(Heading(f"Process {call.callee}"))
                heading, built = call.callee, self._built(call)
                hooks = partial(self.arbiters.answer, call), partial(self.arbiters.request, call)
                done = instantiate(self.shop, call, built, starts[call.after], *hooks)
                cycles = built.facts.cycles
            else:
                done, cycles = part.run(starts[call.after]), part.cycles
            module.update(finished[part], (go, LOW), (done, HIGH))
            over.append(either(finished[part], done) if quick else finished[part])
            ends[part] = cycles + max((ends.get(other, 0) + 1 for other in earlier), default=0)
        module.items.append(Heading("Completion"))
        all_done = module.wire("all_done", both(running, *over))
        module.update(running, (RESET, LOW), (go, HIGH), (all_done, LOW))
        self.shop.facts.cycles = max(ends.values(), default=0) + self._hops(set(ensembles)) + (not quick)
        return all_done

    def _once(self, ready: Net, go: Net) -> Net:
        """A pulse in the first cycle of a run in which `ready` is high."""
        module = self.module
        started = module.declare("started", 1)
        pulse = module.wire("cleared", both(ready, invert(started)))
        module.update(started, (go, LOW), (pulse, HIGH))
        return pulse

    def _hops(self, in_step: set[Call]) -> int:
        """The longest chain of FIFOs, each of which costs a cycle."""
        feeds: dict[Call, list[Call]] = defaultdict(list)
        for writer, reader in self._flows():
            if reader not in in_step:
                feeds[reader].append(writer)
        hops: dict[Call, int] = {}
        for call in self.calls:
            hops[call] = max((hops.get(writer, 0) + 1 for writer in feeds[call]), default=0)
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
