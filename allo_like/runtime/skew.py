"""Compares a module with its reference where a call may end at another point of the program in each."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from allo_like.runtime.comparison import Trial
from allo_like.runtime.raw import Array


@dataclass
class Skew:
    """Holds what only one of the two has put so far, for a later call to compare. Keys are positions."""

    #: The words that only the module has put, and those that only the reference has.
    early: dict[int, Array] = field(default_factory=dict)
    late: dict[int, Array] = field(default_factory=dict)
    #: How many words both have put.
    compared: Counter[int] = field(default_factory=Counter)
    #: How each status differed at the end of the last call.
    statuses: dict[int, str] = field(default_factory=dict)

    def aligned(
        self, trial: Trial, got: list[Array], expected: list[Array], items_skew: bool, statuses_skew: bool
    ) -> tuple[list[Array], list[Array]]:
        """The parts of the two outcomes that have to be equal now."""
        got, expected = got.copy(), expected.copy()
        for at in trial.outputs:
            early, late = self.early.pop(at, got[at][:0]), self.late.pop(at, got[at][:0])
            got[at], expected[at] = np.concatenate([early, got[at]]), np.concatenate([late, expected[at]])
            count = min(len(got[at]), len(expected[at]))
            self.compared[at] += count
            if items_skew or early.size or late.size:
                for outcome, held in ((got, self.early), (expected, self.late)):
                    if len(outcome[at]) > count:
                        outcome[at], held[at] = np.split(outcome[at], [count])
        self.statuses = {}
        for at in trial.statuses if statuses_skew else ():
            if difference := trial.difference_at(at, got[at], expected[at]):
                self.statuses[at], got[at] = difference, expected[at]
        return got, expected


class Debt:
    """What a `Skew` holds at one moment, and how much of that the calls since have left uncompared."""

    def __init__(self, skew: Skew, counts_statuses: bool) -> None:
        self._skew = skew
        self._early, self._late = (
            Counter({at: skew.compared[at] + len(words) for at, words in held.items()})
            for held in (skew.early, skew.late)
        )
        self._statuses = dict(skew.statuses) if counts_statuses else {}
        self._was_level = not (skew.early or skew.late)

    def update(self) -> None:
        """After each call. A status is settled once it agrees."""
        skew = self._skew
        self._statuses = {at: text for at, text in self._statuses.items() if at in skew.statuses}
        self._was_level |= not (skew.early or skew.late)

    @property
    def is_ahead(self) -> bool:
        return bool(self._early - self._skew.compared)

    def __bool__(self) -> bool:
        return self.is_ahead or bool(self._late - self._skew.compared or self._statuses)

    def problems(self, trial: Trial) -> dict[int, str]:
        """What is wrong, if no more calls come. A status tells nothing while the items are out of step."""
        items = {at: f"{trial.signature[at].name} lacks items" for at in self._late - self._skew.compared}
        return items | (self._statuses if self._was_level else {})
