"""From ISL's sets back to IR: conditions, bounds, and loops that visit a set."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import islpy as isl

from allo_like.analysis.accesses import Site
from allo_like.analysis.model import Model, dims
from allo_like.errors import Span
from allo_like.ir.build import FALSE, TRUE, all_of, any_of, as_expr, counter, exact, guarded, is_op, select
from allo_like.ir.expr import Expr, Var
from allo_like.ir.linear import Linear, linear, quotient_parts
from allo_like.ir.ops import COMPARISONS, Op
from allo_like.ir.stmt import Block, For
from allo_like.ir.substitute import tidy

# islpy's stubs give these enumerations other names and types than they have.
_KIND: Any = isl.ast_expr_op_type
_EXPR: Any = isl.ast_expr_type
_NODE: Any = isl.ast_node_type
_OPERATORS = {
    _KIND.add: Op.ADD,
    _KIND.sub: Op.SUB,
    _KIND.mul: Op.MUL,
    _KIND.min: Op.MIN,
    _KIND.max: Op.MAX,
    _KIND.div: Op.FLOORDIV,
    _KIND.fdiv_q: Op.FLOORDIV,
    _KIND.pdiv_q: Op.FLOORDIV,
    _KIND.pdiv_r: Op.MOD,
    _KIND.zdiv_r: Op.MOD,
    _KIND.eq: Op.EQ,
    _KIND.le: Op.LE,
    _KIND.lt: Op.LT,
    _KIND.ge: Op.GE,
    _KIND.gt: Op.GT,
}


def _expr(node: isl.AstExpr, names: Mapping[str, Expr]) -> Expr:
    if node.get_type() == _EXPR.int:
        return as_expr(node.get_val().to_python())
    if node.get_type() == _EXPR.id:
        return names[node.get_id().get_name()]
    kind = node.get_op_type()
    args = [_expr(node.get_op_arg(position), names) for position in range(node.get_op_n_arg())]
    if kind in (_KIND.and_, _KIND.and_then):
        return all_of(map(_truth, args))
    if kind in (_KIND.or_, _KIND.or_else):
        return any_of(map(_truth, args))
    if kind in (_KIND.cond, _KIND.select):
        return select(_truth(args[0]), args[1], args[2])
    if kind == _KIND.minus:
        return exact(Op.NEG, args[0])
    op = _OPERATORS[kind]
    if op in COMPARISONS and (gap := _with_remainders(exact(Op.SUB, *args))):
        return exact(op, (gap - gap.constant).expr(), -gap.constant)
    result = reduce(lambda left, right: exact(op, left, right), args)
    return short.expr() if op in (Op.ADD, Op.SUB) and (short := _with_remainders(result)) else result


def _with_remainders(expr: Expr) -> Linear | None:
    """The sum with `x - d * (x // d)` as `x % d`, if that shortens it."""
    form = best = linear(expr)
    for atom, coefficient in form.terms.items():
        if is_op(atom, Op.FLOORDIV) and (parts := quotient_parts(atom)) and coefficient % parts[1] == 0:
            dividend, divisor = parts
            multiple = (dividend - dividend % divisor) * (coefficient // divisor)
            best = min(best, best - Linear({atom: coefficient}) + multiple, key=lambda f: len(f.terms))
    return None if best is form else best


def _builder(context: isl.Set) -> isl.AstBuild:
    # ISL's own search for remainders can flip a sign: it wrote `(a - b + 2) mod 8` as `(b - a + 10) % 8`.
    context.get_ctx().set_ast_build_prefer_pdiv(0)
    return isl.AstBuild.from_context(context)


def _truth(value: Expr) -> Expr:
    return exact(Op.NE, value, 0)


def as_parameters(model: Model, times: isl.Set, site: Site) -> isl.Set:
    """A set of the site's times, as a condition on parameters that stand for its loop variables."""
    return times.intersect(at_parameters(model, site)).params()


def at_parameters(model: Model, site: Site) -> isl.Set:
    """The times at which the site's loop variables equal the parameters that stand for them."""
    names = {
        2 * d + 1: model.parameters.name(Var(x.var)) for d, x in enumerate(site.loops) if isinstance(x, For)
    }
    equal = " and ".join(["0 = 0", *(f"t{position} = {name}" for position, name in names.items())])
    return isl.Set(f"[{', '.join(names.values())}] -> {{ [{dims('t', model.width)}] : {equal} }}")


