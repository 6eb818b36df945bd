"""`buffer_at`, `cache_read` and `cache_write`: a local copy of the part of an array that a block touches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import islpy as isl

from allo_like.analysis.accesses import Access, Site, facts_at, within
from allo_like.analysis.bounds import strays
from allo_like.analysis.dependences import dependences
from allo_like.analysis.effects import Effects, up_to_last_use
from allo_like.analysis.generate import scan
from allo_like.analysis.model import Model
from allo_like.analysis.trips import is_settled
from allo_like.errors import ScheduleError, Span
from allo_like.ir.build import bare, cast, constant, is_op, loop_nest, negation, select
from allo_like.ir.expr import Const, Expr, Load, Var
from allo_like.ir.linear import Linear, is_affine, linear
from allo_like.ir.names import unused_name
from allo_like.ir.ops import Op
from allo_like.ir.sizes import Size, is_size, size_expr, sizes_of
from allo_like.ir.stmt import Block, Call, Declare, Design, Fill, For, Function, Pipeline, Stmt, Store, View
from allo_like.ir.substitute import Mapped, inline_calls, is_inside, redirected, tidy
from allo_like.ir.symbols import UNBOUNDED, Buffer, Lifetime, Stream
from allo_like.ir.visit import (
    block_around,
    declaration_of,
    declared_in,
    expressions,
    loops_in,
    mentioned_by,
    named_buffers,
    replaced,
    subexpressions,
    symbols_in,
    transform,
    transform_exprs,
    walk,
    with_replacements,
)
from allo_like.schedule.handles import Cursor, buffers_of, with_body

Index = tuple[Expr, ...]
Kind = Literal["buffer_at", "cache_read", "cache_write"]


@dataclass(frozen=True)
class Window:
    """The subscripts `origin` up to `origin + size` of one dimension."""

    origin: Linear
    size: int
    #: The inner loop that moves along the dimension, which the copying loops are named after.
    loop_name: str
    #: How much of `size` one call needs, if its `Dim`s make that less.
    used: Size | None = None

    @property
    def extent(self) -> Expr:
        return size_expr(self.used or self.size)


@dataclass(frozen=True)
class Region:
    """Consecutive statements of a function."""

    design: Design
    function: Function
    block: Block
    #: The loop whose body they are, if they are a whole one.
    loop: For | None = None

    @staticmethod
    def body_of(at: Cursor) -> Region:
        return Region(at.design, at.function, at.loop.body, at.loop)

    @staticmethod
    def of_uses(design: Design, function: Function, buffer: Buffer, reading: bool) -> Region:
        """From the first use to the last. With `reading`, the stages that produce the array stay outside."""
        declaration = declaration_of(function, buffer)
        block = block_around(function.body, declaration) if declaration else function.body
        effects = Effects(design)
        uses = [n for n, stmt in enumerate(block) if stmt is not declaration and buffer in mentioned_by(stmt)]
        if reading:
            reads = [n for n in uses if buffer in effects.reads([block[n]])]
            readers = [n for n in reads if buffer not in effects.writes([block[n]])] or reads
            uses = [*readers[:1], *reads[-1:]]
        return Region(design, function, block[uses[0] : uses[-1] + 1] if uses else ())

    def model(self, block: Block) -> Model:
        """Of a block that stands in the region's place."""
        if self.loop:
            return Model(self.design, block, (*facts_at(self.function.body, self.loop), *within(self.loop)))
        return Model(self.design, block, facts_at(self.function.body, self.block[0]) if block else ())

    def replaced_by(self, block: Block) -> Design:
        changes = {**dict.fromkeys(self.block, ()), self.block[0]: block}
        return with_body(self.design, self.function, replaced(self.function.body, changes))


def inline_users(design: Design, block: Block, buffer: Buffer) -> Block:
    effects = Effects(design)

    def takes_it(call: Call) -> bool:
        return buffer in named_buffers(call) or buffer in effects.of_function(call.callee)[1]

    block = inline_calls(design, block, takes_it)
    for call in walk(block):
        if isinstance(call, Call) and takes_it(call):
            raise ScheduleError(
                f"{buffer.name} is passed to {call.callee}, whose code is the user's and cannot be rewritten",
                call.span,
                remedy="apply this primitive before tensorize, or pass a local copy of the array",
            )
    return block


