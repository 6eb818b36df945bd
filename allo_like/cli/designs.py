"""From the DESIGN of a command line to a schedule."""

import ast
import difflib
import importlib
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from allo_like.cli.common import ScriptError
from allo_like.cli.discovery import candidates, only_design
from allo_like.cli.scripts import prepare, prepare_script
from allo_like.errors import ConfigError, InternalError
from allo_like.ir import types
from allo_like.subjects import Subject, subject_of

#: The `__name__` of a file, whose own name may be no identifier, or that of another module.
SCRIPT_NAME = "__design__"


def load(text: str, size: str | None = None) -> Subject:
    from allo_like.designs import catalog

    place, expression = _split(text)
    example = place.removeprefix("allo_like.designs.")
    if example in catalog.NAMES and not expression and not os.path.isfile(place):
        return subject_of(catalog.load(example, _sizes(size or "small")))
    if size is not None:
        raise ConfigError("--size is for the example designs", remedy=f"give arguments: '{place}:make(8)'")
    module = _run_file(Path(place)) if os.path.isfile(place) else _import(place, catalog.NAMES)
    code = _compiled(expression, module, place) if expression else None
    with _users_code():
        subject = subject_of(eval(code, _scope(module)) if code else only_design(module, place))
    return replace(subject, home=module)


def _sizes(text: str) -> str | tuple[int, ...]:
    """Numbers, as in `8,8,64` or `8x8x64`, or else the name of a preset."""
    numbers = re.split(r"\s*[,x\s]\s*", text.strip())
    return tuple(map(int, numbers)) if all(map(str.isdecimal, numbers)) else text


def _split(text: str) -> tuple[str, str]:
    """Both a path and an expression may hold colons."""
    cuts = [len(text), *(at for at, character in enumerate(text) if character == ":")]
    # os.path.isfile, unlike Path's, takes a name that is too long for a file.
    at = next((at for at in cuts if os.path.isfile(text[:at])), cuts[:2][-1])
    return text[:at], text[at:].lstrip(":").strip()


@contextmanager
def _users_code() -> Iterator[None]:
    try:
        yield
    except SystemExit as error:
        remedy = 'put what the script does under `if __name__ == "__main__":`'
        raise ConfigError(f"the design's file exited with {error.code!r}", remedy=remedy) from None
    except InternalError:
        raise
    except Exception as error:
        raise ScriptError from error


def _run_file(path: Path) -> ModuleType:
    prepare_script(path, [])
    module = sys.modules[SCRIPT_NAME] = ModuleType(SCRIPT_NAME)
    module.__file__ = str(path.absolute())
    with _users_code():
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _import(name: str, examples: tuple[str, ...]) -> ModuleType:
    if not name.endswith(".py") and all(map(str.isidentifier, name.split("."))):
        prepare(Path.cwd(), [name])
        with _users_code():
            try:
                return importlib.import_module(name)
            except ModuleNotFoundError as error:
                if not f"{name}.".startswith(f"{error.name}."):
                    raise
    near = difflib.get_close_matches(name, [*examples, *map(str, Path(name).parent.glob("*.py"))], 1)
    raise ConfigError(
        f"there is no file, module or example design {name!r}",
        remedy=f"did you mean {near[0]}?" if near else "",
    )


def _scope(module: ModuleType) -> dict[str, Any]:
    return {name: getattr(types, name) for name in types.__all__} | vars(module)


def _compiled(expression: str, module: ModuleType, place: str) -> CodeType:
    try:
        tree = ast.parse(expression, mode="eval")
    except (SyntaxError, ValueError):
        raise ConfigError(f"{expression!r} is no name or call", remedy=f"write '{place}:make(8)'") from None
    root = tree.body
    while isinstance(root, ast.Call | ast.Attribute | ast.Subscript):
        root = root.func if isinstance(root, ast.Call) else root.value
    if isinstance(root, ast.Name) and not hasattr(module, root.id):
        known = ", ".join(name for names in candidates(module) for name in names)
        raise ConfigError(f"{place} has no {root.id}", remedy=known and f"use one of: {known}")
    return compile(tree, "<command line>", "eval")


def inputs_in(path: Path | None) -> dict[str, Any]:
    """The arrays of a .npz file. Those of no dimensions are scalars."""
    if path is None:
        return {}
    import numpy as np

    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            return {name: array[()] for name, array in arrays.items()}
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, TypeError) as error:
        raise ConfigError(
            f"cannot read {path}: {error}", remedy="write it with numpy.savez(path, A=A)"
        ) from None
