"""The `allo-like` command."""

import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import runpy
import sys
import traceback
from collections.abc import Iterable
from itertools import dropwhile, takewhile
from pathlib import Path
from types import ModuleType
from typing import Annotated

import typer

from allo_like.errors import AlloError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


class _AlloAlias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Answers `import allo.x` with the very module `allo_like.x`, so that nothing is loaded twice."""

    def find_spec(self, name: str, *_: object, **__: object) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] == "allo" and importlib.util.find_spec(self._ours(name)):
            return importlib.machinery.ModuleSpec(name, self)
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        sys.modules[name] = importlib.import_module(self._ours(name))

    @staticmethod
    def _ours(name: str) -> str:
        return "allo_like" + name.removeprefix("allo")


@app.callback()
def main() -> None:
    """An accelerator design language in Python."""


@app.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
def run(
    script: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A Python file.")],
    arguments: Annotated[list[str] | None, typer.Argument(help="Passed on to the script.")] = None,
) -> None:
    """Run a script that says `import allo`, as it stands."""
    sys.meta_path.insert(0, _AlloAlias())
    # Importing a submodule binds it on its parent, which would hide the function of the same name.
    for name in ("customize", "library.systolic"):
        sys.modules[f"allo.{name}"] = importlib.import_module(f"allo_like.{name}")
    importlib.import_module("allo")
    sys.argv = [str(script), *(arguments or [])]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        runpy.run_path(str(script), run_name="__main__")
    except Exception as error:
        sys.stderr.writelines(_report(error, script))
        raise typer.Exit(1) from None


def _report(error: Exception, script: Path) -> Iterable[str]:
    """The traceback from the script on. An `AlloError` explains itself, so our frames are left out."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = list(dropwhile(lambda frame: frame.filename != str(script), report.stack))
    if not isinstance(error, AlloError):
        return report.format()
    package = Path(__file__).parent
    frames = takewhile(lambda frame: not Path(frame.filename).is_relative_to(package), report.stack)
    return [*traceback.format_list(list(frames)), f"{type(error).__name__}: {error}\n"]
