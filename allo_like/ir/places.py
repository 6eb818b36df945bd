"""Finds the subscripts that may name one element, without comparing every pair. Unrolling makes thousands."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from allo_like.ir.expr import Expr
from allo_like.ir.linear import Linear, differ, linear

Index = TypeVar("Index", bound=tuple[Expr | None, ...])
#: What varies in each subscript.
_Shape = tuple[Linear | None, ...]
_Numbers = tuple[int, ...]


@dataclass
class _Shifts(Generic[Index]):
    """Subscripts that differ only in their constants."""

    constants: dict[Index, _Numbers] = field(default_factory=dict)
    #: For each list of moduli that was asked for, the subscripts by the remainders of their constants.
    tables: dict[_Numbers, dict[_Numbers, list[Index]]] = field(default_factory=dict)

    def add(self, index: Index, constants: _Numbers) -> None:
        if index not in self.constants:
            self.constants[index] = constants
            for moduli, table in self.tables.items():
                table.setdefault(_remainders(constants, moduli), []).append(index)

    def congruent(self, constants: _Numbers, moduli: _Numbers) -> Sequence[Index]:
        if moduli not in self.tables:
            table = self.tables[moduli] = {}
            for index, own in self.constants.items():
                table.setdefault(_remainders(own, moduli), []).append(index)
        return self.tables[moduli].get(_remainders(constants, moduli), ())


def _remainders(constants: _Numbers, moduli: _Numbers) -> _Numbers:
    return tuple(c % modulus if modulus else c for c, modulus in zip(constants, moduli, strict=True))


def _split(index: tuple[Expr | None, ...]) -> tuple[_Shape, _Numbers]:
    forms = [linear(subscript) if subscript else None for subscript in index]
    return tuple(Linear(f.terms) if f else None for f in forms), tuple(f.constant if f else 0 for f in forms)


class Places(Generic[Index]):
    """A set of subscripts of one array. `None` is every subscript of its dimension."""

    def __init__(self, indices: Iterable[Index] = ()) -> None:
        self._shapes: dict[_Shape, _Shifts[Index]] = {}
        for index in indices:
            self.add(index)

    def add(self, index: Index) -> None:
        shape, constants = _split(index)
        self._shapes.setdefault(shape, _Shifts()).add(index, constants)

    def meeting(self, index: Index) -> list[Index]:
        """Those that may name the same element as `index`, when evaluated together with it."""
        return [other for other in self._congruent(index, together=True) if not differ(other, index)]

    def ever_meeting(self, index: Index) -> list[Index]:
        """Those that may name an element that `index` names, in whichever iterations."""
        return list(self._congruent(index, together=False))

    def _congruent(self, index: Index, together: bool) -> Iterator[Index]:
        ours, constants = _split(index)
        for theirs, shifts in self._shapes.items():
            moduli = tuple(
                1 if not (a and b) else (a - b).stride if together else math.gcd(a.stride, b.stride)
                for a, b in zip(ours, theirs, strict=True)
            )
            yield from shifts.congruent(constants, moduli)


def rivals(indices: Sequence[Index]) -> list[list[int]]:
    """For each subscript, in order, the positions of those that may ever name one of its elements."""
    positions: dict[Index, list[int]] = {}
    for position, index in enumerate(indices):
        positions.setdefault(index, []).append(position)
    places = Places(positions)
    found = {
        index: sorted(position for other in places.ever_meeting(index) for position in positions[other])
        for index in positions
    }
    return [found[index] for index in indices]
