"""Function instances: one IR function for each `def`, list of template arguments and id."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from types import FunctionType

from allo_like.analysis.effects import Effects
from allo_like.analysis.limits import MOST_INLINED
from allo_like.errors import KernelError, Span
from allo_like.frontend.annotations import Declared, annotation_value, declared
from allo_like.frontend.constants import run_python
from allo_like.frontend.context import Context
from allo_like.frontend.scopes import Definition, Scope, Surroundings
from allo_like.frontend.sizes import DesignSizes, Meanings, check_names
from allo_like.frontend.source import spelt_names
from allo_like.frontend.values import Axis, Extents, describe, identity, is_constant, plain, sized
from allo_like.ir.intervals import Interval
from allo_like.ir.names import Namer
from allo_like.ir.scalars import AlloType, Float, Index, Int, UInt
from allo_like.ir.sizes import Size
from allo_like.ir.stmt import Call, Design, Function, Stmt
from allo_like.ir.substitute import cloned
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import pruned, transform
from allo_like.template import Template
from allo_like.wording import counted

#: A template may call itself with other arguments, so only depth shows that it never stops.
MAX_CALL_DEPTH = 40
#: One that calls itself twice doubles the functions at each depth.
MAX_FUNCTIONS = 1 << 14


@dataclass(frozen=True)
class Callee:
    """A function as a call names it: `f`, or `f[arguments]`."""

    definition: Definition
    arguments: tuple[object, ...] | None = None


@dataclass(frozen=True)
class Parameter:
    name: str
    type: Declared
    span: Span
    default: ast.expr | None


@dataclass(eq=False)
class Instance:
    definition: Definition
    arguments: tuple[object, ...]
    #: The id of `f[..., "id"]`, which its callees inherit.
    suffix: str
    parameters: list[Parameter] = field(default_factory=list)
    results: list[Declared] = field(default_factory=list)
    #: The functions for all layouts share these.
    stateful: dict[Hashable, Buffer] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.definition.node.name + f"_{self.suffix}" * bool(self.suffix)


@dataclass(frozen=True)
class Alias:
    """An array parameter that is a part of another array, which the caller passes whole."""

    #: The first parameter that is a part of the same array, and that array's shape.
    carrier: int
    shape: Extents
    #: The range of each subscript of the first element. Those that vary are passed as scalars.
    origin: tuple[Interval, ...]
    axes: tuple[Axis, ...]


#: By parameter position. Empty, unless the IR cannot pass some argument as it is.
Layout = tuple[tuple[int, Alias], ...]
#: What tells one function of a design from another.
_Key = tuple[Instance | Function, Layout, Meanings]


class Program:
    """The functions of one design, compiled on demand."""

    def __init__(
        self, surroundings: Surroundings, compile: Callable[[Context, Layout, str], Function]
    ) -> None:
        self.surroundings = surroundings
        self.sizes = DesignSizes()
        self._compile = compile
        self._functions: dict[str, Function] = {}
        self.effects = Effects(Design(self._functions, ""))
        self._definitions: dict[tuple[FunctionType, int], Definition] = {}
        self._instances: dict[Hashable, Instance] = {}
        self._names: dict[_Key, str] = {}
        self._namer = Namer(spelling=str)
        self._open: list[Instance] = []
        #: These count failed attempts too: a kernel's instances are tried again in smaller groups.
        self._functions_begun = self._statements_begun = 0

    def count_statement(self, span: Span) -> None:
        """Copies multiply, so a short source can stand for more than could ever be compiled."""
        self._statements_begun += 1
        if self._statements_begun > MOST_INLINED:
            cause = f"templates, `meta_for`s and kernels make more than {MOST_INLINED} statements"
            raise KernelError(cause, span, remedy="use a `for` loop in place of copies")

    def callee(self, value: object) -> Callee | None:
        """The kernel that a Python object stands for, if it is a function."""
        if isinstance(value, Callee):
            return value
        function, template = unwrapped(value)
        if function is None:
            return None
        receiver = value.__self__ if inspect.ismethod(value) else None
        key = (function, id(receiver))
        if key not in self._definitions:
            self._definitions[key] = Definition.of(function, template.bounds if template else {}, receiver)
        return Callee(self._definitions[key], (template.arguments or None) if template else None)

    def instance(self, definition: Definition, given: Sequence[object], suffix: str, span: Span) -> Instance:
        arguments = tuple(plain(sized(argument)) for argument in given)
        count = len(definition.bounds)
        if len(arguments) == count + 1 and isinstance(last := arguments[-1], str):
            arguments, suffix = arguments[:-1], last
        name = definition.node.name
        if len(arguments) != count:
            listed = ", ".join(definition.bounds)
            remedy = f"write `{name}[{listed}](...)`, or pass `instantiate=[{listed}]`" if count else ""
            raise KernelError(
                f"`{name}` takes {counted(count, 'template argument')}, not {len(arguments)}",
                span,
                remedy=remedy,
            )
        if not is_constant(arguments):
            raise KernelError(f"the template arguments of `{name}` must be known at compile time", span)
        key = (definition, identity(arguments), suffix)
        if key not in self._instances:
            instance = Instance(definition, arguments, suffix)
            ctx = self.context(instance)
            _check_bounds(ctx, span)
            _read_signature(ctx)
            self._instances[key] = instance
        return self._instances[key]

    def context(self, instance: Instance) -> Context:
        definition = instance.definition
        ctx = Context(self, instance, Scope(definition.scope))
        for name, argument in zip(definition.bounds, instance.arguments, strict=True):
            ctx.bind(name, argument, ctx.span(definition.node))
        if definition.receiver is not None:
            for arg in _positional(definition.node)[:1]:
                ctx.bind(arg.arg, definition.receiver, ctx.span(arg))
        ctx.scope = Scope(ctx.scope, is_function=True)
        return ctx

    def function(self, instance: Instance, layout: Layout, span: Span, meanings: Meanings = ()) -> Function:
        if instance in self._open or len(self._open) >= MAX_CALL_DEPTH:
            cause = "calls itself" if instance in self._open else f"is called {MAX_CALL_DEPTH} calls deep"
            remedy = "hardware has no stack: write a loop, or end a template's recursion with `meta_if`"
            raise KernelError(f"`{instance.definition.node.name}` {cause}", span, remedy=remedy)
        key = (instance, layout, meanings)
        if key not in self._names:
            if self._functions_begun >= MAX_FUNCTIONS:
                cause = (
                    f"`{instance.definition.node.name}` makes the design more than {MAX_FUNCTIONS} functions"
                )
                raise KernelError(
                    cause, span, remedy="pass a number as an argument, not as a template argument"
                )
            name = self._begin(key, instance.name)
            self._open.append(instance)
            try:
                ctx = replace(self.context(instance), meanings=meanings)
                self._functions[name] = self.sizes.with_parameters(self._compile(ctx, layout, name))
            except KernelError:
                del self._names[key]
                raise
            finally:
                self._open.pop()
        return self._functions[self._names[key]]

    def imported(self, function: Function) -> Function:
        """This design's copy of a function that is IR already."""
        if (function, (), ()) not in self._names:
            name = self._begin((function, (), ()), function.name)
            self._functions[name] = cloned(function, name)
        return self._functions[self._names[function, (), ()]]

    def _begin(self, key: _Key, name: str) -> str:
        self._functions_begun += 1
        self._names[key] = self._namer.fresh(name)
        return self._names[key]

    def design(self, top: Function) -> Design:
        """A function that no call uses in the end gives up its name."""
        check_names(top)
        design = pruned(Design(self._functions, top.name))
        design = design.with_functions(*(cloned(f, f.name) for f in design.functions.values() if f.extents))
        if len(design.functions) == self._functions_begun:
            return design
        namer = Namer(spelling=str)
        names = {old: namer.fresh(key[0].name) for key, old in self._names.items() if old in design.functions}

        def renamed(stmt: Stmt) -> Stmt:
            return replace(stmt, callee=names[stmt.callee]) if isinstance(stmt, Call) else stmt

        functions = [
            replace(f, name=names[f.name], body=transform(f.body, renamed)) for f in design.functions.values()
        ]
        return Design({function.name: function for function in functions}, names[top.name])


