"""A user's C++ in an HLS project: a file of its own, and a function of ours that calls into it."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import PurePath
from typing import TYPE_CHECKING

from allo_like.ir.names import Namer
from allo_like.ir.stmt import Function
from allo_like.ir.symbols import Buffer, Parameter
from hls_backends.rendering import render
from hls_backends.vitis.code import ctype_of
from hls_backends.vitis.expressions import indented
from hls_backends.vitis.names import Scope

if TYPE_CHECKING:
    from allo_like.ir.external import CppFunction, CppParameter


def cpp_of(function: Function) -> CppFunction | None:
    return function.external.cpp if function.external else None


def used_by(functions: Iterable[Function]) -> list[CppFunction]:
    return list(dict.fromkeys(cpp for function in functions if (cpp := cpp_of(function))))


def source_files(functions: list[CppFunction]) -> dict[str, str]:
    """Each of the user's files once, with an adapter for each function that is called in it."""
    by_text: dict[str, list[CppFunction]] = {}
    for cpp in functions:
        by_text.setdefault(cpp.text, []).append(cpp)
    names = Namer()
    return {
        f"{names.fresh(f'user_{PurePath(group[0].file).stem}')}.cpp": render(
            "external/source.cpp.j2", functions=group
        )
        for group in by_text.values()
    }


def calling_body(function: Function, cpp: CppFunction, written: set[Buffer], scope: Scope) -> list[str]:
    """Every entry of the signature is in `scope`. An operand of another C type goes through a copy."""
    before: list[str] = []
    after: list[str] = []
    passed = []
    for ours, theirs in zip(function.signature, cpp.params, strict=False):
        name = scope[ours]
        if _needs_copy(ours, theirs, ours in written):
            shape = ours.shape if isinstance(ours, Buffer) else ()
            name = scope.fresh(f"{ours.name}_copy")
            sizes = (ours.size,) if isinstance(ours, Buffer) and theirs.shape is None else shape
            before.append(f"{theirs.ctype} {name}{''.join(f'[{size}]' for size in sizes)};")
            if ours not in function.results:
                before += _copy(scope, shape, name, scope[ours], theirs.shape is None, inward=True)
            if ours in written:
                after += _copy(scope, shape, name, scope[ours], theirs.shape is None, inward=False)
        elif theirs.shape is None and isinstance(ours, Buffer) and len(ours.shape) != 1:
            name = f"&{name}{'[0]' * len(ours.shape)}"
        passed.append(name)
    target = f"{scope[function.results[-1]]} = " if cpp.returns else ""
    return [*before, f"{target}allo_call_{cpp.name}({', '.join(passed)});", *after]


def _needs_copy(ours: Parameter, theirs: CppParameter, is_written: bool) -> bool:
    if theirs.shape == () and not theirs.writes:
        return False
    # Our own parameter is `const` unless the kernel writes it.
    return ctype_of(ours.dtype).text != theirs.ctype or (theirs.writes and not is_written)


def _copy(scope: Scope, shape: tuple[int, ...], copy: str, own: str, flat: bool, inward: bool) -> list[str]:
    with scope.block():
        counters = [scope.fresh("i") for _ in shape]
    subscripts = "".join(f"[{counter}]" for counter in counters)
    position = "0"
    for depth, (counter, size) in enumerate(zip(counters, shape, strict=True)):
        position = f"({position}) * {size} + {counter}" if depth else counter
    near, far = copy + (f"[{position}]" if flat else subscripts), own + subscripts
    lines = [f"{near} = {far};" if inward else f"{far} = {near};"]
    for counter, size in reversed(list(zip(counters, shape, strict=True))):
        lines = [f"for (int {counter} = 0; {counter} < {size}; {counter}++)", *indented(lines)]
    return lines
