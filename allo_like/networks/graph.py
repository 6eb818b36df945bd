"""A network as a typed graph with static shapes: what both importers produce."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from allo_like.errors import GENERATED, KernelError, Span
from allo_like.frontend import arrays
from allo_like.frontend.layers.builder import Builder, Term
from allo_like.frontend.values import Array, Extents, Region, Shape, checked_shape
from allo_like.ir import types
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType, Float
from allo_like.ir.symbols import Buffer
from allo_like.networks.operators import OPERATORS, Family

Data = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    shape: Shape
    #: As the model has it. A layer's number format may stand in for a float.
    dtype: AlloType
    #: Of a constant.
    value: Data | None = field(default=None, repr=False)
    #: It is a constant that training set, so it may become an argument.
    weight: bool = False

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_real(self) -> bool:
        return isinstance(self.dtype, Float)


@dataclass(frozen=True)
class Origin:
    """Where in the model a node comes from."""

    #: The layer, with the modules around it: `block.conv1`.
    name: str
    span: Span


@dataclass(frozen=True, eq=False)
class Node:
    op: str
    inputs: tuple[Tensor | None, ...]
    options: Mapping[str, Any]
    output: Tensor
    origin: Origin
    #: The operator that the node is a part of, if a rewrite made it.
    part_of: str = ""

    @property
    def family(self) -> Family:
        return OPERATORS[self.op].family

    @property
    def operands(self) -> list[Tensor]:
        return [tensor for tensor in self.inputs if tensor]


@dataclass(frozen=True)
class Graph:
    inputs: tuple[Tensor, ...]
    #: Each comes after those that it reads.
    nodes: tuple[Node, ...]
    outputs: tuple[Tensor, ...]
    #: In the model's order.
    weights: tuple[Tensor, ...] = ()
    #: The inputs that the model changes in place, and what each becomes.
    updates: Mapping[Tensor, Tensor] = field(default_factory=dict)

    @property
    def leaving(self) -> tuple[Tensor, ...]:
        return (*self.outputs, *self.updates.values())

    def readers(self) -> dict[Tensor, list[Node]]:
        found: dict[Tensor, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for tensor in dict.fromkeys(node.operands):
                found[tensor].append(node)
        return found

    def with_nodes(self, nodes: Iterable[Node]) -> Graph:
        """Without the nodes and the weights that nothing needs."""
        needed, kept = set(self.leaving), []
        for node in reversed(list(nodes)):
            if node.output in needed:
                needed.update(node.operands)
                kept.append(node)
        read = (tensor for node in reversed(kept) for tensor in node.operands if tensor.weight)
        weights = tuple(tensor for tensor in dict.fromkeys((*self.weights, *read)) if tensor in needed)
        return replace(self, nodes=tuple(reversed(kept)), weights=weights)


def element_type(name: str) -> AlloType | None:
    """The type that NumPy, PyTorch and ONNX all call so, if the language has it."""
    dtype = getattr(types, name, None)
    return dtype if isinstance(dtype, AlloType) else None


def constant(value: object, name: str = "constant", weight: bool = False, span: Span = GENERATED) -> Tensor:
    data = np.asarray(value)
    dtype = element_type(data.dtype.name)
    if dtype is None:
        raise KernelError(f"`{name}` holds {data.dtype}, which is not supported", span)
    # NumPy cannot compute in ONNX's narrowest integers.
    data = data if isinstance(dtype, Float) or dtype.bits not in (2, 4) else data.astype(np.int8)
    return Tensor(name, data.shape, dtype, data, weight)


class _Shapes(Builder):
    """Runs a layer for its checks and the shape of its result."""

    def __init__(self, operation: str, span: Span) -> None:
        self.operation, self.span = operation, span

    def anything(self, dtype: AlloType, shape: Extents) -> Array:
        return Region.of(Buffer("any", dtype, checked_shape(shape, self.span), self.span))

    def fold(
        self,
        role: str,
        dtype: AlloType,
        shape: Extents,
        op: Op,
        extents: Extents,
        term: Term,
        start: object = 0,
    ) -> Array:
        return self.anything(dtype, shape)

    def stored(self, role: str, array: Array) -> Array:
        return self.anything(arrays.element_type(array), array.shape)

    def reusable(self, array: Array) -> Array:
        return array


class Tracer:
    """Collects the nodes of a graph. `origin` is where the importer stands."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.origin = Origin("", GENERATED)

    def add(
        self, op: str, *given: Tensor | float | None, dtype: AlloType | None = None, **options: Any
    ) -> Tensor:
        """The result has the type of the first tensor, unless `dtype` is given."""
        dtype = dtype or next(operand.dtype for operand in given if isinstance(operand, Tensor))
        inputs = tuple(x if isinstance(x, Tensor | None) else constant(x) for x in given)
        if op == "pow" and not isinstance(dtype, Float) and (y := inputs[1]) and (y.value is None or y.shape):
            raise self.refusal("raises integers to a power that is not one constant, which would round")
        b = _Shapes(op, self.origin.span)
        result = OPERATORS[op].layer(b, *(x and b.anything(x.dtype, x.shape) for x in inputs), **options)
        output = Tensor(self.origin.name, b.static(result), dtype)
        self.nodes.append(Node(op, inputs, options, output, self.origin))
        return output

    def refusal(self, problem: str, remedy: str = "") -> KernelError:
        return KernelError(f"node `{self.origin.name}` {problem}", self.origin.span, remedy=remedy)

    def axis(self, axis: int, rank: int) -> int:
        if not -rank <= axis < rank:
            raise self.refusal(f"has no axis {axis} in {rank} dimensions")
        return axis % rank

    def cast(self, x: Tensor, dtype: AlloType) -> Tensor:
        return x if x.dtype == dtype else self.add("cast", x, dtype=dtype)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return x if x.shape == tuple(shape) else self.add("reshape", x, shape=shape)

    def sliced(self, x: Tensor, picks: Mapping[int, slice]) -> Tensor:
        """Python's slices, by axis."""
        chosen = {self.axis(axis, x.rank): pick for axis, pick in picks.items()}
        ranges = [range(extent)[chosen.get(axis, slice(None))] for axis, extent in enumerate(x.shape)]
        return self.add("sliced", x, picks=ranges)

    def split(self, x: Tensor, sizes: Sequence[int], axis: int) -> list[Tensor]:
        ends = np.cumsum(sizes).tolist()
        return [self.sliced(x, {axis: slice(end - size, end)}) for size, end in zip(sizes, ends, strict=True)]

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return self.add("concat", *(part for part in parts if 0 not in part.shape), axis=axis)

    def reduce(self, op: str, x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
        dims = [self.axis(axis, x.rank) for axis in axes]
        total = self.add(op, x, axes=dims)
        return total if keep else self.reshape(total, [n for d, n in enumerate(x.shape) if d not in dims])

    def hard_sigmoid(self, x: Tensor, slope: float = 1 / 6, middle: float = 0.5) -> Tensor:
        return self.add("clip", self.add("add", self.add("mul", x, slope), middle), 0.0, 1.0)
