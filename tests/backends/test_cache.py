"""The cache when it is damaged, full, shared, or left by a process that was killed."""

import errno
import multiprocessing
import os
import shutil
import signal

import pytest

from allo_like.errors import ConfigError, ToolError
from hls_backends import entries
from hls_backends.cache import cached

fork = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ALLO_LIKE_CACHE", str(tmp_path / "a $cache"))
    return tmp_path / "a $cache"


def product(key, megabytes=0):
    return cached("kind", [key], lambda folder: (folder / key).write_text(key.ljust(megabytes * 10**6))) / key


def elsewhere(work, *args):
    """The exit code of a process that does the work and ends, and with it its claims."""
    process = fork.Process(target=work, args=args)
    process.start()
    process.join()
    return process.exitcode


def held(cache):
    return sorted(path.name for path in cache.glob("kind/*/[!.]*"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_text("goo"),
        lambda path: path.write_text("goof"),
        lambda path: path.unlink(),
        lambda path: next(path.parent.glob(".*")).write_bytes(b"\xff["),
        lambda path: next(path.parent.glob(".*")).unlink(),
        lambda path: (shutil.rmtree(path.parent), path.parent.touch()),
        lambda path: shutil.rmtree(path.parents[2]),
    ],
)
def test_a_damaged_entry_is_built_again(damage):
    damage(product("good"))
    assert product("good").read_text() == "good"


def test_a_program_that_can_no_longer_run_is_built_again():
    def program():
        return cached("kind", ["program"], lambda folder: (folder / "run").touch(0o755)) / "run"

    program().chmod(0o644)
    assert os.access(program(), os.X_OK)


def test_the_least_recently_used_go_first(cache, monkeypatch):
    monkeypatch.setenv("ALLO_LIKE_CACHE_MB", "3")
    for key in "abcad":
        assert elsewhere(product, key, 1) == 0
    assert held(cache) == ["a", "c", "d"]
    assert len(list(cache.glob("claims/*"))) == 1


def test_nothing_goes_that_a_running_process_uses_or_that_is_not_ours(cache, monkeypatch):
    monkeypatch.setenv("ALLO_LIKE_CACHE_MB", "0")
    (cache / "kind" / ("0" * 32)).mkdir(parents=True)
    (cache / "kind" / ("0" * 32) / "theirs").touch()
    claimed, finish = fork.Event(), fork.Event()
    user = fork.Process(target=lambda: (product("used"), claimed.set(), finish.wait()))
    user.start()
    try:
        assert claimed.wait(60)
        assert [elsewhere(product, key) for key in ("old", "new")] == [0, 0]
        assert held(cache) == ["new", "theirs", "used"]
    finally:
        user.kill()
        user.join()
    product("last")
    assert held(cache) == ["last", "theirs"]


def test_processes_build_read_and_evict_at_once(monkeypatch):
    monkeypatch.setenv("ALLO_LIKE_CACHE_MB", "0")

    def use(keys):
        paths = [product(key) for key in keys]
        assert [path.read_text() for path in paths] == list(keys)

    def churn(keys):
        assert [elsewhere(use, keys[start : start + 2]) for start in range(7)] == [0] * 7

    workers = [fork.Process(target=churn, args=[keys]) for keys in ("abcdefgh", "hgfedcba", "acegbdfh")]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0, 0, 0]


def test_a_builder_that_is_killed_leaves_nothing_that_counts(cache):
    def die(folder):
        (folder / "good").write_text("ha")
        os.kill(os.getpid(), signal.SIGKILL)

    assert elsewhere(cached, "kind", ["good"], die) == -signal.SIGKILL
    assert elsewhere(product, "other") == 0
    assert not list(cache.glob("kind/*.draft"))
    assert product("good").read_text() == "good"


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "full"), ToolError(f"ld failed: {os.strerror(errno.ENOSPC)}")]
)
def test_a_full_disk_makes_room_or_says_so(cache, error):
    def build(folder):
        if held(cache) != ["entry"]:
            raise error

    elsewhere(product, "old")
    assert cached("kind", ["new"], build).is_dir()
    product("in use")
    with pytest.raises(ToolError, match="on a disk with room"):
        cached("kind", ["another"], build)


def test_a_product_is_not_trusted_if_the_disk_ran_out_under_it(cache, monkeypatch):
    usage = shutil.disk_usage("/")._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(ToolError, match="on a disk with room"):
        product("cut short")
    assert entries.listed(cache) == []


def test_a_limit_that_is_no_number(monkeypatch):
    monkeypatch.setenv("ALLO_LIKE_CACHE_MB", "2GB")
    with pytest.raises(ConfigError, match="whole number"):
        product("a")
