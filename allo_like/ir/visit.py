"""Walking and rebuilding the IR."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from allo_like.ir.build import bare, guarded, with_operands
from allo_like.ir.expr import Const, Expr, Load, Var
from allo_like.ir.notes import remembered
from allo_like.ir.stmt import (
    Assert,
    Block,
    Call,
    Declare,
    Design,
    Fill,
    For,
    Function,
    Get,
    If,
    Print,
    Put,
    Stmt,
    Store,
    View,
    While,
)
from allo_like.ir.symbols import Buffer, Symbol

_LOOPS = (For, While)
_COMPOUND = (*_LOOPS, If)


def blocks(stmt: Stmt) -> tuple[Block, ...]:
    if isinstance(stmt, _LOOPS):
        return (stmt.body,)
    return (stmt.then, stmt.otherwise) if isinstance(stmt, If) else ()


def walk(block: Iterable[Stmt]) -> Iterator[Stmt]:
    """Every statement, in source order, parents first."""
    found: list[Stmt] = []
    for stmt in block:
        found.append(stmt)
        if isinstance(stmt, _COMPOUND):
            found += _inside(stmt)
    return iter(found)


@remembered
def _inside(stmt: Stmt) -> tuple[Stmt, ...]:
    return tuple(walk(itertools.chain(*blocks(stmt))))


@remembered
def statements_of(function: Function) -> tuple[Stmt, ...]:
    """As `walk` gives them."""
    return tuple(walk(function.body))


@remembered
def calls_of(function: Function) -> tuple[Call, ...]:
    return tuple(stmt for stmt in statements_of(function) if isinstance(stmt, Call))


def expressions(stmt: Stmt) -> tuple[Expr, ...]:
    """The expressions of the statement itself, not of those inside it."""
    match stmt:
        case Store() | Put():
            return (stmt.value, *stmt.index)
        case Get():
            return stmt.index
        case For():
            return (stmt.start, stmt.stop)
        case If() | While() | Assert():
            return (stmt.condition,)
        case Fill():
            return (stmt.value, *(e for e in stmt.target.index if e is not None))
        case Call():
            parts = (arg.index if isinstance(arg, View) else (arg,) for arg in stmt.args)
            return tuple(e for part in parts for e in part if e is not None)
        case Print():
            return tuple(part for part in stmt.parts if isinstance(part, Expr))
    return ()


def subexpressions(roots: Iterable[Expr], skip: Callable[[Expr], bool] | None = None) -> Iterator[Expr]:
    """Every node under `roots` once, operands first. A node to `skip` hides its operands too."""
    seen: set[int] = set()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        expr, expanded = pending.pop()
        if expanded:
            yield expr
        elif id(expr) not in seen and not (skip and skip(expr)):
            seen.add(id(expr))
            if not expr.operands:
                yield expr
                continue
            pending.append((expr, True))
            for operand in reversed(expr.operands):
                pending.append((operand, False))


def all_expressions(block: Iterable[Stmt]) -> Iterator[Expr]:
    return subexpressions(root for stmt in walk(block) for root in expressions(stmt))


def names_in(root: Expr) -> tuple[tuple[Buffer, ...], tuple[Symbol, ...]]:
    """The buffers that the expression loads, and its symbols. Every pass asks, so the root remembers."""
    if root.names is None:
        nodes = list(subexpressions([root]))
        buffers = dict.fromkeys([e.buffer for e in nodes if isinstance(e, Load)])
        symbols = dict.fromkeys([e.symbol for e in nodes if isinstance(e, Var)])
        object.__setattr__(root, "names", (tuple(buffers), tuple(symbols)))
    assert root.names
    return root.names


def symbols_in(*roots: Expr) -> list[Symbol]:
    return list({symbol: None for root in roots for symbol in names_in(root)[1]})


def loaded_by(*roots: Expr) -> list[Buffer]:
    return list({buffer: None for root in roots if type(root) is not Const for buffer in names_in(root)[0]})


def named_buffers(stmt: Stmt) -> tuple[Buffer, ...]:
    """The buffers that the statement itself names outside its expressions."""
    match stmt:
        case Store() | Declare():
            return (stmt.buffer,)
        case Fill():
            return (stmt.target.buffer,)
        case Put():
            return (stmt.stream, stmt.moved) if stmt.moved else (stmt.stream,)
        case Get():
            return (stmt.stream, stmt.target, stmt.moved) if stmt.moved else (stmt.stream, stmt.target)
        case Call():
            return tuple(arg.buffer for arg in stmt.args if isinstance(arg, View))
    return ()


def buffers_in(block: Iterable[Stmt]) -> list[Buffer]:
    """Every buffer that the block mentions, in order of first mention."""
    return list(dict.fromkeys(itertools.chain.from_iterable(map(mentioned_by, block))))


@remembered
def mentioned_by(stmt: Stmt) -> tuple[Buffer, ...]:
    """`buffers_in` of one statement."""
    inner = buffers_in(itertools.chain(*blocks(stmt))) if isinstance(stmt, _COMPOUND) else ()
    return tuple(dict.fromkeys([*loaded_by(*expressions(stmt)), *named_buffers(stmt), *inner]))


def declaration_of(function: Function, buffer: Buffer) -> Declare | None:
    return next((s for s in statements_of(function) if isinstance(s, Declare) and s.buffer is buffer), None)


def declared_in(block: Iterable[Stmt]) -> list[Buffer]:
    return [stmt.buffer for stmt in walk(block) if isinstance(stmt, Declare)]


def is_straight(*stmts: Stmt) -> bool:
    """Whether they hold no loop and no call."""
    return not any(isinstance(stmt, (*_LOOPS, Call)) for stmt in walk(stmts))


def loops_in(block: Iterable[Stmt]) -> list[For]:
    return [stmt for stmt in walk(block) if isinstance(stmt, For)]


def reachable(design: Design) -> list[Function]:
    """The functions that the top one uses, callees first."""
    found: dict[str, Function] = {}

    def visit(function: Function) -> None:
        for call in calls_of(function):
            if call.callee not in found:
                visit(design.functions[call.callee])
        found[function.name] = function

    visit(design.top)
    return list(found.values())


def pruned(design: Design) -> Design:
    return replace(design, functions={function.name: function for function in reachable(design)})


def transform_expr(root: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Applies `rule` to each node, operands first. The rule keeps a node's type."""
    if not root.operands:
        return rule(root)
    done: dict[int, Expr] = {}
    for expr in subexpressions([root]):
        done[id(expr)] = rule(with_operands(expr, [done[id(operand)] for operand in expr.operands]))
    return done[id(root)]


