import json
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from allo_like.errors import AlloError, ToolError
from hls_backends import tools
from hls_backends.cache import cached
from hls_backends.project import RECORD, write_project


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ALLO_LIKE_CACHE", str(tmp_path / "a $cache"))
    return tmp_path / "a $cache"


@pytest.mark.parametrize("name", ["g++", "make", "iverilog"])
def test_a_missing_tool_says_how_to_install_it(name, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ToolError, match="apt install"):
        tools.require(name)


def test_a_failure_shows_the_end_of_the_log():
    with pytest.raises(ToolError, match=r"(?s)status 3.*\n100$") as caught:
        tools.run(["sh", "-c", "seq 100 >&2; exit 3"])
    assert "\n50\n" not in str(caught.value)


def test_ctrl_c_leaves_no_child(tmp_path):
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        tools.run(["sh", "-c", "(while [ ! -e go ]; do sleep 0.05; done; touch survived) & wait"], tmp_path)
    (tmp_path / "go").touch()
    time.sleep(0.3)
    assert not (tmp_path / "survived").exists()


def test_racing_builders_build_once(cache):
    builds = []

    def build(folder):
        builds.append(folder)
        time.sleep(0.1)
        (folder / "product").write_text("whole")

    with ThreadPoolExecutor(4) as pool:
        texts = list(pool.map(lambda _: (cached("kind", ["key"], build) / "product").read_text(), range(4)))
    assert (texts, len(builds)) == (["whole"] * 4, 1)


def test_keys_keep_their_boundaries(cache):
    assert cached("kind", ["ab", "c"], print) != cached("kind", ["a", "bc"], print)


def test_a_failed_build_leaves_nothing(cache):
    def fail(folder):
        (folder / "half").touch()
        raise ToolError("broken")

    with pytest.raises(ToolError, match="broken"):
        cached("kind", ["key"], fail)
    assert not (cached("kind", ["key"], lambda folder: None) / "half").exists()


def test_a_cache_that_cannot_be_written(cache):
    cache.touch()
    with pytest.raises(ToolError, match="ALLO_LIKE_CACHE"):
        cached("kind", ["key"], print)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != RECORD)
    return {str(path.relative_to(folder)): path.read_text() for path in files}


def test_a_rebuild_replaces_only_our_files(tmp_path):
    write_project(tmp_path, {"rtl/a.v": "1", "rtl/stale.v": "1"})
    (tmp_path / "rtl/mine.v").write_text("mine")
    write_project(tmp_path, {"rtl/a.v": "2"})
    assert contents(tmp_path) == {"rtl/a.v": "2", "rtl/mine.v": "mine"}


@pytest.mark.parametrize("name", ["kept", "stale", "new"])
def test_the_users_work_is_never_lost(tmp_path, name):
    write_project(tmp_path, {"kept": "1", "stale": "1"})
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(AlloError, match=f"not ours: {name}"):
        write_project(tmp_path, {"kept": "2", "new": "2"})
    assert contents(tmp_path) == before


def test_a_record_cannot_name_files_outside(tmp_path):
    write_project(tmp_path, {"outside": "1"})
    held = json.loads((tmp_path / RECORD).read_text())["outside"]
    (tmp_path / "project").mkdir()
    (tmp_path / "project" / RECORD).write_text(json.dumps({"../outside": held}))
    write_project(tmp_path / "project", {"a": "1"})
    assert (tmp_path / "outside").exists()


def test_a_project_where_a_file_is(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(AlloError, match="cannot write the project"):
        write_project(tmp_path / "file", {"a": "1"})
