"""From a module to a graph, through `torch.export`. PyTorch computes what depends only on constants."""

from __future__ import annotations

import linecache
import operator
import re
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils._pytree import tree_leaves, tree_map

from allo_like.errors import GENERATED, AlloError, ConfigError, KernelError, Span
from allo_like.frontend.values import checked_shape
from allo_like.ir.scalars import AlloType
from allo_like.networks.graph import Graph, Origin, Tensor, constant, element_type
from allo_like.networks.pytorch.leaves import replace_leaves
from allo_like.networks.pytorch.operators import ONLY, OPERATORS, Aten
from allo_like.runtime.raw import user_dtype

_FRAME = re.compile(r'File "(.*)", line (\d+), in .*\n +(.*)')


def read(model: Any, example_inputs: Any, keeps_weights: bool) -> Graph:
    """With `keeps_weights`, nothing is computed from a weight beforehand."""
    if not isinstance(model, torch.nn.Module):
        raise ConfigError(f"the model is a torch.nn.Module, not a {type(model).__name__}")
    listed = example_inputs if isinstance(example_inputs, list | tuple) else [example_inputs]
    return _Reader(model, _exported(model, tree_map(_as_tensor, tuple(listed))), keeps_weights).graph()


def _as_tensor(value: object) -> object:
    """A number is an argument of each call too. Copies keep the caller's tensors apart, and unchanged."""
    if isinstance(value, torch.Tensor):
        return value.detach().clone()
    if isinstance(value, np.ndarray | np.generic | int | float) and not isinstance(value, bool):
        return torch.tensor(value, dtype=torch.int32 if isinstance(value, int) else None)
    return value


def _name(op: Any) -> str | None:
    """Its key in `OPERATORS`, if it has one."""
    namespace, name, overload = [*str(op).split("."), "", ""][:3]
    return (
        name if namespace == "aten" and name in OPERATORS and overload in ONLY.get(name, [overload]) else None
    )


def _exported(model: Any, inputs: tuple[Any, ...]) -> Any:
    with ExitStack() as stack, torch.no_grad(), warnings.catch_warnings():
        # Of PyTorch's use of its own deprecated names.
        warnings.simplefilter("ignore", FutureWarning)
        for module in model.modules():
            stack.callback(setattr, module, "training", module.training)
        model.eval()
        try:
            replace_leaves(model, tree_map(_as_tensor, inputs), stack)
            decompositions = torch.export.default_decompositions()
            for op in [op for op in decompositions if _name(op)]:
                del decompositions[op]
            return torch.export.export(model, inputs, strict=False).run_decompositions(decompositions)
        except AlloError:
            raise
        except Exception as error:
            reason = str(error).strip().partition("\n")[0]
            raise KernelError(
                f"PyTorch cannot export {type(model).__name__}: {reason}",
                remedy="it must run on the example inputs, whose values may decide no shape and no branch",
            ) from error


def _span(node: Any) -> Span:
    """The innermost line that is not PyTorch's or this package's."""
    libraries = (str(Path(torch.__file__).parent), str(Path(__file__).parent))
    for file, line, code in reversed(_FRAME.findall(node.meta.get("stack_trace") or "")):
        if not file.startswith(libraries):
            text = linecache.getline(file, int(line)).rstrip() or code
            return Span(file, int(line), len(text) - len(text.lstrip()), len(text), text)
    return GENERATED


