"""What a design needs to be built, if it has top-level streams or runs for ever."""

from collections.abc import Mapping
from typing import Any

from allo_like.analysis.effects import Effects
from allo_like.errors import KernelError
from allo_like.ir.ends import StreamEnds
from allo_like.ir.ports import endless_loops, forever, ports_of
from allo_like.ir.stmt import Design
from allo_like.ir.symbols import Buffer, Stream


def as_built(design: Design, configs: Mapping[str, Any]) -> Design:
    """Checks the design. With `control` set to "none", a kernel of streams that would end starts again."""
    ports, endless = ports_of(design), endless_loops(design)
    if not ports and not endless:
        return design
    _check_ports(design)
    written = _written_arrays(design)
    if not endless:
        return forever(design) if configs.get("control") == "none" and not written else design
    if written:
        raise KernelError(
            f"this loop never ends, so nobody could tell when `{written[0].name}` is complete",
            [endless[0].span, written[0].span],
            remedy="send the values out through a `Stream` or a `Status` parameter, or let the loop end",
        )
    if not ports:
        remedy = "give the top function a `Stream` parameter, or give the loop a `break` or a condition"
        raise KernelError("this loop never ends", endless[0].span, remedy=remedy)
    return design


def _check_ports(design: Design) -> None:
    ends = StreamEnds(design).of(design.top_name)
    for stream in ports_of(design):
        if stream.shape:
            remedy = "give each stream a parameter of its own, or carry an array: `Stream[T[N]]`"
            raise KernelError(
                f"`{stream.name}` is an array of streams, which has no pins", stream.span, remedy=remedy
            )
        if (stream, True) in ends and (stream, False) in ends:
            raise KernelError(
                f"`{design.top_name}` both puts into `{stream.name}` and gets from it",
                stream.span,
                remedy="a top-level stream has one direction: use two parameters",
            )


def _written_arrays(design: Design) -> list[Buffer]:
    top, writes = design.top, Effects(design).of_function(design.top_name)[1]
    arrays = (p for p in top.params if isinstance(p, Buffer) and not isinstance(p, Stream))
    return [*(array for array in arrays if array in writes), *top.results]
