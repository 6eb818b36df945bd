"""Raw arrays, which every target computes on, and conversions between them and what users hold."""

import math
import numbers
import reprlib
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from allo_like.ir import floats, semantics
from allo_like.ir.interface import item_bytes
from allo_like.ir.scalars import BOOL, AlloType, FixedType, Float, IntegerType, Struct
from allo_like.utils import get_np_struct_type

Array = NDArray[Any]

_FLOAT64 = Float(64, 52)
#: A float64 holds every integer of this many bits.
_EXACT_BITS = 53
_ROUNDINGS: dict[str | None, Callable[[Array], Array]] = {
    None: np.trunc,
    "zero": np.trunc,
    "floor": np.floor,
    "even": np.rint,
}


class UnfitError(ValueError):
    """A value has no equal in a type. `position` is the element's, in row-major order."""

    def __init__(self, value: object, problem: str, position: int = 0) -> None:
        huge = isinstance(value, int) and value.bit_length() > 128
        super().__init__(f"{'a huge integer' if huge else reprlib.repr(value)}, which {problem}")
        self.position = position


@cache
def storage_dtype(dtype: AlloType) -> np.dtype[Any]:
    """How a raw value lies in memory, sign- or zero-extended. Above 64 bits: little-endian 64-bit words."""
    kind = "V" if dtype.bits > 64 else "i" if dtype.signed else "u"
    return np.dtype(f"{kind}{item_bytes(dtype)}")


@cache
def user_dtype(dtype: AlloType) -> np.dtype[Any]:
    """The dtype of the arrays that a kernel returns."""
    if isinstance(dtype, Struct):
        return np.dtype([(name, user_dtype(field)) for name, field in dtype.fields.items()])
    if isinstance(dtype, FixedType):
        return np.dtype(np.float64)
    if dtype.name == "bfloat16":
        import ml_dtypes

        brain: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return brain
    if isinstance(dtype, Float):
        return np.dtype(dtype.name)
    if dtype == BOOL:
        return np.dtype(np.bool_)
    if dtype.bits > 64:
        return get_np_struct_type(dtype.bits)
    storage = storage_dtype(dtype)
    return storage if dtype.bits == 8 * storage.itemsize else np.dtype(f"i{storage.itemsize}")


@cache
def is_native(dtype: AlloType) -> bool:
    """Whether any array of `user_dtype` has, as it stands, the bytes of a raw array."""
    return isinstance(dtype, Float) or (isinstance(dtype, IntegerType) and dtype.bits in (1, 8, 16, 32, 64))


def to_ints(array: Array, dtype: AlloType) -> list[int]:
    """The raw values, in row-major order."""
    if dtype.bits <= 64:
        values: list[int] = array.ravel().tolist()
        return values
    return _from_bytes(array, dtype.signed)


def _from_bytes(array: Array, signed: bool) -> list[int]:
    data, size = array.tobytes(), array.itemsize
    return [int.from_bytes(data[at : at + size], "little", signed=signed) for at in range(0, len(data), size)]


def from_ints(ints: Iterable[int], dtype: AlloType, shape: tuple[int, ...]) -> Array:
    storage = storage_dtype(dtype)
    if dtype.bits <= 64:
        return np.fromiter(ints, storage).reshape(shape)
    return _to_bytes(ints, storage).reshape(shape)


def _to_bytes(ints: Iterable[int], layout: np.dtype[Any]) -> Array:
    mask = (1 << 8 * layout.itemsize) - 1
    data = bytearray().join((value & mask).to_bytes(layout.itemsize, "little") for value in ints)
    return np.frombuffer(data, layout)


def as_array(value: object) -> Array:
    """Python's numbers stay objects, because NumPy would round a list of large integers to floats."""
    if isinstance(value, list | tuple | int | Mapping):
        return np.array(value, dtype=object)
    return np.asarray(value)


def pack(value: object, dtype: AlloType) -> Array:
    """A user's array as a raw one, which shares its memory if it can. Raises `UnfitError`."""
    array = as_array(value)
    with np.errstate(all="ignore"):
        packed = _pack_at_once(array, dtype)
    if packed is not None:
        return np.require(packed, requirements=["C", "A"])
    return from_ints(_each(_items(array, dtype), lambda item: _raw(item, dtype)), dtype, array.shape)


def pack_scalar(value: object, dtype: AlloType) -> int:
    """The raw value of a scalar. An integer that fits the width with the other sign is a bit pattern."""
    if isinstance(value, np.ndarray | np.generic):
        if value.shape:
            raise UnfitError(value, "is an array and not a scalar")
        (value,) = _items(np.asarray(value), dtype)
    return _raw(value, dtype, patterns=True)


