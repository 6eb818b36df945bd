"""`for` and `while`. Each is a context manager around the compilation of its body."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from allo_like import dsl
from allo_like.errors import KernelError, Span
from allo_like.frontend import jumps
from allo_like.frontend.context import Context, Exit
from allo_like.frontend.conversions import scalar, subscript
from allo_like.frontend.expressions import arguments, condition, evaluate
from allo_like.frontend.values import Quotient, constant_integer, describe, known, stepped
from allo_like.ir import build
from allo_like.ir.expr import Const, Expr, Var
from allo_like.ir.ops import Op
from allo_like.ir.scalars import INDEX
from allo_like.ir.stmt import Block, For, If, Pipeline, While
from allo_like.ir.substitute import tidy
from allo_like.ir.symbols import Stream
from allo_like.wording import counted

_OPTIONS = ("name", "pipeline", "unroll")


@dataclass(frozen=True)
class _Level:
    """One loop of a statement: its counter's range, and the user's variable as `first + counter * step`."""

    start: Expr
    stop: Expr
    first: Expr | None = None
    step: Expr | None = None

    def value(self, counter: Var) -> Expr:
        if self.first is None or self.step is None:
            return counter
        if isinstance(self.step, Const):
            return build.cast(stepped(self.first, counter, self.step.raw), INDEX)
        return build.cast(build.exact(Op.ADD, self.first, build.exact(Op.MUL, counter, self.step)), INDEX)


@contextmanager
def for_loop(ctx: Context, node: ast.For) -> Iterator[None]:
    span = ctx.span(node)
    kind, levels, options = _header(ctx, node.iter)
    targets = _variables(ctx, node.target, len(levels))
    label = options.get("name") or f"S_{'_'.join(target.id for target in targets)}_{ctx.finished_loops}"
    pipelines, unrolls = (
        _directive(options, name, len(levels), ctx.span(node.iter)) for name in _OPTIONS[1:]
    )
    counters = [
        build.counter(t.id, v.start, v.stop, ctx.span(t)) for t, v in zip(targets, levels, strict=True)
    ]
    with _body(ctx, node, f"{targets[0].id}_running") as loop, ctx.nested() as body:
        for level, counter in zip(levels, counters, strict=True):
            ctx.introduce(
                counter.name, level.value(Var(counter, span=counter.span)), counter.span, "a loop variable"
            )
        yield
    block = jumps.without_skips(ctx, body)
    for depth in reversed(range(len(levels))):
        pipeline, unroll = pipelines[depth], unrolls[depth]
        nest = For(
            counters[depth],
            levels[depth].start,
            levels[depth].stop,
            build.guarded(jumps.still_going(ctx, loop), block, span),
            "" if depth else str(label),
            reduction=kind is dsl.reduction,
            pipeline=Pipeline(int(pipeline)) if pipeline else None,
            unroll=0 if unroll is True else unroll or 1,
            span=span,
        )
        block = (nest,)
    _finish(ctx, loop, block, span)


@contextmanager
def while_loop(ctx: Context, node: ast.While) -> Iterator[None]:
    span = ctx.span(node)
    with _body(ctx, node, "looping") as loop, ctx.nested() as body:
        test = condition(ctx, node.test)
        if body:
            # The condition has calls, so it moves into the body.
            with ctx.nested() as stop:
                jumps.leave(ctx, loop, span)
            ctx.emit(*build.guarded(build.negation(test), (*stop, jumps.Skip(span=span)), span))
            test = build.TRUE
        yield
    endless = bool(test.lo) and loop.flag is None
    if (
        endless
        and not loop.returns
        and not any(isinstance(b, Stream) for b in ctx.program.effects.reads(body))
    ):
        remedy = "give it a `break`, a `return` or a condition, or let it serve a stream"
        raise KernelError("this loop never ends", span, remedy=remedy)
    test = build.all_of([jumps.still_going(ctx, loop), test])
    _finish(ctx, loop, (While(test, jumps.without_skips(ctx, body), span=span),), span, endless)


@contextmanager
def _body(ctx: Context, node: ast.For | ast.While, flag: str) -> Iterator[Exit]:
    if node.orelse:
        raise KernelError(
            "a loop cannot have an `else`", ctx.span(node), remedy="set a flag before the `break`"
        )
    ctx.loops.append(Exit(flag))
    with ctx.scoped():
        yield ctx.loops[-1]
    ctx.loops.pop()
    ctx.finished_loops += 1


def _finish(ctx: Context, loop: Exit, block: Block, span: Span, only_returns: bool = False) -> None:
    ctx.emit(*jumps.raised(loop), *block)
    if only_returns:
        ctx.emit(jumps.Skip(span=span))
    elif loop.returns:
        ctx.emit(If(jumps.still_going(ctx, ctx.function), (), (jumps.Skip(span=span),), span=span))


def _header(ctx: Context, node: ast.expr) -> tuple[object, list[_Level], dict[str, object]]:
    span = ctx.span(node)
    kind = evaluate(ctx, node.func) if isinstance(node, ast.Call) else None
    if not isinstance(node, ast.Call) or not any(kind is loop for loop in (range, dsl.grid, dsl.reduction)):
        remedy = "loop over subscripts, as in `range(len(A))`, or backwards `range(len(A) - 1, -1, -1)`"
        raise KernelError("a `for` runs over `range`, `allo.grid` or `allo.reduction`", span, remedy=remedy)
    args, options = arguments(ctx, node)
    for option in options:
        if option not in _OPTIONS:
            raise KernelError(
                f"a loop has no option `{option}`", span, remedy=f"it has {', '.join(_OPTIONS)}"
            )
    if not isinstance(options.get("name"), str | None):
        raise KernelError(f"a loop's name is a string, not {describe(options['name'])}", span)
    if not args or (kind is range and len(args) > 3):
        raise KernelError(f"the loop takes {'one to three' if kind is range else 'one or more'} bounds", span)
    bounds, zero = [_bound(arg, span) for arg in args], build.as_expr(0)
    if kind is range:
        return kind, [_range(ctx, *([zero, *bounds] if len(bounds) == 1 else bounds))], options
    # The IR reads an inner loop's bound each time that the loop starts.
    stops = [bounds[0], *(ctx.captured(bound, "extent") for bound in bounds[1:])]
    return kind, [_Level(zero, stop) for stop in stops], options


def _bound(value: object, span: Span) -> Expr:
    number = scalar(value, span)
    if not isinstance(number, int | Quotient) and not (isinstance(number, Expr) and number.is_integer):
        raise KernelError(f"a loop bound is an integer, not {describe(number)}", span, remedy="use `int(x)`")
    bound = subscript(number, span)
    if bound.lo > INDEX.hi or bound.hi < INDEX.lo:
        raise KernelError("a loop bound must fit in 64 bits", span)
    return bound


def _range(ctx: Context, start: Expr, stop: Expr, step: Expr | None = None) -> _Level:
    """The IR counts in ones, so any other step counts the trips."""
    if step is None or step.lo == step.hi == 1:
        return _Level(start, stop)
    if step.lo == step.hi == 0:
        raise KernelError("the step of a loop cannot be zero", step.span)
    first, step, span = ctx.captured(start, "first"), ctx.captured(step, "step"), step.span
    if isinstance(step, Const):
        ahead = build.exact(Op.SUB, *((stop, first) if step.raw > 0 else (first, stop)))
        trips = build.exact(Op.FLOORDIV, build.exact(Op.ADD, ahead, abs(step.raw) - 1), abs(step.raw))
    else:
        trips = build.exact(
            Op.NEG, build.exact(Op.FLOORDIV, build.exact(Op.SUB, first, stop), step, span=span)
        )
    return _Level(build.as_expr(0), tidy(trips), first, step)


def _variables(ctx: Context, target: ast.expr, count: int) -> list[ast.Name]:
    parts: Sequence[ast.expr] = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
    names = [part for part in parts if isinstance(part, ast.Name)]
    if len(names) != len(parts) or len(names) != count:
        raise KernelError(
            f"the loop needs {counted(count, 'plain name')}, one for each extent", ctx.span(target)
        )
    return names


def _directive(options: dict[str, object], name: str, count: int, span: Span) -> list[int]:
    """One setting for each loop. A single one is the innermost loop's."""
    given = known(options.get(name))
    listed = list(given) if isinstance(given, list | tuple) else [*[False] * (count - 1), given]
    if len(listed) != count:
        raise KernelError(f"`{name}` has {len(listed)} settings for {count} loops", span)
    settings = [
        bool(s) if isinstance(s, bool | None) else constant_integer(s, f"`{name}`", span) for s in listed
    ]
    if min(settings) < 0:
        raise KernelError(f"`{name}` cannot be negative", span, remedy="give True, False or a count")
    return settings
