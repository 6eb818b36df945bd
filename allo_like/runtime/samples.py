"""Arguments to test a function with: all that there are, or edge cases and random ones."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator
from typing import Any

from allo_like.ir import semantics
from allo_like.ir.scalars import AlloType, Float
from allo_like.ir.stmt import Function, lengths
from allo_like.ir.symbols import Buffer, Extent, Parameter, Stream, Symbol
from allo_like.runtime import raw
from allo_like.runtime.extents import Shapes

_LONGEST_RUN_TIME_EXTENT = 12
#: The greatest magnitudes of random numbers, in turn. Small ones make valid subscripts and loop bounds.
_REACHES = (None, 100, 7, 3, 1)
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
    if any(isinstance(param, Stream) for param in params):
        return None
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


def _ends(dtype: AlloType) -> tuple[int, int]:
    """The least and the greatest finite value."""
    if isinstance(dtype, Float):
        return dtype.infinity - 1 | dtype.sign_bit, dtype.infinity - 1
    return dtype.lo, dtype.hi


def _random(dtype: AlloType, reach: int | None, signed: bool, source: random.Random) -> int:
    if reach is None:
        return source.randint(dtype.lo, dtype.hi)
    if isinstance(dtype, Float):
        return semantics.convert(source.uniform(-reach * signed, reach), dtype)
    limit = reach << max(dtype.fracs, 0)
    return source.randint(max(-limit * signed, dtype.lo), min(limit, dtype.hi))


def _values(dtype: AlloType, count: int, number: int, tame: bool, source: random.Random) -> list[int]:
    """For input `number`. The first few are the most telling: the whole range, then its two ends."""
    reach, signed, draws = _REACHES[number % len(_REACHES)], number % 2 == 0, range(count)
    if tame and isinstance(dtype, Float):
        return [_random(dtype, min(reach or 1, 7), signed, source) for _ in draws]
    if number in (1, 2):
        return [_ends(dtype)[number - 1]]
    if number % 7 == 5:
        return [source.choice(_edges(dtype))]
    if number % 7 == 6:
        return [source.choice(_edges(dtype)) for _ in draws]
    # Floats of any bit pattern soon make every result a NaN, which hides differences.
    return [
        _random(dtype, 100 if isinstance(dtype, Float) and not number else reach, signed, source)
        for _ in draws
    ]


def some_inputs(function: Function, tame: bool, seed: int = 0) -> Iterator[list[Any]]:
    """Endless, and the same for the same seed. With `tame`, floats stay finite and far from overflow."""
    source, shapes = random.Random(seed), Shapes(function)
    for number in itertools.count():
        sizes: dict[Symbol, int] = {}
        for size in (*function.extents, *(size for param in function.params for _, size in lengths(param))):
            least, most = _range(size)
            longest = min(most, least + _LONGEST_RUN_TIME_EXTENT)
            sizes[size] = source.randint(least, longest) if number % 2 else longest
        args = []
        for param in function.params:
            if isinstance(param, Extent):
                args.append(sizes[param])
                continue
            shape = shapes.of(param, sizes) if isinstance(param, Buffer) else ()
            raws = _values(param.dtype, max(1, min(math.prod(shape), _MOST_DRAWS)), number, tame, source)
            lo, hi = _range(param)
            args.append(_argument(param, [min(max(value, lo), hi) for value in raws], shape))
        yield args
