"""Unique, legal spellings for symbols in generated text."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable

_PLAIN = re.compile("[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*")


def identifier(name: str) -> str:
    """`name` in ASCII letters, digits and single underscores, starting with a letter."""
    if _PLAIN.fullmatch(name):
        return name
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    spelt = "".join(c if c.isascii() else f"u{ord(c):04x}" for c in plain)
    words = "_".join(re.findall("[A-Za-z0-9]+", spelt))
    return words if words[:1].isalpha() else f"v{words}"


class Namer:
    """Hands out each identifier once. A reserved word gains `_r`, as in Vitis; a repeat gains a number."""

    def __init__(self, reserved: Iterable[str] = (), spelling: Callable[[str], str] = identifier) -> None:
        self._reserved, self._spelling = frozenset(reserved), spelling
        self._repeats: dict[str, int] = {}
        self._names: dict[Hashable, str] = {}

    def fresh(self, hint: str) -> str:
        name = base = self._spelling(hint)
        if base in self._reserved:
            name = base = f"{base}_r"
        while name in self._repeats or name in self._reserved:
            self._repeats[base] = self._repeats.get(base, 0) + 1
            name = f"{base}_{self._repeats[base]}"
        self._repeats[name] = 0
        return name

    def name(self, key: Hashable, hint: str) -> str:
        """The same identifier every time for one `key`."""
        if key not in self._names:
            self._names[key] = self.fresh(hint)
        return self._names[key]


def unused_name(wanted: str, taken: Iterable[str]) -> str:
    """`wanted`, with a number after it if it is taken."""
    names = taken if isinstance(taken, dict) else set(taken)
    name, number = wanted, 0
    while name in names:
        number += 1
        name = f"{wanted}_{number}"
    return name
