"""An imported network in its number formats, and the modules that it becomes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from os import PathLike
from typing import Any, Self

import numpy as np

from allo_like.errors import ConfigError
from allo_like.hardware.devices import device_named
from allo_like.ir.stmt import Design
from allo_like.ir.types import int8
from allo_like.networks.calibration import calibrated
from allo_like.networks.expansion import expand
from allo_like.networks.formats import Formats
from allo_like.networks.graph import Data, Graph, Tensor
from allo_like.networks.nests import blocked, sequential
from allo_like.networks.norms import fold_batch_norms
from allo_like.networks.pipeline.assembly import LayerShare, pipelined
from allo_like.runtime.module import Module
from allo_like.schedule.schedule import Schedule
from allo_like.targets import CPU_TARGETS, back_end


class NetworkSchedule(Schedule):
    """Its modules supply the weights that a call leaves out."""

    #: The model's own, by parameter.
    weights: Mapping[str, Data] = {}
    #: Of a pipeline.
    layers: tuple[LayerShare, ...] = ()

    def copy(self) -> Self:
        twin = super().copy()
        twin.weights, twin.layers = self.weights, self.layers
        return twin

    def build(self, *args: Any, **kwargs: Any) -> Module:
        module = super().build(*args, **kwargs)
        module.defaults, module.layers = self.weights, self.layers
        if self.layers:
            module.tables["Layers (estimates)"] = self.layers
        return module


class Network:
    """What `read_pytorch` and `read_onnx` give. All its forms have the same results, bit for bit."""

    def __init__(
        self,
        graph: Graph,
        op_dtypes: object = None,
        calibration: object = None,
        weights_as_args: bool = False,
    ) -> None:
        is_calibrated = calibration is not None
        if is_calibrated and isinstance(op_dtypes, Mapping | None):
            op_dtypes = {"default": int8, **(op_dtypes or {})}
        formats = Formats(graph, op_dtypes)
        if is_calibrated or not weights_as_args:
            graph = fold_batch_norms(graph, formats)
        if is_calibrated:
            graph = calibrated(graph, formats, _samples(calibration))
        self.graph = graph
        self._program = expand(graph, formats, _arguments(graph) if weights_as_args else (), is_calibrated)

    def schedule(self) -> NetworkSchedule:
        """One plain nest after another, for you to schedule."""
        return self._schedule(None)

    def pipeline(
        self, dsp: int | None = None, device: str = "ecp5-85f", frequency: float = 100
    ) -> NetworkSchedule:
        """A dataflow region within `dsp` DSPs of the device. `allo.cosim` compares it with the nests."""
        if not isinstance(frequency, int | float) or not 0 < frequency < math.inf:
            raise ConfigError(f"frequency is a positive number of MHz, not {frequency!r}")
        design, layers = pipelined(self._program, device_named(device), frequency, dsp)
        schedule = self._schedule(design)
        schedule.layers = layers
        return schedule

    def build(
        self,
        target: str | None = None,
        mode: str | None = None,
        project: str | PathLike[str] | None = None,
        configs: Mapping[str, Any] | None = None,
        dsp: int | None = None,
    ) -> Module:
        """For hardware, the pipeline."""
        target = target or "llvm"
        back_end(target)
        if target in CPU_TARGETS:
            return self._schedule(blocked(self._program)).build(target, configs=configs)
        return self.pipeline(dsp, *clock_of(target, configs)).build(target, mode, project, configs)

    def _schedule(self, design: Design | None) -> NetworkSchedule:
        schedule = NetworkSchedule(sequential(self._program))
        schedule.design, schedule.weights = design or schedule.design, self._program.weights
        return schedule


def clock_of(target: str, configs: Mapping[str, Any] | None) -> tuple[str, float]:
    """The device and the MHz that the target builds for."""
    if not isinstance(configs, Mapping | None):
        raise ConfigError(f"configs is a dict, not {configs!r}")
    device, mhz = ("ecp5-85f", 100) if target in ("verilog", "mlir") else ("u280", 300)
    return (configs or {}).get("device", device), (configs or {}).get("frequency", mhz)


def _samples(calibration: object) -> list[Data]:
    listed = calibration if isinstance(calibration, list | tuple) else [calibration]
    try:
        return [np.asarray(x.detach() if hasattr(x, "detach") else x) for x in listed]
    except (TypeError, ValueError) as error:
        raise ConfigError(f"calibration has an array of samples for each input: {error}") from None


def _arguments(graph: Graph) -> set[Tensor]:
    """The scales of a quantised network are part of its design, and with them its biases."""
    is_quantized = any(node.op == "dequantize" and node.operands[0].weight for node in graph.nodes)
    return {t for t in graph.weights if (t.rank > 1 and not t.is_real if is_quantized else t.rank > 0)}
