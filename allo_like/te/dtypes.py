"""TVM's names for types, and its rule for the type of an operator."""

import re
from collections.abc import Sequence

from allo_like.errors import KernelError, Span
from allo_like.frontend.annotations import scalar_type
from allo_like.frontend.conversions import check_width
from allo_like.frontend.values import describe
from allo_like.ir import types
from allo_like.ir.scalars import BOOL, AlloType, FixedType, Float, Struct, integer


def parse(dtype: object, span: Span) -> AlloType:
    """Takes one of our types, TVM's string for one, or NumPy's dtype."""
    if isinstance(dtype, str) and (match := re.fullmatch(r"(u?)int([1-9][0-9]{0,8})", dtype)):
        return integer(check_width(int(match[2]), span), signed=not match[1])
    found = scalar_type(getattr(types, dtype, None) if isinstance(dtype, str) else dtype)
    if found is None or isinstance(found, Struct):
        remedy = (
            'give a name such as "float32", "int8", "uint12" or "bool", or a number type of `allo.ir.types`'
        )
        raise KernelError(f"{describe(dtype)} is not a dtype", span, remedy=remedy)
    return found


def spelt(dtype: AlloType) -> str | AlloType:
    """TVM's string, which NumPy takes too. Fixed point has none."""
    return dtype if isinstance(dtype, FixedType) else "bool" if dtype == BOOL else dtype.name


def common(dtypes: Sequence[AlloType]) -> AlloType | None:
    """What TVM converts operands to: the widest float, or else the widest integer, unsigned on a tie.

    TVM has no fixed point, so with such an operand there is none, and the language's own rules hold.
    """
    if any(isinstance(dtype, FixedType) for dtype in dtypes):
        return None
    return max(dtypes, key=lambda dtype: (isinstance(dtype, Float), dtype.bits, not dtype.signed))
