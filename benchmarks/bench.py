"""What the sections share: repetition, fresh processes and tables."""

import json
import os
import statistics
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.clock import seconds
from hls_backends import tools

CHECKOUT = Path(__file__).parents[1]
Size = str | tuple[int, ...]
Row = Sequence[object]


@dataclass(frozen=True)
class Bench:
    clock: str
    repeats: int
    scratch: Path

    def isolate(self) -> None:
        """Starts from an empty cache, and with bytecode kept, as an installed package has it."""
        os.environ["ALLO_LIKE_CACHE"] = str(self.scratch / "cache")
        os.environ["PYTHONPYCACHEPREFIX"] = str(self.scratch / "bytecode")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

    def median(self, work: Callable[[], object], before: Callable[[], object] = lambda: None) -> float:
        """Seconds for `work`. `before` runs ahead of each repeat, and is not timed."""
        times = []
        for _ in range(self.repeats):
            before()
            times.append(seconds(self.clock, work))
        return statistics.median(times)

    def job(self, name: str, *arguments: object) -> list[float]:
        """The medians of a job of `jobs.py`. One more run comes first, to leave its bytecode."""
        runs = [
            json.loads(python("-m", "benchmarks.jobs", self.clock, name, json.dumps(arguments)))
            for _ in range(1 + self.repeats)
        ]
        return [statistics.median(times) for times in zip(*runs[1:], strict=True)]


def python(*arguments: str | Path) -> str:
    return tools.run([sys.executable, *arguments], CHECKOUT).stdout


def label(name: str, size: Size) -> str:
    return f"`{name}` {size if isinstance(size, str) else 'x'.join(map(str, size))}"


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value >= 100 else f"{value:.2f}" if value >= 0.1 else f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def print_table(header: Sequence[str], rows: Iterable[Row]) -> None:
    """As Markdown, each row as soon as it is measured."""
    print(f"| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)
    print()
