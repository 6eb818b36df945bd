"""One ONNX node as an importer reads it. Whatever it leaves unread is refused, so nothing is ignored."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import onnx

from allo_like.errors import KernelError
from allo_like.ir.scalars import AlloType
from allo_like.networks.graph import Data, Tensor, Tracer, element_type


def type_of(code: int) -> AlloType | None:
    known = code in onnx.helper.get_all_tensor_dtypes()
    return element_type(onnx.helper.tensor_dtype_to_np_dtype(code).name) if known else None


def _value(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


class Use:
    def __init__(
        self, tracer: Tracer, node: onnx.NodeProto, inputs: Sequence[Tensor | None], opset: int
    ) -> None:
        self.t, self.node, self.inputs, self.opset = tracer, node, inputs, opset
        self._schema = onnx.defs.get_schema(node.op_type, opset)
        self._defaults = {
            n: _value(a.default_value) for n, a in self._schema.attributes.items() if a.default_value.type
        }
        self._given = {attribute.name: _value(attribute) for attribute in node.attribute}
        self._read: set[str | int] = set()

    def refusal(self, problem: str, remedy: str = "") -> KernelError:
        return self.t.refusal(f"({self.node.op_type}) {problem}", remedy)

    def unsupported(self, name: str) -> KernelError:
        return self.refusal(f"has {name}={self._given.get(name)!r}, which is not supported")

    def attribute(self, name: str, default: Any = None) -> Any:
        self._read.add(name)
        return self._given.get(name, self._defaults.get(name, default))

    def ignore(self, *names: str | int) -> None:
        """Attributes, and inputs by position, that make no difference here."""
        self._read.update(names)

    def optional(self, position: int) -> Tensor | None:
        self._read.add(position)
        return self.inputs[position] if position < len(self.inputs) else None

    def __getitem__(self, position: int) -> Tensor:
        if tensor := self.optional(position):
            return tensor
        raise self.refusal(f"lacks its input `{self._input_name(position)}`")

    def all(self) -> list[Tensor]:
        return [self[position] for position in range(len(self.inputs))]

    def constant(self, position: int) -> Data | None:
        """An input that decides the structure, or None if it is absent."""
        tensor = self.optional(position)
        if tensor and tensor.value is None:
            raise self.refusal(
                f"needs a constant for its input `{self._input_name(position)}`",
                "if that is an input of the graph, give its value in `constants=`",
            )
        return tensor.value if tensor else None

    def setting(self, position: int, name: str, default: Any = None) -> Any:
        """In Python's numbers: what earlier opsets give as an attribute, and later ones as an input."""
        value = self.constant(position)
        return self.attribute(name, default) if value is None else value.tolist()

    def _input_name(self, position: int) -> str:
        return str(self._schema.inputs[min(position, len(self._schema.inputs) - 1)].name)

    def finish(self, results: int, used: Sequence[bool]) -> None:
        """`used` says of each output whether the graph needs it."""
        for name, value in self._given.items():
            if name not in self._read and value != self._defaults.get(name):
                raise self.unsupported(name)
        for position, tensor in enumerate(self.inputs):
            if tensor and position not in self._read:
                raise self.refusal(f"has the input `{self._input_name(position)}`, which is not supported")
        for position in range(results, len(used)):
            if used[position]:
                name = self._schema.outputs[min(position, len(self._schema.outputs) - 1)].name
                raise self.refusal(f"has the output `{name}`, which is not supported")
