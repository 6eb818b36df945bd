"""Places one module inside another, and joins its pins to the parent's banks."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace

from allo_like.ir.expr import Const, Expr, Load, Var
from allo_like.ir.stmt import Call, Function, View
from allo_like.ir.symbols import Buffer, Symbol
from hls_backends.rtl import netlist
from hls_backends.rtl.building.storage import ANSWERS, split_role
from hls_backends.rtl.building.workshop import Built, Workshop
from hls_backends.rtl.netlist import CLOCK, RESET, Instance, Net, Signal
from hls_backends.rtl.scheduling.banks import Bank

#: Gives the net for an input of the instance, by the parent's bank and the role.
Answer = Callable[[Bank, str], Net]
#: Takes the instance's outputs for one of the parent's banks.
Request = Callable[[Bank, dict[str, Net]], None]


def operand_net(shop: Workshop, value: Expr, width: int) -> Net:
    """Of a constant, a symbol or a scalar's register."""
    if isinstance(value, Const):
        return netlist.bits(value.raw, width)
    if isinstance(value, Var):
        return netlist.resized(shop.symbols[value.symbol], width, value.lo < 0)
    assert isinstance(value, Load)
    return netlist.resized(shop.storage.answer(Bank(value.buffer, ()), "i"), width, value.lo < 0)


def params_among(callee: Function, call: Call, buffers: Collection[Buffer]) -> frozenset[Buffer]:
    return frozenset(param for param, view in callee.views(call).items() if view.buffer in buffers)


def outer_bank(view: View, inner: Bank) -> Bank:
    """A view fixes only dimensions in which each subscript is a bank of its own."""
    numbers = iter(inner.id)
    return Bank(view.buffer, tuple(next(numbers) if e is None else e.lo for e in view.index))


def banks_used(callee: Function, call: Call, built: Built) -> Iterator[tuple[Bank, dict[str, Signal]]]:
    views = callee.views(call)
    return ((outer_bank(views[bank.buffer], bank), pins) for bank, pins in built.pins.items())


def instantiate(
    shop: Workshop,
    call: Call,
    built: Built,
    go: Net,
    answer: Answer,
    request: Request,
    cues: Mapping[str, Net] | None = None,
) -> Net:
    """Returns the instance's `done` pulse."""
    module, callee = shop.module, shop.compiler.design.functions[call.callee]
    label = call.instance or call.callee
    name = module.namer.fresh(f"u_{label}")
    done = module.declare(f"{label}_done", 1)
    inputs: dict[str, Net] = {"ap_clk": CLOCK, "ap_rst": RESET, "go": go, **(cues or {})}
    outputs = {"done": done}
    for param, arg in zip(callee.signature, call.args, strict=True):
        if isinstance(param, Symbol) and isinstance(arg, Expr):
            inputs[built.scalars[param].name] = operand_net(shop, arg, built.scalars[param].width)
    for bank, pins in banks_used(callee, call, built):
        requests: dict[str, Net] = {}
        for role, pin in pins.items():
            if split_role(role)[0] in ANSWERS:
                inputs[pin.name] = answer(bank, role)
            else:
                requests[role] = outputs[pin.name] = module.declare(f"{label}_{pin.name}", pin.width)
        request(bank, requests)
    module.items.append(Instance(built.module.name, name, inputs, outputs))
    shop.facts.placed.append((call, built))
    _adopt(shop, built, callee.views(call), name, call.instance)
    return done


def _adopt(shop: Workshop, built: Built, views: dict[Buffer, View], path: str, label: str) -> None:
    """Adds the instance's facts to the parent's, with longer paths and names."""

    def below(inner: str | None) -> str | None:
        return inner and f"{path}.{inner}"

    def named(inner: str | None) -> str | None:
        return None if inner is None else ".".join(filter(None, (label, inner)))

    facts, inner = shop.facts, built.facts
    facts.include(inner)
    facts.processes += [
        replace(p, name=named(p.name) or "", moves=f"{path}.{p.moves}") for p in inner.processes
    ]
    facts.fifos += [
        replace(
            fifo,
            name=named(fifo.name) or "",
            path=f"{path}.{fifo.path}",
            writer_waits=below(fifo.writer_waits),
            reader_waits=below(fifo.reader_waits),
            writer=named(fifo.writer),
            reader=named(fifo.reader),
        )
        for fifo in inner.fifos
    ]
    for (bank, side), (wire, process) in inner.ends.items():
        facts.ends[outer_bank(views[bank.buffer], bank), side] = f"{path}.{wire}", named(process) or ""
