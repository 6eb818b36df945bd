"""Primitives that join stages: by FIFOs, by overlapping them, or by moving one into another."""
