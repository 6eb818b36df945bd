"""Reads C++ as synthesis sees it, and follows what each function does to its variables.

It knows nothing of the emitter: g++ preprocesses the text, and tree-sitter parses it.
"""

import itertools
import operator
import re
import subprocess
from dataclasses import dataclass, field, replace
from functools import cache

import tree_sitter
import tree_sitter_cpp

_PARSER = tree_sitter.Parser(tree_sitter.Language(tree_sitter_cpp.language()))
_OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: int(a / b) if b else None,
    "%": lambda a, b: a - b * int(a / b) if b else None,
    "<<": lambda a, b: a << b if 0 <= b < 64 else None,
    ">>": lambda a, b: a >> b if b >= 0 else None,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_PURE = {
    "std::min": min,
    "std::max": max,
    "allo::floor_div": lambda a, b: a // b if b else None,
    "allo::floor_mod": lambda a, b: a % b if b else None,
    "allo::in_bounds": lambda at, *_: at,
}
LOOPS = ("for_statement", "while_statement")


def text(node):
    return node.text.decode()


def part(node, name):
    return node.child_by_field_name(name)


def descendants(node):
    yield node
    for child in node.named_children:
        yield from descendants(child)


def statements(block):
    """Without their labels."""
    children = (child for child in block.named_children if child.type != "comment")
    return [child.named_children[-1] if child.type == "labeled_statement" else child for child in children]


@dataclass(frozen=True)
class Pragma:
    name: str
    words: tuple
    options: dict


def pragma(node):
    if node.type != "preproc_call" or not (found := re.match(r"#\s*pragma\s+HLS\s+(.*)", text(node))):
        return None
    name, *rest = found[1].split()
    options = dict(word.split("=", 1) for word in rest if "=" in word)
    return Pragma(name.lower(), tuple(word for word in rest if "=" not in word), options)


def pragmas(block, name):
    return [found for node in statements(block) if (found := pragma(node)) and found.name == name]


def pipelines(block):
    return any("off" not in found.words for found in pragmas(block, "pipeline"))


@dataclass(frozen=True)
class Variable:
    name: str
    #: None stands for the extent of a pointer.
    shape: tuple
    is_stream: bool
    is_static: bool
    is_reference: bool
    is_volatile: bool


def variable(node):
    """Of a declaration or a parameter."""
    shape, inner, is_reference = [], part(node, "declarator"), False
    while inner.type != "identifier":
        if inner.type in ("array_declarator", "pointer_declarator"):
            shape.insert(0, int(text(size)) if (size := part(inner, "size")) else None)
        is_reference |= inner.type == "reference_declarator"
        inner = part(inner, "declarator") or inner.named_children[0]
    is_stream = text(part(node, "type")).startswith("hls::stream<")
    words = text(node).partition("=")[0].split()
    return Variable(
        text(inner), tuple(shape), is_stream, "static" in words, is_reference, "volatile" in words
    )


@dataclass(eq=False)
class Function:
    name: str
    result: str
    constants: list
    params: list
    body: tree_sitter.Node


@dataclass(frozen=True)
class Access:
    name: str
    #: A subscript is None unless it is a constant once templates and unrolling are done.
    index: tuple
    writes: bool
    #: It is in a pipelined loop, under no condition, and moves on by one element each iteration.
    bursts: bool = False


@dataclass
class Trace:
    accesses: set = field(default_factory=set)
    #: The loops that have to be unrolled, and have no constant bounds.
    stuck: set = field(default_factory=set)
    #: The functions that are called inside a pipeline.
    pipelined: set = field(default_factory=set)


@dataclass(frozen=True)
class Place:
    constants: dict
    in_pipeline: bool = False
    #: The counter of the innermost loop, if that is pipelined and no condition lies in between.
    counter: str | None = None