def unwrapped(value: object) -> tuple[FunctionType | None, Template | None]:
    """The function under any decorators, and the `Template` among them."""
    if not callable(value) or isinstance(value, type):
        return None, None
    wrapper = value.__func__ if inspect.ismethod(value) else value
    outermost = inspect.unwrap(wrapper, stop=lambda layer: isinstance(layer, Template))
    function = inspect.unwrap(outermost)
    template = outermost if isinstance(outermost, Template) else None
    return (function, template) if isinstance(function, FunctionType) else (None, None)


def _check_bounds(ctx: Context, span: Span) -> None:
    definition = ctx.instance.definition
    for (name, bound), argument in zip(definition.bounds.items(), ctx.instance.arguments, strict=True):
        bound = run_python(ctx, bound) if isinstance(bound, ast.expr) else bound
        options = bound if isinstance(bound, tuple) else (bound,)
        if bound is not None and not any(_admits(option, argument) for option in options):
            wanted = " or ".join(getattr(option, "__name__", str(option)) for option in options)
            cause = f"the template parameter `{name}` must be like {wanted}, not {describe(argument)}"
            raise KernelError(cause, [span, ctx.span(definition.node)])


def _admits(bound: object, argument: object) -> bool:
    """Bounds match by kind, whatever their width."""
    kind = type(bound) if isinstance(bound, AlloType) else bound
    if isinstance(kind, type) and isinstance(argument, kind):
        return True
    if isinstance(argument, Size):
        return kind is int or _admits(bound, argument.min)
    if isinstance(argument, int):
        return kind is Int or kind is Index or (kind is UInt and argument >= 0)
    return isinstance(argument, float) and kind is Float


