"""The primitives through which users add to the compiler."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from allo_like.errors import ScheduleError
from allo_like.ir.marks import marks_in
from allo_like.ir.printer import signature_text
from allo_like.ir.stmt import Design, Pragma
from allo_like.schedule.base import primitive
from allo_like.schedule.extensions.passes import Pass, checked_pass
from allo_like.schedule.handles import Axis
from allo_like.schedule.memory.primitives import MemoryPrimitives

if TYPE_CHECKING:
    from allo_like.external.intrinsic import Intrinsic


class ExtensionPrimitives(MemoryPrimitives):
    @primitive
    def pragma(self, axis: Axis, name: str, value: str | int | float | None = None) -> None:
        """Marks a loop for a pass to find. A mark that no pass consumes is refused by `build`.

        VTA's "dma_copy" is built in.
        """
        at = self._loop(axis)
        if (name, value) == ("dma_copy", None):
            self.dma_copy(axis)
            return
        if not (isinstance(name, str) and name.isprintable() and name):
            raise ScheduleError(f"a pragma's name is one line of text, not {name!r}", at.loop.span)
        if not isinstance(value, str | int | float | None):
            raise ScheduleError(f"a pragma's value is text, a number or None, not {value!r}", at.loop.span)
        if any(mark.name == name for mark in at.loop.pragmas):
            raise ScheduleError(f"{at.loop.var.name} already has the pragma {name!r}", at.loop.span)
        marked = replace(at.loop, pragmas=(*at.loop.pragmas, Pragma(name, value)))
        self._commit(at.replaced_by(marked), "pragma")

    @primitive
    def add_pass(self, fn: Pass) -> None:
        """Has every build run `fn` on the design, after all primitives and before the target's own passes."""
        self.design = replace(self.design, passes=(*self.design.passes, checked_pass(fn)))

    @primitive
    def tensorize(self, axis: Axis, intrinsic: Intrinsic) -> None:
        """Replaces the nest at `axis` by a call of the intrinsic, once the two are shown to do the same."""
        from allo_like.schedule.extensions.tensorize import tensorize

        self._commit(tensorize(self._loop(axis), intrinsic), "tensorize")

    emit_insn = tensorize

    def _commit(self, design: Design, step: str) -> None:
        """No primitive may lose a mark with the loop that has it, or reshape what a user's code is given."""
        for name, old in self.design.functions.items():
            if old.external and signature_text(design.functions.get(name, old)) != signature_text(old):
                raise ScheduleError(
                    f"{step} would change the parameters of {name}, whose code is the user's",
                    old.span,
                    remedy="apply it before tensorize, or pass a local copy of the array",
                )
        marks = marks_in(self.design)
        kept = marks_in(design) if marks else {}
        for mark, loop in marks.items():
            if mark not in kept:
                raise ScheduleError(
                    f"{step} would remove the loop {loop.var.name}, and with it the pragma {mark.name!r}",
                    loop.span,
                    remedy=f"put the pragma on a loop that is there after {step}",
                )
        super()._commit(design, step)
