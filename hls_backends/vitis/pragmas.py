"""Directives, in the spellings that both Vivado HLS and Vitis HLS take wherever there is one."""

from __future__ import annotations

from collections.abc import Sequence

from allo_like.ir.linear import linear
from allo_like.ir.stmt import For
from allo_like.ir.symbols import UNBOUNDED, Buffer, Lifetime, Partition, Stream
from hls_backends.vitis.settings import Settings
from hls_backends.vitis.shell import Port, Shell, is_pointer

#: The elements that co-simulation models behind a pointer whose length has no maximum.
POINTER_DEPTH = 1024


def pragma(*words: str) -> str:
    return " ".join(["#pragma HLS", *filter(None, words)])


def of_loop(loop: For, may_break: bool, style: str = "") -> list[str]:
    found = []
    if request := loop.pipeline:
        found.append(
            pragma("pipeline", f"II={request.ii}", style or "rewind" * request.rewind)
            if request.ii
            else pragma("pipeline off")
        )
    # Iterations that are processes of their own are copies of the body.
    if loop.unroll != 1 or loop.spatial:
        found.append(pragma("unroll", f"factor={loop.unroll}" * (loop.unroll > 1)))
    trips = linear(loop.stop) - linear(loop.start)
    if loop.start.lo != loop.start.hi or loop.stop.lo != loop.stop.hi or may_break:
        least, most = (min(max(count, 0), UNBOUNDED) for count in (0 if may_break else trips.lo, trips.hi))
        found.append(pragma("loop_tripcount", f"min={least}", f"max={most}"))
    return found


def of_region(registers: Sequence[str]) -> list[str]:
    """`stable` keeps the tool from passing a register's value through a FIFO, once, as the region starts."""
    return [pragma("dataflow"), *(pragma("stable", f"variable={name}") for name in registers)]


def of_shell(shell: Shell, names: Sequence[str], settings: Settings) -> list[str]:
    """The top function's. `names` has that of each port."""
    # XRT reads a kernel's offsets from the binary. The driver of any other block counts on these.
    places = {} if shell.is_kernel else shell.places
    found = []
    for port, name in zip(shell.arguments, names, strict=True):
        found += _of_port(port, name, settings)
        if port.register or port is shell.status:
            found.append(pragma("interface", "ap_vld" if port.written else "ap_none", f"port={name}"))
        if port.is_in_slave:
            offset = f"offset={places[port.param].offset:#x}" if places else ""
            found.append(pragma("interface s_axilite", f"port={name}", "bundle=control", offset))
    if not settings.has_start:
        return [*found, pragma("interface ap_ctrl_none port=return")]
    return found + [pragma("interface s_axilite port=return bundle=control")] * shell.has_slave


def _of_port(port: Port, name: str, settings: Settings) -> list[str]:
    param, interface = port.param, port.interface
    if port.is_stream:
        return [pragma(f"interface {port.kind}", f"port={name}")]
    if not isinstance(param, Buffer) or isinstance(param, Stream) or port.kind == "s_axilite":
        return []
    if port.kind == "m_axi":
        depth = POINTER_DEPTH if is_pointer(param) else param.size
        widens = interface.width is not None and not settings.is_vivado_hls
        options = f"offset=slave bundle={interface.bundle} depth={depth}"
        return [
            pragma(
                "interface m_axi", f"port={name}", options, f"max_widen_bitwidth={interface.width}" * widens
            )
        ]
    # RAM ports and plain wires are what the IP flow gives where no pragma asks for more.
    return of_storage(param, name, is_port=True, vivado=settings.is_vivado_hls)


def of_storage(buffer: Buffer, name: str, *, is_port: bool, vivado: bool) -> list[str]:
    """`is_port` marks a parameter of the top function. Vivado HLS has no `bind_storage`."""
    variable = f"variable={name}"
    complete = [b for b in buffer.banking if b.kind is Partition.Complete]
    if len(complete) == len(buffer.shape) > 1:
        return [pragma("array_partition", variable, "complete dim=0")]
    found = [
        pragma(
            "array_partition",
            variable,
            b.kind.name.lower(),
            f"factor={b.banks}" * (b not in complete),
            f"dim={b.dim + 1}",
        )
        for b in buffer.banking
    ]
    # A process may take a part of the array that no longer has the packed dimension.
    if (packing := buffer.packing) and packing.dim + len(buffer.shape) >= 0:
        dim = f"dim={packing.dim + len(buffer.shape) + 1}"
        found.append(pragma("array_reshape", variable, "cyclic", f"factor={packing.factor}", dim))
    memory = buffer.memory
    if memory is None or len(complete) == len(buffer.shape):
        return found
    kind = memory.storage_type or ("ROM_2P" if buffer.lifetime is Lifetime.CONSTANT else "RAM_2P")
    latency = f"latency={memory.latency}" * (memory.latency is not None)
    if vivado:
        core = kind.replace("NP", "nP") + f"_{memory.resource}" * (memory.resource != "AUTO")
        return [*found, pragma("resource", variable, f"core={core}", latency)]
    if is_port:
        # The memory behind a port lies outside the design, so only its protocol can be chosen.
        return [
            *found,
            pragma("interface ap_memory", f"port={name}", f"storage_type={kind.lower()}", latency),
        ]
    return [
        *found,
        pragma("bind_storage", variable, f"type={kind.lower()}", f"impl={memory.resource.lower()}", latency),
    ]
