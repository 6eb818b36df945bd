"""The `cosim` fixture for pytest.

This is installed as the package `pytest_allo_like`, outside `allo_like`, because pytest loads it in every run
and most runs need no compiler.
"""

from __future__ import annotations

import re
import secrets
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from allo_like.testing import Passed

#: The name of the property that holds each verdict. It reaches JUnit files, and the controller of xdist.
_PROPERTY = "cosim"
_LONGEST_FOLDER_NAME = 100


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("allo-like", "co-simulation of accelerator designs")
    group.addoption("--cosim-seed", type=int, metavar="N", help="the seed of the inputs (default: a new one)")
    group.addoption("--cosim-runs", type=int, metavar="N", help="inputs for each design that sets no `runs`")
    group.addoption(
        "--cosim-target",
        action="append",
        metavar="NAME",
        help="a target for each design that sets no `targets`; it is never skipped (repeatable)",
    )
    group.addoption(
        "--cosim-output", metavar="DIR", help="where failures leave waveforms (default: a temporary folder)"
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.option.cosim_seed is None:
        inherited = getattr(config, "workerinput", {})
        config.option.cosim_seed = inherited.get("cosim_seed", secrets.randbelow(1_000_000))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """The workers of xdist get the controller's seed, so that one seed replays the whole run."""
    node.workerinput["cosim_seed"] = node.config.option.cosim_seed


def _folder_name(test: str) -> str:
    """Tests' names may hold anything, and may differ only in what a file name cannot hold."""
    plain = re.sub(r"[^\w.-]+", "_", test, flags=re.ASCII)[-_LONGEST_FOLDER_NAME:].strip("._-")
    return f"{plain}-{zlib.crc32(test.encode(errors='replace')):08x}"


@pytest.fixture
def cosim(request: pytest.FixtureRequest, tmp_path: Path) -> Callable[..., Passed]:
    """`cosim(design, max_cycles=...)` checks every target on random and edge inputs.

    It takes what `allo_like.testing.check` takes.
    """
    from allo_like.errors import AlloError, SimulationError
    from allo_like.testing import check

    config, option = request.config, request.config.option
    folder = tmp_path
    if option.cosim_output:
        folder = config.invocation_params.dir / option.cosim_output / _folder_name(request.node.nodeid)
    defaults = {"seed": option.cosim_seed, "runs": option.cosim_runs, "targets": option.cosim_target}

    def guard(design: Any, /, *args: Any, **options: Any) -> Passed:
        __tracebackhide__ = True
        try:
            passed = check(design, *args, **{"waveforms": folder, **defaults, **options})
        except AlloError as error:
            if "seed" not in options and isinstance(error, SimulationError):
                error.add_note(f"replay it with --cosim-seed={option.cosim_seed}")
            # The error shows the user's own lines, and the compiler's would bury them.
            raise error.with_traceback(None) from None
        request.node.user_properties.append((_PROPERTY, str(passed)))
        return passed

    return guard


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    verdicts = sorted(
        (report.nodeid, str(text))
        for report in terminalreporter.getreports("passed")
        for name, text in report.user_properties
        if name == _PROPERTY
    )
    if verdicts and config.option.verbose > 0:
        terminalreporter.section("cosim")
        for test, text in verdicts:
            terminalreporter.line(f"{test}: {text}")
