"""The Verilog target: high-level synthesis from the loop IR, with no vendor tool."""

from allo_like.analysis.effects import Effects
from allo_like.errors import ConfigError
from allo_like.hardware.devices import device_named
from allo_like.ir.stmt import Design
from allo_like.targets import BuildOptions, back_end
from hls_backends.rtl.jitter import HIGHEST_CHANCE
from hls_backends.rtl.top import compile_design
from hls_backends.simulation import CONFIG_KEYS, VerilogModule

_DEFAULTS = {"device": "ecp5-85f", "frequency": 100, "interface": "memory", "lock_step": True, "stalls": 0.0}


def build(design: Design, options: BuildOptions) -> VerilogModule:
    configs = {**_DEFAULTS, **options.configs}
    known = [*_DEFAULTS, *sorted(CONFIG_KEYS)]
    if unknown := [key for key in configs if key not in known]:
        raise ConfigError(
            f"the verilog target has no config {unknown[0]!r}", remedy=f"use {', '.join(known)}"
        )
    if options.mode is not None:
        raise ConfigError(f"the verilog target has no mode {options.mode!r}", remedy="leave `mode` out")
    if configs["interface"] != "memory":
        raise ConfigError(f"there is no interface {configs['interface']!r}", remedy="use 'memory'")
    device, mhz = device_named(configs["device"]), configs["frequency"]
    fastest = 1000 / device.fabric.register
    if not isinstance(mhz, int | float) or not 0 < mhz < fastest:
        raise ConfigError(
            f"the frequency must be between 0 and {fastest:.0f} MHz on {device.name}, not {mhz!r}"
        )
    stalls = configs["stalls"]
    if not isinstance(stalls, int | float) or not 0 <= stalls <= HIGHEST_CHANCE:
        raise ConfigError(f"stalls is a chance between 0 and {HIGHEST_CHANCE}, not {stalls!r}")
    rtl = compile_design(design, device, mhz, bool(configs["lock_step"]), stalls)
    written = Effects(design).writes(design.top.body)
    module = VerilogModule(rtl, written, options.project, options.configs)
    module.replay = lambda values: back_end("simulator")(design, BuildOptions("simulator")).run(values)
    return module
