"""Arrays with rows of a run-time length: on the chip they have their greatest shape, in memory no gaps."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from allo_like.ir.names import unused_name
from allo_like.ir.stmt import Call, Design, Function, Stmt, View
from allo_like.ir.substitute import cloned
from allo_like.ir.symbols import Buffer
from allo_like.ir.visit import transform


def with_flat_arrays(design: Design, dense: Collection[int]) -> tuple[Design, frozenset[Buffer]]:
    """The parameters that C++ has to index by arithmetic, given the top's arguments that are `dense`.

    A function that takes both kinds of array for one parameter is copied.
    """
    top = design.top
    flat = frozenset(
        position
        for position, param in enumerate(top.signature)
        if position in dense and isinstance(param, Buffer) and any(dim for dim, _ in param.dynamic)
    )
    if not flat:
        return design, frozenset()
    copier = _Copier(design)
    copier.variant(top, flat)
    return replace(design, functions=copier.functions), frozenset(copier.flat)


class _Copier:
    def __init__(self, design: Design) -> None:
        self._design = design
        self._names: dict[tuple[str, frozenset[int]], str] = {}
        self.functions: dict[str, Function] = {}
        self.flat: set[Buffer] = set()

    def variant(self, function: Function, positions: frozenset[int]) -> str:
        key = (function.name, positions)
        if key not in self._names:
            if function.name in self._names.values():
                function = cloned(
                    function, unused_name(function.name, [*self._design.functions, *self._names.values()])
                )
            self._names[key] = function.name
            self.flat.update(
                p for n, p in enumerate(function.signature) if n in positions and isinstance(p, Buffer)
            )
            self.functions[function.name] = replace(function, body=transform(function.body, self._call))
        return self._names[key]

    def _call(self, stmt: Stmt) -> Stmt:
        if not isinstance(stmt, Call):
            return stmt
        # One row is a pointer either way.
        positions = frozenset(
            position
            for position, arg in enumerate(stmt.args)
            if isinstance(arg, View) and arg.buffer in self.flat and len(arg.kept) > 1
        )
        return replace(stmt, callee=self.variant(self._design.functions[stmt.callee], positions))
