"""How many bits each value needs: no more than its range has, and no more than its users read."""

from __future__ import annotations

from allo_like.hardware.widths import full_width, operand_widths
from allo_like.ir.expr import Expr, Var
from allo_like.ir.symbols import Symbol
from hls_backends.rtl.scheduling.graph import Graph, Kind, Node


def input_widths(node: Node) -> list[int]:
    """The widths at which an effect takes its inputs."""
    if node.kind in (Kind.EVENT, Kind.AGAIN):
        return [1, *map(full_width, node.inputs[1:])]
    if isinstance(node.target, Symbol):
        return [1, full_width(Var(node.target))][: len(node.inputs)]
    addressed = node.kind in (Kind.LOAD, Kind.STORE, Kind.LOOKUP)
    return [1, *[node.bank.address_width] * addressed, node.bank.width][: len(node.inputs)]


def find_widths(graph: Graph) -> dict[Expr, int]:
    """Users come before their operands in the result."""
    demanded: dict[Expr, int] = {}

    def demand(values: tuple[Expr, ...], widths: list[int]) -> None:
        for value, width in zip(values, widths, strict=True):
            demanded[value] = max(demanded.get(value, 0), width)

    for node in graph.effects:
        demand(node.inputs, input_widths(node))
    widths: dict[Expr, int] = {}
    for value in reversed(graph.values()):
        widths[value] = min(demanded[value], full_width(value))
        demand(value.operands, operand_widths(value, widths[value]))
    return widths
