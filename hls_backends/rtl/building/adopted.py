"""A user's module with ready/valid pins, as a process among ours."""

from __future__ import annotations

from allo_like.ir.external import VerilogModule
from allo_like.ir.stmt import Function
from allo_like.ir.symbols import Stream, Symbol
from hls_backends.rtl import netlist
from hls_backends.rtl.building.workshop import Workshop
from hls_backends.rtl.building.wrappers import adopt
from hls_backends.rtl.netlist import CLOCK, HIGH, RESET, Instance, Net, both, either, invert
from hls_backends.rtl.scheduling.banks import Bank


def place_process(shop: Workshop, function: Function, user: VerilogModule, go: Net) -> None:
    """It is held in reset until `go`, and is never done."""
    adopt(shop.compiler, user, function.span)
    module, storage = shop.module, shop.storage
    running = module.state("running", (go, HIGH))
    inputs: dict[str, Net] = {"clk": CLOCK, "rst": either(RESET, invert(running))}
    outputs = {pin.name: module.declare(pin.name, pin.width) for pin in user.outputs}
    for param in function.params:
        if isinstance(param, Symbol):
            inputs[param.name] = netlist.resized(shop.symbols[param], param.dtype.bits, param.dtype.signed)
            continue
        assert isinstance(param, Stream)
        bank, (data, valid, ready) = (
            Bank(param, ()),
            (f"{param.name}_{r}" for r in ("data", "valid", "ready")),
        )
        puts = valid in outputs
        ours, theirs = (ready, valid) if puts else (valid, ready)
        inputs[ours] = both(running, storage.answer(bank, "full_n" if puts else "empty_n"))
        moves = both(inputs[ours], outputs[theirs])
        if not puts:
            inputs[data] = storage.answer(bank, "dout")
        storage.request(bank, {"write": moves, "din": outputs[data]} if puts else {"read": moves})
        shop.transfers.append(moves)
        # Of several inputs that are ready, nobody can tell which one the module waits for.
        if puts or sum(pin.name.endswith("_ready") for pin in user.outputs) == 1:
            waits = both(running, outputs[theirs], invert(inputs[ours]))
            shop.waits[bank, "writer" if puts else "reader"].append(waits)
    module.items.append(Instance(user.name, module.namer.fresh(f"u_{user.name}"), inputs, outputs))
    shop.activity.append(running)
    shop.polling.append((go, HIGH, user.latency))
    shop.facts.predictable = False
    shop.facts.note(f"the estimates leave out {user.name}")
