"""Build products, kept by the content that they were built from. Any of them may be deleted between runs."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from allo_like.errors import ToolError


def cache_root() -> Path:
    if chosen := os.environ.get("ALLO_LIKE_CACHE"):
        return Path(chosen).absolute()
    import platformdirs

    return platformdirs.user_cache_path("allo-like")


def digest(parts: Iterable[str | bytes]) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        hashed.update(b"%d:%b" % (len(data), data))
    return hashed.hexdigest()[:32]


def cached(kind: str, key_parts: Iterable[str | bytes], build: Callable[[Path], None]) -> Path:
    """The folder for this key. The first to ask runs `build` in an empty folder, which is then renamed."""
    folder = cache_root() / kind / digest(key_parts)
    if folder.is_dir():
        return folder
    import filelock

    draft = folder.with_suffix(".draft")
    lock = filelock.FileLock(folder.with_suffix(".lock"))
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        raise ToolError(
            f"cannot write to the cache at {cache_root()}: {error.strerror}",
            remedy="set ALLO_LIKE_CACHE to a folder that you can write",
        ) from None
    try:
        if not folder.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            build(draft)
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        lock.release()
    return folder
