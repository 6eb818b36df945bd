"""Rewrites of a finished module for lock step: one enable for all of it, and control that instances share.

Whatever depends on `go` and the sizes alone is the same in every instance, only later. So one copy computes
it, and a shift register hands each instance its own turn of the few signals that its other parts read.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

from allo_like.ir.names import Namer
from hls_backends.rtl.netlist import (
    CLOCK,
    RESET,
    Bits,
    Display,
    Gate,
    Heading,
    Instance,
    Item,
    Module,
    Net,
    Register,
    Signal,
    Wire,
    both,
    driven_by,
    read_by,
    signals,
)


@dataclass(frozen=True)
class Split:
    #: Has the pins `ap_clk`, `ap_rst`, `go` and those of the sizes, and an output for each cue.
    control: Module
    #: Has the module's own pins, and an input for each cue.
    datapath: Module
    #: Each cue's pin on `control`, and what a one-bit cue is while idle, if that is known.
    cues: dict[Signal, tuple[Signal, Bits | None]]
    #: Flip-flops in `control`.
    state: int


def split_control(
    module: Module,
    steady: Collection[Signal],
    control_name: str,
    datapath_name: str,
    reserved: frozenset[str],
) -> Split:
    """The `steady` pins have one value in all instances, throughout a run."""
    go = next(pin for pin in module.pins if pin.name == "go")
    readers: dict[Signal, list[Item]] = defaultdict(list)
    for item in module.items:
        for signal in signals(read_by(item)):
            readers[signal].append(item)
    pending = [pin for pin in module.pins if pin not in (CLOCK, RESET, go, *steady)]
    pending += [s for item in module.items if not isinstance(item, Wire | Register) for s in driven_by(item)]
    varying = set(pending)
    while pending:
        fresh = [s for item in readers[pending.pop()] for s in driven_by(item) if s not in varying]
        varying.update(fresh)
        pending += fresh
    shared = {
        item.signal: item
        for item in module.items
        if isinstance(item, Wire | Register) and item.signal not in varying
    }
    own = [item for item in module.items if shared.keys().isdisjoint(driven_by(item))]
    needed = dict.fromkeys(s for item in own for s in signals(read_by(item)) if s in shared)

    control = Module(
        control_name,
        f"the control of {module.comment}",
        Namer([*reserved, *(s.name for s in (*shared, *steady))]),
    )
    control.pins.update(dict.fromkeys((go, *steady), "input"))
    control.items = [
        item
        for item in module.items
        if isinstance(item, Heading) or (driven_by(item) and driven_by(item)[0] in shared)
    ]
    cues = {
        signal: (control.output(f"{signal.name}_cue", signal), _idle(signal, go, shared)) for signal in needed
    }
    datapath = replace(
        module, name=datapath_name, pins=module.pins | dict.fromkeys(needed, "input"), items=own, unused=[]
    )
    control.finish()
    datapath.finish()
    return Split(
        control,
        datapath,
        cues,
        sum(item.signal.width for item in control.items if isinstance(item, Register)),
    )


def _idle(net: Net, go: Signal, drivers: dict[Signal, Wire | Register]) -> Bits | None:
    """The value of a one-bit net after reset, as far as reset decides it."""
    if net.width != 1 or isinstance(net, Bits):
        return net if isinstance(net, Bits) else None
    if isinstance(net, Signal):
        driver = drivers.get(net)
        if isinstance(driver, Register):
            condition, value = driver.updates[0]
            return value if condition is RESET and isinstance(value, Bits) else None
        return _idle(driver.value, go, drivers) if driver else Bits(0, 1)
    if not isinstance(net, Gate) or net.op not in ("~", "&", "|"):
        return None
    values = [_idle(arg, go, drivers) for arg in net.args]
    if net.op == "~":
        return values[0] and Bits(1 - values[0].value, 1)
    decisive = Bits(int(net.op == "|"), 1)
    return decisive if decisive in values else None if None in values else values[0]


def with_enable(module: Module, name: str) -> Module:
    """A copy that stands still while its new input `ap_ce` is low. Its parent has to gate its strobes."""
    run = Signal("ap_ce", 1)

    def gated(item: Item) -> Item:
        match item:
            case Register():
                return replace(
                    item,
                    updates=[(when if when is RESET else both(when, run), new) for when, new in item.updates],
                )
            case Display():
                return replace(item, condition=both(item.condition, run))
            case Instance():
                enables = {
                    pin: both(net, run)
                    for pin, net in item.inputs.items()
                    if pin.rstrip("0123456789") in ("ce", "enable")
                }
                return replace(item, inputs=item.inputs | enables)
        return item

    copy = replace(
        module, name=name, pins=module.pins | {run: "input"}, items=list(map(gated, module.items)), unused=[]
    )
    copy.finish()
    return copy
