"""The Verilog target: high-level synthesis from the loop IR, with no vendor tool."""

from collections.abc import Mapping
from typing import Any

from allo_like.analysis.effects import Effects
from allo_like.errors import ConfigError
from allo_like.hardware.devices import device_named, require_clock
from allo_like.ir.interface import module_prefix
from allo_like.ir.stmt import Design
from allo_like.targets import BuildOptions, back_end
from hls_backends.rtl.building.jitter import HIGHEST_CHANCE
from hls_backends.rtl.top import Settings, compile_design
from hls_backends.simulation import CONFIG_KEYS, VerilogModule

_DEFAULTS = {
    "device": "ecp5-85f",
    "frequency": 100,
    "interface": "memory",
    "control": "ap_ctrl_hs",
    "reset": None,
    "prefix": "",
    "lock_step": True,
    "stalls": 0.0,
}
_CHOICES = {"interface": ("memory", "axi"), "control": ("ap_ctrl_hs", "none"), "reset": ("high", "low", None)}


def build(design: Design, options: BuildOptions) -> VerilogModule:
    configs = {**_DEFAULTS, **options.configs}
    known = [*_DEFAULTS, *sorted(CONFIG_KEYS)]
    if unknown := [key for key in configs if key not in known]:
        raise ConfigError(
            f"the verilog target has no config {unknown[0]!r}", remedy=f"use {', '.join(known)}"
        )
    if options.mode is not None:
        raise ConfigError(f"the verilog target has no mode {options.mode!r}", remedy="leave `mode` out")
    rtl = compile_design(design, _settings(configs))
    written = Effects(design).writes(design.top.body)
    module = VerilogModule(rtl, written, options.project, options.configs, design, options.original)
    module.replay = lambda values: back_end("simulator")(design, BuildOptions("simulator")).run(values)
    return module


def _settings(configs: Mapping[str, Any]) -> Settings:
    for key, choices in _CHOICES.items():
        if configs[key] not in choices:
            listed = " or ".join(map(repr, filter(None, choices)))
            raise ConfigError(f"there is no {key} {configs[key]!r}", remedy=f"use {listed}")
    device, mhz = device_named(configs["device"]), configs["frequency"]
    require_clock(device, mhz)
    if configs["lock_step"] not in (True, False):
        raise ConfigError(f"lock_step is True or False, not {configs['lock_step']!r}")
    stalls = configs["stalls"]
    if not isinstance(stalls, int | float) or not 0 <= stalls <= HIGHEST_CHANCE:
        raise ConfigError(f"stalls is a chance between 0 and {HIGHEST_CHANCE}, not {stalls!r}")
    return Settings(
        device,
        mhz,
        bool(configs["lock_step"]),
        stalls,
        axi=configs["interface"] == "axi",
        has_start=configs["control"] != "none",
        reset_low=configs["reset"] and configs["reset"] == "low",
        prefix=module_prefix(configs["prefix"]),
    )
