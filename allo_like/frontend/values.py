"""What an expression of a kernel can stand for.

A *constant* is any Python object that is known at compile time, and stands for itself. A run-time scalar is
an `Expr`, or one of the two wrappers here. A run-time array is an `Array`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

import numpy as np

from allo_like.errors import GENERATED, KernelError, Span
from allo_like.ir import semantics
from allo_like.ir.build import as_expr, exact
from allo_like.ir.expr import Const, Expr, Load, Var
from allo_like.ir.ops import Op
from allo_like.ir.scalars import INDEX, AlloType, Struct
from allo_like.ir.sizes import Size, is_size, most, size_of, sizes_of
from allo_like.ir.stmt import View, extent
from allo_like.ir.substitute import tidy
from allo_like.ir.symbols import UNBOUNDED, Buffer, Stream, Symbol

Shape = tuple[int, ...]
#: A shape that may have sizes set at run time.
Extents = tuple[int | Size, ...]
Subscripts = tuple[Expr, ...]


@dataclass(frozen=True)
class Unformatted:
    """A float made from constants and integers, which waits for the other operand or the destination."""

    as_type: Callable[[AlloType], Expr]


@dataclass(frozen=True)
class Quotient:
    """An integer that depends on a truncating `/`, so that it must not become a float unnoticed."""

    value: Expr | int
    span: Span


Scalar = Expr | int | float | Unformatted | Quotient


class Array:
    shape: Extents

    def element(self, index: Subscripts) -> Scalar:
        """Emits nothing, so it may be called any number of times."""
        raise NotImplementedError

    def value(self) -> Array | Scalar:
        """With no axes, an array stands for its one element."""
        return self if self.shape else self.element(())

    def any_index(self) -> Subscripts:
        """New variables that range over the array, to ask what all its elements are like."""
        return tuple(Var(Symbol("any", INDEX, GENERATED, (0, most(size) - 1))) for size in self.shape)


@dataclass(frozen=True, eq=False)
class Computed(Array):
    """An array with no storage. Work on it fuses into the loops that store it."""

    shape: Extents
    compute: Callable[[Subscripts], Scalar]
    #: The `name=` of the operation, for those loops.
    label: str = ""

    def element(self, index: Subscripts) -> Scalar:
        return self.compute(index)


@dataclass(frozen=True)
class Axis:
    """A view's axis moves `step` along dimension `dim` of its buffer."""

    dim: int
    step: int
    size: int | Size


def stepped(start: Expr, position: Expr, step: int) -> Expr:
    """`start + position * step`."""
    if step == 1 and start.lo == start.hi == 0:
        return position
    return tidy(exact(Op.ADD, start, exact(Op.MUL, position, step), span=position.span))


@dataclass(frozen=True, eq=False)
class Region(Array):
    """Elements of a buffer, by reference. With no axes it is one element, or a scalar variable."""

    buffer: Buffer
    origin: Subscripts
    axes: tuple[Axis, ...]
    span: Span
    #: It came from a subscript, so a new name for it is an alias and not a copy.
    is_view: bool = False

    @staticmethod
    def of(buffer: Buffer) -> Region:
        axes = tuple(Axis(dim, 1, size) for dim, size in enumerate(sizes_of(buffer)))
        return Region(buffer, (as_expr(0),) * len(axes), axes, buffer.span)

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(axis.size for axis in self.axes))

    @property
    def dtype(self) -> AlloType:
        return self.buffer.dtype

    @property
    def length(self) -> Expr | None:
        """The extent of a `T[...]` parameter."""
        return extent(self.buffer, 0) if self.buffer.dynamic and self.shape == (UNBOUNDED,) else None

    def subscripts(self, index: Subscripts) -> Subscripts:
        subscripts = list(self.origin)
        for axis, position in zip(self.axes, index, strict=True):
            subscripts[axis.dim] = stepped(subscripts[axis.dim], position, axis.step)
        return tuple(subscripts)

    def element(self, index: Subscripts) -> Expr:
        return Load(self.buffer, self.subscripts(index), span=self.span)

    def is_whole(self, axis: Axis) -> bool:
        start = self.origin[axis.dim]
        return start.lo == start.hi == 0 and axis.step == 1 and axis.size == sizes_of(self.buffer)[axis.dim]

    def view(self) -> View | None:
        """The region as the IR passes it, if it only fixes leading dimensions."""
        fixed = len(self.origin) - len(self.axes)
        if all(axis.dim == dim and self.is_whole(axis) for dim, axis in enumerate(self.axes, fixed)):
            return View.of(self.buffer, *self.origin[:fixed])
        return None

    def at(self, span: Span) -> Region:
        return replace(self, span=span)


