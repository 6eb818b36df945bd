"""Bounds the work of ISL, some of whose questions take exponential time.

The bound counts ISL's operations and not seconds, so every machine gives the same verdict. Once it is
reached every operation fails, and nothing that was worked out since is believed.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from allo_like.errors import AlloError, Span

Answer = TypeVar("Answer")
Safe = TypeVar("Safe")

#: For one question whose answer is needed.
MOST_OPERATIONS = 5_000_000
#: For all the questions of one optimisation, which can be done without.
MOST_OPTIONAL_OPERATIONS = 1_000_000
#: Of Python's stack: the passes recurse, and this lets a design be at all its limits of nesting at once.
_FRAMES = 3000


class _Allowance(NamedTuple):
    #: To ISL, 0 is no bound.
    operations: int = 0
    for_each_question: bool = False


class _TooHardError(Exception):
    pass


_UNBOUNDED = _Allowance()
_allowance = ContextVar("allowance", default=_UNBOUNDED)


def next_question() -> None:
    """Whatever writes a set for ISL calls this first."""
    import islpy as isl

    allowance = _allowance.get()
    if allowance.for_each_question:
        _require_unspent()
        isl.DEFAULT_CONTEXT.reset_operations()
    isl.DEFAULT_CONTEXT.set_max_operations(allowance.operations)


def _require_unspent() -> None:
    # Most kernels never load ISL. It has no way to ask for its count, but any allocation is an operation.
    if isl := sys.modules.get("islpy"):
        try:
            isl.Val.zero(isl.DEFAULT_CONTEXT)
        except isl.Error:
            raise _TooHardError from None


def _restart() -> None:
    if isl := sys.modules.get("islpy"):
        isl.DEFAULT_CONTEXT.reset_operations()
        isl.DEFAULT_CONTEXT.set_max_operations(_allowance.get().operations)


@contextmanager
def _within(allowance: _Allowance) -> Iterator[None]:
    outer = _allowance.set(allowance)
    _restart()
    try:
        yield
        _require_unspent()
    except Exception:
        _require_unspent()
        raise
    finally:
        _allowance.reset(outer)
        _restart()


@contextmanager
def no_collections() -> Iterator[None]:
    """The compiler keeps nearly all that it makes. Looking for cycles would take a quarter of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def bounded(work: str, refusal: type[AlloError], span: Span) -> Iterator[None]:
    """Refuses the `work` if a question is too hard for ISL, or the design too deep for Python's stack."""
    frames = sys.getrecursionlimit()
    sys.setrecursionlimit(max(frames, _FRAMES))
    try:
        with no_collections(), _within(_Allowance(MOST_OPERATIONS, for_each_question=True)):
            yield
    except _TooHardError:
        raise refusal(
            f"cannot {work}: the analysis gave up after {MOST_OPERATIONS} operations, with nothing proved",
            span,
            remedy="use fewer `%`, `//` and `or` in subscripts and conditions, or split the nest",
        ) from None
    except RecursionError as error:
        raise refusal(
            f"cannot {work}: it is nested too deeply for Python's stack",
            span,
            remedy="flatten the deepest blocks or expressions, or call sys.setrecursionlimit",
        ) from error
    finally:
        sys.setrecursionlimit(frames)


def unless_too_hard(work: Callable[[], Answer], otherwise: Safe) -> Answer | Safe:
    """`otherwise` has to be safe whatever the true answer is."""
    _require_unspent()
    try:
        with _within(_Allowance(MOST_OPTIONAL_OPERATIONS)):
            return work()
    except _TooHardError:
        return otherwise
