"""Regions and their kernels.

A region becomes its declarations and one concurrent loop of one iteration. In that loop each group of a
kernel's instances is a nest of spatial loops over the box around the group, labelled with the kernel's name.
"""

import ast
import inspect
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from allo_like import concurrency
from allo_like.analysis.kernels import Point, instance_name
from allo_like.analysis.trips import MOST_INSTANCES
from allo_like.errors import KernelError, Span
from allo_like.frontend import jumps, registers, statements
from allo_like.frontend.annotations import annotation
from allo_like.frontend.constants import run_python
from allo_like.frontend.context import Context
from allo_like.frontend.expressions import evaluate
from allo_like.frontend.groups import Disagreement, Group
from allo_like.frontend.instances import Instance
from allo_like.frontend.scopes import Binding, Scope
from allo_like.frontend.tables import Initialise, Table
from allo_like.frontend.values import Fifos, Region, Shape, constant_integer, describe, type_text
from allo_like.ir import build
from allo_like.ir.names import Namer
from allo_like.ir.stmt import Block, Call, Declare, For
from allo_like.ir.symbols import UNBOUNDED, Lifetime
from allo_like.ir.visit import walk
from allo_like.wording import counted

_USAGE = "write `@df.kernel(mapping=[P0, P1], args=[A, B])`"


@dataclass(frozen=True)
class _Kernel:
    name: str
    node: ast.FunctionDef
    #: The region, with the scope that the kernel stands in.
    region: Context
    parameters: dict[str, Binding]
    axis_names: list[str]


def compile_region(ctx: Context) -> None:
    """Kernels come last, so that they see every declaration, as Python's closures would."""
    node = ctx.instance.definition.node
    span = ctx.span(node)
    if ctx.results:
        raise KernelError("a region has no results", span, remedy="let a kernel write an array parameter")
    ctx.kernels = []
    statements.block(ctx, node.body)
    names = Namer(spelling=str)
    # A grid that is too large is refused before any other is compiled.
    kernels = [_read_kernel(replace(ctx, scope=scope), d, names.fresh(d.name)) for d, scope in ctx.kernels]
    stages: list[For] = []
    for kernel, mapping in kernels:
        for group, body in _groups(kernel, list(itertools.product(*map(range, mapping)))):
            if not all(isinstance(stmt, Declare | Initialise) for stmt in body):
                ctx.emit(*group.state)
                stages.append(_grid(group, body, kernel.name, ctx.span(kernel.node)))
    if stages:
        once = build.once(ctx.fresh_name("region"), tuple(stages), span, dataflow=True, concurrent=True)
        ctx.emit(replace(once, label="region"))


def _grid(group: Group, body: Block, name: str, span: Span) -> For:
    body = build.guarded(group.membership, body, span)
    for symbol, side in zip(reversed(group.ids), reversed(group.box), strict=True):
        loop = For(symbol, build.as_expr(side.start), build.as_expr(side.stop), body, spatial=True, span=span)
        body = (loop,)
    return replace(loop, label=name)


def _read_kernel(ctx: Context, node: ast.FunctionDef, name: str) -> tuple[_Kernel, Shape]:
    decorator, *others = node.decorator_list
    span = ctx.span(decorator)
    if others or not isinstance(decorator, ast.Call):
        raise KernelError("a kernel has one decorator, which gives its grid", span, remedy=_USAGE)
    keywords = {str(keyword.arg): keyword.value for keyword in decorator.keywords}
    try:
        given = inspect.signature(concurrency.kernel).bind(*decorator.args, **keywords).arguments
    except TypeError as error:
        raise KernelError(f"bad call of `kernel`: {error}", span, remedy=_USAGE) from None
    mapping = _mapping(run_python(ctx, given["mapping"]), ctx.span(given["mapping"]))
    args = evaluate(ctx, given["args"]) if "args" in given else None
    if not isinstance(args, list | tuple | None):
        raise KernelError(f"`args` is a list of arrays, not {describe(args)}", span, remedy=_USAGE)
    parameters = dict(_parameters(ctx, node, list(args or ()), span))
    return _Kernel(name, node, ctx, parameters, _axis_names(node, len(mapping))), mapping


def _mapping(value: object, span: Span) -> Shape:
    if not isinstance(value, list | tuple) or not value:
        raise KernelError(f"`mapping` lists one or more extents, not {describe(value)}", span, remedy=_USAGE)
    mapping = tuple(constant_integer(extent, "an extent of `mapping`", span) for extent in value)
    if min(mapping) < 1 or math.prod(mapping) > MOST_INSTANCES:
        raise KernelError(f"a kernel has 1 to {MOST_INSTANCES} instances, and no empty axis", span)
    return mapping


