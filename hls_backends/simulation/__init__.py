"""Runs generated Verilog: the module that the `verilog` target returns."""

from hls_backends.simulation.module import CONFIG_KEYS, VerilogModule
from hls_backends.simulation.outcome import Traffic
from hls_backends.simulation.report import FifoReport, Report
from hls_backends.simulation.timeline import Timeline

__all__ = ["CONFIG_KEYS", "FifoReport", "Report", "Timeline", "Traffic", "VerilogModule"]
