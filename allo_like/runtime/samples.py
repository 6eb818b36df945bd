"""Arguments to test a function with: all that there are, or edge cases and random ones."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator
from typing import Any

from allo_like.ir import semantics
from allo_like.ir.scalars import AlloType, Axis, Float
from allo_like.ir.stmt import Function, lengths
from allo_like.ir.symbols import Buffer, Extent, Parameter, Stream, Symbol
from allo_like.runtime import raw
from allo_like.runtime.extents import Shapes, Sizes
from allo_like.runtime.items import Items, parts

_LONGEST_RUN_TIME_EXTENT = 12
_MOST_ELEMENTS_AT_RUN_TIME = 1 << 14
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


class Sampler:
    """Draws the same for the same seed. With `tame`, floats stay finite and far from overflow."""

    def __init__(self, function: Function, tame: bool, seed: int = 0) -> None:
        self._function, self._tame, self._source = function, tame, random.Random(seed)
        self.shapes = Shapes(function)

    def sizes(self, number: int) -> Sizes:
        """Small ones, but inputs 1 and 2 have the least and, if that is affordable, the greatest."""
        params = self._function.params
        symbols = (*self._function.extents, *(size for param in params for _, size in lengths(param)))
        elements = sum(param.size for param in params if isinstance(param, Buffer) and param.dynamic)
        sizes: Sizes = {}
        for size in symbols:
            least, most = _range(size)
            if number != 2 or max(elements, most) > _MOST_ELEMENTS_AT_RUN_TIME:
                most = least if number == 1 else min(most, least + _LONGEST_RUN_TIME_EXTENT)
            sizes[size] = self._source.randint(least, most) if number % 2 else most
        return sizes

    def argument(self, param: Parameter, sizes: Sizes, number: int) -> Any:
        if isinstance(param, Extent):
            return sizes[param]
        shape = self.shapes.of(param, sizes) if isinstance(param, Buffer) else ()
        count = max(1, min(math.prod(shape), _MOST_DRAWS))
        lo, hi = _range(param)
        raws = _values(param.dtype, count, number, self._tame, self._source)
        return _argument(param, [min(max(value, lo), hi) for value in raws], shape)

    def items(self, stream: Stream, count: int, number: int) -> Any:
        """For an input stream. The beats of an `Axis` are one packet, or in every third input any mess."""
        items = Items(stream)

        def column(dtype: AlloType, block: tuple[int, ...], number: int) -> Any:
            return self.argument(Buffer(stream.name, dtype, (count, *block), stream.span), {}, number)

        if not isinstance(items.dtype, Axis):
            return column(items.dtype, items.block, number)
        fields = {name: parts(field) for name, field in items.dtype.fields.items()}
        beats = {"data": column(*fields.pop("data"), number)}
        if number % 3 == 0 and number:
            beats |= {name: column(*field, 0) for name, field in fields.items()}
        elif "user" in fields:
            # In video, this marks the start of a frame.
            beats["user"] = [1, *[0] * (count - 1)]
        return items.as_array(items.words(beats))


def some_inputs(function: Function, tame: bool, seed: int = 0) -> Iterator[list[Any]]:
    """Endless."""
    sampler = Sampler(function, tame, seed)
    for number in itertools.count():
        sizes = sampler.sizes(number)
        yield [sampler.argument(param, sizes, number) for param in function.params]
