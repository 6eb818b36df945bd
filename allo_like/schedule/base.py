"""What all primitives share: the current design, the record of steps, and how names are looked up."""

from __future__ import annotations

import functools
import inspect
import reprlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from types import MethodType
from typing import Any, Concatenate, ParamSpec, TypeVar

from allo_like.analysis.effort import bounded
from allo_like.analysis.kernels import groups_named
from allo_like.errors import ScheduleError
from allo_like.hardware.estimates import Estimate
from allo_like.ir.stmt import Design, Function
from allo_like.ir.symbols import Buffer, Symbol
from allo_like.ir.utils import MockBuffer
from allo_like.ir.verify import verify
from allo_like.schedule import handles
from allo_like.schedule.handles import Axis, Cursor, LoopHandle, Target
from allo_like.schedule.kernels import addressed
from allo_like.schedule.pes import with_own_pe

Params = ParamSpec("Params")
Result = TypeVar("Result")
Self = TypeVar("Self", bound="ScheduleBase")


@dataclass(frozen=True)
class Step:
    """One call that the user made."""

    primitive: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    #: What it was applied to, and so what its names mean.
    design: Design = field(compare=False, repr=False)


@dataclass(frozen=True)
class Naming:
    """What the names in a step mean. `compose` replays steps under another naming."""

    #: The function of a name that has none.
    home: str
    suffix: str = ""
    #: While a step is applied to one group of a kernel: the name that it was given, and an instance.
    kernel: str = ""
    instance: str = ""

    def function(self, name: str | None) -> str:
        return self.instance if name and name == self.kernel else f"{name or self.home}{self.suffix}"


def primitive(
    method: Callable[Concatenate[Self, Params], Result],
) -> Callable[Concatenate[Self, Params], Result]:
    """Records the call, and undoes all of it if any part is refused. Primitives may call each other."""

    @functools.wraps(method)
    def recorded(self: Self, /, *args: Params.args, **kwargs: Params.kwargs) -> Result:
        design, steps = self.design, self.steps
        given = [_unshadowed(arg) for arg in args]
        named = {name: _unshadowed(value) for name, value in kwargs.items()}
        try:
            with bounded(f"apply {method.__name__}", ScheduleError, design.top.span):
                result = self._in_each_group([*given, *named.values()], lambda: method(self, *given, **named))
        except BaseException as error:
            self.design, self.steps = design, steps
            if isinstance(error, TypeError):
                _require_fitting(MethodType(method, self), given, named)
            raise
        kept = tuple(map(_snapshot, given)), {name: _snapshot(value) for name, value in named.items()}
        self.steps = (*steps, Step(method.__name__, *kept, design))
        return result

    return recorded


