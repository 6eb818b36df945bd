"""`break`, `continue` and early `return`, as branches and flags.

Each jump clears the flags of what it leaves, and then skips to the end of the innermost loop's body, or of
the function. When that body is complete, the skips become branches.
"""

from dataclasses import dataclass

from allo_like.errors import Span
from allo_like.frontend.context import Context, Exit
from allo_like.frontend.tables import Initialise
from allo_like.ir import build
from allo_like.ir.expr import Expr, Load
from allo_like.ir.scalars import BOOL
from allo_like.ir.stmt import Block, Declare, If, Stmt, Store
from allo_like.ir.symbols import Buffer

#: Each jump nests the statements after it one block deeper, so a longer run of them is cut in two.
_LONGEST_RUN = 16


@dataclass(frozen=True, eq=False, slots=True)
class Skip(Stmt):
    """Stands for a jump until `without_skips` removes it."""


def leave(ctx: Context, exit: Exit, span: Span) -> None:
    exit.flag = exit.flag or Buffer(ctx.fresh_name(exit.name), BOOL, (), span)
    ctx.emit(Store(exit.flag, (), build.FALSE, span=span))


def raised(exit: Exit) -> Block:
    """Declares the flag and sets it, if any jump clears it."""
    if exit.flag is None:
        return ()
    return Declare(exit.flag, span=exit.flag.span), Store(exit.flag, (), build.TRUE, span=exit.flag.span)


def still_going(ctx: Context, loop: Exit) -> Expr:
    flags = (loop.flag, ctx.function.flag if loop.returns else None)
    return build.all_of(Load(flag, span=flag.span) for flag in flags if flag)


def always_skips(block: Block | list[Stmt]) -> bool:
    """Nothing is compiled after a statement that always skips, so only the last can."""
    if block and isinstance(last := block[-1], If):
        return always_skips(last.then) and always_skips(last.otherwise)
    return bool(block) and isinstance(block[-1], Skip)


def _may_skip(stmt: Stmt) -> bool:
    return isinstance(stmt, Skip) or (
        isinstance(stmt, If) and any(map(_may_skip, stmt.then + stmt.otherwise))
    )


def without_skips(ctx: Context, body: list[Stmt]) -> Block:
    """The body of a loop or a function. It gets a flag only where branches alone cannot say what follows."""
    rest_runs = Exit("active")

    def lower(block: Block, watched: bool) -> Block:
        """If `watched`, a later statement needs to know of a skip."""
        jumps = [at for at, stmt in enumerate(block) if _may_skip(stmt)]
        if not jumps:
            return block
        if len(jumps) > _LONGEST_RUN:
            cut = jumps[len(jumps) // 2]
            declarations = tuple(s for s in block[:cut] if isinstance(s, Declare | Initialise))
            first = lower(tuple(s for s in block[:cut] if not isinstance(s, Declare | Initialise)), True)
            second = build.guarded(still_going(ctx, rest_runs), lower(block[cut:], watched), block[cut].span)
            return declarations + first + second
        at = jumps[0]
        before, stmt, rest = block[:at], block[at], block[at + 1 :]
        if not isinstance(stmt, If):
            with ctx.nested() as note:
                if watched:
                    leave(ctx, rest_runs, stmt.span)
            return (*before, *note)
        then, otherwise = stmt.then, stmt.otherwise
        if always_skips(then):
            otherwise, rest = otherwise + rest, ()
        elif always_skips(otherwise):
            then, rest = then + rest, ()
        then, otherwise = (lower(arm, watched or bool(rest)) for arm in (then, otherwise))
        if then:
            lowered = build.guarded(stmt.condition, then, stmt.span, otherwise)
        else:
            lowered = build.guarded(build.negation(stmt.condition), otherwise, stmt.span)
        if rest:
            lowered += build.guarded(still_going(ctx, rest_runs), lower(rest, watched), stmt.span)
        return before + lowered

    lowered = lower(tuple(body), False)
    return raised(rest_runs) + lowered
