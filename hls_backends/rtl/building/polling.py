"""Tells a test bench when a process only polls, so that it can end a call. Synthesis removes all of this."""

from __future__ import annotations

import math
from collections.abc import Sequence

from allo_like.analysis.trips import most_trips
from allo_like.ir.ports import idle_turns, may_spin
from allo_like.ir.stmt import Call, For, While
from allo_like.ir.visit import walk
from hls_backends.rtl import netlist
from hls_backends.rtl.building.workshop import Workshop
from hls_backends.rtl.netlist import RESET, Net, both, either, invert


def watch(shop: Workshop, nest: Sequence[For | While], go: Net, turn: Net) -> None:
    """`turn` pulses once for each iteration of the innermost loop of the nest."""
    design, loop = shop.compiler.design, nest[0]
    if (
        isinstance(loop, While)
        and may_spin(design, loop)
        and not any(isinstance(s, Call) for s in walk([loop]))
    ):
        inner = math.prod(max(most_trips(x), 1) for x in nest if isinstance(x, For))
        shop.polling.append((go, turn, idle_turns(design) * inner))


def resting(shop: Workshop) -> Net:
    """High once a loop has gone round too often with no item moving."""
    module, limits = shop.module, []
    for go, turn, most in shop.polling:
        count = module.declare("idle_turns", (most - 1).bit_length() + 1)
        limits.append(netlist.part(count, count.width - 1, 1))
        more = netlist.gate("+", count, netlist.bits(1, count.width))
        restart = either(RESET, go, *shop.transfers)
        module.update(count, (restart, netlist.bits(0, count.width)), (both(turn, invert(limits[-1])), more))
    return either(*limits)
