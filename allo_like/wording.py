"""Counts and values, as messages write them."""

from collections.abc import Mapping

import numpy as np

#: Of one value in a message.
_MOST_ELEMENTS, _MOST_CHARACTERS = 64, 400


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def argument_lines(arguments: Mapping[str, object]) -> list[str]:
    """One indented line for each, with the middle of a long array left out."""
    with np.printoptions(threshold=_MOST_ELEMENTS, edgeitems=2):
        texts = {name: " ".join(str(value).split()) for name, value in arguments.items()}
    return [f"  {name} = {text[:_MOST_CHARACTERS]}" for name, text in texts.items()]
