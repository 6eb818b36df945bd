"""Runs a kernel's source as Python, converting on every store. It shares no code with the compiler.

Python itself does the control flow, the order of evaluation and the passing of arrays. The rewrite only
gives each annotated name a typed cell, and each literal the operators of `values.Number`. The kernels of a
region run one after another, so items may only flow from an earlier to a later one.
"""

import ast
import itertools
import math
from contextlib import suppress
from functools import partial, reduce
from types import SimpleNamespace

import numpy as np

from tests.fuzz.values import (
    FORMATS,
    Array,
    Exact,
    Format,
    Number,
    Queue,
    StarvedError,
    Streamed,
    UndefinedError,
    alike,
    shaped,
    signed,
    truth,
    unsigned,
    untyped,
)

MOST_STEPS = 20_000
_TYPES = {
    "Int": signed,
    "UInt": unsigned,
    "Fixed": partial(Exact, "fixed", True),
    "UFixed": partial(Exact, "fixed", False),
    "Stream": Streamed,
    "Struct": dict,
    "index": signed(64),
    **{format.name: format for format in FORMATS},
    **{f"int{bits}": signed(bits) for bits in range(1, 65)},
    **{f"uint{bits}": unsigned(bits) for bits in range(1, 65)},
}


def _call(name, *args):
    return ast.Call(ast.Name(name, ast.Load()), list(args), [])


def _assign(name, value):
    return ast.Assign([ast.Name(name, ast.Store())], value)


def _is_struct(declaration):
    return ast.unparse(declaration.annotation).startswith("Struct")


class _Rewrite(ast.NodeTransformer):
    cells = frozenset()

    def visit_FunctionDef(self, node):
        declared = [n.target.id for n in ast.walk(node) if isinstance(n, ast.AnnAssign) and not _is_struct(n)]
        outer, self.returns = self.cells, node.returns
        self.cells = {*outer, *declared, *(arg.arg for arg in node.args.args)}
        passed = [
            _assign(arg.arg, _call("_pass", arg.annotation, ast.Name(arg.arg, ast.Load())))
            for arg in node.args.args
        ]
        node.body = [*passed, *map(self.visit, node.body)]
        self.cells = outer
        return node

    def visit_AnnAssign(self, node):
        value = [self.visit(node.value)] if node.value else []
        if isinstance(node.annotation, ast.BinOp):
            cell = _call("_stateful", ast.Constant(node.lineno), node.annotation.left, *value)
        elif _is_struct(node):
            cell = _call("_struct", node.annotation, *value)
        else:
            cell = _call("_declare", node.annotation, *value)
        return _assign(node.target.id, cell)

    def visit_Name(self, node):
        if node.id not in self.cells:
            return node
        return ast.Subscript(ast.Name(node.id, ast.Load()), ast.Tuple([], ast.Load()), node.ctx)

    def visit_Constant(self, node):
        return _call("_literal", node) if isinstance(node.value, int | float) else node

    def visit_Call(self, node):
        return node if getattr(node.func, "id", None) in _TYPES else self.generic_visit(node)

    def visit_Return(self, node):
        return ast.Return(_call("_give", self.returns, self.visit(node.value))) if node.value else node

    def visit_UnaryOp(self, node):
        self.generic_visit(node)
        return _call("_truth", node) if isinstance(node.op, ast.Not) else node

    def visit_Compare(self, node):
        return _call("_truth", self.generic_visit(node))

    def visit_IfExp(self, node):
        return _call("_untyped", self.generic_visit(node))

    visit_BoolOp = visit_IfExp

    def visit_With(self, node):
        (meta_for,) = self.generic_visit(node).items
        return ast.For(meta_for.optional_vars, meta_for.context_expr, node.body, [])

    def visit_While(self, node):
        self.generic_visit(node)
        node.test = _call("_step", node.test)
        return node


def _cell(annotation, raws):
    return (
        Queue(annotation.type, raws) if isinstance(annotation, Streamed) else Array.of_raws(annotation, raws)
    )


def _declare(annotation, value=None):
    annotation = shaped(annotation)
    cell = Array.of_raws(annotation, [0] * math.prod(annotation.shape))
    if value is not None:
        cell[()] = value
    return cell


def _pass(annotation, value):
    by_reference = isinstance(value, Array | Queue) and value.type == shaped(annotation).type
    return value if by_reference else _declare(annotation, value)


def _give(annotation, value):
    if isinstance(annotation, tuple):
        return tuple(_give(*pair) for pair in zip(annotation, value, strict=True))
    return _declare(annotation, value)[()]


