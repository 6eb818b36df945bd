"""Arguments to test a function with: all that there are, or edge cases and random ones."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator
from typing import Any

from allo_like.ir import semantics
from allo_like.ir.scalars import AlloType, Float
from allo_like.ir.stmt import Function
from allo_like.ir.symbols import Buffer, Parameter, Symbol
from allo_like.runtime import raw

_LONGEST_RUN_TIME_EXTENT = 12
#: The greatest magnitudes of random numbers, in turn. Small ones make valid subscripts and loop bounds.
_REACHES = (1, 3, 7, 100, None)
#: An array repeats its values after this many, which is prime so that rows differ.
_MOST_DRAWS = 4099


def _range(param: Parameter) -> tuple[int, int]:
    return param.bounds if isinstance(param, Symbol) and param.bounds else (param.dtype.lo, param.dtype.hi)


def _argument(param: Parameter, raws: list[int], shape: tuple[int, ...]) -> Any:
    if isinstance(param, Symbol):
        return raw.unpack_scalar(raws[0], param.dtype)
    values = itertools.islice(itertools.cycle(raws), math.prod(shape))
    return raw.unpack(raw.from_ints(values, param.dtype, shape), param.dtype)


def every_input(function: Function, most: int) -> Iterator[list[Any]] | None:
    """None if there are more than `most`."""
    params = function.params
    shapes = [param.shape if isinstance(param, Buffer) else () for param in params]
    bits = sum(math.prod(shape) * param.dtype.bits for param, shape in zip(params, shapes, strict=True))
    if bits >= most.bit_length() or any(isinstance(p, Buffer) and p.dynamic for p in params):
        return None
    choices = [
        [
            _argument(param, list(raws), shape)
            for raws in itertools.product(
                range(_range(param)[0], _range(param)[1] + 1), repeat=math.prod(shape)
            )
        ]
        for param, shape in zip(params, shapes, strict=True)
    ]
    return map(list, itertools.product(*choices))


def _edges(dtype: AlloType) -> list[int]:
    if not isinstance(dtype, Float):
        return [0, 1, -1, dtype.hi, dtype.lo]
    magnitudes = [0, semantics.convert(1, dtype), 1, dtype.infinity - 1, dtype.infinity]
    return [*magnitudes, *(magnitude | dtype.sign_bit for magnitude in magnitudes), dtype.nan]


def _random(dtype: AlloType, reach: int | None, signed: bool, source: random.Random) -> int:
    if reach is None:
        return source.randint(dtype.lo, dtype.hi)
    if isinstance(dtype, Float):
        return semantics.convert(source.uniform(-reach * signed, reach), dtype)
    limit = reach << max(dtype.fracs, 0)
    return source.randint(max(-limit * signed, dtype.lo), min(limit, dtype.hi))


def some_inputs(function: Function, tame: bool) -> Iterator[list[Any]]:
    """Endless, and the same in every run. With `tame`, floats stay finite and far from overflow."""
    source = random.Random(0)
    for number in itertools.count():
        reach, signed = _REACHES[number % len(_REACHES)], number % 2 == 0
        extents: dict[Symbol, int] = {}
        args = []
        for param in function.params:
            shape = list(param.shape if isinstance(param, Buffer) else ())
            for dim, size in param.dynamic if isinstance(param, Buffer) else ():
                least, most = _range(size)
                longest = max(least, min(most, shape[dim], _LONGEST_RUN_TIME_EXTENT))
                shape[dim] = extents.setdefault(
                    size, longest if number % 2 else source.randint(least, longest)
                )
            dtype, draws = param.dtype, range(max(1, min(math.prod(shape), _MOST_DRAWS)))
            if tame and isinstance(dtype, Float):
                raws = [_random(dtype, min(reach or 1, 7), signed, source) for _ in draws]
            elif number % 7 == 5:
                raws = [source.choice(_edges(dtype))]
            elif number % 7 == 6:
                raws = [source.choice(_edges(dtype)) for _ in draws]
            else:
                raws = [_random(dtype, reach, signed, source) for _ in draws]
            lo, hi = _range(param)
            args.append(_argument(param, [min(max(value, lo), hi) for value in raws], tuple(shape)))
        yield args