def with_expressions(stmt: Stmt, change: Callable[[Expr], Expr]) -> Stmt:
    """The statement with `change` applied to each of its own expressions."""

    def view(old: View) -> View:
        return View(old.buffer, tuple(None if e is None else bare(change(e)) for e in old.index))

    match stmt:
        case Store() | Put():
            return replace(stmt, value=change(stmt.value), index=tuple(bare(change(e)) for e in stmt.index))
        case Get():
            return replace(stmt, index=tuple(bare(change(e)) for e in stmt.index))
        case For():
            return replace(stmt, start=bare(change(stmt.start)), stop=bare(change(stmt.stop)))
        case If() | While() | Assert():
            return replace(stmt, condition=change(stmt.condition))
        case Fill():
            return replace(stmt, value=change(stmt.value), target=view(stmt.target))
        case Call():
            return replace(stmt, args=tuple(view(a) if isinstance(a, View) else change(a) for a in stmt.args))
        case Print():
            return replace(stmt, parts=tuple(change(p) if isinstance(p, Expr) else p for p in stmt.parts))
    return stmt


def with_replacements(stmt: Stmt, replacements: Mapping[Expr, Expr]) -> Stmt:
    """The statement with each key in its own expressions replaced by its value, of the same type."""
    return with_expressions(stmt, lambda root: transform_expr(root, lambda e: replacements.get(e, e)))


def with_blocks(stmt: Stmt, change: Callable[[Block], Block]) -> Stmt:
    """The statement with `change` applied to each block in it; the same object if none changed."""
    if isinstance(stmt, _LOOPS):
        body = change(stmt.body)
        return stmt if body == stmt.body else replace(stmt, body=body)
    if isinstance(stmt, If):
        then, otherwise = change(stmt.then), change(stmt.otherwise)
        if (then, otherwise) != (stmt.then, stmt.otherwise):
            return replace(stmt, then=then, otherwise=otherwise)
    return stmt


def transform(block: Block, rule: Callable[[Stmt], Stmt | Block]) -> Block:
    """Replaces each statement by what `rule` returns for it, inner statements first."""
    result: list[Stmt] = []
    for stmt in block:
        new = rule(with_blocks(stmt, lambda inner: transform(inner, rule)))
        result.extend(new if isinstance(new, tuple) else (new,))
    return tuple(result)


def transform_exprs(block: Block, rule: Callable[[Expr], Expr]) -> Block:
    """`transform_expr` on every expression. A branch whose condition becomes constant is resolved."""

    def change(stmt: Stmt) -> Stmt | Block:
        new = with_expressions(stmt, lambda root: transform_expr(root, rule))
        return guarded(new.condition, new.then, new.span, new.otherwise) if isinstance(new, If) else new

    return transform(block, change)


def replaced(block: Block, replacements: dict[Stmt, Block]) -> Block:
    """The block with each key, at any depth, replaced by its value."""
    result: list[Stmt] = []
    for stmt in block:
        if stmt in replacements:
            result.extend(replacements[stmt])
        elif isinstance(stmt, _COMPOUND) and not replacements.keys().isdisjoint(_inside(stmt)):
            result.append(with_blocks(stmt, lambda inner: replaced(inner, replacements)))
        else:
            result.append(stmt)
    return tuple(result)


def map_bodies(design: Design, change: Callable[[Function], Block]) -> Design:
    return design.with_functions(*(replace(f, body=change(f)) for f in design.functions.values()))


def path_to(block: Iterable[Stmt], target: Stmt) -> list[Stmt]:
    """The statements around `target`, outermost first, and then `target`. Empty if it is not there."""
    for stmt in block:
        if stmt is target:
            return [stmt]
        if isinstance(stmt, _COMPOUND) and target in _inside(stmt):
            return [stmt, *path_to(itertools.chain(*blocks(stmt)), target)]
    return []


def block_around(block: Block, target: Stmt) -> Block:
    """The block that `target` is a statement of."""
    *around, _ = path_to(block, target)
    return next(inner for inner in blocks(around[-1]) if target in inner) if around else block