def buffered(region: Region, buffer: Buffer, kind: Kind, pad: float | None = None) -> tuple[Design, str]:
    """Returns the design and the copy's name."""
    span = region.loop.span if region.loop else buffer.span
    body = inline_users(region.design, region.block, buffer)
    model = region.model(body)
    accesses = _served(region, model, body, buffer, kind, span)
    windows = [window_of(model, accesses, dim) for dim in range(len(buffer.shape))]
    if pad is not None:
        windows = [_with_halo(model, accesses, dim, window) for dim, window in enumerate(windows)]
    # A dimension of one element is dropped, unless the copy has to catch a stray subscript in it.
    checked = {dim for access in accesses for dim, _, _ in strays(model, access)}
    kept = [dim for dim, window in enumerate(windows) if window.size > 1 or dim in checked]
    if any(windows[dim].size >= UNBOUNDED for dim in kept):
        raise ScheduleError(
            f"cannot buffer {buffer.name}: the part that is used has no constant size",
            span,
            remedy="split the loop that runs over it, and buffer at the outer part",
        )
    wanted = f"{buffer.name}_{'buf' if kind == 'buffer_at' else 'cache'}"
    name = unused_name(wanted, (other.name for other in buffers_of(region.function)))
    copy = holder(name, buffer, [windows[dim] for dim in kept])
    serves_all = len(accesses) == len(model.of_buffer(buffer))
    if serves_all and sizes_of(copy) == sizes_of(buffer) and all(map(_is_whole, windows, buffer.shape)):
        # The copy can stand in for the array, so callees stay functions. They expect its layout.
        if any(isinstance(s, Call) and buffer in named_buffers(s) for s in walk(region.block)):
            copy = replace(copy, banking=buffer.banking, packing=buffer.packing)
        block = region.block if pad is None else _unguarded(model, body, buffer, constant(pad, buffer.dtype))
        inner = redirected(block, {buffer: View.of(copy)})
        mover = _Mover(region, model, accesses[0], windows, Mapped(copy, lambda index: index))
    else:
        mover = _Mover(region, model, accesses[0], windows, Mapped(copy, shifted(windows, kept)))
        if pad is not None:
            body = _unguarded(model, body, buffer, constant(pad, buffer.dtype))
        inner = redirected(body, {buffer: mover.near}) if serves_all else _reading(body, buffer, mover.near)
    loaded, stored = _traffic(model, accesses, buffer)
    before = mover.copying(loaded, True) if pad is None else mover.padding(constant(pad, buffer.dtype))
    after = mover.copying(stored, False)
    design = region.replaced_by((Declare(copy, span=span), *before, *inner, *after))
    return with_first_value(design, design.functions[region.function.name], buffer), name


def holder(name: str, buffer: Buffer, windows: Sequence[Window]) -> Buffer:
    """A local array with room for the windows of `buffer`."""
    dynamic = tuple((dim, window.used.expr) for dim, window in enumerate(windows) if window.used)
    return Buffer(name, buffer.dtype, tuple(window.size for window in windows), buffer.span, dynamic=dynamic)


def with_first_value(design: Design, function: Function, buffer: Buffer) -> Design:
    """A copy may load elements that nothing uses, which a buffer from an earlier primitive has never set."""
    declaration = declaration_of(function, buffer)
    if not declaration or buffer.lifetime is not Lifetime.LOCAL:
        return design
    if not reads_old_value(design, function, declaration, buffer):
        return design
    fill = Fill(View.of(buffer), Const(0, buffer.dtype), span=declaration.span)
    return with_body(design, function, replaced(function.body, {declaration: (declaration, fill)}))


def reads_old_value(design: Design, function: Function, stmt: Stmt, buffer: Buffer) -> bool:
    """Whether the rest of the statement's block may read what the buffer holds just after the statement."""
    block = block_around(function.body, stmt)
    rest = up_to_last_use(block[block.index(stmt) + 1 :], buffer)
    model = Model(design, rest, facts_at(function.body, stmt), about=buffer)
    inside = model.elements(View.of(buffer))
    reads = (access for access in model.of_buffer(buffer) if not access.writes)
    return any(not model.exposed(read).intersect_range(inside).is_empty() for read in reads)


def _is_whole(window: Window, extent: int) -> bool:
    return window.origin == Linear({}) and window.size == extent


def shifted(windows: Sequence[Window], kept: Sequence[int]) -> Callable[[Index], Index]:
    """From an array's subscripts to those of a buffer that holds the windows of the `kept` dimensions."""
    return lambda index: tuple((linear(index[d]) - windows[d].origin).expr(index[d].span) for d in kept)


