"""Source positions, and the errors that a user can cause."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of one source line. Columns count characters from 0; `text` is the whole line."""

    file: str
    line: int
    start: int
    end: int
    text: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def excerpt(self) -> str:
        """The position, the line, and carets under the stretch."""
        indent = len(self.text[: self.start].expandtabs(4))
        width = max(1, len(self.text[: self.end].expandtabs(4)) - indent)
        gutter = " " * len(str(self.line))
        return (
            f"{gutter}--> {self}:{self.start + 1}\n"
            f"{self.line} | {self.text.expandtabs(4).rstrip()}\n"
            f"{gutter} | {' ' * indent}{'^' * width}"
        )


#: The span of constants and index arithmetic that the compiler makes up.
GENERATED = Span("<generated>", 0, 0, 0, "")


def warn(message: str, span: Span) -> None:
    """A Python warning, at the kernel's line and not at the compiler's."""
    warnings.warn_explicit(message, UserWarning, span.file, span.line)


class AlloError(RuntimeError):
    """Something that the user can mend: a cause, where it is, evidence and a remedy."""

    def __init__(
        self, cause: str, spans: Span | Sequence[Span] = (), *, witness: str = "", remedy: str = ""
    ) -> None:
        super().__init__(cause)
        listed = [spans] if isinstance(spans, Span) else spans
        self.cause = cause
        self.spans = tuple(dict.fromkeys(span for span in listed if span != GENERATED))
        self.witness = witness
        self.remedy = remedy

    def __str__(self) -> str:
        lines = [self.cause, *(span.excerpt() for span in self.spans)]
        if self.witness:
            lines.append(f"witness: {self.witness}")
        if self.remedy:
            lines.append(f"help: {self.remedy}")
        return "\n".join(lines)


class KernelError(AlloError):
    """The kernel is outside the language, or a target cannot take one of its constructs."""


class ScheduleError(AlloError):
    """A primitive was refused. The schedule is as it was."""


class SimulationError(AlloError):
    """A call had bad arguments, faulted, or gave another result than its reference."""


class DeadlockError(SimulationError):
    """Every unfinished process waits for a FIFO."""


class ToolError(AlloError):
    """An outside program is missing, or failed."""


class MissingExtraError(ToolError):
    """An optional part of the installation is missing."""


class ConfigError(AlloError, ValueError):
    """An option or a type parameter has a value that means nothing."""


class UnknownTargetError(AlloError, NotImplementedError):
    """No back end is registered under this name."""


class InternalError(AssertionError):
    """A fault of the compiler, never of its input."""
