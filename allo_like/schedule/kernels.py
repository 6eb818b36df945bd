"""Scheduling the kernels of a region: all the groups of one, or one instance on its own."""

from dataclasses import replace

from allo_like.analysis.kernels import KernelGroup, groups_named
from allo_like.ir.build import as_expr, counter, exact, guarded
from allo_like.ir.expr import Var
from allo_like.ir.linear import Linear
from allo_like.ir.ops import Op
from allo_like.ir.stmt import Design
from allo_like.ir.substitute import substituted
from allo_like.ir.visit import replaced


def addressed(design: Design, name: str) -> tuple[Design, list[str]]:
    """One instance of each group that the name stands for, in a design where it stands for whole groups."""
    plain, members = name.rpartition(".")[2], []
    for group in groups_named(design, name):
        instance = plain if plain in group.instances else next(iter(group.instances))
        if instance == plain and len(group.instances) > 1:
            design = _isolated(design, group, instance)
        members.append(f"{group.function.name}.{instance}")
    return design, members


def _isolated(design: Design, group: KernelGroup, instance: str) -> Design:
    point = group.instances[instance]
    alone = substituted(group.body, dict(zip(group.ids, map(as_expr, point), strict=True)))
    # One comparison and not one an axis, so that the rest of the group stays one function.
    distance, stride = Linear({}), 1
    for loop, at in zip(reversed(group.grid), reversed(point), strict=True):
        start, stop = as_expr(at), as_expr(at + 1)
        var = counter(loop.var.name, start, stop, loop.var.span)
        alone = (replace(loop, var=var, start=start, stop=stop, body=alone),)
        distance += Linear({Var(loop.var): 1}, -at) * stride
        stride *= loop.stop.lo - loop.start.lo
    inner = group.grid[-1]
    others = replace(inner, body=guarded(exact(Op.NE, distance.expr(), 0), inner.body, inner.span))
    rest = replaced((group.stage,), {inner: (others,)})
    body = replaced(group.function.body, {group.stage: (*rest, *alone)})
    return design.with_functions(replace(group.function, body=body))
