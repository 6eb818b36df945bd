"""Calls of kernels: arguments, results, and the copies of a callee that slices and aliases need."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import combinations

from allo_like.errors import KernelError, Span
from allo_like.frontend import arrays, registers
from allo_like.frontend.constants import run_python
from allo_like.frontend.context import Context, Destination
from allo_like.frontend.conversions import convert
from allo_like.frontend.instances import Alias, Callee, Instance, Parameter
from allo_like.frontend.sizes import Meanings, as_values, callee_meanings, resolved_shape
from allo_like.frontend.values import Array, Fifos, Region, describe, plain
from allo_like.ir import build
from allo_like.ir.expr import Expr, Var
from allo_like.ir.linear import differ
from allo_like.ir.scalars import INDEX, FixedType, IntegerType
from allo_like.ir.sizes import Size, sizes_of
from allo_like.ir.stmt import Call, Function, View
from allo_like.ir.symbols import UNBOUNDED, Buffer
from allo_like.template import never_wrapped
from allo_like.wording import counted


def call_kernel(
    ctx: Context,
    callee: Callee,
    args: Sequence[object],
    keywords: Mapping[str, object],
    destination: Destination,
    span: Span,
) -> object:
    definition, caller = callee.definition, ctx.instance
    inherited = (caller.arguments or caller.definition.outer_arguments)[: len(definition.bounds)]
    template = inherited if callee.arguments is None else callee.arguments
    instance = ctx.program.instance(definition, template, caller.suffix, span)
    given = _matched(ctx, instance, args, keywords, span)
    pairs = list(zip(instance.parameters, given, strict=True))
    for parameter, value in pairs:
        if parameter.name in never_wrapped(definition.function):
            _check_fits(parameter, plain(value), span)
    shapes = [
        (p.type.shape, value.shape if isinstance(value, Array) else arrays.as_array(ctx, value, span).shape)
        for p, value in pairs
        if arrays.is_array(value) and any(isinstance(size, Size) for size in p.type.shape)
    ]
    meanings = callee_meanings(ctx, shapes, span)
    values = [_argument(ctx, p, value, meanings, span) for p, value in pairs]
    function, passed = _passed(ctx, instance, values, meanings, span)
    _check_converted(ctx, function, passed, given, values, span)
    registers.check_keeps(function, span)
    names = [destination.name(r.dtype, at, len(instance.results)) for at, r in enumerate(instance.results)]
    results = [
        ctx.temporary(f"{function.name}_result", result.dtype, sizes_of(result), span, name)
        for result, name in zip(function.results, names, strict=True)
    ]
    ctx.emit(Call(function.name, (*passed, *(View.of(result.buffer) for result in results)), span=span))
    return returned(results)


def returned(results: Sequence[Region]) -> object:
    """What a call gives: None, the result, or a tuple of results."""
    values = tuple(result.value() for result in results)
    return values if len(values) > 1 else next(iter(values), None)


def _matched(
    ctx: Context, instance: Instance, args: Sequence[object], keywords: Mapping[str, object], span: Span
) -> list[object]:
    """One value for each parameter."""
    names = [parameter.name for parameter in instance.parameters]

    def refuse(problem: str) -> KernelError:
        name = instance.definition.node.name
        return KernelError(f"`{name}` {problem}", span, remedy=f"it is `{name}({', '.join(names)})`")

    if len(args) > len(names):
        raise refuse(f"takes {counted(len(names), 'argument')}, not {len(args)}")
    given = dict(zip(names, args, strict=False))
    for name, value in keywords.items():
        if name in given or name not in names:
            raise refuse(f"is given `{name}` twice" if name in given else f"has no parameter `{name}`")
        given[name] = value
    for parameter in instance.parameters:
        if parameter.name not in given:
            if parameter.default is None:
                raise refuse(f"needs an argument for `{parameter.name}`")
            default = run_python(ctx.program.context(instance), parameter.default)
            given[parameter.name] = as_values(ctx, default, span)
    return [given[name] for name in names]


def _check_fits(parameter: Parameter, value: object, span: Span) -> None:
    dtype = parameter.type.dtype
    if isinstance(value, int | float) and isinstance(dtype, IntegerType | FixedType):
        least, most = (Fraction(raw) / Fraction(2) ** dtype.fracs for raw in (dtype.lo, dtype.hi))
        if not least <= value <= most:
            cause = f"`{parameter.name}` is {value}, which {dtype} cannot hold"
            raise KernelError(cause, span, remedy="pass a value in its range, or use a wider type")


def _argument(
    ctx: Context, parameter: Parameter, value: object, meanings: Meanings, span: Span
) -> Expr | Region:
    dtype, shape = parameter.type.dtype, resolved_shape(ctx, parameter.type.shape, parameter.span, meanings)
    if parameter.type.register == "live":
        value = registers.handed_on(ctx, value)
    if isinstance(value, Fifos) and parameter.type.carries(value):
        return value.region
    array = None
    if arrays.is_array(value):
        array = value if isinstance(value, Region) else arrays.as_array(ctx, value, span)
    given = array.shape if array else ()
    if parameter.type.depth or (given != shape and not (shape == (UNBOUNDED,) and len(given) == 1)):
        cause = f"the parameter `{parameter.name}` is {replace(parameter.type, shape=shape)}"
        raise KernelError(f"{cause}, but it is given {describe(value)}", [span, parameter.span])
    if array is None:
        return convert(value, dtype, span)
    if isinstance(array, Region) and array.dtype == dtype:
        return array
    return arrays.stored(ctx, arrays.as_array(ctx, array, span), span, dtype)


def _written(ctx: Context, function: Function, passed: Sequence[Expr | View]) -> list[View]:
    _, writes = ctx.program.effects.of_function(function.name)
    pairs = zip(function.params, passed, strict=True)
    return [arg for parameter, arg in pairs if isinstance(arg, View) and parameter in writes]


def _check_converted(
    ctx: Context,
    function: Function,
    passed: Sequence[Expr | View],
    given: Sequence[object],
    values: Sequence[Expr | Region],
    span: Span,
) -> None:
    """An array of another type is passed as a copy, which would hide the callee's writes."""
    written = {view.buffer for view in _written(ctx, function, passed)}
    for original, value in zip(given, values, strict=True):
        is_copy = isinstance(original, Region) and value is not original
        if is_copy and isinstance(value, Region) and value.buffer in written and type(value.buffer) is Buffer:
            cause = f"`{function.name}` writes an array of {value.dtype}, but is given one of another type"
            raise KernelError(cause, span, remedy="give both the same element type")


