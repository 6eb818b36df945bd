"""The cache's entries: whether one is whole, who uses it, and which go when there are too many.

An entry is a folder `KIND/DIGEST` with a seal, which has the size, checksum and execute bit of each of its
files. The seal's date is that of the last use. Each process lists what it uses in a file that it keeps
locked, so a claim ends with its process, however that ends.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import shutil
import stat
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

DRAFT = ".draft"
_SEAL = ".allo-like-seal.json"
_CLAIMS = "claims"
_ENTRY = "*/" + "[0-9a-f]" * 32
_CHUNK_BYTES = 1 << 20

#: This process's list in each cache: its path and its descriptor.
_lists: dict[Path, tuple[Path, int]] = {}


class Entry(NamedTuple):
    used: int
    size: int
    folder: Path


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps out other threads and processes, and needs no file of its own."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        # A process that was forked meanwhile has the descriptor too, so closing it would not be enough.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def _contents(folder: Path) -> dict[str, list[int]]:
    contents = {}
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names if name != _SEAL):
            if not path.is_symlink():
                checksum = 0
                with path.open("rb") as file:
                    while chunk := file.read(_CHUNK_BYTES):
                        checksum = zlib.crc32(chunk, checksum)
                    runs = os.fstat(file.fileno()).st_mode & stat.S_IXUSR
                    contents[str(path.relative_to(folder))] = [file.tell(), checksum, runs]
    return contents


def seal(folder: Path) -> None:
    (folder / _SEAL).write_text(json.dumps(_contents(folder)))


def is_whole(folder: Path) -> bool:
    try:
        return bool(json.loads((folder / _SEAL).read_bytes()) == _contents(folder))
    except (OSError, ValueError):
        return False


def claim(root: Path, folder: Path) -> None:
    """From now on nobody evicts the entry or its drafts, until this process ends."""
    (root / _CLAIMS).mkdir(parents=True, exist_ok=True)
    with locked(root):
        if root not in _lists or not _lists[root][0].exists():
            # Processes that only ever find what they need would else leave their lists for good.
            _claimed(root)
            descriptor, name = tempfile.mkstemp(".claims", dir=root / _CLAIMS)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            os.fchmod(descriptor, 0o644)
            _lists[root] = Path(name), descriptor
        os.write(_lists[root][1], f"{folder.name}\n".encode())
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        os.utime(folder / _SEAL)


def _claimed(root: Path) -> set[str]:
    """The digests that running processes use. Removes the lists of the others."""
    claimed: set[str] = set()
    for path in root.glob(f"{_CLAIMS}/*.claims"):
        with path.open(errors="replace") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                claimed.update(file.read().split())
            else:
                path.unlink()
    return claimed


def listed(root: Path) -> list[Entry]:
    """The least recently used first. Only what has a seal counts as ours."""
    found = []
    for path in root.glob(f"{_ENTRY}/{_SEAL}"):
        # A damaged entry is replaced when it is next asked for.
        with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
            size = sum(size for size, *_ in json.loads(path.read_bytes()).values())
            found.append(Entry(path.stat().st_mtime_ns, size, path.parent))
    return sorted(found)


def trim(root: Path, limit: int) -> None:
    """Evicts entries until the rest fit in `limit` bytes or are in use, and removes abandoned drafts."""
    with locked(root):
        claimed, entries = _claimed(root), listed(root)
        excess = sum(entry.size for entry in entries) - limit
        for entry in entries:
            if excess > 0 and entry.folder.name not in claimed:
                # As a draft it is finished off later, should this be interrupted.
                with contextlib.suppress(OSError):
                    entry.folder.rename(entry.folder.with_suffix(f".{entry.used}{DRAFT}"))
                    excess -= entry.size
        drafts = [
            path for path in root.glob(f"{_ENTRY}.*{DRAFT}") if path.name.partition(".")[0] not in claimed
        ]
    for draft in drafts:
        shutil.rmtree(draft, ignore_errors=True)
