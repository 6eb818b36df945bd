"""Arithmetic units, written once in the language itself."""