def _passed(
    ctx: Context, instance: Instance, values: Sequence[Expr | Region], meanings: Meanings, span: Span
) -> tuple[Function, list[Expr | View]]:
    """The function to call and its arguments, such that no written view overlaps another."""
    regions = {at: value for at, value in enumerate(values) if isinstance(value, Region)}
    whole = {
        region.buffer
        for at, region in regions.items()
        # A `T[...]` would take the array's storage for its length.
        if region.view() is None
        or (instance.parameters[at].type.shape == (UNBOUNDED,) and isinstance(region.shape[0], Size))
    }
    while True:
        layout, passed = _laid_out(values, whole)
        function = ctx.program.function(instance, tuple(layout.items()), span, meanings)
        passed += [Var(extent, span=span) for extent in function.extents]
        written = _written(ctx, function, passed)
        views = [arg for arg in passed if isinstance(arg, View)]
        shared = {
            a.buffer
            for a, b in combinations(views, 2)
            if a.buffer is b.buffer and (a in written or b in written) and not differ(a.index, b.index)
            if not (ctx.group and ctx.group.keeps_apart(a.index, b.index))
        }
        if not shared:
            return function, passed
        whole |= shared


def _laid_out(
    values: Sequence[Expr | Region], whole: set[Buffer]
) -> tuple[dict[int, Alias], list[Expr | View]]:
    """Each buffer in `whole` is passed once, and its parts as offsets into it."""
    layout: dict[int, Alias] = {}
    passed: list[Expr | View] = []
    carriers: dict[Buffer, int] = {}
    for position, value in enumerate(values):
        if isinstance(value, Expr):
            passed.append(value)
        elif value.buffer not in whole and (view := value.view()):
            passed.append(view)
        else:
            if carriers.setdefault(value.buffer, position) == position:
                passed.append(View.of(value.buffer))
            origin = [
                build.cast(e, INDEX, overflow="wrap" if e.fits(INDEX) else "saturate") for e in value.origin
            ]
            passed.extend(e for e in origin if e.lo < e.hi)
            bounds = tuple((e.lo, e.hi) for e in origin)
            layout[position] = Alias(carriers[value.buffer], sizes_of(value.buffer), bounds, value.axes)
    return layout, passed