class _Reader:
    def __init__(self, model: Any, program: Any, keeps_weights: bool) -> None:
        self.program, self.keeps_weights = program, keeps_weights
        self.leaves = {name for name, module in model.named_modules() if name and not any(module.children())}
        self.t = Aten()
        #: By node: a tensor, or a list of the first few of its results.
        self.values: dict[Any, Any] = {}
        #: The same in PyTorch's terms, for the constants.
        self.constants: dict[Any, Any] = {}

    def graph(self) -> Graph:
        signature, nodes = self.program.graph_signature, list(self.program.graph.nodes)
        inputs: dict[str, Tensor] = {}
        for node, spec in zip(nodes, signature.input_specs, strict=False):
            if spec.kind is not InputKind.USER_INPUT:
                data = {**self.program.state_dict, **self.program.constants}[spec.target]
                weight = spec.kind in (InputKind.PARAMETER, InputKind.BUFFER)
                self.values[node] = self._constant(data, spec.target if weight else node.name, weight)
                if not (weight and self.keeps_weights):
                    self.constants[node] = data
            elif isinstance(example := node.meta.get("val"), torch.Tensor):
                shape = checked_shape(list(example.shape), GENERATED)
                inputs[node.name] = self.values[node] = Tensor(
                    node.name, shape, self._type(example, node.name)
                )
        weights = tuple(tensor for tensor in self.values.values() if tensor.weight)
        for node in nodes:
            if node.op == "call_function" and node.users:
                self._node(node)
        outputs: list[Tensor] = []
        updates: dict[Tensor, Tensor] = {}
        for node, spec in zip(nodes[-1].args[0], signature.output_specs, strict=True):
            if spec.kind is OutputKind.USER_INPUT_MUTATION:
                updates[inputs[spec.target]] = self.values[node]
            elif spec.kind is not OutputKind.USER_OUTPUT:
                raise KernelError(
                    f"the model changes its own `{spec.target}`", remedy="pass that state as an input"
                )
            elif node is not None:
                outputs.append(self.values[node] if isinstance(node, torch.fx.Node) else constant(node))
        if not outputs and not updates:
            raise KernelError("the model returns no tensor")
        return Graph(tuple(inputs.values()), (), tuple(outputs), weights, updates).with_nodes(self.t.nodes)

    def _type(self, example: Any, name: str) -> AlloType:
        if dtype := element_type(str(example.dtype).removeprefix("torch.")):
            return dtype
        raise KernelError(f"`{name}` holds {example.dtype}, which is not supported", self.t.origin.span)

    def _constant(self, data: Any, name: str, weight: bool) -> Any:
        if isinstance(data, list | tuple):
            return [self._constant(part, name, weight) for part in data]
        if not isinstance(data, torch.Tensor):
            return data
        dtype = user_dtype(self._type(data, name))
        # NumPy has no bfloat16 that PyTorch knows of.
        exact = data.detach().cpu().to(torch.float32 if data.dtype == torch.bfloat16 else data.dtype)
        return constant(exact.numpy().astype(dtype), name, weight)

    def _node(self, node: Any) -> None:
        t, op = self.t, node.target
        path = next((path for path, _ in reversed((node.meta.get("nn_module_stack") or {}).values())), "")
        t.origin = Origin(path if path in self.leaves else f"{path}.{node.name}".lstrip("."), _span(node))
        is_random = torch.Tag.nondeterministic_seeded in getattr(op, "tags", ())
        if all(source in self.constants for source in node.all_input_nodes) and not is_random:
            args, kwargs = torch.fx.map_arg((node.args, node.kwargs), self.constants.__getitem__)
            self.constants[node] = op(*args, **kwargs)
            weight = any(
                getattr(x, "weight", False)
                for x in tree_leaves([self.values[n] for n in node.all_input_nodes])
            )
            self.values[node] = self._constant(self.constants[node], t.origin.name, weight)
        elif op is operator.getitem:
            source, position = node.args
            if position >= len(self.values[source]):
                raise t.refusal(f"takes result {position} of {source.target}, which is not supported")
            self.values[node] = self.values[source][position]
        elif name := _name(op):
            self.values[node] = self._operator(node, name)
        else:
            written = node.meta.get("torch_fn", ("", ""))[1].rpartition(".")[2]
            called = f" (from `{written}`)" if written and written not in str(op) else ""
            raise t.refusal(f"has the operator {op}{called}, which is not supported")

    def _operator(self, node: Any, name: str) -> Tensor | list[Tensor]:
        t, example = self.t, tree_leaves(node.meta["val"])[0]
        t.require(all(isinstance(extent, int) for extent in example.shape), "a shape that depends on data")
        t.shape, t.dtype = tuple(example.shape), self._type(example, t.origin.name)
        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), self.values.__getitem__)
        rest = node.target._schema.arguments[len(args) :]
        result = OPERATORS[name](
            t, *args, *(kwargs.get(formal.name, formal.default_value) for formal in rest)
        )
        first = result[0] if isinstance(result, list) else result
        t.require((first.shape, first.dtype) == (t.shape, t.dtype), f"this form of {node.target}")
        return result
