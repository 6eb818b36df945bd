"""The functions around a kernel: one that checks its sizes, and one that has its arguments copied."""

from __future__ import annotations

from allo_like.ir.expr import Var
from allo_like.ir.symbols import Buffer, Extent, Stream
from hls_backends.manifest import FAULTS
from hls_backends.vitis import pragmas
from hls_backends.vitis.declarations import Definition, dimensions, element_type, prototype
from hls_backends.vitis.expressions import indented
from hls_backends.vitis.layout import COPYING, Layout
from hls_backends.vitis.movers import Mover, on_chip, port_declaration
from hls_backends.vitis.shell import sizes_of
from hls_backends.vitis.unit import Unit

#: In the status word, as in the Verilog target's.
BAD_SIZE = 1 << FAULTS.index("size over its maximum")


def wrapper(layout: Layout, unit: Unit) -> list[Definition]:
    """The functions around the kernel's own, callees first, and so the top function last."""
    copying = _copying(layout, unit) if layout.shell.copies else []
    return [*copying, _gate(layout, unit)] if layout.shell.has_gate else copying


def _gate(layout: Layout, unit: Unit) -> Definition:
    """Touches no memory and no stream unless every size is in its range."""
    shell, names = layout.shell, layout.port_names
    named = list(zip(shell.ports, names, strict=False))
    lines = layout.interface_pragmas()
    if shell.status:
        sizes = [(Var(port.param), name) for port, name in named if isinstance(port.param, Extent)]
        refused = (f"{name} < {size.lo} || {name} > {size.hi}" for size, name in sizes)
        flag = layout.port_scope().fresh("refused")
        lines += [
            f"const bool {flag} = {' || '.join(refused)};",
            f"{names[-1]} = {flag} ? {BAD_SIZE} : 0;",
            f"if ({flag}) return;",
        ]
    if shell.awaits_item:
        idle = " && ".join(f"{name}.empty()" for port, name in named if port.is_stream and not port.written)
        why = "// The block starts again, and reads its registers anew, until an item is offered."
        lines += ["#ifdef __SYNTHESIS__", why, f"if ({idle}) return;", "#endif"]
    callee = layout.scope[COPYING if shell.copies else layout.design.top_name]
    lines.append(f"{callee}({', '.join(name for _, name in named)});")
    params = [port_declaration(port, name, unit) for port, name in zip(shell.arguments, names, strict=True)]
    return Definition(prototype(f"void {layout.name}", params), indented(lines))


def _copying(layout: Layout, unit: Unit) -> list[Definition]:
    """The functions that copy, and then the one that calls them and the kernel."""
    scope, ports, is_top = layout.port_scope(), layout.shell.ports, not layout.shell.has_gate
    names = [scope[port.param] for port in ports]
    lines = layout.interface_pragmas() if is_top else []
    if any(port.streamed for port in ports):
        lines += pragmas.of_region([scope[port.param] for port in ports if port.register])
    movers, passed = [], []
    calls: dict[str, list[str]] = {"load": [], "store": []}
    for position, (port, name) in enumerate(zip(ports, names, strict=True)):
        passed.append(scope.fresh(f"{name}_local") if port.copy else name)
        if not (port.copy and isinstance(port.param, Buffer)):
            continue
        unit.span = port.param.span
        lines += _local(on_chip(port), passed[-1], layout, unit)
        for verb in port.movers:
            callee, ends = layout.scope[verb, position], [name, passed[-1]][:: 1 if verb == "load" else -1]
            movers.append(Mover(port, verb == "load", layout, unit).write(callee))
            calls[verb].append(f"{callee}({', '.join([*ends, *(scope[s] for s in sizes_of(port.param))])});")
    lines += [
        *calls["load"],
        f"{layout.scope[layout.design.top_name]}({', '.join(passed)});",
        *calls["store"],
    ]
    params = [port_declaration(port, name, unit) for port, name in zip(ports, names, strict=True)]
    head = f"void {layout.name}" if is_top else f"static void {layout.scope[COPYING]}"
    return [*movers, Definition(prototype(head, params), indented(lines))]


def _local(buffer: Buffer, name: str, layout: Layout, unit: Unit) -> list[str]:
    large = not layout.takes_stack(buffer)
    unit.needs.update(["large"] * large)
    line = f"{'ALLO_LARGE ' * large}{element_type(buffer, unit)} {name}{dimensions(buffer.shape)};"
    if isinstance(buffer, Stream):
        return [line, pragmas.pragma("stream", f"variable={name}", f"depth={buffer.depth}")]
    return [line, *pragmas.of_storage(buffer, name, is_port=False, vivado=layout.settings.is_vivado_hls)]
