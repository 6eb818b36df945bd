"""Random stalls on every FIFO, built into a design to test that its results do not depend on timing."""

from __future__ import annotations

import zlib

from hls_backends.rtl import netlist
from hls_backends.rtl.netlist import HIGH, LOW, RESET, Module, Net, Signal, both, either, invert

#: With a higher chance, a gate could stay shut for long enough to look like a deadlock.
HIGHEST_CHANCE = 0.9
#: A gate opens within this many cycles, but for once in 10**18 times.
LONGEST_STALL = 400


class Jitter:
    """After an item has passed, a gate may shut for a while. Once open it waits, so it starves nobody."""

    def __init__(self, module: Module, chance: float) -> None:
        self._module, self._threshold, self._gates = module, netlist.bits(round(chance * 256), 8), 0
        self._noise = state = module.declare("noise", 64)
        following: Net = state
        for op, count in (("<<", 13), (">>", 7), ("<<", 17)):  # Marsaglia's xorshift.
            following = module.wire(
                "noise", netlist.gate("^", following, netlist.gate(op, following, netlist.bits(count, 5)))
            )
        seed = netlist.bits(zlib.crc32(module.name.encode()) * 0x9E3779B97F4A7C15 | 1, 64)
        module.update(state, (RESET, seed), (HIGH, following))

    def gated(self, flag: Signal, moves: Net) -> Signal:
        """Drives `flag` from the signal that is returned, but for the stalls."""
        module = self._module
        self._gates += 1
        dice = netlist.part(self._noise, self._gates * 11 % 57, 8)
        ready, shut = module.declare(f"{flag.name}_true", 1), module.declare(f"{flag.name}_shut", 1)
        module.update(
            shut, (RESET, LOW), (HIGH, both(either(shut, moves), netlist.gate("<", dice, self._threshold)))
        )
        module.assign(flag, both(ready, invert(shut)))
        return ready