def constant(node, known):
    """The expression's value, or None. `known` maps names to values."""
    children = node.named_children
    match node.type:
        case "number_literal":
            digits = re.fullmatch(r"(-?(0x[0-9a-f]+|\d+))[ul]*", text(node).lower())
            return int(digits[1], 0) if digits else None
        case "true" | "false":
            return node.type == "true"
        case "identifier":
            return known(text(node))
        case "parenthesized_expression" | "condition_clause":
            return constant(children[0], known)
        case "unary_expression" if (inner := constant(children[0], known)) is not None:
            return {"-": -inner, "!": not inner, "~": ~int(inner), "+": inner}[text(node)[0]]
        case "conditional_expression" if (test := constant(children[0], known)) is not None:
            return constant(children[1 if test else 2], known)
        case "binary_expression":
            symbol, values = text(part(node, "operator")), [constant(child, known) for child in children]
            if symbol in ("&&", "||"):
                decisive = symbol == "||"
                if any(value is not None and bool(value) == decisive for value in values):
                    return decisive
                return None if None in values else not decisive
            return None if None in values else _OPERATORS[symbol](*values)
        case "call_expression":
            name = re.sub(r"<.*", "", text(children[0]))
            values = [constant(argument, known) for argument in children[1].named_children]
            apply = (lambda x: x) if re.fullmatch(r"u?int(32_t|64_t)?", name) else _PURE.get(name)
            return apply(*values) if apply and None not in values else None
    return None


def reference(node):
    """The name and the subscripts of `a[i][j]`, or None for any other expression."""
    subscripts = []
    while node.type == "subscript_expression":
        subscripts.insert(0, part(node, "indices").named_children[0])
        node = part(node, "argument")
    return (text(node), subscripts) if node.type == "identifier" else None


def header(loop):
    """The counter, the start and the stop of `for (T i = start; i < stop; i++)`, or None."""
    declared, test, step = (part(loop, name) for name in ("initializer", "condition", "update"))
    if loop.type != "for_statement" or not (declared and test and step) or declared.type != "declaration":
        return None
    name = variable(declared).name
    if text(step) not in (f"{name}++", f"++{name}") or not text(test).startswith(f"{name} < "):
        return None
    return name, part(part(declared, "declarator"), "value"), part(test, "right")


