"""Which ends of its streams a function holds."""

from allo_like.ir.stmt import Call, Design, Get, Put, View
from allo_like.ir.symbols import Parameter
from allo_like.ir.visit import loops_in, walk


def has_regions(design: Design) -> bool:
    functions = design.functions.values()
    return any(f.concurrent or any(loop.concurrent for loop in loops_in(f.body)) for f in functions)


class StreamEnds:
    def __init__(self, design: Design) -> None:
        self._design = design
        self._found: dict[str, set[tuple[Parameter, bool]]] = {}

    def of(self, name: str) -> set[tuple[Parameter, bool]]:
        """Each stream that the function uses, through any calls, and whether by `put`."""
        if name not in self._found:
            ends = self._found[name] = set()
            for stmt in walk(self._design.functions[name].body):
                if isinstance(stmt, Put | Get):
                    ends.add((stmt.stream, isinstance(stmt, Put)))
                elif isinstance(stmt, Call):
                    ends.update((view.buffer, puts) for view, puts in self.given(stmt))
        return self._found[name]

    def given(self, call: Call) -> list[tuple[View, bool]]:
        """The same of a call's arguments."""
        ends = self.of(call.callee)
        return [
            (arg, puts)
            for param, arg in zip(self._design.functions[call.callee].signature, call.args, strict=True)
            for puts in (False, True)
            if isinstance(arg, View) and (param, puts) in ends
        ]
