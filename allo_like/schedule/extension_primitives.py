"""The primitives through which users add to the compiler."""

from __future__ import annotations

from allo_like.schedule.base import ScheduleBase


class ExtensionPrimitives(ScheduleBase):
    pass
