"""Reads a C++ function's declaration. This is no C++ parser: the compiler checks what it finds."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path

from allo_like.errors import ConfigError, Span
from allo_like.ir.external import CppFunction, CppParameter
from allo_like.ir.scalars import BOOL, AlloType, Fixed, Float, UFixed, integer

File = str | PathLike[str]

_NOT_CODE = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", re.DOTALL)
_INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)[">]')
_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b.*", re.MULTILINE)
_ALIASES = (
    r"^[ \t]*#[ \t]*define[ \t]+(?P<name>\w+)[ \t]+(?P<text>.+)",
    r"\btypedef\s+(?P<text>[^;{]+?)\s*\b(?P<name>\w+)\s*;",
    r"\busing\s+(?P<name>\w+)\s*=(?P<text>[^;]+);",
)
_CONSTANT = r"\bconst(?:expr)?\s+[\w: ]+?\s(?P<name>\w+)\s*=(?P<text>[^;]+);"
_DECLARATOR = re.compile(
    r"(?P<type>[^*&\[]+?)\s*(?P<kind>[*&]?)\s*\b(?P<name>\w+)\s*(?P<dims>(?:\[[^\]]*\]\s*)*)"
)
_IGNORED = re.compile(r"\b(?:const|volatile|static|inline|extern|__restrict(?:__)?)\b|\bstd::")
_C_INTEGERS = {"char": 8, "short": 16, "": 32, "long": 64, "long long": 64}
_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
}
_TYPES = "bool, the C integers, float, double, ap_int<W>, ap_uint<W>, ap_fixed<W, I> and ap_ufixed<W, I>"


def read_source(file: File) -> tuple[Path, str]:
    if not isinstance(file, str | PathLike):
        raise ConfigError(f"an implementation is the path of a source file, not {file!r}")
    try:
        return Path(file), Path(file).read_text(errors="replace")
    except OSError as error:
        raise ConfigError(
            f"cannot read {str(file)[:200]}: {error.strerror}", remedy="give the path of a source file"
        ) from None


def read_function(name: str, file: File, include_paths: Sequence[File] | None, link_hls: bool) -> CppFunction:
    path, text = read_source(file)
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
        raise ConfigError(f"`top` is the name of a C++ function, not {name!r}")
    listed = [include_paths] if isinstance(include_paths, str | PathLike) else include_paths or ()
    whole = _Paster([Path(folder) for folder in listed]).pasted(path, text)
    pattern = rf"(?P<returns>[\w:<>, \t\n*&]*?)\b{name}\s*\((?P<params>[^;{{}}]*)\)\s*\{{"
    code = _code_of(whole)
    # Directives end without a semicolon, so they would read as the start of the next declaration.
    found = re.search(r"(?:^|(?<=[;{}]))" + pattern, re.sub(r"(?m)^[ \t]*#.*", ";", code))
    if found is None:
        raise ConfigError(f"{path} does not define a function {name}", remedy="`top` names the function")
    reader = _Reader(code, name, _span(path, text, name))
    listed_params = _split(reader.expanded(found["params"]))
    params = tuple(reader.parameter(part) for part in listed_params if part.strip() not in ("", "void"))
    returned = _IGNORED.sub("", reader.expanded(found["returns"])).strip()
    returns = None if returned == "void" else CppParameter("result", *reader.scalar(returned), (), True)
    return CppFunction(name, path.name, whole, params, returns, bool(link_hls))


def _code_of(text: str) -> str:
    """With blanks for comments and strings, so that all else keeps its place."""
    return _NOT_CODE.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), text)


def _span(path: Path, text: str, name: str) -> tuple[Span, ...]:
    for number, (code, line) in enumerate(zip(_code_of(text).split("\n"), text.split("\n"), strict=True), 1):
        if found := re.search(rf"\b{name}(?=\s*\()", code):
            return (Span(str(path), number, found.start(), found.end(), line),)
    return ()


def _split(params: str) -> list[str]:
    """At the commas outside a template's arguments."""
    return re.split(r",(?![^<>\[\]]*>)", params)


class _Paster:
    """Puts the user's headers into the text, so that a project and a cache key need nothing else."""

    def __init__(self, folders: list[Path]) -> None:
        self._folders = folders
        self._closed: set[Path] = set()

    def pasted(self, path: Path, text: str) -> str:
        file = re.sub(r"[^\w.+-]", "_", path.name)
        self._closed.add(path.resolve())
        lines = [f'#line 1 "{file}"']
        code = _code_of(text).split("\n")
        for number, line in enumerate(_ONCE.sub("", text).split("\n"), 1):
            header = self._header(path, line) if code[number - 1].strip() else None
            if header is None:
                lines.append(line)
            else:
                lines += [] if header.resolve() in self._closed else [self.pasted(*read_source(header))]
                lines.append(f'#line {number + 1} "{file}"')
        if not _ONCE.search(text):
            self._closed.remove(path.resolve())
        return "\n".join(lines)

    def _header(self, path: Path, line: str) -> Path | None:
        found = _INCLUDE.match(line)
        if found is None or (re.match(r"(ap|hls)_", found[2]) and not (path.parent / found[2]).is_file()):
            return None
        folders = [path.parent] * (found[1] == '"') + self._folders
        return next((folder / found[2] for folder in folders if (folder / found[2]).is_file()), None)


