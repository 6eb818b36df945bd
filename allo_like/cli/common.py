"""What the commands share: their options, their output and their exit codes."""

import ast
import contextlib
import functools
import json
import signal
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import Annotated, Any

import typer

from allo_like.cli.signals import Signalled, stop_on_signals
from allo_like.errors import (
    AlloError,
    ConfigError,
    KernelError,
    ScheduleError,
    SimulationError,
    UnknownTargetError,
)

Design = Annotated[
    str,
    typer.Argument(
        metavar="DESIGN",
        help="file.py, file.py:name, 'file.py:make(8)', a module in place of the file, or an example's name.",
    ),
]
Size = Annotated[str | None, typer.Option(help="An example's size: a preset, or numbers such as 8,8,64.")]
Device = Annotated[str | None, typer.Option(help="Such as ecp5-85f, u280 or pynqz2.")]
Frequency = Annotated[float | None, typer.Option(help="The clock, in MHz.")]
Configs = Annotated[
    list[str] | None, typer.Option("--config", "-c", metavar="KEY=VALUE", help="Another key of `configs`.")
]
Inputs = Annotated[
    Path | None,
    typer.Option(
        exists=True, dir_okay=False, help="A .npz file with arguments by name. The others are drawn."
    ),
]
Seed = Annotated[int, typer.Option(min=0, help="Chooses the inputs.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, for an error too.")]

_PACKAGE = Path(__file__).parents[1]


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    REFUSED = 3
    TOOL = 4
    #: EX_SOFTWARE of sysexits.h.
    INTERNAL = 70
    INTERRUPTED = 128 + signal.SIGINT


@dataclass(frozen=True)
class Result:
    """What a command returns: `data` is printed with `--json`, and else `text`."""

    data: Mapping[str, Any]
    text: str
    status: int = Exit.OK


class ScriptError(Exception):
    """The user's Python raised the exception that is this one's cause."""


def configs_of(pairs: list[str] | None, device: str | None, frequency: float | None) -> dict[str, Any]:
    """A value is a Python literal, or else text."""
    configs: dict[str, Any] = {}
    for pair in pairs or ():
        key, equals, text = map(str.strip, pair.partition("="))
        if not equals:
            raise ConfigError(f"--config takes KEY=VALUE, not {pair!r}")
        try:
            configs[key] = ast.literal_eval(text.capitalize() if text.lower() in ("true", "false") else text)
        except (ValueError, SyntaxError, TypeError):
            configs[key] = text
    named = {"device": device, "frequency": frequency}
    return configs | {key: value for key, value in named.items() if value is not None}


def explained(error: BaseException) -> str:
    """The traceback from the user's code on. An `AlloError` explains itself, so our frames are left out."""

    def is_ours(frame: traceback.FrameSummary) -> bool:
        return Path(frame.filename).is_relative_to(_PACKAGE)

    def starts_script(frame: traceback.FrameSummary) -> bool:
        return is_ours(frame) or frame.filename.startswith("<") or "importlib" in Path(frame.filename).parts

    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = list(dropwhile(starts_script, report.stack))
    if not isinstance(error, AlloError):
        return "".join(report.format())
    frames = list(takewhile(lambda frame: not is_ours(frame), report.stack))
    return "".join([*traceback.format_list(frames), f"{type(error).__name__}: {error}\n"])


def _status_of(error: BaseException) -> Exit:
    match error:
        case SimulationError():
            return Exit.FAILED
        case ConfigError() | UnknownTargetError():
            return Exit.USAGE
        case KernelError() | ScheduleError():
            return Exit.REFUSED
        case AlloError() | OSError() | MemoryError():
            return Exit.TOOL
        case KeyboardInterrupt():
            return Exit.INTERRUPTED
    return Exit.INTERNAL


def _failure(error: BaseException) -> Result:
    status = _status_of(error)
    if isinstance(error, ScriptError) and error.__cause__:
        error = error.__cause__
        status, text = _status_of(error) if isinstance(error, AlloError) else Exit.REFUSED, explained(error)
    elif status is Exit.INTERNAL:
        text = "".join(
            [*traceback.format_exception(error), "This is a fault of allo-like. Please report it."]
        )
    else:
        text = "interrupted" if status is Exit.INTERRUPTED else f"{type(error).__name__}: {error}"
    code = 128 + error.number if isinstance(error, Signalled) else status
    return Result({"error": described(error)}, text.rstrip(), code)


def described(error: BaseException) -> dict[str, Any]:
    facts: dict[str, Any] = {"type": type(error).__name__, "cause": str(error)}
    if isinstance(error, AlloError):
        places = [{"file": span.file, "line": span.line, "column": span.start + 1} for span in error.spans]
        facts |= {"cause": error.cause, "places": places, "witness": error.witness, "remedy": error.remedy}
    return facts


def guarded(command: Callable[..., Result]) -> Callable[..., None]:
    """Prints the result or the error of a command that has the option `as_json: Json`, and exits."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        as_json = options["as_json"]
        stop_on_signals()
        try:
            with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
                result = command(**options)
        except (Exception, KeyboardInterrupt) as error:
            result = _failure(error)
        if as_json:
            print(json.dumps({"ok": not result.status, **result.data}, indent=2, default=str))
        else:
            sys.stdout.flush()
            typer.echo(result.text.encode(errors="surrogateescape"), err="error" in result.data)
        raise typer.Exit(result.status)

    return run
