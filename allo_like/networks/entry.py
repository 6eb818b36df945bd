"""The functions that `allo.frontend` offers for networks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib import import_module
from os import PathLike
from types import ModuleType
from typing import Any

from allo_like.errors import MissingExtraError
from allo_like.networks.network import Network, clock_of


def _importer(module: str, extra: str) -> ModuleType:
    try:
        import_module(extra)
    except ImportError as error:
        remedy = f'in a clone of allo-like, run `pip install ".[{extra}]"`'
        raise MissingExtraError(f"importing this network needs {extra}: {error}", remedy=remedy) from None
    return import_module(f"allo_like.networks.{module}")


def read_pytorch(
    model: Any,
    example_inputs: Any,
    *,
    op_dtypes: Mapping[str, object] | None = None,
    calibration: Any = None,
    weights_as_args: bool = False,
) -> Network:
    """A `torch.nn.Module` as it computes in evaluation mode, at the shapes of `example_inputs`."""
    keeps_weights = weights_as_args and calibration is None
    graph = _importer("pytorch.reader", "torch").read(model, example_inputs, keeps_weights)
    return Network(graph, op_dtypes, calibration, weights_as_args)


def read_onnx(
    model: Any,
    *,
    shapes: Mapping[str, int | Sequence[int]] | None = None,
    constants: Mapping[str, Any] | None = None,
    op_dtypes: Mapping[str, object] | None = None,
    calibration: Any = None,
    weights_as_args: bool = False,
) -> Network:
    """An ONNX file or `ModelProto`. `shapes` settles its open dimensions, and `constants` fixes inputs."""
    graph = _importer("onnx.reader", "onnx").read(model, shapes or {}, constants or {})
    return Network(graph, op_dtypes, calibration, weights_as_args)


def from_pytorch(
    model: Any,
    example_inputs: Any,
    leaf_modules: object = None,
    verbose: bool = False,
    enable_tensor: bool = False,
    target: str = "llvm",
    mode: str | None = None,
    project: str | PathLike[str] | None = None,
    op_dtypes: Mapping[str, object] | None = None,
    weights_as_args: bool = False,
    *,
    calibration: Any = None,
    dsp: int | None = None,
    configs: Mapping[str, Any] | None = None,
) -> Any:
    """The built module, or for `target="mlir"` a schedule: of the plain nests, or with `dsp` of the pipeline.

    Every module is traced through, so `leaf_modules` changes nothing; nor does `enable_tensor`.
    """
    network = read_pytorch(
        model, example_inputs, op_dtypes=op_dtypes, calibration=calibration, weights_as_args=weights_as_args
    )
    return _built(network, verbose, target, mode, project, configs, dsp)


def from_onnx(
    model: Any,
    target: str = "llvm",
    mode: str | None = None,
    project: str | PathLike[str] | None = None,
    *,
    verbose: bool = False,
    dsp: int | None = None,
    configs: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """As `from_pytorch`. The other options are those of `read_onnx`."""
    return _built(read_onnx(model, **options), verbose, target, mode, project, configs, dsp)


def _built(
    network: Network,
    verbose: bool,
    target: str,
    mode: str | None,
    project: str | PathLike[str] | None,
    configs: Mapping[str, Any] | None,
    dsp: int | None,
) -> Any:
    if verbose:
        print(network.schedule().loops_text)
    if target == "mlir":
        return network.schedule() if dsp is None else network.pipeline(dsp, *clock_of(target, configs))
    if target != "verilog":
        mode, project = mode or "csim", project or "top.prj"
    return network.build(target, mode, project, configs, dsp)