def _positional(node: ast.FunctionDef) -> list[ast.arg]:
    return [*node.args.posonlyargs, *node.args.args]


def _read_signature(ctx: Context) -> None:
    node = ctx.instance.definition.node
    args = node.args
    if extra := args.vararg or args.kwarg:
        raise KernelError("a kernel has a fixed list of parameters", ctx.span(extra), remedy="name each one")
    positional = _positional(node)
    defaults = [*[None] * (len(positional) - len(args.defaults)), *args.defaults, *args.kw_defaults]
    listed = list(zip([*positional, *args.kwonlyargs], defaults, strict=True))
    for arg, default in listed[ctx.instance.definition.receiver is not None :]:
        span = ctx.span(arg)
        if arg.annotation is None:
            remedy = f"annotate it, as in `{arg.arg}: int32` or `{arg.arg}: float32[M, N]`"
            raise KernelError(f"the parameter `{arg.arg}` has no type", span, remedy=remedy)
        value = _signature_value(ctx, arg.arg, arg.annotation)
        type = _for_signature(declared(value, ctx.span(arg.annotation), any_length=True), span)
        ctx.instance.parameters.append(Parameter(arg.arg, type, span, default))
    if node.returns and (value := _signature_value(ctx, "return", node.returns)) is not None:
        span = ctx.span(node.returns)
        for part in value if isinstance(value, tuple | list) else (value,):
            ctx.instance.results.append(_for_signature(declared(part, span), span))
            if ctx.instance.results[-1].depth:
                raise KernelError("a result cannot be a stream", span, remedy="take it as a parameter")


def _for_signature(type: Declared, span: Span) -> Declared:
    if type.stateful or type.constant:
        kind = "Stateful" if type.stateful else "ConstExpr"
        raise KernelError(f"a parameter or a result cannot be `{kind}`", span, remedy="only a local can")
    return type


def _signature_value(ctx: Context, key: str, node: ast.expr) -> object:
    """Read again from the source, unless that needs a local of a Python function that has returned."""
    definition = ctx.instance.definition
    names = spelt_names(node)
    gone = (names & definition.enclosing) - ctx.program.surroundings.lexical(definition.function).keys()
    if gone and names.isdisjoint(definition.bounds):
        evaluated = definition.function.__annotations__[key]
        if not isinstance(evaluated, str):
            return evaluated
    return annotation_value(ctx, node)
