"""Post-training quantisation: gives a float graph the `quantize` and `dequantize` nodes of ONNX's QDQ form.

Weights are symmetric, with a scale for each output channel. An activation has one scale, from the greatest
magnitude that the samples give it, and is unsigned if they never make it negative.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from allo_like.errors import ConfigError
from allo_like.ir.scalars import integer
from allo_like.networks.expansion import expand
from allo_like.networks.formats import Format, Formats
from allo_like.networks.graph import Data, Graph, Node, Origin, Tensor, constant
from allo_like.networks.nests import blocked
from allo_like.networks.operators import Family
from allo_like.schedule.schedule import Schedule

#: Besides products, these work on quantised operands.
_POOLS = ("avg_pool", "max_pool", "mean")
_NO_ZERO = np.zeros((), np.int64)


def calibrated(graph: Graph, formats: Formats, samples: Sequence[Data]) -> Graph:
    """`samples` has an array for each input, with any number of items along the first axis."""
    integral = {node: format for node in graph.nodes if (format := formats.of(node)) and format.is_integer}
    if not integral:
        raise ConfigError("`calibration` is given, but no layer has an integer format", remedy="leave it out")
    makers = {node.output: node for node in graph.nodes}
    bits: dict[Tensor, int] = {}
    for node, format in integral.items():
        for tensor in _quantized_operands(node):
            if tensor.value is None:
                # Quantising before a view lets the view's other readers share the integers.
                while tensor in makers and _only_picks(makers[tensor], formats):
                    tensor = makers[tensor].operands[0]
                if tensor not in makers or makers[tensor].op != "dequantize":
                    bits[tensor] = max(bits.get(tensor, 0), format.x.bits)
    ranges = _ranges(graph, list(bits), samples)
    nodes: list[Node] = []
    twins: dict[Tensor, Tensor] = {}
    for node in graph.nodes:
        if node in integral or _only_picks(node, formats):
            for tensor in node.operands:
                if tensor in bits and tensor not in twins:
                    origin = (
                        makers[tensor].origin if tensor in makers else Origin(tensor.name, node.origin.span)
                    )
                    nodes += _activation(tensor, *ranges[tensor], bits[tensor], origin)
                    twins[tensor] = nodes[-1].output
            inputs = [tensor and twins.get(tensor, tensor) for tensor in node.inputs]
            for at, tensor in enumerate(_quantized_operands(node)):
                if node in integral and tensor.value is not None:
                    nodes.append(_weights(node, at, integral[node]))
                    inputs[at] = nodes[-1].output
            node = replace(node, inputs=tuple(inputs))
        nodes.append(node)
    return graph.with_nodes(nodes)


def _quantized_operands(node: Node) -> list[Tensor]:
    count = 2 if node.family is Family.PRODUCT else int(node.op in _POOLS)
    return node.operands[:count] if node.output.is_real else []


def _only_picks(node: Node, formats: Formats) -> bool:
    format = formats.of(node)
    if node.op == "max_pool":
        return bool(format and format.is_integer)
    return (
        node.family is Family.VIEW and len(node.inputs) == 1 and node.operands[0].value is None and not format
    )


def _activation(tensor: Tensor, least: float, greatest: float, bits: int, origin: Origin) -> list[Node]:
    dtype = integer(bits, signed=least < 0)
    scale = np.asarray((max(-least, greatest) or 1) / dtype.hi, np.float32)
    options, integers = {"scale": scale, "zero": _NO_ZERO}, replace(tensor, dtype=dtype)
    return [
        Node("quantize", (tensor,), options, integers, origin),
        Node("dequantize", (integers,), options, replace(tensor), origin),
    ]


def _weights(node: Node, at: int, format: Format) -> Node:
    tensor = node.operands[at]
    data, dtype = np.asarray(tensor.value, np.float64), integer(format.w.bits, signed=True)
    channel = tensor.rank - 1 if node.op == "matmul" else 0
    axes = tuple(axis for axis in range(tensor.rank) if axis != channel or at == 0 or tensor.rank == 1)
    peak = np.abs(data).max(axes, keepdims=True)
    # A channel of zeros must not stretch the range of the requantisation's multipliers.
    scale = np.where(peak > 0, peak, peak.max() or 1) / dtype.hi
    integers = replace(
        constant(np.rint(data / scale).astype(np.int64), tensor.name, tensor.weight), dtype=dtype
    )
    output = Tensor(tensor.name, tensor.shape, tensor.dtype)
    return Node("dequantize", (integers,), {"scale": scale, "zero": _NO_ZERO}, output, node.origin)


def _ranges(
    graph: Graph, tensors: list[Tensor], samples: Sequence[Data]
) -> dict[Tensor, tuple[float, float]]:
    """Runs the float network on the CPU, with these tensors for its results."""
    batches = list(_batches(graph.inputs, samples))
    if not tensors:
        return {}
    probe = replace(graph, outputs=tuple(tensors), updates={}).with_nodes(graph.nodes)
    module = Schedule(blocked(expand(probe, Formats(probe, None)))).build()
    least, greatest = np.zeros(len(tensors)), np.zeros(len(tensors))
    for batch in batches:
        results = module(*batch)
        results = results if len(tensors) > 1 else [results]
        least = np.minimum(least, [np.min(result) for result in results])
        greatest = np.maximum(greatest, [np.max(result) for result in results])
    for tensor, finite in zip(tensors, np.isfinite(least) & np.isfinite(greatest), strict=True):
        if not finite:
            raise ConfigError(
                f"the calibration samples make `{tensor.name}` infinite or NaN, so it has no scale",
                remedy="check the samples, or give the layers that read it a float format in op_dtypes",
            )
    return dict(zip(tensors, zip(least.tolist(), greatest.tolist(), strict=True), strict=True))


def _batches(inputs: Sequence[Tensor], samples: Sequence[Data]) -> Iterator[list[Data]]:
    """A single input may have several arrays of samples. A last batch is filled from the first."""
    if (
        len(inputs) == 1
        and inputs[0].shape
        and {s.shape[1:] for s in samples if s.ndim} == {inputs[0].shape[1:]}
    ):
        samples = [np.concatenate(np.atleast_1d(*samples))] if len(samples) > 1 else samples
    wanted = ", ".join(
        f"[{', '.join(['any', *map(str, x.shape[1:])])}]" if x.shape else "a number" for x in inputs
    )
    fits = len(samples) == len(inputs) and all(
        sample.size and sample.ndim == x.rank and sample.shape[1:] == x.shape[1:]
        for x, sample in zip(inputs, samples, strict=False)
    )
    if not fits:
        given = ", ".join(str(list(sample.shape)) for sample in samples)
        raise ConfigError(
            f"the calibration samples have the shapes {given}", remedy=f"give, for each input: {wanted}"
        )
    pairs = list(zip(inputs, samples, strict=True))
    for number in range(max((-(-len(sample) // x.shape[0]) for x, sample in pairs if x.shape), default=1)):
        yield [
            sample.take(range(number * x.shape[0], (number + 1) * x.shape[0]), 0, mode="wrap")
            if x.shape
            else sample
            for x, sample in pairs
        ]