def _served(
    region: Region, model: Model, body: Block, buffer: Buffer, kind: Kind, span: Span
) -> list[Access]:
    """The accesses that go to the copy."""
    accesses = model.of_buffer(buffer)
    reads = [access for access in accesses if not access.writes]
    where, user = (f" at {region.loop.var.name}", "the loop") if region.loop else ("", region.function.name)
    refusal = f"cannot {'buffer' if kind == 'buffer_at' else 'cache'} {buffer.name}{where}"
    if isinstance(buffer, Stream):
        raise ScheduleError(
            f"{refusal}: it is a FIFO", span, remedy="buffer the array before `to` streams it"
        )
    if buffer in declared_in(body):
        raise ScheduleError(
            f"{refusal}: it is declared inside {user}", span, remedy="set_scope places it without a copy"
        )
    if not accesses:
        raise ScheduleError(
            f"{refusal}: {user} does not use it", span, remedy="choose a loop around its uses"
        )
    if kind == "cache_write" and reads == accesses:
        raise ScheduleError(f"{refusal}: {user} does not write it", span, remedy="use cache_read")
    if kind != "cache_read":
        return accesses
    if not reads:
        raise ScheduleError(f"{refusal}: {user} does not read it", span, remedy="use cache_write")
    for flow in dependences(model, model.earlier, lambda a, b: a.buffer is buffer and a.writes > b.writes):
        raise flow.refusal(
            f"{refusal}: the copy would go stale",
            "use cache_write, whose copy takes the writes too, or cache at a loop further in",
        )
    return reads


def _reading(block: Block, buffer: Buffer, near: Mapped) -> Block:
    """The block with only its reads of the buffer sent to the copy."""

    def redirect(expr: Expr) -> Expr:
        if isinstance(expr, Load) and expr.buffer is buffer:
            return Load(near.buffer, near.element(expr.index), span=expr.span)
        return expr

    return transform_exprs(block, redirect)


class _Mover:
    """Writes the nests that fill a copy and drain it."""

    def __init__(
        self, region: Region, model: Model, first: Access, windows: Sequence[Window], near: Mapped
    ) -> None:
        self.model, self.windows, self.near = model, windows, near
        self.far, self.span = first.buffer, first.span
        self.loop_span = region.loop.span if region.loop else first.span
        # Outside every loop a nest is a band, and a name that two bands share has to be qualified.
        self._taken = [x.var.name for x in loops_in([region.loop] if region.loop else region.function.body)]

    def _names(self, role: str) -> list[str]:
        for window in self.windows:
            self._taken.append(unused_name(f"{window.loop_name}_{role}", self._taken))
        return self._taken[len(self._taken) - len(self.windows) :]

    def copying(self, elements: isl.Set, inward: bool) -> Block:
        def move(index: Index) -> Block:
            near = Load(self.near.buffer, self.near.element(index), span=self.loop_span)
            far = Load(self.far, index, span=self.span)
            target, source = (near, far) if inward else (far, near)
            return (Store(target.buffer, target.index, source, span=self.span),)

        names = self._names("init" if inward else "back")
        return transform(scan(self.model, elements, names, move, self.loop_span), _pipelined_if_innermost)

    def padding(self, pad: Const) -> Block:
        """Fills the whole copy, with `pad` where it reaches outside the array."""

        def move(offsets: Index) -> Block:
            index = tuple((w.origin + linear(n)).expr() for w, n in zip(self.windows, offsets, strict=True))
            value = select(is_inside(self.far, index), Load(self.far, index, span=self.span), pad)
            return (
                Store(self.near.buffer, tuple(map(tidy, self.near.element(index))), value, span=self.span),
            )

        nest = loop_nest(self._names("init"), [w.extent for w in self.windows], move, self.loop_span)
        return transform(nest, _pipelined_if_innermost)


def _pipelined_if_innermost(stmt: Stmt) -> Stmt:
    return replace(stmt, pipeline=Pipeline()) if isinstance(stmt, For) and not loops_in(stmt.body) else stmt


def _with_halo(model: Model, reads: list[Access], dim: int, window: Window) -> Window:
    """The window of the subscripts whatever their guards say, which may reach outside the array."""
    for read in reads:
        subscript = read.index[dim]
        if not subscript or not is_affine(subscript) or any(strays(model, read)):
            raise ScheduleError(
                f"cannot pad the copy of {read.buffer.name}: this read is not known to stay inside the array",
                read.span,
                remedy="write the subscript and its guard with loop variables only, or leave `pad` out",
            )
    base, lo, hi = _reach(model, [linear(e) for read in reads if (e := read.index[dim])])
    return Window(base + lo, hi - lo + 1, window.loop_name, _used(reads, dim, base + lo, hi - lo + 1))


