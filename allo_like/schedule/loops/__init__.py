"""Primitives that restructure loops, or run their iterations side by side."""
