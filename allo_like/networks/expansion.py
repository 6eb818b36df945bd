"""From a graph to its stages, with every layer in its number format."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from allo_like.errors import GENERATED, ConfigError, Span
from allo_like.frontend.layers.builder import working_format
from allo_like.frontend.values import Array, Computed, Region, Scalar, checked_shape
from allo_like.ir.expr import Var
from allo_like.ir.scalars import AlloType, IntegerType
from allo_like.ir.symbols import Buffer, Parameter, Symbol
from allo_like.networks import scaled
from allo_like.networks.formats import Format, Formats, as_model_does, nearest, rounded
from allo_like.networks.graph import Data, Graph, Node, Tensor
from allo_like.networks.operators import OPERATORS, Family
from allo_like.networks.scaled import Operand, Scaled
from allo_like.networks.stages import Stage, Stages

#: Layers that are fused into one expression, which has a limit on its depth.
_LONGEST_CHAIN = 8
_WINDOWS = ("conv", "avg_pool", "max_pool")


@dataclass(frozen=True)
class Program:
    """A network as loop nests, before any choice of how they run."""

    params: tuple[Parameter, ...]
    results: tuple[Buffer, ...]
    stages: tuple[Stage, ...]
    roms: tuple[Buffer, ...]
    #: The model's own values of the weights that are parameters.
    weights: dict[str, Data]
    #: The parameters that the network changes, and the arrays that its stages leave the new contents in.
    updates: dict[Buffer, Buffer] = field(default_factory=dict)

    @property
    def span(self) -> Span:
        return self.stages[-1].span


def expand(
    graph: Graph, formats: Formats, arguments: Collection[Tensor] = (), calibrated: bool = False
) -> Program:
    """`arguments` are the weights that are no ROMs. A `calibrated` graph has its integer formats already."""
    return _Expansion(graph, formats, arguments, calibrated).program()


def _images(graph: Graph) -> set[Tensor]:
    """The tensors that a window slides over, and those that they are made from element by element."""
    found: set[Tensor] = set()
    for node in reversed(graph.nodes):
        keeps_axes = node.family is Family.MAP or node.op in ("dequantize", "pad", "concat", "sliced")
        if node.op in _WINDOWS:
            found.add(node.operands[0])
        elif keeps_axes and node.output in found:
            found.update(node.operands)
    return found


def _scalar(value: Scalar) -> Array:
    return Computed((), lambda _: value)


class _Expansion:
    def __init__(
        self, graph: Graph, formats: Formats, arguments: Collection[Tensor], calibrated: bool
    ) -> None:
        self.graph, self.formats, self.arguments, self.calibrated = graph, formats, arguments, calibrated
        self.b = Stages()
        self.readers, self.images = graph.readers(), _images(graph)
        self.values: dict[Tensor, Array | Scaled] = {}
        #: The real values of quantised constants.
        self.dequantized: dict[Tensor, Data] = {}
        self.tables: dict[tuple[Tensor, AlloType], Array] = {}
        self.weights: dict[Tensor, tuple[Buffer, Data]] = {}
        #: How many layers a value without storage is made of.
        self.chain: dict[Tensor, int] = {}

    def program(self) -> Program:
        graph, b = self.graph, self.b
        # A call may name these, so they choose first.
        for tensor in (*graph.inputs, *(w for w in graph.weights if w in self.arguments)):
            b.names.name(tensor, tensor.name)
        inputs = {tensor: self._input(tensor) for tensor in graph.inputs}
        for node in graph.nodes:
            b.layer, b.operation, b.span = node.origin.name, node.op, node.origin.span
            b.is_image = node.output in self.images or node.op in _WINDOWS
            self._keep(node.output, self._node(node))
        names = ["result"] if len(graph.outputs) == 1 else [f"result_{n}" for n in range(len(graph.outputs))]
        results = [
            self._leaving(tensor, name, self._edge(tensor, "outputs"))
            for tensor, name in zip(graph.outputs, names, strict=True)
        ]
        updates = {
            param: self._leaving(graph.updates[old], f"{param.name}_new", param.dtype)
            for old, param in inputs.items()
            if old in graph.updates and isinstance(param, Buffer)
        }
        weights = [self.weights[tensor] for tensor in graph.weights if tensor in self.weights]
        return Program(
            (*inputs.values(), *(buffer for buffer, _ in weights)),
            tuple(results),
            tuple(b.stages),
            tuple(b.roms),
            {buffer.name: data for buffer, data in weights},
            updates,
        )

    def _edge(self, tensor: Tensor, edge: str) -> AlloType:
        return (self.formats.at_edge(edge, self.calibrated) if tensor.is_real else None) or tensor.dtype

    def _input(self, tensor: Tensor) -> Parameter:
        b, dtype = self.b, self._edge(tensor, "inputs")
        name = b.names.name(tensor, tensor.name)
        b.span = next((node.origin.span for node in self.readers[tensor]), GENERATED)
        if not tensor.shape:
            symbol = Symbol(name, dtype, b.span)
            self.values[tensor] = _scalar(Var(symbol))
            return symbol
        buffer = Buffer(name, dtype, tensor.shape, b.span)
        b.inputs.add(buffer)
        b.layer, b.operation, b.is_image = tensor.name, "input", tensor in self.images
        self._keep(tensor, Region.of(buffer))
        return buffer

    def _leaving(self, tensor: Tensor, name: str, dtype: AlloType) -> Buffer:
        b = self.b
        b.layer, b.operation, b.is_image = tensor.name, "output", False
        b.span = next((node.origin.span for node in self.graph.nodes if node.output is tensor), b.span)
        buffer = Buffer(b.names.fresh(name), dtype, checked_shape(tensor.shape, b.span), b.span)
        b.write(buffer, self._converted(self._array(tensor, dtype), dtype, tensor.is_real))
        return buffer

    def _keep(self, tensor: Tensor, value: Array | Scaled) -> None:
        """A value gets storage unless one stage will compute each of its elements once."""
        readers, size = self.readers[tensor], math.prod(tensor.shape)
        uses = len(readers) + self.graph.leaving.count(tensor)
        streams = all(
            node.family in (Family.MAP, Family.VIEW, Family.SWEEP) and math.prod(node.output.shape) <= size
            for node in readers
        )
        fused = uses <= 1 and streams and self.chain.get(tensor, 0) < _LONGEST_CHAIN
        if isinstance(value, Array) and ((cheap := self.b.is_cheap(value)) or not fused):
            value, self.chain[tensor] = value if cheap else self.b.stored("", value), 0
        self.values[tensor] = value

    def _node(self, node: Node) -> Array | Scaled:
        b, first, out = self.b, node.operands[0], node.output
        self.chain[out] = 1 + max(self.chain.get(tensor, 0) for tensor in node.operands)
        if node.op == "dequantize":
            if (known := self._known(first)) is not None:
                steps = known.astype(np.int64) - node.options["zero"]
                self.dequantized[out] = steps * node.options["scale"].astype(np.float64)
            return scaled.dequantize(b, self._array(first, first.dtype), **node.options)
        if node.op == "quantize":
            value = self.values.get(first) or self._array(first, first.dtype)
            return scaled.quantize(b, value, dtype=out.dtype, **node.options)
        operands = [self._operand(tensor) if tensor else None for tensor in node.inputs]
        if any(x and x.scaled for x in operands) and (result := scaled.in_integers(b, node, operands)):
            return result
        return self._in_format(node)

    def _operand(self, tensor: Tensor) -> Operand:
        value = self.values.get(tensor)
        return Operand(value if isinstance(value, Scaled) else None, self._known(tensor))

    def _known(self, tensor: Tensor) -> Data | None:
        return None if tensor in self.arguments else self.dequantized.get(tensor, tensor.value)

    def _in_format(self, node: Node) -> Array:
        format: Format | None = self.formats.of(node)
        if format and self.calibrated and format.is_integer:
            format = None
        keeps = node.family is Family.VIEW and not format
        arrays: list[Array | None] = []
        for tensor in node.inputs:
            if tensor is None:
                arrays.append(None)
                continue
            is_constant = tensor.value is not None or tensor in self.dequantized
            dtype = (format.w if is_constant else format.x) if format and tensor.is_real else tensor.dtype
            known = self._known(tensor)
            if known is not None and not known.ndim and node.family is Family.MAP:
                # A plain number takes the precision of its use.
                arrays.append(_scalar(known.item()))
            else:
                array = self._array(tensor, dtype)
                arrays.append(array if keeps else self._converted(array, dtype, tensor.is_real))
        result = OPERATORS[node.op].layer(self.b, *arrays, **node.options)
        out = node.output
        dtype = format.out if format and out.is_real else out.dtype
        return result if keeps else self._converted(result, dtype, out.is_real)

    def _converted(self, array: Array, dtype: AlloType, is_real: bool) -> Array:
        conversion, span = nearest if is_real else as_model_does, self.b.span
        return self.b.combined(lambda value: conversion(value, dtype, span), array)

    def _array(self, tensor: Tensor, dtype: AlloType) -> Array:
        """A constant gets the type `dtype`, and any other tensor stays as it is."""
        if tensor in self.arguments:
            if tensor not in self.weights:
                buffer = Buffer(self.b.names.name(tensor, tensor.name), dtype, tensor.shape, self.b.span)
                self.weights[tensor] = buffer, self._data(tensor, dtype)
            return Region.of(self.weights[tensor][0])
        if self._known(tensor) is not None:
            if (tensor, dtype) not in self.tables:
                self.tables[tensor, dtype] = self.b.table(tensor.name, self._data(tensor, dtype), dtype)
            return self.tables[tensor, dtype]
        value = self.values[tensor]
        return (
            scaled.real(self.b, value, working_format(tensor.dtype)) if isinstance(value, Scaled) else value
        )

    def _data(self, tensor: Tensor, dtype: AlloType) -> Data:
        data = self.dequantized.get(tensor, tensor.value)
        assert data is not None
        if tensor.is_real and isinstance(dtype, IntegerType) and (data != np.rint(data)).any():
            raise ConfigError(
                f"`{tensor.name}` is not whole numbers, so {dtype} cannot hold it without a scale",
                self.b.span,
                remedy="pass sample inputs as `calibration=`, or use a fixed-point type",
            )
        return rounded(data, dtype)