def _unguarded(model: Model, block: Block, buffer: Buffer, pad: Const) -> Block:
    """`A[i] if inside else pad` as `A[i]`, which is right once the reads go to a padded copy."""
    whole = model.elements(View.of(buffer))
    sites = {read.stmt: read.site for read in model.of_buffer(buffer)}

    def plain(site: Site, choice: Expr) -> Expr:
        condition, yes, no = choice.operands
        for arm, other, skipped in ((yes, no, negation(condition)), (no, yes, condition)):
            load = bare(arm)
            if isinstance(load, Load) and load.buffer is buffer and _is_same(other, pad):
                unread = model.relation(replace(site, conditions=(skipped,)), View(buffer, load.index))[0]
                if unread.intersect_range(whole).is_empty():
                    return cast(arm, choice.dtype)
        return choice

    def rewrite(stmt: Stmt) -> Stmt:
        choices = [e for e in subexpressions(expressions(stmt)) if stmt in sites and is_op(e, Op.SELECT)]
        return with_replacements(stmt, {e: plain(sites[stmt], e) for e in choices}) if choices else stmt

    return transform(block, rewrite)


def _is_same(value: Expr, pad: Const) -> bool:
    both_integers = value.is_integer and pad.is_integer
    return isinstance(value, Const) and value.raw == pad.raw and (both_integers or value.dtype == pad.dtype)


def _reach(model: Model, forms: list[Linear]) -> tuple[Linear, int, int]:
    """What the subscripts have in common throughout the block, and how far they go from it."""
    fixed = {Linear({atom: c for atom, c in form.terms.items() if model.is_fixed(atom)}) for form in forms}
    base = fixed.pop() if len(fixed) == 1 else Linear({})
    return base, min((form - base).lo for form in forms), max((form - base).hi for form in forms)


def window_of(model: Model, accesses: list[Access], dim: int) -> Window:
    buffer = accesses[0].buffer
    subscripts = [access.index[dim] for access in accesses]
    moving = [
        loop.var.name
        for access, subscript in zip(accesses, subscripts, strict=True)
        for loop in access.site.loops
        if isinstance(loop, For) and subscript and loop.var in symbols_in(subscript)
    ]
    own, name = sizes_of(buffer)[dim], next(iter(moving), f"{buffer.name}{dim}")
    whole = Window(Linear({}), buffer.shape[dim], name, own if isinstance(own, Size) else None)
    forms = [linear(subscript) for subscript in subscripts if subscript and is_affine(subscript)]
    if len(forms) < len(subscripts) or any(d == dim for a in accesses for d, _, _ in strays(model, a)):
        return whole
    base, lo, hi = _reach(model, forms)
    if not base.terms:
        lo, hi = max(lo, 0), min(hi, whole.size - 1)
    size = max(hi - lo + 1, 1)
    if size > whole.size or (size == whole.size and whole.used):
        return whole
    return Window(base + lo, size, name, _used(accesses, dim, base + lo, size))


def _used(accesses: list[Access], dim: int, origin: Linear, size: int) -> Size | None:
    """How far the subscripts go from `origin` in one call, if that is a function of `Dim`s within `size`."""
    reaches = []
    for access in accesses:
        subscript = access.index[dim]
        assert subscript
        form = linear(subscript) - origin
        lasts: dict[Expr, Linear] = {
            Var(loop.var): linear(loop.stop) - 1 for loop in access.site.loops if isinstance(loop, For)
        }
        reach = Linear({}, form.constant + 1)
        for atom, factor in form.terms.items():
            if factor > 0 and atom in lasts and is_settled(lasts[atom]):
                reach += lasts[atom] * factor
            else:
                reach += Linear({atom: factor}) if is_size(atom) else Linear({atom: factor}).hi
        reaches.append(reach)
    farthest = max(reaches, key=lambda reach: reach.hi)
    covers = all((farthest - reach).lo >= 0 for reach in reaches)
    return Size(farthest.expr()) if farthest.terms and covers and farthest.hi <= size else None


def _traffic(model: Model, accesses: list[Access], buffer: Buffer) -> tuple[isl.Set, isl.Set]:
    """The elements to load first, and those to write back."""
    inside = model.elements(View.of(buffer))
    writes = [access for access in accesses if access.writes]
    stored = model.union(writes, buffer).range()
    # An element that may or may not be written has to go back with its old value.
    loaded = stored.subtract(model.union(filter(model.is_exact, writes), buffer).range())
    for read in (access for access in accesses if not access.writes):
        # An input is copied whatever the guards say, so that neighbouring iterations copy alike.
        unguarded = replace(read, site=replace(read.site, conditions=()))
        loaded = loaded.union(model.exposed(read if writes else unguarded).range())
    return loaded.intersect(inside), stored.intersect(inside)
