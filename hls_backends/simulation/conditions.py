"""How the memory and the streams around a design behave."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field

from allo_like.errors import ConfigError
from hls_backends.manifest import Argument, Manifest

_HIGHEST_CHANCE = 0.99
_LONGEST_LATENCY = 1 << 20
_PAGE = 4096
#: Above 4 GiB, so that the upper word of an address matters.
_FIRST_ADDRESS = 1 << 32
_ADDRESSES = 1 << 62


@dataclass(eq=False, repr=False)
class Conditions:
    """Each is a key of `configs`, and an attribute of the module that may change between calls."""

    #: Cycles from an address to the first beat of its data. The default is the one that Vitis plans for.
    read_latency: int = 64
    #: Cycles from the last beat of a burst to its response.
    write_latency: int = 16
    #: The chance that a channel of the memory, or a source or a sink, pauses for a cycle.
    memory_stalls: float = 0.0
    stream_stalls: float = 0.0
    stall_seed: int = 0
    #: By name, where arrays lie on the bus. The others start on pages of their own.
    addresses: dict[str, int] = field(default_factory=dict)
    #: By name, the row-major position of an element whose beat the memory answers with SLVERR.
    bus_errors: dict[str, int] = field(default_factory=dict)


def check(conditions: Conditions, manifest: Manifest) -> None:
    require_integer("read_latency", conditions.read_latency, 1, _LONGEST_LATENCY)
    require_integer("write_latency", conditions.write_latency, 1, _LONGEST_LATENCY)
    require_integer("stall_seed", conditions.stall_seed, 0, (1 << 32) - 1)
    for key in ("memory_stalls", "stream_stalls"):
        chance = getattr(conditions, key)
        if not isinstance(chance, numbers.Real) or not 0 <= float(chance) <= _HIGHEST_CHANCE:
            raise ConfigError(f"{key} is a chance from 0 to {_HIGHEST_CHANCE}, not {chance!r}")
    mapped = {argument.name: argument for argument in manifest.arguments if argument.interface == "m_axi"}
    for key in ("addresses", "bus_errors"):
        by_name = getattr(conditions, key)
        if not isinstance(by_name, Mapping):
            raise ConfigError(f"{key} must be a dict from names of arrays to integers, not {by_name!r}")
        for name, value in by_name.items():
            if name not in mapped:
                remedy = f"use {', '.join(mapped)}" if mapped else 'build with `configs={"interface": "axi"}`'
                raise ConfigError(f"{key} names {name!r}, which is no array behind m_axi", remedy=remedy)
            require_integer(f"{key}[{name!r}]", value, 0, _ADDRESSES)
    for name, address in conditions.addresses.items():
        if address % (alignment := min(mapped[name].item_bytes, 8)):
            raise ConfigError(f"addresses[{name!r}] must be a multiple of {alignment}, not {address:#x}")


def require_integer(key: str, value: object, least: int, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise ConfigError(f"{key} must be an integer from {least} to {most}, not {value!r}")


def placed(conditions: Conditions, sizes: Mapping[str, int]) -> dict[str, int]:
    """The bus address of each array, given its bytes."""
    addresses = {name: int(address) for name, address in conditions.addresses.items()}
    in_order = sorted((name for name in addresses if sizes[name]), key=addresses.__getitem__)
    for low, high in itertools.pairwise(in_order):
        if (end := addresses[low] + sizes[low]) > addresses[high]:
            raise ConfigError(f"the addresses of {low} and {high} overlap: {low} ends at {end:#x}")
    end = max([_FIRST_ADDRESS - _PAGE, *(address + sizes[name] for name, address in addresses.items())])
    for name, size in sizes.items():
        if name not in addresses:
            # A page lies between neighbours, so that an access past an end finds nothing.
            addresses[name] = -(-end // _PAGE) * _PAGE + _PAGE
            end = addresses[name] + size
    return addresses


def failing_byte(conditions: Conditions, argument: Argument, size: int) -> int | None:
    """The offset in an array of `size` bytes at which an error is to be injected."""
    position = conditions.bus_errors.get(argument.name)
    if position is not None and position * argument.item_bytes >= size:
        count = size // argument.item_bytes
        raise ConfigError(f"bus_errors[{argument.name!r}] is {position}, but the array has {count} elements")
    return None if position is None else int(position) * argument.item_bytes
