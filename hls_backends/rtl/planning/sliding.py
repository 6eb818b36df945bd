"""Reads each element of a sliding window once, and shifts it through registers.

The loop starts early enough to fill the windows, so that it stays one pipeline.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from dataclasses import replace

from allo_like.analysis.effects import Effects
from allo_like.ir.build import as_expr, counter, exact, guarded
from allo_like.ir.expr import Const, Expr, Load, Var
from allo_like.ir.linear import Linear, is_affine, linear
from allo_like.ir.ops import Op
from allo_like.ir.stmt import For, Stmt, Store
from allo_like.ir.substitute import load_or_zero, substituted
from allo_like.ir.symbols import Buffer, Lifetime
from allo_like.ir.visit import all_expressions, symbols_in, transform_exprs

#: The array, the moving dimension, and the subscripts without the constant in that dimension.
_Track = tuple[Buffer, int, tuple[Linear, ...]]


def with_windows(loop: For, effects: Effects) -> For | None:
    """The innermost loop with its windows in registers, if it has any."""
    tracks = _tracks(loop, effects)
    if not tracks or not isinstance(loop.start, Const):
        return None
    span, first = loop.span, loop.start.raw
    values: dict[Expr, Expr] = {}
    shifts: list[Stmt] = []
    lead = 0
    for (buffer, dim, base), loads in tracks.items():
        lowest, highest = min(loads), max(loads)
        window = [
            Buffer(f"{buffer.name}_window{n}", buffer.dtype, (), span) for n in range(highest - lowest + 1)
        ]
        values.update(
            {load: Load(window[offset - lowest]) for offset, same in loads.items() for load in same}
        )
        shifts += [Store(older, (), Load(newer), span=span) for older, newer in itertools.pairwise(window)]
        index = tuple((form + highest * (d == dim)).expr() for d, form in enumerate(base))
        shifts.append(Store(window[-1], (), Load(buffer, index, span=loads[highest][0].span), span=span))
        # Nothing needs loading from before the array's start.
        at_first = base[dim] - Linear({Var(loop.var): 1}) + first + highest
        lead = max(lead, min(highest - lowest, at_first.hi))
    start = as_expr(first - lead)
    var = counter(loop.var.name, start, loop.stop, loop.var.span)
    shifted = transform_exprs(substituted(tuple(shifts), {loop.var: Var(var)}), _inside_or_zero)
    work = substituted(transform_exprs(loop.body, lambda expr: values.get(expr, expr)), {loop.var: Var(var)})
    body = (*shifted, *guarded(exact(Op.GE, Var(var), first), work, span))
    return replace(loop, var=var, start=start, body=body)


def _inside_or_zero(expr: Expr) -> Expr:
    return load_or_zero(expr.buffer, expr.index, expr.span) if isinstance(expr, Load) else expr


def _tracks(loop: For, effects: Effects) -> dict[_Track, dict[int, list[Load]]]:
    written = effects.writes(loop.body)
    tracks: dict[_Track, dict[int, list[Load]]] = defaultdict(lambda: defaultdict(list))
    for load in dict.fromkeys(e for e in all_expressions(loop.body) if isinstance(e, Load)):
        if (
            load.buffer in written
            or load.buffer.lifetime is Lifetime.CONSTANT
            or not all(map(is_affine, load.index))
        ):
            continue
        forms = [linear(subscript) for subscript in load.index]
        moving = [dim for dim, subscript in enumerate(load.index) if loop.var in symbols_in(subscript)]
        if len(moving) == 1:
            (dim,), offset = moving, forms[moving[0]].constant
            if loop.var not in symbols_in((forms[dim] - Linear({Var(loop.var): 1})).expr()):
                forms[dim] -= offset
                tracks[load.buffer, dim, tuple(forms)][offset].append(load)
    # A sparse window would be mostly idle registers.
    return {
        key: loads
        for key, loads in tracks.items()
        if len(loads) > 1 and max(loads) - min(loads) < 4 * len(loads)
    }