def _parameters(
    ctx: Context, node: ast.FunctionDef, args: list[object], span: Span
) -> Iterator[tuple[str, Binding]]:
    listed = [arg for arg in ast.iter_child_nodes(node.args) if isinstance(arg, ast.arg)]
    if len(listed) != len(args):
        cause = f"`{node.name}` has {counted(len(listed), 'parameter')}, but `args` gives {len(args)}"
        raise KernelError(cause, [span, ctx.span(node)], remedy="list one region array for each parameter")
    if node.returns and ast.unparse(node.returns) != "None":
        raise KernelError("a kernel has no results", ctx.span(node.returns), remedy="write an array instead")
    for parameter, value in zip(listed, args, strict=True):
        at = ctx.span(parameter)
        if not isinstance(value, Region | Fifos):
            remedy = "a kernel reads its region's scalars and constants by their own names"
            raise KernelError(f"`args` takes arrays, not {describe(value)}", [span, at], remedy=remedy)
        if parameter.annotation:
            type = annotation(ctx, parameter.annotation, any_length=True)
            if isinstance(value, Fifos):
                matches = type.carries(value)
            else:
                any_length = type.shape == (UNBOUNDED,) and len(value.shape) == 1
                matches = not type.depth and type.dtype == value.dtype
                matches = matches and (any_length or type.shape == value.shape)
            if not matches:
                given = type_text(value.dtype, value.shape) if isinstance(value, Region) else describe(value)
                raise KernelError(
                    f"the parameter `{parameter.arg}` is {type}, but is given {given}", [at, span]
                )
        yield parameter.arg, Binding(value, at, "a stream" if isinstance(value, Fifos) else "")


def _axis_names(node: ast.FunctionDef, rank: int) -> list[str]:
    """What the kernel calls its ids."""
    for stmt in node.body:
        if isinstance(stmt, ast.Assign) and ast.unparse(stmt.value).endswith("get_pid()"):
            names = [name.id for name in ast.walk(stmt.targets[0]) if isinstance(name, ast.Name)]
            if len(names) == rank:
                return names
    return [f"pid{axis}" for axis in range(rank)]


def _groups(kernel: _Kernel, points: list[Point]) -> Iterator[tuple[Group, Block]]:
    try:
        compiled = _compiled(kernel, points)
    except Disagreement as disagreement:
        parts = disagreement.parts
    except KernelError as error:
        if len(points) == 1:
            error.witness = error.witness or f"in {instance_name(kernel.name, points[0])}"
            raise
        parts = _with_constant_id(kernel, points)
    else:
        yield compiled
        return
    for part in parts:
        yield from _groups(kernel, part)


def _with_constant_id(kernel: _Kernel, points: list[Point]) -> list[list[Point]]:
    """An error may only mean that some construct needs an id as a constant. This finds which."""
    group = _group(kernel, points)
    splits = [parts for axis in zip(*points, strict=True) if len(parts := group.split(axis)) > 1]
    for parts in splits[:0:-1]:
        try:
            _compiled(kernel, parts[0])
        except (KernelError, Disagreement):
            continue
        return parts
    return splits[0]


def _group(kernel: _Kernel, points: list[Point]) -> Group:
    region, span = kernel.region, kernel.region.span(kernel.node)
    return Group(points, kernel.axis_names, span, lambda shape, items: Table(shape, items, region, span))


def _compiled(kernel: _Kernel, points: list[Point]) -> tuple[Group, Block]:
    instance, effects = kernel.region.instance, kernel.region.program.effects
    group, body = _compiled_in(kernel, points, instance)
    written = (
        b for stmt in walk(body) if isinstance(stmt, Call) for b in effects.of_function(stmt.callee)[1]
    )
    if all(buffer.lifetime is not Lifetime.STATEFUL for buffer in written):
        return group, body
    # A function that keeps state is copied for each instance that calls it.
    if len(points) > 1:
        raise Disagreement([[point] for point in points])
    suffix = "_".join(filter(None, [instance.suffix, instance_name(kernel.name, points[0])]))
    return _compiled_in(kernel, points, replace(instance, suffix=suffix))


def _compiled_in(kernel: _Kernel, points: list[Point], instance: Instance) -> tuple[Group, Block]:
    region, group = kernel.region, _group(kernel, points)
    scope = Scope(region.scope, is_function=True, names=dict(kernel.parameters))
    ctx = Context(region.program, instance, scope, tables=region.tables, group=group, region=region)
    statements.block(ctx, kernel.node.body)
    body = jumps.without_skips(ctx, ctx.block)
    return group, (*jumps.raised(ctx.function), *registers.with_first_values(ctx, body))
