"""Writing generated files into a user's folder without losing anything of theirs."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from allo_like.errors import AlloError
from hls_backends.cache import digest
from hls_backends.entries import locked

#: Holds the digest of each file that the last build wrote; during a build, a list of the old and the new.
RECORD = ".allo-like-files.json"
_DRAFT = ".allo-like-draft"


def write_files(folder: Path, files: Mapping[str, str | bytes]) -> None:
    """Fills a folder that is ours alone. Names are relative, with `/` between folders."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)


def write_project(folder: Path | str, files: Mapping[str, str | bytes]) -> None:
    """Writes `files` and removes those of an earlier build, unless one of them holds the user's work.

    Stopped at any point, it leaves whole files of one build only, and the next build goes through.
    """
    folder = Path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder):
            shutil.rmtree(folder / _DRAFT, ignore_errors=True)
            try:
                _update(folder, files)
            finally:
                shutil.rmtree(folder / _DRAFT, ignore_errors=True)
    except OSError as error:
        raise AlloError(
            f"cannot write the project {folder}: {error.strerror} ({error.filename or folder})",
            remedy="give the project a folder that you can write",
        ) from None


def _update(folder: Path, files: Mapping[str, str | bytes]) -> None:
    recorded = _read_record(folder)
    wanted = {name: digest([text]) for name, text in files.items()}
    found = {
        name: _digest_of(folder / name) for name in {*recorded, *wanted} if os.path.lexists(folder / name)
    }
    theirs = [name for name, held in found.items() if held not in (*recorded.get(name, ()), wanted.get(name))]
    if theirs:
        raise AlloError(
            f"building into {folder} would lose files that were edited or are not ours: "
            + ", ".join(sorted(theirs)),
            remedy="move or delete them, or give the project another folder",
        )
    # Files that stay the same keep their dates, so that `make` has nothing to redo.
    changed = {name: text for name, text in files.items() if found.get(name) != wanted[name]}
    write_files(folder / _DRAFT, changed)
    for name in changed:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    _write_record(folder, {name: [found.get(name), wanted.get(name)] for name in {*found, *wanted}})
    # All old files go before a new one comes. Tools fail on a missing file, but would take a mixture.
    for name in found:
        if found[name] != wanted.get(name):
            (folder / name).unlink()
    for name in changed:
        (folder / _DRAFT / name).replace(folder / name)
    _write_record(folder, wanted)


def _digest_of(path: Path) -> str:
    return digest([path.read_bytes()]) if path.is_file() and not path.is_symlink() else "not a plain file"


def _write_record(folder: Path, record: Mapping[str, object]) -> None:
    write_files(folder / _DRAFT, {RECORD: json.dumps(record, indent=1, sort_keys=True) + "\n"})
    (folder / _DRAFT / RECORD).replace(folder / RECORD)


def _read_record(folder: Path) -> dict[str, list[object]]:
    """A damaged record vouches for no file, and none vouches for a file outside the folder."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        return {
            name: held if isinstance(held, list) else [held]
            for name, held in (record.items() if isinstance(record, dict) else ())
            if (folder / name).resolve().is_relative_to(folder.resolve())
        }
    except (FileNotFoundError, ValueError):
        return {}