def _each(items: list[Any], convert: Callable[[Any], Any]) -> list[Any]:
    converted: list[Any] = []
    try:
        converted.extend(map(convert, items))
    except UnfitError as error:
        error.position = len(converted)
        raise
    return converted


def _pack_at_once(array: Array, dtype: AlloType) -> Array | None:
    """None if some element needs a closer look."""
    storage = storage_dtype(dtype)
    if is_native(dtype) and array.dtype == user_dtype(dtype):
        return array.view(storage)
    if array.dtype.kind not in "biuf" or array.itemsize > 8 or dtype.bits > 64:
        return None
    if isinstance(dtype, Float):
        rounded = _rounded(array, user_dtype(dtype))
        return None if rounded is None else rounded.view(storage)
    if isinstance(dtype, FixedType):
        if dtype.rounding not in _ROUNDINGS or dtype.bits > _EXACT_BITS or dtype.fracs < 0:
            return None
        array = np.asarray(_ROUNDINGS[dtype.rounding](np.ldexp(array.astype(np.float64), dtype.fracs)))
    lo = dtype.lo + (isinstance(dtype, FixedType) and dtype.signed and dtype.overflow == "symmetric")
    return array.astype(storage, copy=False) if _whole_within(array, lo, dtype.hi) else None


def _whole_within(array: Array, lo: int, hi: int) -> bool:
    if array.size and not lo <= array.min().item() <= array.max().item() <= hi:
        return False
    return array.dtype.kind != "f" or bool((array == np.trunc(array)).all())


def _rounded(array: Array, to: np.dtype[Any]) -> Array | None:
    """The nearest floats, or None if they cannot be found at once."""
    if to.name != "bfloat16":
        return array.astype(to)
    if array.dtype.kind != "f" and not _whole_within(array, -(1 << _EXACT_BITS), 1 << _EXACT_BITS):
        return None
    # ml_dtypes goes through float32. Rounding to odd on the way keeps that from rounding twice.
    single = array.astype(np.float32)
    bits = single.view(np.uint32)
    bits -= np.abs(single.astype(np.float64)) > np.abs(array.astype(np.float64))
    bits |= single != array.astype(np.float64)
    return single.astype(to)


def _holds_bytes(layout: np.dtype[Any], dtype: AlloType) -> bool:
    """Whether the elements are bit patterns. A struct's own field names come first."""
    own = isinstance(dtype, Struct) and layout.names == tuple(dtype.fields)
    return not own and layout.names is not None and layout == get_np_struct_type(8 * layout.itemsize)


def _items(array: Array, dtype: AlloType) -> list[Any]:
    """The elements as Python's numbers, or as dicts if `dtype` is a struct."""
    names = array.dtype.names
    if _holds_bytes(array.dtype, dtype):
        # Callers either extend the sign through the last byte or leave its spare bits clear.
        pairs = zip(_from_bytes(array, False), _from_bytes(array, dtype.signed), strict=True)
        return [signed if unsigned >> dtype.bits else dtype.wrap(unsigned) for unsigned, signed in pairs]
    if names and isinstance(dtype, Struct):
        columns = [_items(array[name], dtype.fields.get(name, dtype)) for name in names]
        return [dict(zip(names, row, strict=False)) for row in zip(*columns, strict=False)]
    items: list[Any] = array.ravel().tolist()
    return items


def _number(item: object) -> semantics.Number:
    if type(item) is int or type(item) is float:
        return item
    if isinstance(item, np.longdouble):
        return Fraction(*item.as_integer_ratio()) if item and np.isfinite(item) else float(item)
    if isinstance(item, np.generic):
        item = item.item()
    if isinstance(item, float | Fraction):
        return item
    if isinstance(item, numbers.Integral):
        return int(item)
    raise UnfitError(item, "is not a real number")


def _whole(value: semantics.Number, lo: int, hi: int, name: str) -> int:
    if not isinstance(value, int) and value % 1 != 0:
        raise UnfitError(value, f"is not a whole number, as {name} needs")
    if not lo <= value <= hi:
        raise UnfitError(value, f"does not fit {name}")
    return int(value)