def condition(model: Model, holds: isl.Set, context: isl.Set) -> Expr:
    """An expression that, within `context`, is true just where the parameters are in `holds`."""
    if context.is_subset(holds):
        return TRUE
    holds = holds.intersect(context).coalesce()
    if holds.is_empty():
        return FALSE
    build = _builder(context.align_params(holds.get_space()))
    return _truth(_expr(build.expr_from_set(holds.gist(context)), model.parameters.meanings))


def condition_at(model: Model, site: Site, times: isl.Set) -> Expr:
    """An expression for the site that is true at just these of its times."""
    everything = model.times(site)
    if everything.is_subset(times):
        return TRUE
    # Another site's times would pass for this one's, since only their loop variables are kept.
    own = times.intersect(everything)
    return condition(model, as_parameters(model, own, site), as_parameters(model, everything, site))


def value(model: Model, function: isl.PwAff, context: isl.Set) -> Expr:
    """A function of the parameters. Where it is undefined, the expression has any value."""
    known = context.intersect(function.domain()).coalesce()
    known.get_ctx().set_ast_build_detect_min_max(1)
    node = _builder(known).expr_from_pw_aff(function.gist_params(known).coalesce())
    return tidy(_expr(node, model.parameters.meanings))


def scan(
    model: Model,
    points: isl.Set,
    names: Sequence[str],
    body: Callable[[tuple[Expr, ...]], Block],
    span: Span,
    context: isl.Set | None = None,
    dress: Callable[[int, For], For] = lambda dim, loop: loop,
) -> Block:
    """Loops that run `body` on each point of a set, in lexicographic order.

    `names` are per dimension, and `dress` may give each dimension's loops their directives.
    """
    if points.is_empty():
        return ()
    points = points.coalesce()
    order = isl.Map.identity(points.get_space().map_from_set()).intersect_domain(points)
    order = order.set_tuple_name(isl.dim_type.in_, "point")
    known = (model.context if context is None else context).align_params(points.get_space())
    for position in range(points.dim(isl.dim_type.param)):
        name = str(points.get_dim_name(isl.dim_type.param, position))
        meaning = model.parameters.meanings[name]
        known = known.intersect(isl.Set(f"[{name}] -> {{ : {meaning.lo} <= {name} <= {meaning.hi} }}"))
    tree = _builder(known).node_from_schedule_map(isl.UnionMap.from_map(order))
    return _Scanner(dict(model.parameters.meanings), names, body, span, dress).block(tree)


@dataclass
class _Scanner:
    meanings: dict[str, Expr]
    names: Sequence[str]
    body: Callable[[tuple[Expr, ...]], Block]
    span: Span
    dress: Callable[[int, For], For]

    def expr(self, node: isl.AstExpr) -> Expr:
        return tidy(_expr(node, self.meanings))

    def block(self, node: isl.AstNode) -> Block:
        kind = node.get_type()
        if kind == _NODE.block:
            children = node.block_get_children()
            return tuple(
                stmt for n in range(children.n_ast_node()) for stmt in self.block(children.get_at(n))
            )
        if kind == _NODE.if_:
            test = _truth(_expr(node.if_get_cond(), self.meanings))
            otherwise = self.block(node.if_get_else_node()) if node.if_has_else_node() else ()
            return guarded(test, self.block(node.if_get_then_node()), self.span, otherwise)
        if kind == _NODE.for_:
            return self.loop(node)
        call = node.user_get_expr()
        return self.body(tuple(self.expr(call.get_op_arg(n)) for n in range(1, call.get_op_n_arg())))

    def loop(self, node: isl.AstNode) -> Block:
        iterator = node.for_get_iterator().get_id().get_name()
        first = self.expr(node.for_get_init())
        if node.for_is_degenerate():
            self.meanings[iterator] = first
            return self.block(node.for_get_body())
        # ISL writes the test as `iterator <= bound` or `iterator < bound`, and names iterators c0, c1, ...
        test, step = node.for_get_cond(), node.for_get_inc().get_val().to_python()
        last = exact(Op.SUB, self.expr(test.get_op_arg(1)), int(test.get_op_type() == _KIND.lt))
        start, stop = as_expr(0), tidy(exact(Op.ADD, exact(Op.FLOORDIV, exact(Op.SUB, last, first), step), 1))
        var = counter(self.names[int(iterator[1:])], start, stop, self.span)
        self.meanings[iterator] = exact(Op.ADD, first, exact(Op.MUL, Var(var), step))
        return (
            self.dress(
                int(iterator[1:]), For(var, start, stop, self.block(node.for_get_body()), span=self.span)
            ),
        )
