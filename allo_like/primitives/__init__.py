"""Allo's transformations that are not methods of a schedule."""

from allo_like.primitives import unify

__all__ = ["unify"]
