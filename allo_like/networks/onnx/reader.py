"""From an ONNX model to a graph. ONNX's own evaluator computes what depends only on constants and shapes."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from allo_like.errors import GENERATED, AlloError, ConfigError, KernelError, Span
from allo_like.frontend.values import checked_shape
from allo_like.networks.graph import Graph, Origin, Tensor, Tracer, constant
from allo_like.networks.onnx.nodes import Use, type_of
from allo_like.networks.onnx.operators import OPERATORS

_DOMAINS = ("", "ai.onnx")
#: With constant inputs these still give no constant, or one whose scale must be kept.
_NEVER_FOLDED = (
    "Bernoulli",
    "DequantizeLinear",
    "Dropout",
    "Identity",
    "If",
    "Loop",
    "Multinomial",
    "Random",
    "Scan",
)


def read(source: object, shapes: Mapping[str, int | Sequence[int]], constants: Mapping[str, Any]) -> Graph:
    model, file = _load(source)
    opset = max((entry.version for entry in model.opset_import if entry.domain in _DOMAINS), default=1)
    graph = model.graph
    tensors = {
        x.name: constant(onnx.numpy_helper.to_array(x), x.name, weight=True) for x in graph.initializer
    }
    weights = tuple(tensors.values())
    names = {x.name for x in graph.input}
    dimensions = {dim.dim_param for x in graph.input for dim in x.type.tensor_type.shape.dim}
    for option, unknown in (
        ("constants", set(constants) - names),
        ("shapes", set(shapes) - names - dimensions),
    ):
        if unknown:
            raise ConfigError(
                f"`{option}` names {min(unknown)!r}, which no input has",
                remedy=f"the inputs are {sorted(names)}",
            )
    inputs = []
    for x in graph.input:
        if x.name in constants:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(x.type.tensor_type.elem_type)
            tensors[x.name] = constant(np.asarray(constants[x.name], dtype), x.name)
        elif x.name not in tensors:
            tensors[x.name] = _input(x, shapes)
            inputs.append(tensors[x.name])
    tracer, nodes, needed = Tracer(), *_needed(graph)
    for number, node in nodes:
        tracer.origin = _origin(node, file, number)
        given = [tensors[name] if name else None for name in node.input]
        tensors.update(zip(node.output, _node(tracer, node, given, opset, needed), strict=False))
    outputs = tuple(tensors[x.name] for x in graph.output)
    return Graph(tuple(inputs), (), outputs, weights).with_nodes(tracer.nodes)


def _load(source: object) -> tuple[onnx.ModelProto, str]:
    if not isinstance(source, onnx.ModelProto | str | os.PathLike):
        raise ConfigError(f"an ONNX model is a path or a ModelProto, not a {type(source).__name__}")
    file = "<onnx>" if isinstance(source, onnx.ModelProto) else _printable(os.fspath(source))
    try:
        model = source if isinstance(source, onnx.ModelProto) else onnx.load(source)
        onnx.checker.check_model(model)
    except (OSError, DecodeError, onnx.checker.ValidationError) as error:
        raise ConfigError(f"cannot read {file} as an ONNX model: {error}") from None
    if model.graph.sparse_initializer or not model.graph.output:
        raise ConfigError(f"{file} has sparse weights or no output, which is not supported")
    return onnx.inliner.inline_local_functions(model) if model.functions else model, file


def _input(info: onnx.ValueInfoProto, shapes: Mapping[str, int | Sequence[int]]) -> Tensor:
    name, declared = info.name, info.type.tensor_type
    if not (dtype := type_of(declared.elem_type)):
        kind = onnx.helper.printable_type(info.type) if info.type.HasField("tensor_type") else "no tensor"
        raise KernelError(f"the input `{name}` holds {kind}, which is not supported")
    dims = [
        dim.dim_value if dim.HasField("dim_value") else shapes.get(dim.dim_param)
        for dim in declared.shape.dim
    ]
    shape = np.atleast_1d(shapes[name]).tolist() if name in shapes else dims
    if None in shape:
        symbol = declared.shape.dim[shape.index(None)].dim_param
        remedy = (
            f"give it as shapes={{{symbol!r}: 1}}"
            if symbol
            else f"give its shape as shapes={{{name!r}: [...]}}"
        )
        raise ConfigError(f"dimension {shape.index(None)} of the input `{name}` has no size", remedy=remedy)
    if len(shape) != len(dims) or any(
        dim not in (None, extent) for dim, extent in zip(dims, shape, strict=True)
    ):
        raise ConfigError(f"the input `{name}` has the shape {dims}, so it cannot have {shape}")
    return Tensor(name, checked_shape(shape, GENERATED), dtype)


def _needed(graph: onnx.GraphProto) -> tuple[list[tuple[int, onnx.NodeProto]], set[str]]:
    """The nodes that an output depends on, each with its number from 1, and the values."""
    names, nodes = {x.name for x in graph.output}, []
    for number, node in reversed(list(enumerate(graph.node, 1))):
        if names.intersection(node.output):
            names.update(filter(None, node.input))
            nodes.append((number, node))
    return nodes[::-1], names


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() and c != "\\" else "?" for c in text)


def _origin(node: onnx.NodeProto, file: str, number: int) -> Origin:
    """A node's line is its number."""
    results = _printable(f"{', '.join(node.output)} = ")
    text = results + _printable(f"{node.op_type}({', '.join(node.input)})")
    # PyTorch's exporter lists the modules around a node, and last its own name for it.
    scopes = [
        re.findall("'(.*?)'", p.value) for p in node.metadata_props if p.key == "pkg.torch.onnx.name_scopes"
    ]
    path = ".".join(scopes[0][-2:]) if scopes else node.name.replace("/", ".")
    name = _printable(path.strip(".") or f"{node.op_type}_{number}")
    return Origin(name, Span(file, number, len(results), len(text), text))


