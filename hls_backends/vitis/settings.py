"""What `target`, `mode` and `configs` ask for, checked."""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from allo_like.errors import ConfigError
from allo_like.ir.interface import module_prefix
from allo_like.targets import BuildOptions
from hls_backends.vitis.boards import BOARDS, Board

#: In the order in which `run.tcl` takes them.
_STEPS = ("csim", "csynth", "cosim", "export", "implement")
_COMMON = {
    "csim": ("csim",),
    "csyn": ("csynth",),
    "cosim": ("csynth", "cosim"),
    "export": ("csynth", "export"),
    "impl": ("csynth", "implement"),
}
_VIVADO_HLS = {**_COMMON, "hw": _COMMON["export"], "debug": _COMMON["csyn"], "custom": ()}
#: The modes that go through v++, each with the nearest steps that the HLS tool can take alone.
_LINKED = {"sw_emu": _COMMON["csim"], "hw_emu": _COMMON["cosim"], "hw": _COMMON["export"]}
#: The steps of each mode of each target.
_MODES: dict[str, dict[str, tuple[str, ...]]] = {
    "vhls": _VIVADO_HLS,
    "vivado_hls": _VIVADO_HLS,
    "vitis_hls": {**_COMMON, **_LINKED},
    "pynq": _COMMON,
}
_CONFIGS = (
    "device",
    "frequency",
    "platform",
    "flow",
    "flow_target",
    "interface",
    "control",
    "reset",
    "prefix",
    "num_output_args",
    "mappings",
    "hbm_mapping",
)
#: For g++. Results depend on these. Newer `hls::stream`s would wait for ever on an empty read.
EXACT_FLAGS = ("-std=c++14", "-ffp-contract=off", "-DALLOW_EMPTY_HLS_STREAM_READS")


@dataclass(frozen=True)
class Settings:
    target: str
    mode: str | None
    steps: tuple[str, ...]
    #: What v++ builds for: "sw_emu", "hw_emu" or "hw". Empty if the mode does not use v++.
    linked_for: str
    board: Board
    megahertz: float
    #: A name or the path of an `.xpfm`. Empty if there is none.
    platform: str
    #: Whether the steps run from `hls_config.cfg`, and not from `run.tcl`.
    unified: bool
    #: Whether the design is a Vitis kernel if its pins allow that, and not IP for Vivado.
    may_be_kernel: bool
    #: Without it the block runs from reset, and has no done either.
    has_start: bool
    #: "high" or "low". Empty leaves it to the tool.
    reset: str
    #: Goes before the name of each function, and so of each module.
    prefix: str
    wrap_io: bool
    #: As given. Those that name arguments are checked where they are used.
    configs: Mapping[str, Any]

    @property
    def is_vivado_hls(self) -> bool:
        return _MODES[self.target] is _VIVADO_HLS

    @property
    def uses_gxx(self) -> bool:
        """Whether a call is our own C simulation. Every other mode is the vendor tool's."""
        return self.mode == "csim"

    @property
    def has_axi(self) -> bool:
        """Whether arguments are on AXI unless the schedule says otherwise."""
        return not self.is_vivado_hls

    @property
    def width_limit(self) -> int:
        return 32768 if self.is_vivado_hls else 4096

    @property
    def period(self) -> str:
        """In nanoseconds."""
        return f"{1000 / self.megahertz:.4g}"


def settings_of(options: BuildOptions) -> Settings:
    target, configs = options.target, options.configs
    for key in configs:
        if key not in _CONFIGS:
            raise ConfigError(f"{target} has no config {key!r}", remedy=f"use: {', '.join(_CONFIGS)}")
    board = BOARDS[_choice(options, "device", BOARDS, "ultra96v2" if target == "pynq" else "u280")]
    frequency = configs.get("frequency", 300)
    if isinstance(frequency, bool) or not isinstance(frequency, int | float) or not 0 < frequency < math.inf:
        raise ConfigError(f"the frequency is {frequency!r}", remedy="give a positive number of MHz")
    if options.project is not None and options.mode is None:
        raise ConfigError("a project needs a mode", remedy='add one, such as mode="csyn"')
    modes = _modes(options)
    linked = [mode for mode in modes if mode in _LINKED and target == "vitis_hls"]
    if linked and len(modes) > 1:
        raise ConfigError(
            f"mode {linked[0]!r} goes through v++, and cannot be joined with another",
            remedy="build once for each mode",
        )
    _check_interface(options)
    flows = ["tcl"] if _MODES[target] is _VIVADO_HLS else ["tcl", "unified"]
    products = ["vitis", "vivado"] if target == "vitis_hls" else ["vivado"]
    return Settings(
        target=target,
        mode=options.mode,
        steps=tuple(step for step in _STEPS if any(step in _MODES[target][mode] for mode in modes)),
        linked_for="".join(linked),
        board=board,
        megahertz=frequency,
        platform=_platform(configs.get("platform", board.platform)),
        unified=_choice(options, "flow", flows, "tcl") == "unified",
        may_be_kernel=_choice(options, "flow_target", products, products[0]) == "vitis",
        has_start=_choice(options, "control", ["ap_ctrl_hs", "none"], "ap_ctrl_hs") != "none",
        reset=_choice(options, "reset", ["high", "low"], "") if configs.get("reset") is not None else "",
        prefix=module_prefix(configs.get("prefix", "")),
        wrap_io=bool(options.wrap_io),
        configs=configs,
    )


def _choice(options: BuildOptions, key: str, allowed: Collection[str], default: str) -> str:
    value = options.configs.get(key, default)
    if not isinstance(value, str) or value not in allowed:
        raise ConfigError(
            f"{options.target} has no {key} {value!r}", remedy=f"use one of: {', '.join(allowed)}"
        )
    return value


def _check_interface(options: BuildOptions) -> None:
    """The target decides the default pins, so the Verilog target's key can only confirm them."""
    own = "memory" if _MODES[options.target] is _VIVADO_HLS else "axi"
    if (asked := options.configs.get("interface", own)) != own:
        raise ConfigError(
            f"the default interface of {options.target} is {own!r}, not {asked!r}",
            remedy="set each argument's with `s.interface`, or use vitis_hls for 'axi' and vhls for 'memory'",
        )


def _platform(given: object) -> str:
    platform = os.fspath(given) if isinstance(given, os.PathLike) else given
    if not isinstance(platform, str) or not platform.isprintable():
        raise ConfigError(f"the platform is {given!r}", remedy="give its name, or the path of its .xpfm")
    # The tools run in the project's folder.
    return os.path.abspath(platform) if platform.endswith(".xpfm") else platform


def _modes(options: BuildOptions) -> list[str]:
    known = _MODES[options.target]
    modes = [] if options.mode is None else str(options.mode).split("|")
    for mode in modes:
        if mode.strip() not in known:
            raise ConfigError(
                f"{options.target} has no mode {mode!r}",
                remedy=f"use one of {', '.join(known)}, or several joined by |",
            )
    return list(dict.fromkeys(mode.strip() for mode in modes))
