"""What the library's templates share: their stock schedules, and checks of their sizes."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence

from allo_like.customize import Schedule, customize
from allo_like.errors import KernelError, ScheduleError
from allo_like.template import Template

Recipe = Callable[[Schedule], Schedule]


def stock_schedule_of(*templates: Template) -> Callable[[Recipe], Recipe]:
    """Makes the decorated function what `compose` applies when it is given one of the templates."""

    names = [inspect.unwrap(template).__name__ for template in templates]

    def decorate(recipe: Recipe) -> Recipe:
        @functools.wraps(recipe)
        def checked(s: Schedule) -> Schedule:
            if s.top_func_name not in names:
                raise ScheduleError(
                    f"{recipe.__name__} is for {', '.join(names)}, not for {s.top_func_name}",
                    remedy=f"to schedule a call, use s.compose({names[0]}, instantiate=[...])",
                )
            return recipe(s)

        for template in templates:
            vars(inspect.unwrap(template))["stock_schedule"] = functools.partial(_scheduled, template, recipe)
        return checked

    return decorate


def _scheduled(template: Template, recipe: Recipe, instantiate: Sequence[object] | None) -> Schedule:
    return recipe(customize(template, instantiate=instantiate))


def tiles(extent: int, size: int) -> int:
    """The last may be partial."""
    return -(-extent // size)


def words(name: str, extent: int, lanes: int) -> int:
    """How many words hold the `extent` elements of the template parameter `name`."""
    if lanes < 1 or extent % lanes:
        raise KernelError(
            f"{name} is {extent}, which does not fill words of {lanes} elements",
            remedy=f"make {name} a multiple of {lanes}",
        )
    return extent // lanes
