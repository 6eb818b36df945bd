"""A checked netlist as Verilog-2005 text."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import resources

from hls_backends.rendering import comment, render
from hls_backends.rtl.netlist import (
    HIGH,
    Bits,
    Display,
    FlipFlops,
    Gate,
    Heading,
    Instance,
    Item,
    Module,
    Net,
    Register,
    Signal,
    Slice,
    Wire,
)


@cache
def reserved_words() -> frozenset[str]:
    """The words of Verilog and SystemVerilog, and those of C++ that Verilator warns of."""
    return frozenset(
        resources.files("hls_backends.templates").joinpath("rtl/reserved.txt").read_text().split()
    )


def net_text(net: Net, nested: bool = False) -> str:
    match net:
        case Signal():
            return net.name
        case Bits():
            return (
                f"{net.width}'{'b' if net.width == 1 else 'd'}{net.value}"
                if net.value < 1 << 16
                else f"{net.width}'h{net.value:x}"
            )
        case Slice():
            high = net.low + net.width - 1
            return f"{net.signal.name}[{high}]" if net.width == 1 else f"{net.signal.name}[{high}:{net.low}]"
    if net.op == "{}":
        return f"{{{', '.join(map(net_text, net.args))}}}"
    if net.op == "{{}}":
        return f"{{{net.width}{{{net_text(net.args[0])}}}}}"
    if net.op == "~":
        return f"~{net_text(net.args[0], nested=True)}"
    text = _operator_text(net)
    return f"({text})" if nested else text


def _operator_text(gate: Gate) -> str:
    args = [net_text(arg, nested=True) for arg in gate.args]
    if gate.op == "?:":
        return f"{args[0]} ? {args[1]} : {args[2]}"
    if gate.signed:
        count = 1 if gate.op == ">>>" else 2
        args[:count] = [f"$signed({net_text(arg)})" for arg in gate.args[:count]]
    return f" {gate.op} ".join(args)


def _declaration(signal: Signal) -> str:
    return signal.name if signal.width == 1 else f"[{signal.width - 1}:0] {signal.name}"


def _wrapped(line: str) -> str:
    return (
        "\n      ".join(textwrap.wrap(line, 110, break_long_words=False, break_on_hyphens=False))
        if len(line) > 110
        else line
    )


def _register_lines(register: Register) -> Iterator[str]:
    for position, (condition, value) in enumerate(register.updates):
        test = "else " * bool(position) + f"if ({net_text(condition)}) " * (condition != HIGH)
        yield _wrapped(f"{test}{register.signal.name} <= {net_text(value)};")
        if condition == HIGH:
            return


def _paragraph(kind: type[Item], items: list[Item], names: Mapping[str, str]) -> dict[str, object]:
    """A run of items of one kind, as the template's `kind` and `entries`."""
    entries: list[object] = []
    said = ""
    for item in items:
        match item:
            case Heading():
                entries.append(comment(item.text))
            case Wire():
                if item.comment not in ("", said):
                    said = item.comment
                    entries.append(f"// {comment(said)}")
                target = (
                    f"assign {item.signal.name}" if item.declared else f"wire {_declaration(item.signal)}"
                )
                entries.append(_wrapped(f"{target} = {net_text(item.value)};"))
            case Register():
                entries += _register_lines(item)
            case Instance():
                pins = [f".{pin}({net_text(net)})" for pin, net in (item.inputs | item.outputs).items()]
                entries.append((names[item.module], item.name, _wrapped(", ".join(pins))))
            case Display():
                values = [
                    f"$signed({net_text(net)})" if signed else net_text(net) for net, signed in item.values
                ]
                arguments = ", ".join([f'"{item.text}{" %0d" * len(values)}"', *values])
                entries.append((comment(item.comment), net_text(item.condition), arguments))
    return {"kind": kind.__name__, "entries": entries}


def module_text(module: Module, names: Mapping[str, str]) -> str:
    """`names` gives each module its name in the text."""
    registers = [item.signal for item in module.items if isinstance(item, Register)]
    ahead = [item.signal for item in module.items if isinstance(item, Wire) and item.declared]
    ahead += [
        signal for item in module.items if isinstance(item, Instance) for signal in item.outputs.values()
    ]
    # Within a section: its logic, then its instances, then one block for all its registers.
    order = [Heading, Wire, Instance, Register, FlipFlops, Display]
    sections = itertools.accumulate(isinstance(item, Heading) for item in module.items)
    placed = sorted(zip(sections, module.items, strict=True), key=lambda p: (p[0], order.index(type(p[1]))))
    runs = itertools.groupby((item for _, item in placed), key=type)
    return render(
        "rtl/module.v.j2",
        name=names[module.name],
        comment=comment(module.comment),
        pins=[f"{direction} wire {_declaration(signal)}" for signal, direction in module.pins.items()],
        registers=map(_declaration, registers),
        wires=[_declaration(signal) for signal in ahead if signal not in module.pins],
        paragraphs=[_paragraph(kind, list(items), names) for kind, items in runs],
        unused=_wrapped(", ".join(map(net_text, module.unused))),
        unused_name=module.namer.fresh("unused"),
    )
