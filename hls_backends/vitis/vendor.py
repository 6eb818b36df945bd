"""Runs the vendor's tools on a project, through its Makefile, and reads what they report."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from allo_like import progress
from allo_like.errors import ConfigError, ToolError
from hls_backends import tools
from hls_backends.vitis.flows import Flow, Stage
from hls_backends.vitis.reports import VendorReport, read_cosimulation, read_synthesis


def require_tools(flow: Flow, stages: Sequence[Stage]) -> None:
    """All of them before the first runs, which may take hours."""
    settings = flow.settings
    for programs in (programs for stage in stages for programs in stage.programs):
        if not any(map(shutil.which, programs)):
            raise ToolError(
                f"mode {settings.mode!r} needs {' or '.join(programs)} on PATH",
                remedy='source the tool\'s settings64.sh, or build with mode="csim", which needs only g++',
            )
    if settings.linked_for and not settings.platform:
        raise ConfigError(
            f"v++ needs a platform, and AMD ships none for {settings.board.name}",
            remedy='give yours as configs={"platform": "path/to/name.xpfm"}',
        )


def run_stages(
    flow: Flow, stages: Sequence[Stage], project: Path, variables: Mapping[str, str]
) -> VendorReport:
    synthesis = project / flow.solution / "syn/report/csynth.xml"
    cosimulation = project / flow.solution / f"sim/report/{flow.top}_cosim.rpt"
    if not flow.settings.linked_for:
        # An earlier run's reports must not pass for this one's. Under v++, `make` knows what is current.
        synthesis.unlink(missing_ok=True)
        cosimulation.unlink(missing_ok=True)
    for stage in stages:
        _make(stage, project, variables)
    # v++ keeps the HLS tool's report among its temporary files, and has none for sw_emu.
    has_synthesis = synthesis.exists() if flow.settings.linked_for else "csynth" in flow.steps
    report = VendorReport(
        read_synthesis(synthesis) if has_synthesis else None,
        read_cosimulation(cosimulation) if flow.cosimulates else None,
        tuple(project / name for name in flow.products),
    )
    if report.cosimulation and not report.cosimulation.passed:
        raise ToolError(f"the RTL of {flow.top} failed co-simulation", remedy=f"see {cosimulation}")
    return report


def _make(stage: Stage, project: Path, variables: Mapping[str, str]) -> None:
    path = project / f"make-{stage.goal}.log"
    with progress.task(stage.title) as task, path.open("w", encoding="utf-8", buffering=1) as log:

        def on_line(line: str) -> None:
            log.write(line)
            task.detail = line.strip() or task.detail

        command = [tools.require("make"), stage.goal]
        finished = tools.run(command, cwd=project, env=variables, check=False, on_line=on_line)
    if finished.returncode:
        raise ToolError(tools.failure(finished, stage.title).cause, remedy=f"the whole log is {path}")
