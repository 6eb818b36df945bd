"""Finds what each operand of an intrinsic stands for in a nest, such that the two compute the same."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from allo_like.analysis.effects import surely_inside
from allo_like.errors import ScheduleError
from allo_like.ir.build import cast, exact
from allo_like.ir.expr import Const, Expr, Load, Var
from allo_like.ir.linear import Linear, linear
from allo_like.ir.ops import Op
from allo_like.ir.scalars import AlloType, IntegerType
from allo_like.ir.stmt import Block, For, Function
from allo_like.ir.symbols import Buffer, Parameter, Symbol
from allo_like.ir.visit import all_expressions, loaded_by, loops_in, subexpressions, transform_expr
from allo_like.schedule.extensions.counterexamples import differing_input
from allo_like.schedule.extensions.normal import NormalForm, Value
from allo_like.schedule.extensions.symbolic import Element, Subscripts, Trace, as_raw, element_text, load_of

#: Of the ways to pair operands with what the nest uses. The likeliest come first.
_MOST_PAIRINGS = 4096


@dataclass(frozen=True)
class Window:
    """The elements of one of the nest's arrays that an array operand stands for."""

    buffer: Buffer
    origin: Subscripts
    #: For each dimension of the operand, its step along each dimension of the buffer.
    strides: tuple[tuple[int, ...], ...]
    #: An accumulating intrinsic may start from zeros, and the answer of an overwriting one may be added.
    use: Literal["plain", "zeros", "added"] = "plain"

    def element(self, index: Sequence[Linear]) -> Element:
        subscripts = list(self.origin)
        for position, stride in zip(index, self.strides, strict=True):
            subscripts = [
                s + position * step if step else s for s, step in zip(subscripts, stride, strict=True)
            ]
        return self.buffer, tuple(subscripts)


Pairing = dict[Parameter, Window | Expr]


def _points(buffer: Buffer) -> Iterator[Subscripts]:
    return itertools.product(*([Linear({}, n) for n in range(size)] for size in buffer.shape))


def _widens(given: AlloType, wanted: AlloType) -> bool:
    between_integers = isinstance(given, IntegerType) and isinstance(wanted, IntegerType)
    return given == wanted or (between_integers and wanted.lo <= given.lo and given.hi <= wanted.hi)