def _extreme(function):
    def of_two(a, b):
        kind, x, y = alike(a, b)
        return Number(function(x, y), kind)

    return lambda *numbers: reduce(of_two, numbers)


def _sqrt(number):
    if not isinstance(number.kind, Format):
        raise UndefinedError("the format of an integer's root")
    root = math.sqrt(number.value) if number.value >= 0 else math.nan
    return number.kind.convert(Number(root, number.kind))


class Oracle:
    """The last function of `source`. `Stateful` values last from call to call."""

    def __init__(self, source):
        self.state, self.steps, self.instance, self.fifos = {}, 0, None, []
        self.is_endless = "while True" in source
        tree = ast.fix_missing_locations(_Rewrite().visit(ast.parse(source)))
        names = self._names()
        exec(compile(tree, "<oracle>", "exec"), names)
        self.function = names[tree.body[-1].name]
        annotations = dict(self.function.__annotations__)
        results = annotations.pop("return", None) or ()
        self.params = {name: shaped(annotation) for name, annotation in annotations.items()}
        self.results = list(map(shaped, results if isinstance(results, tuple) else (results,)))
        #: The streams that it puts into, and for each parameter what all the calls so far gave and got.
        self.sinks = [name for name in self.params if f"{name}.put(" in source]
        self.given, self.got = ([[] for _ in self.params] for _ in range(2))

    def __call__(self, inputs):
        """From the raw values of each parameter to those of each parameter and result after the call."""
        if not self.is_endless:
            return self._run(inputs)
        # Python cannot resume a function, so it starts again with all the items so far.
        self.state, earlier = {}, self.got
        self.given = [old + new for old, new in zip(self.given, inputs, strict=True)]
        self.got = self._run(self.given)
        return [items[len(old) :] for old, items in zip(earlier, self.got, strict=True)]

    def _run(self, inputs):
        self.steps, given = 0, None
        cells = [_cell(*pair) for pair in zip(self.params.values(), inputs, strict=True)]
        named = zip(self.params, cells, strict=True)
        self.fifos = [cell for name, cell in named if isinstance(cell, Queue) and name not in self.sinks]
        with np.errstate(all="ignore"), self._until_idle():
            given = self.function(*(cell[()] for cell in cells))
        if any(fifo.raws() for fifo in self.fifos):
            raise UndefinedError("how far hardware reads ahead")
        given = () if given is None else given if isinstance(given, tuple) else (given,)
        cells += [_declare(*pair) for pair in zip(self.results, given, strict=True)]
        return [cell.raws() for cell in cells]

    def _until_idle(self):
        return suppress(*[StarvedError] * self.is_endless)

    def _declare(self, annotation, *value):
        if not isinstance(annotation, Streamed):
            return _declare(annotation, *value)
        self.fifos.append(Queue(annotation.type))
        return self.fifos[-1]

    def _kernel(self, mapping):
        def run(function):
            for self.instance in range(*mapping):
                with self._until_idle():
                    function()

        return run

    def _step(self, value):
        self.steps += 1
        if self.steps > MOST_STEPS:
            raise UndefinedError("the kernel runs too long")
        return value

    def _range(self, *bounds, **directives):
        return (self._step(Number(value, "int")) for value in range(*bounds))

    def _grid(self, *extents, **directives):
        points = itertools.product(*map(self._range, extents))
        return (self._step(point if len(point) > 1 else point[0]) for point in points)

    def _names(self):
        allo = SimpleNamespace(
            grid=self._grid,
            reduction=self._grid,
            meta_for=self._range,
            sqrt=_sqrt,
            cast=lambda number, type, **modes: type.convert(number, **modes),
        )
        df = SimpleNamespace(
            region=lambda: lambda function: function,
            kernel=self._kernel,
            get_pid=lambda: Number(self.instance, "int"),
        )
        return {
            **_TYPES,
            "allo": allo,
            "df": df,
            "range": self._range,
            "min": _extreme(min),
            "max": _extreme(max),
            "int": signed(32).convert,
            "float": _TYPES["float32"].convert,
            "_declare": self._declare,
            "_struct": lambda types, fields: {name: types[name].convert(fields[name]) for name in types},
            "_stateful": lambda line, *args: self.state.setdefault((line, self.instance), _declare(*args)),
            "_pass": _pass,
            "_give": _give,
            "_literal": lambda v: Number(v, "constant" if isinstance(v, float) else "int", is_literal=True),
            "_truth": truth,
            "_untyped": untyped,
            "_step": self._step,
        }
