"""Handles that Allo's programs import from here."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MockBuffer:
    """The buffer called `name` in the function called `func`, for a schedule primitive."""

    func: str
    name: str