@dataclass(frozen=True, eq=False)
class Fifos:
    """One stream, or an array of them: a part of a `Stream` buffer, and the type of the items."""

    region: Region
    dtype: AlloType
    block: Shape

    @property
    def stream(self) -> Stream:
        assert isinstance(self.region.buffer, Stream)
        return self.region.buffer


def is_constant(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(is_constant, value))
    if isinstance(value, dict):
        return all(map(is_constant, value.values()))
    if isinstance(value, slice):
        return is_constant((value.start, value.stop, value.step))
    return not isinstance(value, Expr | Unformatted | Quotient | Array | Fifos)


def plain(value: object) -> object:
    """NumPy's scalars as Python's."""
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
        return value.item()
    return value


def known(value: object) -> object:
    """The Python number, if a typed scalar has one value; anything else as it is."""
    if isinstance(value, Quotient):
        return known(value.value)
    if isinstance(value, Const) and not isinstance(value.dtype, Struct):
        number = semantics.number(value.raw, value.dtype)
        return number if value.is_integer else float(number)
    if isinstance(value, tuple) and not is_constant(value):
        return tuple(map(known, value))
    return value


def sized(value: object) -> object:
    """As `known`, but an integer that only `Dim`s decide comes as a `Size`."""
    if isinstance(value, tuple) and not is_constant(value):
        return tuple(map(sized, value))
    return size_of(value) if isinstance(value, Expr) and is_size(value) else known(value)


def identity(value: object) -> Hashable:
    """Equal for constants that compile to the same thing. `1`, `1.0` and `True` do not."""
    if isinstance(value, tuple | list):
        return type(value), tuple(map(identity, value))
    if isinstance(value, float):
        return repr(value)
    try:
        hash(value)
    except TypeError:
        return id(value)
    return type(value), value


def shape_text(shape: Extents) -> str:
    return f"[{', '.join('...' if size == UNBOUNDED else str(size) for size in shape)}]"


def type_text(dtype: AlloType, shape: Extents) -> str:
    return f"{dtype}{shape_text(shape) if shape else ''}"


def describe(value: object) -> str:
    """A noun phrase for messages."""
    if isinstance(size := sized(value), Size):
        return f"the run-time size {size}"
    if isinstance(value, Expr):
        return f"a value of type {value.dtype}"
    if isinstance(value, Array | np.ndarray):
        return f"an array of shape {shape_text(value.shape)}"
    if isinstance(value, Fifos):
        shape, items = value.region.shape, type_text(value.dtype, value.block)
        if value.stream.register:
            return f"a {value.stream.register} register of {items}"
        return f"an array {shape_text(shape)} of streams of {items}" if shape else f"a stream of {items}"
    if isinstance(value, Quotient | Unformatted):
        return "an integer" if isinstance(value, Quotient) else "a float"
    if isinstance(value, AlloType):
        return f"the type {value}"
    if isinstance(value, type):
        return f"the Python class {value.__name__}"
    if isinstance(value, int) and value.bit_length() > 128:
        return f"an integer of {value.bit_length()} bits"
    if value is None or isinstance(value, int | float | str):
        return repr(value)
    return f"a Python {type(value).__name__}"


def constant_integer(value: object, what: str, span: Span) -> int:
    value = plain(known(value))
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise KernelError(f"{what} must be a compile-time integer, not {describe(value)}", span)


def checked_extents(extents: object, span: Span) -> Extents:
    listed = map(sized, extents if isinstance(extents, tuple | list) else (extents,))
    shape = tuple(n if isinstance(n, Size) else constant_integer(n, "an extent", span) for n in listed)
    greatest = list(map(most, shape))
    if any(size < 1 for size in greatest):
        cause = f"an array cannot be empty, but an extent is {describe(min(greatest))}"
        raise KernelError(cause, span, remedy="its size is fixed where it is declared, as in `A: int32[16]`")
    if math.prod(greatest) >= UNBOUNDED:
        raise KernelError(f"the array is too large: the limit is {UNBOUNDED - 1} elements", span)
    return shape


def checked_shape(extents: object, span: Span) -> Shape:
    """For what cannot change its size from call to call."""
    shape = checked_extents(extents, span)
    if any(isinstance(size, Size) for size in shape):
        cause = f"this needs constant extents, not {shape_text(shape)}"
        raise KernelError(cause, span, remedy="a size's greatest value is its `.max`")
    return tuple(map(most, shape))