def _require_fitting(method: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """Python's own message names a class that users never see, and not the parameters."""
    signature = inspect.signature(method)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as misfit:
        plain = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
        raise ScheduleError(
            f"{method.__name__}: {misfit}", remedy=f"call it as {method.__name__}{inspect.Signature(plain)}"
        ) from None


def _unshadowed(value: Any) -> Any:
    """`s.tile` is a method, but as an argument it means the kernel's array `tile`."""
    if isinstance(value, MethodType) and isinstance(owner := value.__self__, ScheduleBase):
        for buffer in handles.buffers_of(owner.design.top):
            if getattr(type(owner), buffer.name, None) is value.__func__:
                return MockBuffer(owner.top_func_name, buffer.name)
    return value


def _snapshot(value: Any) -> Any:
    """A copy that the caller's later changes do not reach."""
    if isinstance(value, list | tuple):
        return type(value)(map(_snapshot, value))
    return value.copy() if isinstance(value, ScheduleBase) else value


class ScheduleBase:
    def __init__(self, design: Design, inst_list: Sequence[object] = ()) -> None:
        #: The kernel as written, which every later design agrees with.
        self.original = design
        self.design = design
        self.inst_list = list(inst_list)
        self.steps: tuple[Step, ...] = ()
        self._naming = Naming(design.top_name)
        self._estimated: tuple[Design, Estimate] | None = None

    @property
    def cost_estimate(self) -> Estimate | None:
        """What `allo.autoschedule` expects of this schedule, until another step changes it."""
        return self._estimated[1] if self._estimated and self._estimated[0] is self.design else None

    @cost_estimate.setter
    def cost_estimate(self, estimate: Estimate) -> None:
        self._estimated = self.design, estimate

    def copy(self: Self) -> Self:
        """A schedule that goes on from here on its own. Designs never change, so nothing is shared."""
        twin = type(self)(self.original, self.inst_list)
        twin.design, twin.steps, twin._estimated = self.design, self.steps, self._estimated
        return twin

    @property
    def top_func_name(self) -> str:
        return self.design.top_name

    def _commit(self, design: Design, step: str) -> None:
        self.design = verify(design, after=step)

    @contextmanager
    def _named(self, naming: Naming) -> Iterator[None]:
        outer, self._naming = self._naming, naming
        try:
            yield
        finally:
            self._naming = outer

    def _in_each_group(self, args: Sequence[object], step: Callable[[], Result]) -> Result:
        """A step that names a kernel applies to each of its groups that has the step's loops and arrays."""
        owners = [
            arg.rpartition(":")[0] if isinstance(arg, str) else getattr(arg, "func", "") for arg in args
        ]
        self.design = functools.reduce(with_own_pe, owners, self.design)
        kernels = list(dict.fromkeys(name for name in owners if name and groups_named(self.design, name)))
        if not kernels or self._naming.kernel:
            return step()
        kernel, *others = kernels
        if others:
            cause = f"{kernel} and {others[0]} are separate processes, and a step takes one"
            raise ScheduleError(cause, remedy="name the same kernel or instance in each argument")
        # A composed schedule means the kernel of its own copy of the region.
        own = f"{self._naming.function(None)}.{kernel}"
        is_copy = self._naming.suffix and groups_named(self.design, own)
        self.design, instances = addressed(self.design, own if is_copy else kernel)
        results: list[Result] = []
        misses: list[ScheduleError] = []
        for instance in instances:
            with self._named(replace(self._naming, kernel=kernel, instance=instance)):
                try:
                    results.append(step())
                except handles.UnknownNameError as miss:
                    misses.append(miss)
        if not results:
            raise misses[0]
        return results[0]

    def _resolved(self, name: object, kind: str) -> tuple[str, str]:
        """The function and the plain name in `"name"` or `"func:name"`."""
        if not isinstance(name, str):
            raise ScheduleError(
                f"{reprlib.repr(name)} does not name a {kind}", remedy='pass a handle, "name" or "func:name"'
            )
        func, _, plain = name.rpartition(":")
        return self._naming.function(func), plain

    def _loops(self, axes: Sequence[Axis]) -> list[Cursor]:
        """Loops of one band."""
        if not axes:
            raise ScheduleError("no loop was given")
        wanted: list[tuple[str, str | None, str]] = []
        for axis in axes:
            if isinstance(axis, LoopHandle):
                wanted.append((self._naming.function(axis.func), axis.band, axis.name))
            else:
                func, name = self._resolved(axis, "loop")
                wanted.append((func, None, name))
        return handles.find_loops(self.design, wanted)

    def _loop(self, axis: Axis) -> Cursor:
        return self._loops([axis])[0]

    def _band(self, name: str) -> Cursor:
        return handles.find_band(self.design, *self._resolved(name, "band"))

    def _function(self, name: str | None) -> Function:
        return handles.function_named(self.design, self._naming.function(name))

    def _buffer(self, target: Target) -> tuple[Function, Buffer]:
        if isinstance(target, MockBuffer):
            func, name = self._naming.function(target.func), target.name
        else:
            func, name = self._resolved(target, "buffer")
        return handles.follow_buffer(self.design, self.original, func, name)

    def _buffer_in(self, target: Target, at: Cursor) -> Buffer:
        """A buffer of the function that the loop is in."""
        function, buffer = self._buffer(target)
        if function is not at.function:
            raise ScheduleError(
                f"{buffer.name} belongs to {function.name}, but the loop to {at.function.name}",
                at.loop.span,
                remedy=f"name the array as {at.function.name} knows it: "
                f"MockBuffer({at.function.name!r}, ...)",
            )
        return buffer

    def _buffer_handle(self, function: Function, name: str) -> MockBuffer:
        return MockBuffer(self._naming.kernel or function.name.removesuffix(self._naming.suffix), name)

    def _loop_handle(self, function: Function, var: Symbol) -> LoopHandle:
        """Of the loop that counts `var` in the current design."""
        handle = handles.handle_of(self.design, self._naming.instance or function.name, var)
        return replace(handle, func=self._naming.kernel or handle.func.removesuffix(self._naming.suffix))
