"""Keeps the tests out of the checkout and out of the user's cache.

Each run starts with an empty cache, unless ALLO_LIKE_TEST_CACHE names a folder to keep between runs.
"""

import contextlib
import functools
import io
import os
import re
import runpy
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.configuration import set_hypothesis_home_dir

from allo_like import ScheduleError
from hls_backends.simulation.verilator import find_verilator
from tests.pages import blocks, text_of

settings.register_profile(
    "repeatable", database=None, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")


def pytest_configure(config):
    # A job in a shell's background starts with Ctrl-C ignored, and the tests of Ctrl-C would never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The workers of pytest-xdist start later and inherit the environment, so they all share one cache.
    if not hasattr(config, "workerinput"):
        scratch = tempfile.TemporaryDirectory(prefix="allo-like-tests-")
        config.add_cleanup(scratch.cleanup)
        cache = Path(os.environ.get("ALLO_LIKE_TEST_CACHE") or scratch.name).absolute()
        os.environ["ALLO_LIKE_CACHE"] = str(cache)
        os.environ["PYTHONPYCACHEPREFIX"] = str(cache / "bytecode")
        # Children keep their bytecode there, and a make that a test starts is no sub-make of `make test`.
        for name in ("PYTHONDONTWRITEBYTECODE", "MAKEFLAGS", "MAKELEVEL"):
            os.environ.pop(name, None)
    set_hypothesis_home_dir(Path(os.environ["ALLO_LIKE_CACHE"]) / "hypothesis")


def pytest_report_header():
    return f"verilator: {find_verilator().program}"


@pytest.fixture(scope="session", autouse=True)
def scratch_folder(tmp_path_factory):
    """Projects and waveforms with default names go to the current folder."""
    with contextlib.chdir(tmp_path_factory.mktemp("cwd")):
        yield


@pytest.fixture
def refusal():
    """`refusal(s, s.split, "i", 0)` gives the message without file positions. `s` must not change."""

    def message(schedule, primitive, *args, **kwargs):
        before = str(schedule)
        with pytest.raises(ScheduleError) as caught:
            primitive(*args, **kwargs)
        assert str(schedule) == before
        error = caught.value
        marked = [f"at `{span.text[span.start : span.end]}`" for span in error.spans]
        notes = [
            f"{label}: {text}" for label, text in (("witness", error.witness), ("help", error.remedy)) if text
        ]
        return "\n".join([error.cause, *marked, *notes])

    return message


@pytest.fixture(scope="session")
def manual(tmp_path_factory):
    """`manual("sizes.md")` runs the Python blocks of a page as one script, once, and gives its variables.

    A block that starts with `# NAME.py` is that file instead. Two more variables are `folder`, where it
    ran, and `printed`.
    """

    @functools.cache
    def run(page):
        folder = tmp_path_factory.mktemp("manual")
        for block in blocks(text_of(page)):
            named = re.match(r"# (\w+\.py)\b", block)
            with (folder / (named[1] if named else "manual.py")).open("a", encoding="utf-8") as file:
                file.write(f"{block}\n")
        with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(io.StringIO()) as output:
            patch.chdir(folder)
            patch.syspath_prepend(folder)
            names = runpy.run_path(str(folder / "manual.py"))
        return names | {"folder": folder, "printed": output.getvalue()}

    return run


@pytest.fixture
def golden(request):
    """Compares text with a file beside the test. ALLO_LIKE_UPDATE_GOLDENS=1 rewrites the file instead."""

    def compare(name, text):
        path = request.path.with_name(name)
        if os.environ.get("ALLO_LIKE_UPDATE_GOLDENS"):
            path.write_text(text)
        assert text == path.read_text()

    return compare
