"""The loop IR: immutable, typed and structured, with a source span on every node."""

from allo_like.ir import types

__all__ = ["types"]
