"""Finding the text of a function, and positions in it."""

import ast
import linecache
from dataclasses import dataclass, field
from functools import lru_cache
from types import FunctionType

from allo_like.errors import KernelError, Span

#: The file name of a kernel that was given as text, and the global that holds the text.
TEXT_FILE = "<source>"
TEXT_GLOBAL = "__source__"

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def span_in(file: str, line: int, text: str, start: int, end: int | None) -> Span:
    """A stretch of the line `text`, from Python's own columns. With no `end` it takes the rest."""
    if end is None:
        end = len(text.rstrip().encode())
    if not text.isascii():
        # Python counts the bytes of UTF-8.
        start, end = (len(text.encode()[:column].decode(errors="ignore")) for column in (start, end))
    return Span(file, line, start, end, text)


@dataclass(frozen=True, eq=False)
class Source:
    file: str
    lines: list[str]
    #: Each `def`, by its name and first line, with the functions and classes around it.
    functions: dict[tuple[str, int], tuple[ast.FunctionDef, tuple[ast.stmt, ...]]] = field(
        default_factory=dict
    )

    def span(self, node: ast.expr | ast.stmt | ast.arg | ast.keyword) -> Span:
        """The node's first line. A compound statement gives its heading."""
        end = (node.end_col_offset or 0) if node.end_lineno == node.lineno else None
        return span_in(self.file, node.lineno, self.lines[node.lineno - 1], node.col_offset, end)

    def _index(self, node: ast.AST, around: tuple[ast.stmt, ...]) -> None:
        if isinstance(node, ast.FunctionDef):
            first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            self.functions[node.name, first] = node, around
        if isinstance(node, _SCOPES):
            around = (*around, node)
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                self._index(child, around)


@lru_cache(maxsize=64)
def parse(file: str, text: str) -> tuple[Source, ast.Module]:
    source = Source(file, text.split("\n"))
    try:
        tree = ast.parse(text, file)
    except (SyntaxError, ValueError, MemoryError) as error:
        raise syntax_error(error, source) from None
    source._index(tree, ())
    return source, tree


def syntax_error(error: Exception, source: Source) -> KernelError:
    if not isinstance(error, SyntaxError) or not 0 < (error.lineno or 0) <= len(source.lines):
        return KernelError(f"the source is not valid Python: {error}")
    line, column = error.lineno or 1, max((error.offset or 1) - 1, 0)
    span = Span(source.file, line, column, column + 1, source.lines[line - 1])
    return KernelError(f"the source is not valid Python: {error.msg}", span)


def locate(function: FunctionType) -> tuple[Source, ast.FunctionDef, tuple[ast.stmt, ...]]:
    """The function's file, its `def`, and the functions and classes around that."""
    code = function.__code__
    if code.co_filename == TEXT_FILE:
        text = function.__globals__.get(TEXT_GLOBAL, "")
    else:
        # Notebooks and doctests keep their cells in linecache, which also decodes files as Python does.
        linecache.checkcache(code.co_filename)
        text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    if not text:
        raise KernelError(
            f"the source of `{code.co_name}` is not available: it was defined in {code.co_filename}",
            remedy="define the kernel in a file or a notebook cell, or pass its source as a string",
        )
    source, _ = parse(code.co_filename, text)
    if (code.co_name, code.co_firstlineno) not in source.functions:
        raise KernelError(
            f"there is no `def {code.co_name}` at {code.co_filename}:{code.co_firstlineno}",
            remedy="a kernel is a `def`, not a lambda or a coroutine; if the file has changed, reload it",
        )
    return source, *source.functions[code.co_name, code.co_firstlineno]


def root_name(target: ast.expr) -> str | None:
    """`A`, for `A[i][lo:hi]`."""
    while isinstance(target, ast.Subscript):
        target = target.value
    return target.id if isinstance(target, ast.Name) else None


@lru_cache(maxsize=1024)
def spelt_names(node: ast.AST) -> frozenset[str]:
    """Every variable's name under the node."""
    named = (n for n in ast.walk(node) if isinstance(n, ast.Name | ast.arg))
    return frozenset(n.id if isinstance(n, ast.Name) else n.arg for n in named)


@lru_cache(maxsize=4096)
def assigned_names(stmt: ast.stmt) -> frozenset[str]:
    """The names that the statement binds, or stores into through a subscript."""
    targets = (n for n in ast.walk(stmt) if isinstance(n, ast.Name | ast.Subscript))
    return frozenset(name for n in targets if isinstance(n.ctx, ast.Store) and (name := root_name(n)))
