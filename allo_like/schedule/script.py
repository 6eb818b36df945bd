"""A schedule as the Python that recreates it."""

from __future__ import annotations

from enum import Enum
from typing import Any

from allo_like.ir.scalars import AlloType, Float, IntegerType
from allo_like.ir.utils import MockBuffer
from allo_like.memory import Memory
from allo_like.schedule.base import ScheduleBase, Step
from allo_like.schedule.handles import LoopHandle, bands_of, buffers_of


def script(schedule: ScheduleBase) -> str:
    """It needs `allo` and the kernels in scope, and leaves the schedule in `s`."""
    writer = _Writer()
    writer.schedule(schedule, "s")
    return "".join(f"{line}\n" for line in writer.lines)


class _Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.parts = 0

    def schedule(self, schedule: ScheduleBase, name: str) -> str:
        instantiate = f", instantiate={self.value(schedule.inst_list, name)}" if schedule.inst_list else ""
        self.lines.append(f"{name} = allo.customize({schedule.top_func_name}{instantiate})")
        for step in schedule.steps:
            args = [self.value(_plain(arg, step), name) for arg in step.args]
            args += [
                f"{keyword}={self.value(_plain(arg, step), name)}" for keyword, arg in step.kwargs.items()
            ]
            self.lines.append(f"{name}.{step.primitive}({', '.join(args)})")
        return name

    def value(self, value: Any, owner: str) -> str:
        match value:
            case ScheduleBase():
                self.parts += 1
                return self.schedule(value, f"s{self.parts}")
            case LoopHandle():
                return f"{owner}.get_loops({value.func!r})[{value.band!r}][{value.name!r}]"
            case MockBuffer():
                return repr(f"{value.func}:{value.name}")
            case Memory():
                return f"allo.{value!r}"
            case Enum():
                return f"allo.{type(value).__name__}.{value.name}"
            case AlloType():
                return f"allo.ir.types.{_type_name(value)}"
            case list() | tuple() | range():
                return f"[{', '.join(self.value(item, owner) for item in value)}]"
            case bool():
                return repr(value)
        if hasattr(value, "__index__"):
            return repr(int(value))
        return str(getattr(value, "__name__", None) or repr(value))


def _plain(arg: Any, step: Step) -> Any:
    """A loop's name in place of its handle, where that can mean nothing else."""
    if not isinstance(arg, LoopHandle) or arg.func != step.design.top_name:
        return arg
    bands = [band for band, loops in bands_of(step.design, arg.func).items() if arg.name in loops]
    others = {*step.design.functions, *(buffer.name for buffer in buffers_of(step.design.top))}
    return arg.name if bands == [arg.band] and arg.name not in others else arg


def _type_name(dtype: AlloType) -> str:
    if isinstance(dtype, IntegerType) and dtype.name != "index":
        return f"{type(dtype).__name__}({dtype.bits})"
    return dtype.name if isinstance(dtype, Float) else repr(dtype)
