"""A project's folder after its writer was killed, or met another."""

import itertools
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from allo_like.errors import AlloError
from hls_backends.project import RECORD, write_project

OLD = {"same": "0", "rtl/a.v": "1", "rtl/b.v": "1", "stale": "1"}
NEW = {"same": "0", "rtl/a.v": "2", "rtl/b.v": "2", "sim/fresh": "2"}
NEXT = {"same": "0", "rtl/a.v": "3"}

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def contents(folder, hidden=False):
    files = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
    return {
        name: path.read_text()
        for name, path in files.items()
        if name != RECORD and (hidden or name[0] != ".")
    }


def is_killed_at(step, folder, files):
    """Writes the project in a process that is killed just before its `step`-th use of a file."""
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return bool(status)
    steps = itertools.count()

    def audit(event, _):
        if event in ("open", "os.rename", "os.remove") and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.addaudithook(audit)
        write_project(folder, files)
        os._exit(0)
    finally:
        os._exit(1)


@pytest.mark.parametrize("old", [OLD, {}])
def test_a_kill_at_any_point_leaves_no_mixture_and_blocks_nothing(tmp_path, old):
    for step in itertools.count():
        folder = tmp_path / str(step)
        write_project(folder, old)
        if not is_killed_at(step, folder, NEW):
            break
        left = contents(folder).items()
        assert left <= old.items() or left <= NEW.items()
        write_project(folder, NEXT)
        assert contents(folder, hidden=True) == NEXT
    assert step > 10 and contents(folder) == NEW


def test_an_edit_after_a_kill_is_still_kept(tmp_path):
    for step in itertools.count():
        write_project(tmp_path, OLD)
        assert is_killed_at(step, tmp_path, NEW)
        if contents(tmp_path).get("rtl/a.v") == "2":
            break
    (tmp_path / "rtl/a.v").write_text("mine")
    with pytest.raises(AlloError, match=r"rtl/a\.v"):
        write_project(tmp_path, NEXT)


def test_writers_take_turns(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda files: write_project(tmp_path, files), [OLD, NEW, NEXT] * 10))
    assert contents(tmp_path, hidden=True) in (OLD, NEW, NEXT)
