"""The IR as upstream MLIR."""
