"""The source of each pipelined loop, with what became of it."""

from __future__ import annotations

import linecache
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pygments.lexers.python import PythonLexer
from pygments.token import Token

from allo_like.errors import GENERATED, Span
from hls_backends.manifest import LoopReport

#: Lines of a loop's body, and of the headers round it.
_MOST_BELOW, _MOST_ABOVE = 8, 6
#: A gap of up to this many lines is shown, and not left out.
_SMALL_GAP = 2
_STYLES = {Token.Keyword: "k", Token.Operator.Word: "k", Token.Comment: "c", Token.Literal: "n"}


@dataclass
class Pipeline:
    """One loop as scheduled, in each of the processes that have it."""

    loop: LoopReport
    processes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Line:
    number: int
    #: Text, with the class of its style.
    tokens: list[tuple[str, str]]
    pipelines: list[Pipeline]


@dataclass(frozen=True)
class Excerpt:
    file: str
    lines: list[Line]


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def _context(span: Span, text: dict[int, str]) -> Iterator[int]:
    """The loop's line, the start of its body, and the headers of the blocks round it."""
    yield span.line
    depth = _indent(text[span.line])
    for number in range(span.line + 1, span.line + 1 + _MOST_BELOW):
        if number not in text or (text[number].strip() and _indent(text[number]) <= depth):
            break
        yield from [number] * bool(text[number].strip())
    for number in range(span.line - 1, span.line - 1 - _MOST_ABOVE, -1):
        # The last line of a long signature is no header.
        if text.get(number, "").strip()[:1] not in ("", ")") and _indent(text[number]) < depth:
            yield number
            depth = _indent(text[number])
            if text[number].lstrip().startswith("def "):
                break


def _text(file: str, spans: Sequence[Span]) -> dict[int, str]:
    """Lines by number. Of a file that has changed or gone, only the loops' own lines are known."""
    text = dict(enumerate(linecache.getlines(file), 1))
    if any(span.line not in text or text[span.line].rstrip() != span.text.rstrip() for span in spans):
        text = {span.line: span.text for span in spans}
    return {number: line.rstrip().expandtabs(4) for number, line in text.items()}


def _tokens(line: str) -> list[tuple[str, str]]:
    found: list[tuple[str, str]] = []
    for _, kind, text in PythonLexer().get_tokens_unprocessed(line):
        style = next((style for family, style in _STYLES.items() if kind in family), "")
        if found and found[-1][1] == style:
            text = found.pop()[0] + text
        found.append((text, style))
    return found


def _merged(loops: Sequence[LoopReport]) -> list[Pipeline]:
    pipelines: dict[LoopReport, Pipeline] = {}
    for loop in loops:
        pipelines.setdefault(replace(loop, process=""), Pipeline(loop)).processes.append(loop.process)
    return list(pipelines.values())


def excerpts_of(loops: Sequence[LoopReport]) -> Iterator[Excerpt]:
    files: dict[str, list[Pipeline]] = defaultdict(list)
    for pipeline in _merged(loops):
        files[pipeline.loop.span.file].append(pipeline)
    for file, pipelines in files.items():
        spans = [pipeline.loop.span for pipeline in pipelines]
        text = _text(file, spans)
        numbers: list[int] = []
        for number in sorted({number for span in spans for number in _context(span, text)}):
            start = numbers[-1] + 1 if numbers and number - numbers[-1] <= _SMALL_GAP + 1 else number
            numbers += [n for n in range(start, number + 1) if n in text]
        code = textwrap.dedent("\n".join(text[number] for number in numbers)).split("\n")
        lines = [
            Line(number, _tokens(line), [p for p in pipelines if p.loop.span.line == number])
            for number, line in zip(numbers, code, strict=True)
        ]
        yield Excerpt("made by the compiler" if file == GENERATED.file else Path(file).name, lines)
