"""The items of a top-level stream as users hold them, and as the raw words that targets move."""

from __future__ import annotations

import math
from collections import namedtuple
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from allo_like.ir.scalars import AlloType, Axis, Lanes, Struct
from allo_like.ir.symbols import Stream
from allo_like.runtime import raw
from allo_like.runtime.raw import Array


class ShapeError(ValueError):
    """What was given is no sequence of this stream's items."""


def _to_bits(values: Array, dtype: AlloType, width: int) -> Array:
    """One row of `width` bits, the lowest first, for each item of a raw array."""
    data = np.ascontiguousarray(values).reshape(-1).view(np.uint8).reshape(-1, values.itemsize)
    return np.unpackbits(data, axis=1, count=dtype.bits, bitorder="little").reshape(-1, width)


def _from_bits(bits: Array, dtype: AlloType, block: tuple[int, ...] = ()) -> Array:
    storage, rows = raw.storage_dtype(dtype), bits.reshape(-1, dtype.bits)
    extended = np.zeros((len(rows), 8 * storage.itemsize), np.uint8)
    if dtype.signed:
        extended[:] = rows[:, -1:]
    extended[:, : dtype.bits] = rows
    return np.packbits(extended.reshape(-1), bitorder="little").view(storage).reshape(len(bits), *block)


def parts(dtype: AlloType) -> tuple[AlloType, tuple[int, ...]]:
    return (dtype.lane, dtype.shape) if isinstance(dtype, Lanes) else (dtype, ())


def _column(value: object, dtype: AlloType, block: tuple[int, ...]) -> Array:
    array = raw.as_array(value)
    if array.shape == (0,):
        return np.empty((0, *block), raw.storage_dtype(dtype))
    if array.shape[1:] != block or not array.shape:
        wanted = ", ".join(["n", *map(str, block)]) + "," * (not block)
        raise ShapeError(f"has the shape {array.shape}, not ({wanted})")
    return raw.pack(array, dtype)


def _listed(values: Array, dtype: AlloType) -> list[Any]:
    if dtype.bits > 64 or isinstance(dtype, Struct):
        values = raw.unpack_as(values, dtype, np.dtype(object))
    else:
        values = raw.unpack(values, dtype)
    items: list[Any] = values.tolist()
    return items


@cache
def _beat(names: tuple[str, ...]) -> Any:
    return namedtuple("Beat", names)


class Items:
    """Raises `ShapeError` and `raw.UnfitError`."""

    def __init__(self, stream: Stream) -> None:
        self._word, self.dtype, self.block = stream.dtype, stream.item or stream.dtype, stream.block
        #: A block that is too wide for one word goes element by element.
        self.words_each = math.prod(self.block) * self.dtype.bits // self._word.bits
        self._is_packed = bool(self.block) and self.words_each == 1
        self._axis = self.dtype if isinstance(self.dtype, Axis) else None

    def words(self, value: object) -> Array:
        if self._axis:
            return _from_bits(np.hstack(_beat_bits(value, self._axis)), self._word)
        column = _column(value, self.dtype, self.block)
        if self._is_packed:
            return _from_bits(_to_bits(column, self.dtype, self._word.bits), self._word)
        return column.reshape(-1)

    def _elements(self, words: Array) -> Array:
        if self._is_packed:
            return _from_bits(_to_bits(words, self._word, self._word.bits), self.dtype, self.block)
        return words.reshape(-1, *self.block)

    def _fields(self, words: Array, axis: Axis) -> dict[str, tuple[Array, AlloType]]:
        bits, fields = _to_bits(words, axis, axis.bits), {}
        for name, field in axis.fields.items():
            (dtype, block), low = parts(field), axis.offsets[name]
            fields[name] = _from_bits(bits[:, low : low + field.bits], dtype, block), dtype
        return fields

    def as_list(self, words: Array) -> list[Any]:
        if not self._axis:
            return _listed(self._elements(words), self.dtype)
        columns = [_listed(*field) for field in self._fields(words, self._axis).values()]
        return list(map(_beat(tuple(self._axis.fields)), *columns))

    def as_array(self, words: Array, layout: np.dtype[Any] | None = None) -> Array:
        """With `layout`, the beats of an `Axis` keep just its fields; only their data, if it has none."""
        if not self._axis:
            elements = self._elements(words)
            return raw.unpack_as(
                elements, self.dtype, raw.user_dtype(self.dtype) if layout is None else layout
            )
        fields = self._fields(words, self._axis)
        if layout is None:
            layout = np.dtype([(n, raw.user_dtype(t), v.shape[1:]) for n, (v, t) in fields.items()])
        if not layout.names:
            return raw.unpack_as(*fields["data"], layout)
        beats = np.empty(len(words), layout)
        for name in layout.names:
            beats[name] = raw.unpack_as(*fields[name], layout[name].base)
        return beats

    def check_room(self, array: Array) -> None:
        """That `as_array` can give the like of this array."""
        if not self._axis:
            _column(
                np.zeros((1, *array.shape[1:]), array.dtype) if array.shape else array, self.dtype, self.block
            )
            return
        columns = {name: array[name] for name in array.dtype.names or ()} or {"data": array}
        _check_names(columns, self._axis, needs_data=False)
        for name, column in columns.items():
            _column(np.zeros_like(column[:1] if column.shape else column), *parts(self._axis.fields[name]))


def _check_names(columns: Mapping[str, object], axis: Axis, needs_data: bool = True) -> None:
    if not columns.keys() <= axis.fields.keys() or (needs_data and "data" not in columns):
        raise ShapeError(f"has the fields {', '.join(map(str, columns))}, not {', '.join(axis.fields)}")


def _columns(value: object, axis: Axis) -> Mapping[str, object]:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, np.ndarray) and value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    if not isinstance(value, list | tuple) or not value or not isinstance(value[0], tuple | Mapping):
        return {"data": value}
    if isinstance(first := value[0], Mapping):
        if all(isinstance(beat, Mapping) and beat.keys() == first.keys() for beat in value):
            return {name: [beat[name] for beat in value] for name in first}
    elif all(isinstance(beat, tuple) and len(beat) == len(axis.fields) for beat in value):
        return dict(zip(axis.fields, zip(*value, strict=True), strict=True))
    raise ShapeError(f"has a beat that is not ({', '.join(axis.fields)})")


def _beat_bits(value: object, axis: Axis) -> list[Array]:
    """A field that is not given makes the beats one whole packet."""
    columns = _columns(value, axis)
    _check_names(columns, axis)
    fields: list[Array] = []
    for name, field in axis.fields.items():
        dtype, block = parts(field)
        if name in columns:
            bits = _to_bits(_column(columns[name], dtype, block), dtype, field.bits)
        else:
            bits = np.full((len(fields[0]), field.bits), name == "keep", np.uint8)
            bits[-1:] |= name == "last"
        if fields and len(bits) != len(fields[0]):
            raise ShapeError(f"has {len(fields[0])} of data, but {len(bits)} of {name}")
        fields.append(bits)
    return fields
