"""Tables of any rows: dataclasses, named tuples or dicts."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

from allo_like.errors import ConfigError, Span

_ACRONYMS = frozenset({"bram", "dsp", "ff", "ii", "lut", "uram"})


@dataclass(frozen=True)
class Column:
    heading: str
    values: list[Any]
    #: The greatest value, if they are numbers.
    most: float | None


def record_of(row: Any) -> dict[str, Any]:
    """With a place in the source as `file:line`."""
    if is_dataclass(row):
        row = {field.name: getattr(row, field.name) for field in fields(row)}
    elif hasattr(row, "_asdict"):
        row = row._asdict()
    if not isinstance(row, Mapping):
        raise ConfigError(f"a table's row is a dataclass, a named tuple or a dict, not {row!r}")
    return {
        "source" if isinstance(value, Span) else str(key): (
            f"{Path(value.file).name}:{value.line}" if isinstance(value, Span) else value
        )
        for key, value in row.items()
    }


def columns_of(rows: Iterable[Any]) -> list[Column]:
    records = [record_of(row) for row in rows]
    columns = []
    for key in dict.fromkeys(key for record in records for key in record):
        values = [record.get(key) for record in records]
        known = [value for value in values if value is not None]
        is_numeric = all(isinstance(value, numbers.Real) and not isinstance(value, bool) for value in known)
        heading = " ".join(word.upper() if word in _ACRONYMS else word for word in key.split("_"))
        columns.append(Column(heading, values, float(max(known, default=0)) if is_numeric else None))
    return columns
