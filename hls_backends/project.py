"""Writing generated files into a user's folder without losing anything of theirs."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from allo_like.errors import AlloError
from hls_backends.cache import digest

#: Holds the digest of each file that the last build wrote.
RECORD = ".allo-like-files.json"


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    """Fills a folder that is ours alone. Names are relative, with `/` between folders."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def write_project(folder: Path | str, files: Mapping[str, str]) -> None:
    """Writes `files` and removes those of an earlier build, unless one of them holds the user's work."""
    folder = Path(folder)
    try:
        _update(folder, files)
    except OSError as error:
        raise AlloError(
            f"cannot write the project {folder}: {error.strerror} ({error.filename})",
            remedy="give `project=` a folder that you can write",
        ) from None


def _update(folder: Path, files: Mapping[str, str]) -> None:
    recorded = _read_record(folder)
    wanted = {name: digest([text]) for name, text in files.items()}
    found = {name: _digest_of(folder / name) for name in recorded | wanted if os.path.lexists(folder / name)}
    theirs = sorted(
        name for name, held in found.items() if held not in (recorded.get(name), wanted.get(name))
    )
    if theirs:
        raise AlloError(
            f"building into {folder} would lose files that were edited or are not ours: {', '.join(theirs)}",
            remedy="move or delete them, or give `project=` another folder",
        )
    # Files that stay the same keep their dates, so that `make` has nothing to redo.
    changed = {name: text for name, text in files.items() if found.get(name) != wanted[name]}
    changed[RECORD] = json.dumps(wanted, indent=1, sort_keys=True) + "\n"
    for name in changed:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as draft:
        write_files(Path(draft), changed)
        for name in found.keys() - wanted.keys():
            (folder / name).unlink()
        for name in changed:
            Path(draft, name).replace(folder / name)


def _digest_of(path: Path) -> str:
    return digest([path.read_bytes()]) if path.is_file() and not path.is_symlink() else "not a plain file"


def _read_record(folder: Path) -> dict[str, str]:
    """A damaged record vouches for no file, and none vouches for a file outside the folder."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    entries = record.items() if isinstance(record, dict) else ()
    return {
        name: held for name, held in entries if (folder / name).resolve().is_relative_to(folder.resolve())
    }
