"""Progress on long work: a line on standard error for each task, if that is a terminal."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

#: Work that is done sooner shows nothing, and does not wait for `rich` to load.
_QUIET_SECONDS = 1.0
_REFRESH_SECONDS = 0.2


@dataclass(eq=False)
class Task:
    """Set `detail` and `done` as the work goes on. That costs nothing, whether or not they are shown."""

    title: str
    total: int | None = None
    done: int = 0
    detail: str = ""
    started: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        minutes, seconds = divmod(int(time.monotonic() - self.started), 60)
        count = "" if self.total is None else f" {self.done}/{self.total}"
        detail = "".join(filter(str.isprintable, " ".join(self.detail.split())))
        return f"{minutes}:{seconds:02} {self.title}{count}{': ' * bool(detail)}{detail}"


class _Display(threading.Thread):
    """Draws from a thread of its own, since the work may be one long call."""

    def __init__(self) -> None:
        super().__init__(name="allo-like progress", daemon=True)
        self.tasks: list[Task] = []
        self.finished = threading.Event()

    def run(self) -> None:
        if self.finished.wait(_QUIET_SECONDS):
            return
        import multiprocessing

        # The workers of a pool would draw over each other, and over their parent.
        if multiprocessing.parent_process():
            return
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        console = Console(stderr=True)
        with Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        ) as live:
            # A process that is killed could not give the cursor back.
            console.show_cursor()
            while not self.finished.is_set():
                lines = "\n".join(map(str, list(self.tasks)))
                live.update(Text(lines, style="dim", no_wrap=True, overflow="ellipsis"), refresh=True)
                self.finished.wait(_REFRESH_SECONDS)


_display: _Display | None = None
_lock = threading.Lock()


@contextmanager
def task(title: str, total: int | None = None) -> Iterator[Task]:
    """Tasks may nest, and come from any thread. Their lines are gone when the last one ends."""
    global _display
    work = Task(title, total)
    if not (sys.stderr and sys.stderr.isatty()):
        yield work
        return
    with _lock:
        if _display is None:
            _display = _Display()
            _display.start()
        display = _display
        display.tasks.append(work)
    try:
        yield work
    finally:
        with _lock:
            display.tasks.remove(work)
            if not display.tasks:
                _display = None
                display.finished.set()
                display.join()
