"""Build products, kept by the content that they were built from. Any of them may be deleted between runs."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from allo_like import progress
from allo_like.errors import ConfigError, ToolError
from hls_backends import entries

_DEFAULT_LIMIT_MB = 4000
#: With less room than this, a tool may have cut its output short without saying so.
_LEAST_FREE_BYTES = 1 << 20
_FULL = (errno.ENOSPC, errno.EDQUOT)


def cache_root() -> Path:
    if chosen := os.environ.get("ALLO_LIKE_CACHE"):
        return Path(chosen).absolute()
    import platformdirs

    return platformdirs.user_cache_path("allo-like")


def cache_limit() -> int:
    """In bytes."""
    megabytes = os.environ.get("ALLO_LIKE_CACHE_MB") or str(_DEFAULT_LIMIT_MB)
    if not megabytes.isdecimal():
        raise ConfigError(
            f"ALLO_LIKE_CACHE_MB is {megabytes!r}", remedy="set it to a whole number, such as 4000"
        )
    return int(megabytes) * 10**6


def digest(parts: Iterable[str | bytes]) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        hashed.update(b"%d:%b" % (len(data), data))
    return hashed.hexdigest()[:32]


def cached(kind: str, key_parts: Iterable[str | bytes], build: Callable[[Path], None]) -> Path:
    """The folder for this key. The first to ask runs `build` in an empty folder, which is then renamed.

    The folder stays for as long as this process runs. Do not change it, or it will count as damaged.
    """
    root = cache_root()
    folder = root / kind / digest(key_parts)
    # A cache that cannot be written still gives what it has.
    with contextlib.suppress(OSError):
        entries.claim(root, folder)
    if entries.is_whole(folder):
        return folder
    limit = cache_limit()
    try:
        with progress.task(f"building {kind}"):
            try:
                _fill(folder, build)
            except OSError as error:
                if error.errno not in _FULL:
                    raise
                entries.trim(root, 0)
                entries.claim(root, folder)
                _fill(folder, build)
        entries.trim(root, limit)
    except OSError as error:
        if (
            error.errno not in _FULL
            and not Path(error.filename or root).is_relative_to(root)
            and root.is_dir()
        ):
            raise
        raise ToolError(
            f"cannot write to the cache at {root}: {error.strerror}",
            remedy="set ALLO_LIKE_CACHE to a folder that you can write, on a disk with room",
        ) from None
    return folder


def _fill(folder: Path, build: Callable[[Path], None]) -> None:
    import filelock

    folder.parent.mkdir(parents=True, exist_ok=True)
    # Lock files cannot be deleted safely, so keys share a limited number of them.
    with filelock.FileLock(folder.with_name(f"{folder.name[:3]}.lock")):
        if entries.is_whole(folder):
            return
        # Never the same name twice: the compilers of a builder that was killed may still be writing.
        with tempfile.TemporaryDirectory(entries.DRAFT, f"{folder.name}.", folder.parent, True) as scratch:
            if os.path.lexists(folder):
                folder.rename(Path(scratch, "damaged"))
            draft = Path(scratch, "entry")
            draft.mkdir()
            _build(draft, build)
            entries.seal(draft)
            draft.rename(folder)


def _build(draft: Path, build: Callable[[Path], None]) -> None:
    """Raises `OSError` for a full disk, whatever the tool made of it."""
    full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    try:
        build(draft)
    except ToolError as error:
        said_so = any(os.strerror(number) in error.cause for number in _FULL)
        if said_so or shutil.disk_usage(draft).free < _LEAST_FREE_BYTES:
            raise full from error
        raise
    if shutil.disk_usage(draft).free < _LEAST_FREE_BYTES:
        raise full