def _node(
    t: Tracer, node: onnx.NodeProto, inputs: list[Tensor | None], opset: int, needed: set[str]
) -> list[Tensor]:
    is_standard = node.domain in _DOMAINS
    is_constant = all(tensor.value is not None for tensor in inputs if tensor)
    try:
        if is_standard and is_constant and not node.op_type.startswith(_NEVER_FOLDED):
            return _evaluated(t, node, inputs, opset)
        if not is_standard or node.op_type not in OPERATORS:
            name = f"{node.domain}.{node.op_type}".lstrip(".")
            raise t.refusal(
                f"has the operator {name}, which is not supported",
                f"supported are: {', '.join(sorted(OPERATORS))}",
            )
        use = Use(t, node, inputs, opset)
        results = OPERATORS[node.op_type](use)
    except (ArithmeticError, LookupError, TypeError, ValueError, RuntimeError) as error:
        if isinstance(error, AlloError):
            raise
        raise t.refusal(
            f"({node.op_type}) has inputs and attributes that do not fit together: {error}"
        ) from error
    listed = results if isinstance(results, list) else [results]
    use.finish(len(listed), [name in needed for name in node.output])
    return listed


def _evaluated(t: Tracer, node: onnx.NodeProto, inputs: list[Tensor | None], opset: int) -> list[Tensor]:
    from onnx.reference import ReferenceEvaluator

    values = {name: tensor.value for name, tensor in zip(node.input, inputs, strict=True) if tensor}
    # Given a bare node, the evaluator takes the latest opset.
    sources, sinks = (
        [onnx.ValueInfoProto(name=name) for name in names] for names in (values, filter(None, node.output))
    )
    evaluator = ReferenceEvaluator(
        onnx.helper.make_graph([node], "constant", sources, sinks), opsets={node.domain: opset}
    )
    results = iter(evaluator.run(None, values))
    weight = node.op_type != "Shape" and any(tensor.weight for tensor in inputs if tensor)
    return [constant(next(results) if name else 0, name, weight, t.origin.span) for name in node.output]
