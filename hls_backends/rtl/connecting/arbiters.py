"""Shares RAMs among concurrent processes.

Processes that need one port each are dealt out over the two. Those that still meet at a port get it by a
fixed priority: the first that asks always moves, so nobody waits for ever. Readers of one address all go.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from allo_like.ir.stmt import Call
from allo_like.ir.symbols import Buffer
from hls_backends.rtl.building.storage import split_role
from hls_backends.rtl.building.workshop import Workshop
from hls_backends.rtl.netlist import HIGH, LOW, Net, Signal, both, either, gate, invert, mux
from hls_backends.rtl.scheduling.banks import Bank

#: Comparing addresses down a longer chain of readers would cost the clock.
_MOST_LISTENERS = 4


@dataclass(frozen=True)
class User:
    call: Call
    pins: dict[str, Signal]
    #: Whether its address comes from one access alone, and so does not depend on the grant.
    plain: bool

    @property
    def ports(self) -> int:
        return sum(role.startswith("ce") for role in self.pins)


def _can_deal(bank: Bank, users: Sequence[User]) -> bool:
    restricted = bank.buffer.memory and bank.buffer.memory.storage_type
    return not restricted and all(user.ports == 1 for user in users)


def needs_arbiter(bank: Bank, users: Sequence[User]) -> bool:
    return len(users) > 2 or not _can_deal(bank, users)


@dataclass
class _Queue:
    """The users of one port, or of a whole bank, that have been placed so far."""

    broadcasts: bool = False
    taken: Net = LOW
    address: Net | None = None


class Arbiters:
    def __init__(self, shop: Workshop, arbitrated: frozenset[Buffer]) -> None:
        """The `arbitrated` buffers are also shared outside this module."""
        self._shop, self._arbitrated = shop, arbitrated
        self._ports: dict[tuple[Call, Bank], str] = {}
        self._queues: dict[tuple[Bank, str], _Queue] = {}
        self._grants: dict[tuple[Call, Bank], Signal] = {}

    def share(self, bank: Bank, users: Sequence[User]) -> None:
        if _can_deal(bank, users):
            self._ports.update({(user.call, bank): str(number % 2) for number, user in enumerate(users)})
            readers = all(
                user.plain and not any(role.startswith("we") for role in user.pins) for user in users
            )
            for port in "01":
                self._queues[bank, port] = _Queue(readers and len(users) <= 2 * _MOST_LISTENERS)

    def _role(self, call: Call, bank: Bank, role: str) -> str:
        kind, port = split_role(role)
        return kind + self._ports.get((call, bank), port) if port else role

    def answer(self, call: Call, bank: Bank, role: str) -> Net:
        if role != "gnt":
            return self._shop.storage.answer(bank, self._role(call, bank, role))
        self._grants[call, bank] = self._shop.module.declare(f"{call.instance}_{bank.name}_gnt", 1)
        return self._grants[call, bank]

    def request(self, call: Call, bank: Bank, nets: dict[str, Net]) -> None:
        if "req" in nets:
            self._arbitrate(call, bank, nets)
        kept = (role for role in nets if role != "req" or bank.buffer in self._arbitrated)
        self._shop.storage.request(bank, {self._role(call, bank, role): nets[role] for role in kept})

    def _arbitrate(self, call: Call, bank: Bank, nets: dict[str, Net]) -> None:
        module = self._shop.module
        queue = self._queues.setdefault((bank, self._ports.get((call, bank), "")), _Queue())
        free = invert(queue.taken)
        if queue.broadcasts:
            address = next(net for role, net in nets.items() if role.startswith("address"))
            if queue.address:
                free = either(free, gate("==", address, queue.address))
            queue.address = module.wire(
                f"{bank.name}_wanted", mux(queue.taken, queue.address or address, address)
            )
        above = self._shop.storage.answer(bank, "gnt") if bank.buffer in self._arbitrated else HIGH
        module.assign(self._grants[call, bank], both(above, free))
        queue.taken = module.wire(f"{bank.name}_taken", either(queue.taken, nets["req"]))
