"""Running users' Python, in which `import allo` means this package."""

import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import linecache
import runpy
import sys
from pathlib import Path
from types import ModuleType
from typing import Annotated

import typer

from allo_like.cli.common import explained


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


def prepare(folder: Path, argv: list[str]) -> None:
    """Sets Python up as for a script in `folder`."""
    sys.meta_path.insert(0, _AlloAlias())
    # Importing a submodule binds it on its parent, which would hide the function of the same name.
    for name in ("customize", "library.systolic"):
        sys.modules[f"allo.{name}"] = importlib.import_module(f"allo_like.{name}")
    importlib.import_module("allo")
    sys.argv = argv
    sys.path.insert(0, str(folder))


def prepare_script(script: Path, arguments: list[str]) -> None:
    name = str(script)
    prepare(script.resolve().parent, [name, *arguments])
    # An entry with no time is kept, so the source of its kernels is found even after it changes folder.
    linecache.cache[name] = (0, None, linecache.updatecache(name), name)


def run(
    script: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A Python file.")],
    arguments: Annotated[list[str] | None, typer.Argument(help="Passed on to the script.")] = None,
) -> None:
    """Run a script that says `import allo`, as it stands. The exit code is the script's."""
    prepare_script(script, arguments or [])
    try:
        runpy.run_path(str(script), run_name="__main__")
    except Exception as error:
        sys.stderr.write(explained(error))
        raise typer.Exit(1) from None