class Matcher:
    def __init__(self, block: Block, loop: For, intrinsic: Function) -> None:
        self._block, self._loop, self._intrinsic = block, loop, intrinsic
        self._cause = f"cannot tensorize {loop.var.name} with {intrinsic.name}"
        self.model = Trace(intrinsic.body, self._cause)
        self._nest = Trace(block, self._cause)
        self._written = {buffer for buffer, _ in self._nest.outputs}
        self._forms: dict[int, NormalForm] = {}
        for element in self.model.touched:
            if any(subscript.terms for subscript in element[1]):
                raise ScheduleError(
                    f"{self._cause}: the subscripts of {element_text(element)} depend on data",
                    element[0].span,
                    remedy="call the intrinsic from the kernel, like a function",
                )

    def pairing(self) -> Pairing:
        """Raises `ScheduleError` if there is none."""
        signature = self._intrinsic.signature
        choices = [self._scalars(p) if isinstance(p, Symbol) else self._windows(p) for p in signature]
        nearest: tuple[int, Pairing, Element] | None = None
        for choice in itertools.islice(itertools.product(*choices), _MOST_PAIRINGS):
            pairing: Pairing = dict(zip(signature, choice, strict=True))
            if (answers := self._answers(pairing)) is None:
                continue
            wrong = self._first_difference(pairing, answers)
            if wrong is None:
                return pairing
            missed = len(self._nest.inputs.keys() ^ self._inputs(pairing))
            if nearest is None or missed < nearest[0]:
                nearest = missed, pairing, wrong
        if nearest is None:
            raise ScheduleError(
                f"{self._cause}: the two write different elements",
                (*dict.fromkeys(self._nest.writers[e] for e in self._nest.outputs), self._intrinsic.span),
                witness=f"the nest writes {_tally(self._nest.outputs)}; "
                f"the intrinsic {_tally(self.model.outputs)}",
                remedy="split the loops to the intrinsic's sizes, and move other work out of the nest",
            )
        raise self._mismatch(*nearest[1:])

    def _no_operand(self, param: Parameter) -> ScheduleError:
        shape = f"[{', '.join(map(str, param.shape))}]" if isinstance(param, Buffer) and param.shape else ""
        return ScheduleError(
            f"{self._cause}: nothing in the nest fits its operand {param.name}: {param.dtype}{shape}",
            (self._loop.span, param.span),
            witness=f"the nest touches {_tally(self._nest.touched)}",
            remedy="split the loops to the intrinsic's sizes, and give the arrays its types",
        )

    def _scalars(self, param: Symbol) -> list[Window | Expr]:
        counters = {loop.var for loop in loops_in(self._block)}
        leaves = [e for e in all_expressions(self._block) if isinstance(e, Var | Const)]
        found: list[Expr] = [
            load_of(v.element, self._loop.span) for v in self._nest.visits if v.element in self._nest.inputs
        ]
        found += [leaf for leaf in leaves if isinstance(leaf, Var) and leaf.symbol not in counters]
        found += [*(leaf for leaf in leaves if isinstance(leaf, Const)), Const(0, param.dtype)]
        is_integer = isinstance(param.dtype, IntegerType)
        fitting = (
            e
            for e in found
            if e.dtype == param.dtype or (is_integer and e.is_integer and e.fits(param.dtype))
        )
        return list(dict.fromkeys(cast(value, param.dtype) for value in fitting))

    def _windows(self, param: Buffer) -> list[Window | Expr]:
        own = [element for element in self.model.touched if element[0] is param]
        written = [element for element in own if element in self.model.outputs]
        if not own:
            raise ScheduleError(f"{self._cause}: it never uses its operand {param.name}", param.span)
        ranks: dict[Window, int] = {}
        for visit in self._nest.visits:
            buffer, start = visit.element
            if not (buffer.dtype == param.dtype if written else _widens(buffer.dtype, param.dtype)):
                continue
            rank = len(buffer.shape)
            steps = dict.fromkeys(
                [*visit.strides, *(tuple(int(d == n) for d in range(rank)) for n in range(rank))]
            )
            for strides in itertools.product(*(steps if size > 1 else [(0,) * rank] for size in param.shape)):
                backwards = [position * -1 for position in own[0][1]]
                window = Window(buffer, Window(buffer, start, strides).element(backwards)[1], strides)
                if window not in ranks and self._fits(window, param, own, written):
                    # Code that is written alike touches its operands in the same order.
                    ranks[window] = abs(self._nest.touched[visit.element] - self.model.touched[own[0]])
        windows = sorted(ranks, key=ranks.__getitem__)
        if not windows:
            raise self._no_operand(param)
        if len(written) < param.size:
            return [*windows]
        if self.model.inputs.keys().isdisjoint(own):
            return [
                *windows,
                *(replace(w, use="added") for w in windows if isinstance(param.dtype, IntegerType)),
            ]
        return [*windows, *(replace(w, use="zeros") for w in windows)]

    def _fits(self, window: Window, param: Buffer, own: list[Element], written: list[Element]) -> bool:
        nest, span = self._nest, self._loop.span
        return (
            all(window.element(index) in nest.touched for _, index in own)
            and all(window.element(index) in nest.outputs for _, index in written)
            and self._written.isdisjoint(loaded_by(*(subscript.expr() for subscript in window.origin)))
            and all(
                (element := window.element(index)) in nest.touched
                or surely_inside(window.buffer, load_of(element, span).index)
                for index in (_points(param) if len(own) < param.size else ())
            )
        )

    @cached_property
    def _written_operands(self) -> list[Buffer]:
        return list(dict.fromkeys(buffer for buffer, _ in self.model.outputs))

    def _answers(self, pairing: Pairing) -> dict[Element, Element] | None:
        """For each element that the nest writes, the intrinsic's own; unless the two write different ones."""
        covered: dict[Element, Element] = {}
        for param in self._written_operands:
            window = pairing[param]
            assert isinstance(window, Window)
            for index in _points(param):
                if covered.setdefault(window.element(index), (param, index)) != (param, index):
                    return None
        answers = {theirs: ours for theirs, ours in covered.items() if ours in self.model.outputs}
        return answers if answers.keys() == self._nest.outputs.keys() else None

    def _inputs(self, pairing: Pairing) -> set[Element]:
        """Of the nest's elements, those that the call would read."""
        found = {
            (e.buffer, tuple(map(linear, e.index)))
            for v in pairing.values()
            if isinstance(v, Expr)
            for e in subexpressions([v])
            if isinstance(e, Load)
        }
        for param, index in self.model.touched:
            window = pairing[param]
            assert isinstance(window, Window)
            if window.use == "added" or (window.use == "plain" and (param, index) in self.model.inputs):
                found.add(window.element(index))
        return found

    def _meaning(self, pairing: Pairing, leaf: Expr) -> Expr | None:
        """What a variable or a load of the intrinsic stands for."""
        given = (
            pairing.get(leaf.buffer if isinstance(leaf, Load) else leaf.symbol)
            if isinstance(leaf, Load | Var)
            else None
        )
        if not isinstance(given, Window):
            return given
        if given.use == "zeros":
            return Const(0, leaf.dtype)
        return cast(load_of(given.element([linear(e) for e in leaf.operands]), leaf.span), leaf.dtype)

    def _stored(self, pairing: Pairing, theirs: Element, ours: Element) -> Expr:
        """What the call leaves in an element of the nest."""
        window, answer = pairing[ours[0]], self.model.outputs[ours]
        if isinstance(window, Window) and window.use == "added":
            return cast(exact(Op.ADD, as_raw(load_of(theirs, self._loop.span)), answer), answer.dtype)
        return answer

    def _first_difference(self, pairing: Pairing, answers: dict[Element, Element]) -> Element | None:
        done: dict[int, dict[int, tuple[Expr, Value]]] = {}
        for theirs, expected in self._nest.outputs.items():
            width = theirs[0].dtype.bits
            form = self._forms.setdefault(width, NormalForm(width))
            stored = self._stored(pairing, theirs, answers[theirs])
            got = form.value(stored, lambda leaf: self._meaning(pairing, leaf), done.setdefault(width, {}))
            if not form.same(got, form.value(expected)):
                return theirs
        return None

    def _mismatch(self, pairing: Pairing, element: Element) -> ScheduleError:
        answers = self._answers(pairing)
        assert answers
        stored = self._stored(pairing, element, answers[element])
        got = transform_expr(stored, lambda leaf: self._meaning(pairing, leaf) or leaf)
        witness = differing_input(element, self._nest.outputs[element], got)
        return ScheduleError(
            f"{self._cause}: the two {'give' if witness else 'cannot be shown to give the same'} "
            f"{'different values' if witness else 'value'} to {element_text(element)}",
            (self._nest.writers[element], self.model.writers[answers[element]]),
            witness=witness,
            remedy="make both lines compute the same, with the same types and, for floats, in the same order",
        )


def _tally(elements: dict[Element, Expr] | dict[Element, int]) -> str:
    buffers = [buffer for buffer, _ in elements]
    return (
        ", ".join(f"{buffers.count(b)} of {b.name} ({b.dtype})" for b in dict.fromkeys(buffers)) or "nothing"
    )
