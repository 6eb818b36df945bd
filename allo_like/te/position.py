"""Where the user's program stands. Tensor expressions are ordinary Python, so there is no syntax tree."""

import linecache
import sys
from itertools import islice

from allo_like.errors import KernelError, Span
from allo_like.frontend.source import span_in
from allo_like.frontend.values import describe


def caller() -> Span:
    """The operator or call that the nearest frame outside this package is evaluating."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    file = frame.f_code.co_filename
    line, last, start, end = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    text = linecache.getline(file, line or 0, frame.f_globals).removesuffix("\n")
    return span_in(file, line or 0, text, start or 0, end if last == line else None)


def checked_name(name: object, span: Span) -> str:
    if not (isinstance(name, str) and name):
        raise KernelError(f"a name is a string that is not empty, not {describe(name)}", span)
    return name
