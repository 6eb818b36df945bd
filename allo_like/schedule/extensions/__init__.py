"""Primitives through which users add to the compiler: their own passes, and intrinsics."""
