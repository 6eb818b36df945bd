"""The FIFOs and memories of generated designs, each as the text of one Verilog-2005 module."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from allo_like.hardware.memories import DEEPEST_BLOCK
from hls_backends.rendering import render

#: Up to here a FIFO is a queue of registers, which takes one LUT a bit on any family.
_REGISTER_DEPTH = 2
#: Above both of these a FIFO is cheaper in block RAM than in LUTs.
_LUT_DEPTH, _LUT_BITS = 64, 2048
#: AMD's `ram_style`. Yosys reads it for every family, and fails where it cannot be met.
_STYLES = {"AUTO": "", "BRAM": "block", "URAM": "ultra", "LUTRAM": "distributed", "SRL": "distributed"}


def address_width(words: int) -> int:
    return max(1, (words - 1).bit_length())


def fifo(module: str, width: int, depth: int) -> str:
    """A FIFO of exactly `depth` items, whose flags are registers.

    An item written in one cycle is on `dout` in the next. Never write when full or read when empty.
    """
    if depth <= _REGISTER_DEPTH:
        storage = "registers"
    else:
        storage = "block" if depth > _LUT_DEPTH and depth * width > _LUT_BITS else "lut"
    return render(
        "cores/fifo.v.j2",
        module=module,
        width=width,
        depth=depth,
        storage=storage,
        count_width=depth.bit_length(),
        address_width=address_width(depth),
    )


def ram(
    module: str,
    width: int,
    words: int,
    ports: Sequence[str],
    data: Sequence[int] = (),
    resource: str = "AUTO",
    restored: bool = False,
) -> str:
    """A synchronous memory, each of whose `ports` is "r", "w" or "rw". `data` is its initial raw contents.

    A read of the address that another port writes in the same cycle may answer anything. One that is
    `restored` has the pin `ap_rst`, and writes `data` again, a word a cycle, while that is high.
    """
    writers = sum("w" in port for port in ports)
    style = _STYLES[resource]
    # LUT RAM has one write port, and UltraRAM cannot be initialised.
    if (style == "distributed" and writers > 1) or (style == "ultra" and data):
        style = "block"
    if writers > 1 and len(ports) > 2:
        style = ""  # Only registers have this many ports.
    mask, digits = (1 << width) - 1, -(-width // 4)
    return render(
        "cores/ram.v.j2",
        module=module,
        width=width,
        words=words,
        ports=ports,
        restorer=next(n for n, port in enumerate(ports) if "w" in port) if restored else None,
        address_width=address_width(words),
        style=style,
        style_attribute="ram_style" if writers else "rom_style",
        data=[f"{width}'h{raw & mask:0{digits}x}" for raw in data],
        uniform=len(set(data)) == 1,
        per_line=1 << max(1, 100 // (digits + 7)).bit_length() - 1,
    )


def is_ragged(words: int) -> bool:
    """Whether synthesis would make it of many short, wide blocks, and choose among them too slowly."""
    return words > DEEPEST_BLOCK and words % DEEPEST_BLOCK > 0


def ram_pair(module: str, width: int, words: int, ports: Sequence[str], part: Callable[[int], str]) -> str:
    """A `ram` that `is_ragged`, as two that are not. `part(words)` names the module of each."""
    tail = words % DEEPEST_BLOCK
    return render(
        "cores/ram_pair.v.j2",
        module=module,
        width=width,
        words=words,
        ports=ports,
        address_width=address_width(words),
        deepest=DEEPEST_BLOCK,
        parts=[
            {"module": part(n), "words": n, "address_width": address_width(n)} for n in (words - tail, tail)
        ],
    )
