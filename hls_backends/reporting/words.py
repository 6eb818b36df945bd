"""Numbers and names as the page writes them."""

from __future__ import annotations

_LONGEST_NAME = 28


def percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    if 0 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def duration(cycles: int, mhz: float) -> str:
    value = 1000 * cycles / mhz
    for unit in ("ns", "µs", "ms"):
        if value < 999.5:
            return f"{value:.3g} {unit}"
        value /= 1000
    return f"{value:,.2f} s"


def shortened(name: str) -> str:
    """The end of a hierarchical name says most."""
    return name if len(name) <= _LONGEST_NAME else f"…{name[1 - _LONGEST_NAME :]}"


def cell(value: object) -> str:
    if value is None:
        return "\N{EN DASH}"
    if isinstance(value, tuple | list):
        return ", ".join(map(cell, value))
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) and not isinstance(value, bool) else str(value)
