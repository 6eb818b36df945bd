"""The IR as the text of upstream MLIR. Nothing here needs the MLIR bindings."""

from allo_like.mlir.program import Program, mlir_text, translate

__all__ = ["Program", "mlir_text", "translate"]
