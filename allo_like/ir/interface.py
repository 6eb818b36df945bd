"""How the arguments of the top function reach its hardware, and where their control registers are."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from allo_like.errors import ConfigError
from allo_like.ir.scalars import AlloType
from allo_like.ir.symbols import Buffer, Parameter, Stream

if TYPE_CHECKING:
    from allo_like.ir.stmt import Design

Kind = Literal["m_axi", "axis", "s_axilite", "ap_memory", "ap_fifo", "ap_none"]

#: The block's own registers, as Vitis has them.
CONTROL, GLOBAL_ENABLE, INTERRUPT_ENABLE, INTERRUPT_STATUS, FIRST_ARGUMENT = 0x00, 0x04, 0x08, 0x0C, 0x10
ADDRESS_BITS = 64
WIDEST_MASTER = 1024


@dataclass(frozen=True, slots=True)
class Interface:
    kind: Kind
    #: The master that an `m_axi` array shares with the others of that name.
    bundle: str = ""
    #: Of the bus, in bits. None leaves it to the target.
    width: int | None = None


def item_bytes(dtype: AlloType) -> int:
    """What an element takes in a host's memory: 1, 2, 4 or a multiple of 8."""
    needed = -(-dtype.bits // 8)
    return 1 << (needed - 1).bit_length() if needed <= 8 else -(-needed // 8) * 8


def words_for(bits: int) -> int:
    """The registers of 32 bits that hold so many."""
    return -(-bits // 32)


def module_prefix(given: object) -> str:
    """The config `prefix`, checked."""
    if not isinstance(given, str) or not re.fullmatch("([A-Za-z](_?[A-Za-z0-9])*_?)?", given):
        raise ConfigError(
            f"a module's name cannot start with {given!r}",
            remedy="start with a letter, and use letters, digits and single underscores",
        )
    return given


def kinds_for(param: Parameter) -> tuple[Kind, ...]:
    """The kinds that suit an argument. The first two are the defaults without and with AXI."""
    if isinstance(param, Stream):
        return ("s_axilite", "s_axilite") if param.register else ("ap_fifo", "axis")
    if isinstance(param, Buffer) and param.shape:
        return "ap_memory", "m_axi", "axis", "s_axilite", "ap_fifo"
    return "ap_none", "s_axilite"


def interfaces_of(design: Design, axi: bool) -> dict[Parameter, Interface]:
    """For each entry of the top's signature. Arrays with no bundle get one each: `gmem0`, `gmem1`, ..."""
    chosen = design.interfaces
    taken = {interface.bundle for interface in chosen.values()}
    bundles = (name for number in itertools.count() if (name := f"gmem{number}") not in taken)
    found: dict[Parameter, Interface] = {}
    for param in design.top.signature:
        interface = chosen.get(param.name) or Interface(kinds_for(param)[axi])
        unnamed = interface.kind == "m_axi" and not interface.bundle
        found[param] = replace(interface, bundle=next(bundles)) if unnamed else interface
    widths = {interface.bundle: interface.width for interface in found.values() if interface.width}
    return {
        param: replace(interface, width=widths.get(interface.bundle)) if interface.bundle else interface
        for param, interface in found.items()
    }


@dataclass(frozen=True, slots=True)
class Place:
    """Words of 32 bits in the control slave, the low one first."""

    offset: int
    words: int

    @property
    def handshake(self) -> int:
        """The word after a scalar's. Its bit 0 says that a result is valid, or commits a live register."""
        return self.offset + 4 * self.words


def register_map(
    interfaces: Mapping[Parameter, Interface], stride: Callable[[AlloType], int] = item_bytes
) -> dict[Parameter, Place]:
    """Vitis's layout: scalars and addresses in order, then arrays, each aligned to its size."""
    places: dict[Parameter, Place] = {}
    arrays: list[Buffer] = []
    offset = FIRST_ARGUMENT
    for param, interface in interfaces.items():
        if interface.kind == "s_axilite" and isinstance(param, Buffer) and param.shape:
            arrays.append(param)
        elif interface.kind in ("s_axilite", "m_axi"):
            bits = ADDRESS_BITS if interface.kind == "m_axi" else param.dtype.bits
            places[param] = Place(offset, words_for(bits))
            offset = places[param].handshake + 4
    for array in arrays:
        words = words_for(8 * array.size * stride(array.dtype))
        span = 4 << (words - 1).bit_length()
        places[array] = Place(-(-offset // span) * span, words)
        offset = places[array].offset + span
    return places


def first_free(places: Iterable[Place]) -> int:
    """The offset after all of these."""
    return max((place.handshake + 4 for place in places), default=FIRST_ARGUMENT)
