"""Runs a user's passes, and trusts nothing that they return."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from allo_like.analysis.bounds import check_bounds
from allo_like.analysis.limits import check_limits
from allo_like.errors import InternalError, KernelError, ScheduleError
from allo_like.ir.marks import marks_in
from allo_like.ir.printer import signature_text
from allo_like.ir.stmt import Design
from allo_like.ir.verify import verify
from allo_like.ir.visit import pruned

Pass = Callable[[Design], Design]


def checked_pass(step: Pass) -> Pass:
    if not callable(step):
        raise ScheduleError(f"a pass is a function from a design to a design, not {step!r}")
    return step


def with_passes_applied(design: Design) -> Design:
    steps, design = design.passes, replace(design, passes=())
    for step in steps:
        design = _verified(design, step(design), getattr(step, "__name__", type(step).__name__))
    return design


def run_passes(design: Design, extra: Iterable[Pass] = ()) -> Design:
    """The design that a target gets. It has no pass left to run, and no mark."""
    design = with_passes_applied(replace(design, passes=(*design.passes, *extra)))
    for mark, loop in marks_in(design).items():
        raise ScheduleError(
            f"no pass consumed the pragma {mark.name!r} on {loop.var.name}",
            loop.span,
            remedy=f"give s.add_pass a function that calls ir.rewrite_marked(design, {mark.name!r}, rule)",
        )
    return design


def _verified(before: Design, after: object, name: str) -> Design:
    if not isinstance(after, Design):
        raise ScheduleError(
            f"the pass {name} returned {type(after).__name__}, not a design",
            remedy="the IR is immutable, so a pass has to return the design that it makes",
        )
    try:
        verify(after, after=f"the pass {name}")
        after = pruned(after)
        check_limits(after)
        check_bounds(after)
    except (InternalError, KernelError) as fault:
        raise ScheduleError(f"the pass {name} made an invalid design: {fault}") from None
    except (AttributeError, KeyError, TypeError, RecursionError) as fault:
        # The verifier checks the rules among nodes, and stumbles over what is not a node at all.
        raise ScheduleError(
            f"the pass {name} made something that is not IR: {type(fault).__name__}: {fault}",
            remedy="blocks are tuples of statements, operands are expressions, and no function calls itself",
        ) from None
    old, new = signature_text(before.top), signature_text(after.top)
    if old != new:
        raise ScheduleError(
            f"the pass {name} changed the kernel's signature", before.top.span, witness=f"{old} became {new}"
        )
    return after
