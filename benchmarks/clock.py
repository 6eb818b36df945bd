"""Timing. It imports nothing heavy, since imports are among the things timed."""

import resource
import time
from collections.abc import Callable


def _processor_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


CLOCKS = {"wall": time.perf_counter, "cpu": _processor_time}


def seconds(clock: str, work: Callable[[], object]) -> float:
    began = CLOCKS[clock]()
    work()
    return CLOCKS[clock]() - began
