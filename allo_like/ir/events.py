"""The words of faults and of `print`, which are the same on every target."""

from allo_like.errors import SimulationError, Span
from allo_like.ir import floats, semantics
from allo_like.ir.scalars import AlloType, FixedType, Float
from allo_like.ir.stmt import Assert


def out_of_bounds(span: Span, subscript: int, extent: int) -> SimulationError:
    return SimulationError(
        f"subscript {subscript} is out of bounds for an extent of {extent}",
        span,
        remedy="guard the access, or check the input that the subscript comes from",
    )


def division_by_zero(span: Span) -> SimulationError:
    return SimulationError("division by zero", span, remedy="guard the division: `a // b if b else 0`")


def failed_assertion(stmt: Assert) -> SimulationError:
    return SimulationError("assertion failed" + f": {stmt.message}" * bool(stmt.message), stmt.span)


def shown(raw: int, dtype: AlloType) -> str:
    """A value as `print` writes it. A float gets the fewest digits that name it in its own format."""
    value = semantics.number(raw, dtype)
    if isinstance(dtype, Float):
        candidates = (float(f"{value:.{digits}g}") for digits in range(1, 18))
        return repr(next((c for c in candidates if floats.encode(c, dtype) == raw), value))
    return repr(float(value)) if isinstance(dtype, FixedType) else str(value)
