"""`allo-like doctor`: what this installation can do."""

import platform
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import allo_like
from allo_like import progress
from allo_like.cli.common import Exit, Json, Result
from allo_like.errors import AlloError


@dataclass(frozen=True)
class Check:
    """Back ends list theirs in the entry-point group `allo_like.checks`, as functions that give checks."""

    name: str
    #: What cannot be done without it.
    purpose: str
    #: Says what it found, or raises `AlloError`.
    probe: Callable[[], str]
    required: bool = False


def doctor(as_json: Json = False) -> Result:
    """Try the tools, and say how to get those that are missing."""
    from importlib.metadata import entry_points

    version, python = allo_like.__version__, platform.python_version()
    rows, lines = [], [f"allo-like {version} on Python {python}"]
    for entry in entry_points(group="allo_like.checks"):
        checks: Iterable[Check] = entry.load()()
        for check in checks:
            try:
                with progress.task(f"trying {check.name}"):
                    ok, found, remedy = True, check.probe(), ""
            except AlloError as error:
                ok, found, remedy = False, error.cause, error.remedy
            facts = {"name": check.name, "purpose": check.purpose, "required": check.required}
            rows.append(facts | {"ok": ok, "found": found, "remedy": remedy})
            verdict = "ok" if ok else "FAIL" if check.required else "absent"
            lines.append(f"{verdict:<7}{check.name:<14}{found}")
            if not ok:
                lines.append(f"{'':21}needed for {check.purpose}{'; ' * bool(remedy)}{remedy}")
    healthy = all(row["ok"] or not row["required"] for row in rows)
    data = {"version": version, "python": python, "checks": rows}
    return Result(data, "\n".join(lines), Exit.OK if healthy else Exit.TOOL)