def _raw(item: object, dtype: AlloType, patterns: bool = False) -> int:
    if isinstance(dtype, Struct) and isinstance(item, Mapping):
        if item.keys() != dtype.fields.keys():
            raise UnfitError(item, f"does not have the fields {', '.join(dtype.fields)}")
        fields = dtype.fields.items()
        return sum(_raw(item[name], t) % (1 << t.bits) << dtype.offsets[name] for name, t in fields)
    value = _number(item)
    if isinstance(dtype, Float):
        return floats.encode(value, dtype)
    if isinstance(dtype, FixedType):
        if isinstance(value, float) and not math.isfinite(value) and dtype.overflow == "wrap":
            raise UnfitError(value, f"does not fit {dtype}")
        return semantics.convert(value, dtype, dtype.rounding or "zero", dtype.overflow)
    lo, hi = (-(1 << dtype.bits - 1), (1 << dtype.bits) - 1) if patterns else (dtype.lo, dtype.hi)
    return dtype.wrap(_whole(value, lo, hi, dtype.name))


def _fields(raws: list[int], dtype: Struct) -> dict[str, list[int]]:
    return {name: [t.wrap(raw >> dtype.offsets[name]) for raw in raws] for name, t in dtype.fields.items()}


def unpack(array: Array, dtype: AlloType) -> Array:
    """A raw array as one of `user_dtype`, which shares its memory if it can."""
    layout = user_dtype(dtype)
    if isinstance(dtype, Struct):
        records = np.empty(array.shape, layout)
        for name, raws in _fields(to_ints(array, dtype), dtype).items():
            field = dtype.fields[name]
            records[name] = unpack(from_ints(raws, field, array.shape), field)
        return records
    if isinstance(dtype, FixedType):
        if dtype.bits <= 64:
            return np.asarray(np.ldexp(array.astype(np.float64), -dtype.fracs))
        return np.array([unpack_scalar(raw, dtype) for raw in to_ints(array, dtype)]).reshape(array.shape)
    if dtype.bits > 64:
        return _to_bytes(to_ints(array, dtype), layout).reshape(array.shape)
    return array.view(layout)


def unpack_scalar(raw: int, dtype: AlloType) -> Any:
    """A raw value as a Python bool, int, float or dict."""
    if isinstance(dtype, Struct):
        return {name: unpack_scalar(v, dtype.fields[name]) for name, (v,) in _fields([raw], dtype).items()}
    value = semantics.number(raw, dtype)
    if isinstance(dtype, FixedType):
        return floats.decode(floats.encode(value, _FLOAT64), _FLOAT64)
    return bool(value) if dtype == BOOL else value


def unpack_as(array: Array, dtype: AlloType, layout: np.dtype[Any]) -> Array:
    """A raw array as one of any dtype that `pack` takes. Only floats round; else raises `UnfitError`."""
    if layout == user_dtype(dtype):
        return unpack(array, dtype)
    if layout.kind == "O":
        items = [unpack_scalar(raw, dtype) for raw in to_ints(array, dtype)]
        return np.array(items, dtype=object).reshape(array.shape)
    if _holds_bytes(layout, dtype):
        width = AlloType(f"{layout.itemsize} bytes", 8 * layout.itemsize, 0, dtype.signed)
        return _to_bytes(_whole_numbers(array, dtype, width), layout).reshape(array.shape)
    if layout.names:
        return _records_as(array, dtype, layout)
    is_plain = dtype.bits <= 64 and not isinstance(dtype, Struct)
    values = unpack(array, dtype) if is_plain else np.array(_numbers(array, dtype), dtype=object)
    if layout.kind not in "biu":
        if not is_plain:
            values = pack(values, _FLOAT64).view(np.float64)
        with np.errstate(over="ignore"):
            return values.astype(layout).reshape(array.shape)
    width = BOOL if layout.kind == "b" else AlloType(layout.name, 8 * layout.itemsize, 0, layout.kind == "i")
    if values.dtype.kind in "biu" and _whole_within(values, width.lo, width.hi):
        return values.astype(layout)
    return np.array(_whole_numbers(array, dtype, width), layout).reshape(array.shape)


def _numbers(array: Array, dtype: AlloType) -> list[semantics.Number]:
    return [semantics.number(raw, dtype) for raw in to_ints(array, dtype)]


def _whole_numbers(array: Array, dtype: AlloType, width: AlloType) -> list[int]:
    return _each(_numbers(array, dtype), lambda value: _whole(value, width.lo, width.hi, width.name))


def _records_as(array: Array, dtype: AlloType, layout: np.dtype[Any]) -> Array:
    assert isinstance(dtype, Struct)
    records = np.empty(array.shape, layout)
    for name, raws in _fields(to_ints(array, dtype), dtype).items():
        field = dtype.fields[name]
        records[name] = unpack_as(from_ints(raws, field, array.shape), field, layout[name])
    return records
