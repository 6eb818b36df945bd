"""A batch norm with constant statistics, as a change of the weights before it or as a scale and a shift."""

from dataclasses import replace

import numpy as np

from allo_like.networks.formats import Formats
from allo_like.networks.graph import Data, Graph, Node, Tensor, constant


def fold_batch_norms(graph: Graph, formats: Formats) -> Graph:
    readers, makers = graph.readers(), {node.output: node for node in graph.nodes}
    nodes: list[Node] = []
    for node in graph.nodes:
        x, *statistics = node.operands
        if node.op != "batch_norm" or any(tensor.value is None for tensor in statistics):
            nodes.append(node)
            continue
        gamma, beta, mean, variance = map(_value, statistics)
        scale = gamma / np.sqrt(variance + node.options["eps"])
        shift = beta - mean * scale
        maker = makers.get(x)
        alone = len(readers[x]) == 1 and x not in graph.leaving
        if maker and alone and _has_channel_weights(maker) and formats.of(maker) == formats.of(node):
            nodes.append(_rescaled(maker, scale, shift, node.output))
        else:
            nodes += _affine(node, scale, shift)
    return graph.with_nodes(nodes)


def _value(tensor: Tensor) -> Data:
    return np.asarray(tensor.value, np.float64)


def _has_channel_weights(node: Node) -> bool:
    by_channel = node.op == "conv" or (node.op == "linear" and node.output.rank == 2)
    return by_channel and all(tensor.value is not None for tensor in node.operands[1:])


def _like(model: Tensor, name: str, data: Data) -> Tensor:
    return replace(constant(data, name, model.weight), dtype=model.dtype)


def _rescaled(node: Node, scale: Data, shift: Data, output: Tensor) -> Node:
    x, weight, *bias = node.operands
    new_weight = _like(weight, weight.name, _value(weight) * scale.reshape(-1, *[1] * (weight.rank - 1)))
    new_bias = _like(weight, f"{node.origin.name}_bias", shift + scale * sum(map(_value, bias)))
    return replace(node, inputs=(x, new_weight, new_bias), output=output)


def _affine(node: Node, scale: Data, shift: Data) -> list[Node]:
    x, gamma, beta, *_ = node.operands
    by_channel, product = (-1, *[1] * (x.rank - 2)), replace(node.output)
    scales = _like(gamma, gamma.name, scale.reshape(by_channel))
    shifts = _like(beta, beta.name, shift.reshape(by_channel))
    return [
        Node("mul", (x, scales), {}, product, node.origin, node.op),
        Node("add", (product, shifts), {}, node.output, node.origin, node.op),
    ]
