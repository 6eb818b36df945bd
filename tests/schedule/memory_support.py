"""Runs a schedule on drawn arguments, and reads its hardware's report."""

import numpy as np

import allo_like as allo


def arguments(s):
    rng = np.random.default_rng(0)
    return [rng.integers(-60 if p.dtype.signed else 0, 60, p.shape) for p in s.design.top.params]


def on_every_target(s):
    """Returns the measured cycles."""
    return allo.cosim(s, *arguments(s), targets=["llvm", "vitis_hls", "verilog"]).cycles


def on_the_cpu(s):
    return allo.cosim(s, *arguments(s), targets=["llvm"]).agreed == ["llvm"]


def report(s):
    return s.build("verilog").report


def memories(s):
    return {memory.name: memory for memory in report(s).memories}


def intervals(s):
    return {loop.name: loop.ii for loop in report(s).loops}


def ports(s, name):
    (argument,) = (a for a in s.build("verilog").manifest.arguments if a.name == name)
    return [port for bank in argument.banks for port in bank.ports]
