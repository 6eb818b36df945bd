"""`hbm_mapping` and `num_output_args`: which bank of a card's memory each argument lies in."""

from __future__ import annotations

import re
from collections.abc import Mapping

from allo_like.errors import ConfigError
from hls_backends.vitis.layout import Layout
from hls_backends.vitis.settings import Settings

#: `HBM[3]`, `HBM[0:7]`, or a port of an ARM system such as `HP0`.
_BANK = re.compile(r"(?P<kind>[A-Z][A-Z0-9_]*)(\[(?P<first>[0-9]{1,4})(:(?P<last>[0-9]{1,4}))?\])?")
#: Cards have these too, in numbers that depend on the platform.
_OTHER_MEMORIES = ("PLRAM", "HOST")


def _outputs(layout: Layout) -> list[int]:
    """The positions of the ports that are called `output_0`, `output_1` and so on."""
    top, ports = layout.design.top, layout.shell.ports
    written = [n for n, port in enumerate(ports) if port.written and not port.register]
    count = layout.settings.configs.get("num_output_args") or 0
    if type(count) is not int or not 0 <= count <= len(written):
        raise ConfigError(
            f"num_output_args is {count!r}, but {top.name} has {len(written)} outputs",
            remedy="leave it out: the arguments that the kernel writes are found without it",
        )
    return written[len(written) - (count or len(top.results) or len(written)) :]


def bank_of_each(layout: Layout) -> dict[str, str]:
    """By the name of the port in C++."""
    ports, outputs = layout.shell.ports, _outputs(layout)
    given = layout.settings.configs.get("hbm_mapping") or {}
    if not isinstance(given, Mapping):
        raise ConfigError(f"hbm_mapping is {given!r}", remedy='give a dict such as {"A": 0, "B": "DDR[1]"}')
    if given and not layout.shell.is_kernel:
        raise ConfigError(
            "hbm_mapping is for v++, which links only Vitis kernels",
            remedy='build with target="vitis_hls", and keep every array on m_axi or axis',
        )
    named = {f"output_{n}": at for n, at in enumerate(outputs)} | {
        p.param.name: n for n, p in enumerate(ports)
    }
    named = {name: at for name, at in named.items() if ports[at].kind == "m_axi"}
    banks: dict[str, str] = {}
    for name, bank in given.items():
        if name not in named:
            raise ConfigError(
                f"hbm_mapping names {name!r}, which is no array in memory", remedy=f"use: {', '.join(named)}"
            )
        port = layout.port_names[named[name]]
        if port in banks:
            raise ConfigError(f"hbm_mapping gives {port} a bank twice", remedy=f"remove {name!r}")
        banks[port] = _bank(name, bank, layout.settings)
    return banks


def _bank(name: str, given: object, settings: Settings) -> str:
    text = f"HBM[{given}]" if type(given) is int else given
    if not (isinstance(text, str) and (bank := _BANK.fullmatch(text))):
        raise ConfigError(
            f"hbm_mapping puts {name} in {given!r}",
            remedy='give the number of an HBM channel, or a name such as "HBM[1]", "HBM[0:3]" or "DDR[0]"',
        )
    board = settings.board
    if board.memories and settings.platform == board.platform and bank["kind"] not in _OTHER_MEMORIES:
        first = int(bank["first"] or -1)
        if not 0 <= first <= int(bank["last"] or first) < board.memories.get(bank["kind"], 0):
            choices = (f"{kind}[0] to {kind}[{count - 1}]" for kind, count in board.memories.items())
            raise ConfigError(f"{board.name} has no {text} for {name}", remedy=f"use {' or '.join(choices)}")
    return text