class _Reader:
    def __init__(self, code: str, function: str, spans: tuple[Span, ...]) -> None:
        self._function, self._spans = function, spans
        self._aliases = {
            found["name"]: found["text"]
            for each in _ALIASES
            for found in re.finditer(each, code, re.MULTILINE)
        }
        self._constants = {found["name"]: found["text"] for found in re.finditer(_CONSTANT, code)}

    def _refusal(self, problem: str, remedy: str) -> ConfigError:
        return ConfigError(f"cannot call {self._function}: {problem}", self._spans, remedy=remedy)

    def expanded(self, text: str, open_names: frozenset[str] = frozenset()) -> str:
        """With macros and typedefs replaced."""

        def meaning(word: re.Match[str]) -> str:
            if word[0] in self._aliases and word[0] not in open_names:
                return self.expanded(self._aliases[word[0]], open_names | {word[0]})
            return word[0]

        return re.sub(r"\w+", meaning, text)

    def parameter(self, text: str) -> CppParameter:
        text = " ".join(text.split())
        found = _DECLARATOR.fullmatch(_IGNORED.sub("", text).strip())
        if found is None or (found["kind"] and found["dims"]):
            raise self._refusal(
                f"the parameter `{text}` is not understood", "use named scalars, sized arrays and pointers"
            )
        ctype, dtype = self.scalar(found["type"])
        sizes = re.findall(r"\[([^\]]*)\]", found["dims"])
        is_pointer = found["kind"] == "*" or [size.strip() for size in sizes] == [""]
        shape = None if is_pointer else tuple(map(self._number, sizes))
        if shape and min(shape) < 1:
            raise self._refusal(f"the parameter `{text}` has no elements", "give it a positive size")
        is_const = re.search(r"\bconst\b", re.split(r"[*&\[]", text)[0]) is not None
        return CppParameter(found["name"], ctype, dtype, shape, bool(found["kind"] or sizes) and not is_const)

    def scalar(self, text: str) -> tuple[str, AlloType]:
        """The type's plainest spelling, and its meaning."""
        text = " ".join(text.split())
        if text in (plain := {"bool": BOOL, "float": Float(32, 23), "double": Float(64, 52)}):
            return text, plain[text]
        if found := re.fullmatch(r"(u?)int(8|16|32|64)_t", text):
            return "int" if text == "int32_t" else text, integer(int(found[2]), not found[1])
        if found := re.fullmatch(r"ap_(u?)int ?<([^,]+)>", text):
            bits = self._number(found[2])
            return f"ap_{found[1]}int<{bits}>", integer(bits, not found[1])
        if found := re.fullmatch(r"ap_(u?)fixed ?<([^,]+),([^,]+)>", text):
            bits, whole = self._number(found[2]), self._number(found[3])
            return f"ap_{found[1]}fixed<{bits}, {whole}>", (UFixed if found[1] else Fixed)(bits, bits - whole)
        size = " ".join(word for word in text.split() if word not in ("signed", "unsigned", "int"))
        if text and size in _C_INTEGERS:
            return text, integer(_C_INTEGERS[size], "unsigned" not in text.split())
        raise self._refusal(f"the type `{text}` has no equal in a kernel", f"use {_TYPES}")

    def _number(self, text: str) -> int:
        try:
            return self._evaluated(text)
        except (SyntaxError, KeyError, ArithmeticError, ValueError, RecursionError):
            raise self._refusal(
                f"the size `{text.strip()}` is not understood",
                "write sizes with numbers, macros, integer constants and + - * / << >>",
            ) from None

    def _evaluated(self, text: str) -> int:
        def value(node: ast.expr) -> int:
            match node:
                case ast.Constant(value=int(number)):
                    return number
                case ast.Name():
                    return self._evaluated(self._constants[node.id])
                case ast.UnaryOp(op=ast.USub()):
                    return -value(node.operand)
                case ast.BinOp():
                    return _ARITHMETIC[type(node.op)](value(node.left), value(node.right))
            raise ValueError(text)

        unsuffixed = re.sub(r"\b(\d+)[uUlL]+\b", r"\1", self.expanded(text))
        return value(ast.parse(unsuffixed.strip(), mode="eval").body)
