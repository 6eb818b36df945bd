"""`interface`: chooses the pins of one argument of the top function."""

from __future__ import annotations

import re
from dataclasses import replace

from allo_like.errors import ScheduleError
from allo_like.ir.interface import Interface, Kind, interfaces_of, item_bytes, kinds_for
from allo_like.ir.stmt import Design
from allo_like.ir.symbols import Buffer, Parameter, Stream
from allo_like.ir.utils import MockBuffer
from allo_like.schedule.base import ScheduleBase, primitive
from allo_like.schedule.handles import Target

_SYNONYMS = {"memory": "ap_memory", "ram": "ap_memory", "bram": "ap_memory", "fifo": "ap_fifo"}
_BUS_WIDTHS = (32, 64, 128, 256, 512, 1024)
#: Every byte of an array in the control slave is a register.
_MOST_REGISTER_BYTES = 2048


class InterfacePrimitives(ScheduleBase):
    @primitive
    def interface(self, arg: Target, kind: str, bundle: str | None = None, width: int | None = None) -> None:
        """Gives an argument the pins of "m_axi", "axis", "s_axilite", "ap_memory", "ap_fifo" or "ap_none".

        Arrays of one `bundle` share a master. `width` is that of a master's or a stream's bus, in bits.
        """
        func, name = (arg.func, arg.name) if isinstance(arg, MockBuffer) else self._resolved(arg, "argument")
        # A composed schedule's function is a callee here, and has no pins.
        if self._naming.function(None) == self.top_func_name:
            param = _argument(self.design, func, name)
            interface = Interface(_kind(param, kind), bundle or "", width)
            _check_bundle(self.design, param, interface)
            _check_width(param, interface)
            _check_shared_width(self.design, param, interface)
            self.design = replace(self.design, interfaces={**self.design.interfaces, name: interface})


def _argument(design: Design, func: str, name: str) -> Parameter:
    for param in design.top.signature:
        if (design.top_name, param.name) == (func, name):
            return param
    raise ScheduleError(
        f"{name} is not an argument of {design.top_name}, so it has no pins",
        design.top.span,
        remedy=f"name one of: {', '.join(param.name for param in design.top.signature)}",
    )


def _kind(param: Parameter, given: object) -> Kind:
    wanted = _SYNONYMS.get(str(given).lower(), str(given).lower())
    for kind in kinds_for(param):
        if kind == wanted:
            return kind
    choices = ", ".join(dict.fromkeys(kinds_for(param)))
    raise ScheduleError(
        f"{param.name} cannot have the interface {given!r}", param.span, remedy=f"use {choices}"
    )


def _check_bundle(design: Design, param: Parameter, interface: Interface) -> None:
    bundle = interface.bundle
    if bundle and interface.kind != "m_axi" and (interface.kind, bundle) != ("s_axilite", "control"):
        raise ScheduleError(
            f"{interface.kind} takes no bundle {bundle!r}",
            param.span,
            remedy="only masters have bundles, and all registers are in `control`",
        )
    if bundle and not (isinstance(bundle, str) and re.fullmatch("[A-Za-z](_?[A-Za-z0-9])*", bundle)):
        raise ScheduleError(
            f"{bundle!r} cannot be part of a pin's name",
            param.span,
            remedy="start with a letter, and use letters, digits and single underscores",
        )
    for name, other in design.interfaces.items():
        widths = {other.width, interface.width} - {None}
        if bundle and name != param.name and other.bundle == bundle and len(widths) > 1:
            raise ScheduleError(
                f"the bundle {bundle} is {other.width} bits wide for {name}, "
                f"so it cannot be {interface.width}",
                param.span,
                remedy="give the width once",
            )


def _check_shared_width(design: Design, param: Parameter, interface: Interface) -> None:
    """A width given for one array holds for all of its bundle."""
    chosen = {**design.interfaces, param.name: interface}
    for array, given in interfaces_of(replace(design, interfaces=chosen), axi=False).items():
        if given.kind == "m_axi":
            _check_width(array, given)


def _check_width(param: Parameter, interface: Interface) -> None:
    kind, width, item = interface.kind, interface.width, 8 * item_bytes(param.dtype)
    is_array = isinstance(param, Buffer) and not isinstance(param, Stream)
    if kind == "m_axi":
        allowed = [bits for bits in _BUS_WIDTHS if bits >= item]
        if not allowed or not (width is None or (isinstance(width, int) and width in allowed)):
            raise ScheduleError(
                f"a master for {param.name}, with elements of {item} bits, "
                f"cannot be {width or item!r} bits wide",
                param.span,
                remedy=f"use a width of {', '.join(map(str, allowed))}"
                if allowed
                else "use narrower elements",
            )
    elif kind == "axis" and is_array and width is not None:
        if not isinstance(width, int) or width % item or not 0 < width <= max(item, _BUS_WIDTHS[-1]):
            raise ScheduleError(
                f"a stream of {param.name} cannot be {width!r} bits wide",
                param.span,
                remedy=f"use a multiple of {item}, up to {_BUS_WIDTHS[-1]}",
            )
    elif width is not None:
        raise ScheduleError(
            f"the width of the {kind} pins of {param.name} follows from its type",
            param.span,
            remedy="leave `width` out; `pack` widens a RAM port",
        )
    if kind == "s_axilite" and isinstance(param, Buffer) and param.size * item > 8 * _MOST_REGISTER_BYTES:
        raise ScheduleError(
            f"{param.name} is too large for control registers, which take up to {_MOST_REGISTER_BYTES} bytes",
            param.span,
            remedy="use m_axi",
        )