class Source:
    def __init__(self, code):
        command = ["g++", "-E", "-P", "-D__SYNTHESIS__", "-x", "c++", "-"]
        alone = re.sub(r"(?m)^#include.*", "", code)
        seen = subprocess.run(command, input=alone, text=True, capture_output=True, check=True).stdout
        self.root = _PARSER.parse(seen.encode()).root_node
        self.functions, self.globals = {}, {}
        for node in self.root.named_children:
            inner = (
                node.named_children[-1]
                if node.type in ("template_declaration", "linkage_specification")
                else node
            )
            if inner.type == "function_definition":
                assert not node.has_error, text(node)
                self._add(inner, part(node, "parameters") if node.type == "template_declaration" else None)
            elif node.type == "declaration" and part(node, "declarator").type != "function_declarator":
                self.globals[variable(node).name] = variable(node)
        self.top = list(self.functions.values())[-1]
        self.trace = cache(self._trace)

    def _add(self, node, template):
        declarator = part(node, "declarator")
        name = text(part(declarator, "declarator"))
        constants = [variable(p).name for p in template.named_children] if template else []
        params = [variable(p) for p in part(declarator, "parameters").named_children]
        self.functions[name] = Function(name, text(part(node, "type")), constants, params, part(node, "body"))

    def call(self, node):
        """The function, its template arguments and its arguments, if this calls one of the file's."""
        if node.type != "call_expression":
            return None
        callee, given = part(node, "function"), []
        if callee.type == "template_function":
            callee, given = part(callee, "name"), part(callee, "arguments").named_children
        function = self.functions.get(text(callee))
        return function and (function, given, part(node, "arguments").named_children)

    def _trace(self, function, values=(), in_pipeline=False):
        """`values` has those of the template parameters and then the parameters, or None where unknown."""
        names = [*function.constants, *(param.name for param in function.params)]
        place = Place(dict(zip(names, values, strict=False)), in_pipeline or pipelines(function.body))
        return self.follow(function.body, place)

    def follow(self, node, place):
        trace = Trace()
        self._visit(node, place, trace)
        return trace

    def _visit(self, node, place, trace):
        children = node.named_children
        if node.type in LOOPS:
            self._loop(node, place, trace)
        elif node.type in ("if_statement", "conditional_expression"):
            test = constant(children[0], place.constants.get)
            self._visit(children[0], place, trace)
            for arm, taken in zip(children[1:], (True, False), strict=False):
                if test is None or bool(test) == taken:
                    self._visit(arm, place if test is not None else replace(place, counter=None), trace)
        elif node.type == "compound_statement":
            inside = replace(place, constants=dict(place.constants))
            for child in statements(node):
                self._visit(child, inside, trace)
        elif node.type == "declaration":
            if value := part(part(node, "declarator"), "value"):
                self._visit(value, place, trace)
                if text(node).startswith("const "):
                    place.constants[variable(node).name] = constant(value, place.constants.get)
        elif node.type == "assignment_expression" and reference(children[0]):
            for writes in (True,) if text(part(node, "operator")) == "=" else (False, True):
                self._touch(children[0], writes, place, trace)
            self._visit(children[1], place, trace)
        elif found := self.call(node):
            self._call(*found, place, trace)
        elif node.type == "field_expression" and reference(children[0]):
            self._touch(children[0], text(children[1]) in ("write", "write_nb", "full"), place, trace)
        elif reference(node):
            self._touch(node, False, place, trace)
        elif node.type != "preproc_call":
            for child in children:
                self._visit(child, place, trace)

    def _touch(self, node, writes, place, trace, rest=(), bursts=None):
        name, subscripts = reference(node)
        for subscript in subscripts:
            self._visit(subscript, place, trace)
        if bursts is None:
            bursts = place.counter is not None and _steps(subscripts, place) == [
                *[0] * (len(subscripts) - 1),
                1,
            ]
        index = tuple(constant(subscript, place.constants.get) for subscript in subscripts)
        trace.accesses.add(Access(name, index + rest, writes, bursts))

    def _call(self, function, given, arguments, place, trace):
        values = tuple(constant(node, place.constants.get) for node in (*given, *arguments))
        inner = self.trace(function, values, place.in_pipeline)
        trace.stuck |= inner.stuck
        trace.pipelined |= inner.pipelined | ({function.name} if place.in_pipeline else set())
        own = {param.name for param in function.params}
        trace.accesses |= {a for a in inner.accesses if a.name in self.globals and a.name not in own}
        for param, argument in zip(function.params, arguments, strict=True):
            if not (param.shape or param.is_reference):
                self._visit(argument, place, trace)
                continue
            for access in (access for access in inner.accesses if access.name == param.name):
                self._touch(argument, access.writes, place, trace, access.index, access.bursts)

    def _loop(self, loop, place, trace):
        body, counted = part(loop, "body"), header(loop)
        for name in ("initializer", "condition"):
            if node := part(loop, name):
                self._visit(node, place, trace)
        inside = replace(place, in_pipeline=place.in_pipeline or pipelines(body))
        if place.in_pipeline or any("factor" not in found.options for found in pragmas(body, "unroll")):
            bounds = [constant(bound, place.constants.get) for bound in counted[1:]] if counted else [None]
            if None not in bounds:
                for value in range(*bounds):
                    self._visit(body, replace(inside, constants=place.constants | {counted[0]: value}), trace)
                return
            trace.stuck.add(text(loop).partition("{")[0].strip())
        self._visit(body, replace(inside, counter=counted[0] if counted and pipelines(body) else None), trace)


def _steps(subscripts, place):
    """What an iteration adds to each subscript, with some value for each other variable."""

    def at(node, count):
        return constant(node, lambda name: count if name == place.counter else place.constants.get(name) or 3)

    series = ([at(node, count) for count in range(40)] for node in subscripts)
    steps = ({None} if None in s else {b - a for a, b in itertools.pairwise(s)} for s in series)
    return [step.pop() if len(step) == 1 else None for step in steps]
