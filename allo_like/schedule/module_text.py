"""What `s.module` gives."""

from __future__ import annotations

from allo_like.ir.stmt import Design


class ModuleText(str):
    """A design's MLIR. It keeps the design too, since that is what `LLVMModule` and `HLSModule` build."""

    design: Design
    #: The design before its schedule.
    original: Design

    def __new__(cls, design: Design, original: Design) -> ModuleText:
        from allo_like.mlir import mlir_text

        text = super().__new__(cls, mlir_text(design))
        text.design, text.original = design, original
        return text

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        """A pickle or a copy is the text alone."""
        return str, (str(self),)
