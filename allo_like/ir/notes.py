"""Facts about a statement or a function, which are worked out once since the node never changes.

A rewrite keeps most nodes, so what looks over the whole design after each one pays only for the new nodes.
"""

import functools
from collections.abc import Callable
from typing import Any, Protocol, TypeVar


class Notes(dict[object, Any]):
    """Answers by their questions."""

    __slots__ = ()

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle or a copy starts with none."""
        return Notes, ()


class _HasNotes(Protocol):
    @property
    def notes(self) -> Notes: ...


Node = TypeVar("Node", bound=_HasNotes)
Answer = TypeVar("Answer")


def remembered(question: Callable[[Node], Answer]) -> Callable[[Node], Answer]:
    """All who ask share the answer. It must not hold its own node: a build does not collect cycles."""

    @functools.wraps(question)
    def answer(node: Node) -> Answer:
        notes = node.notes
        if question not in notes:
            notes[question] = question(node)
        known: Answer = notes[question]
        return known

    return answer
