"""Decisions that span functions: names, how each function is called, and where storage lives."""

from __future__ import annotations

from collections import Counter, defaultdict
from functools import cached_property

from allo_like.analysis.effects import Effects
from allo_like.ir.expr import Const
from allo_like.ir.ports import is_endless, is_free_running, takes_an_item_a_turn
from allo_like.ir.stmt import Call, Design, For, Function, While
from allo_like.ir.symbols import Buffer, Lifetime, Stream, Symbol
from allo_like.ir.visit import declared_in, reachable, walk
from hls_backends.vitis import pragmas
from hls_backends.vitis.code import Kind, ctype_of
from hls_backends.vitis.dataflow import Regions, is_plain
from hls_backends.vitis.names import Scope, reserved_at_file_scope, reserved_everywhere
from hls_backends.vitis.networks import is_dataflow_loop
from hls_backends.vitis.settings import Settings
from hls_backends.vitis.shell import Shell

#: Simulation keeps at most this many bytes of arrays on the stack, and none that is larger than a 16th of it.
_STACK_BYTES = 1 << 20
#: More than any `hls::stream` takes, its items aside.
_STREAM_BYTES = 1024
#: In a layout's scope: the function that copies and computes, where a gate has the top's name.
COPYING = ("copying",)


class Layout:
    def __init__(self, design: Design, settings: Settings, shell: Shell, *, plain: bool) -> None:
        """A `plain` layout is for the test bench's reference, which is software alone."""
        self.design, self.settings, self.shell, self.plain = design, settings, shell, plain
        self.effects = Effects(design)
        self.functions = reachable(design)
        #: Whether it has top-level streams or registers, and so may have to wait for its caller.
        self.has_ports = any(isinstance(port.param, Stream) or port.register for port in shell.ports)
        self.free_running = is_free_running(design)
        #: Whether pipelines are to finish their iterations while their inputs are empty.
        self.drains = self.free_running and not settings.is_vivado_hls
        self.scope = Scope(reserved_at_file_scope())
        self.name = self._name_functions()

        calls: dict[str, list[Call]] = defaultdict(list)
        self._processes: set[str] = set()
        for function in self.functions:
            for stmt in walk(function.body):
                if isinstance(stmt, Call):
                    calls[stmt.callee].append(stmt)
                    if function.concurrent or (function.dataflow and not plain):
                        self._processes.add(stmt.callee)
        #: Each function's template parameters.
        self.constants = {f.name: self._constants(f, calls[f.name]) for f in self.functions}
        regions = Regions(design, self.constants, shell.in_memory)
        #: For each dataflow function: why Vitis could not overlap its calls, or `None`.
        self.obstacles = {f.name: regions.obstacle(f) for f in self.functions if f.dataflow and not plain}
        self.at_file_scope = self._shared_storage()
        for buffer in self.at_file_scope:
            self.scope.declare(buffer, buffer.name)
        self._stack_bytes = 0
        #: The functions that the processes of regions run, several of them at a time.
        self.in_processes = {design.top_name} if self.has_ports else set()
        for function in reversed(self.functions):
            if function.concurrent or function.name in self.in_processes:
                self.in_processes.update(s.callee for s in walk(function.body) if isinstance(s, Call))

    def _name_functions(self) -> str:
        """Returns the name of the one that the tools take as the top."""
        design, shell, prefix = self.design, self.shell, self.settings.prefix
        top = prefix + design.top_name
        # To v++, `kernel` is a keyword, and the file of links has the name of the top function.
        renamed = self.settings.target == "vitis_hls" and top in ("kernel", "hls_config")
        name = self.scope.declare(None if shell.wraps else design.top_name, top + "_r" * renamed)
        if shell.wraps:
            self.scope.declare(design.top_name, f"{top}_compute")
        for function in self.functions[:-1]:
            self.scope.declare(function.name, prefix + function.name)
        if shell.copies and shell.has_gate:
            self.scope.declare(COPYING, f"{top}_run")
        for position, port in enumerate(shell.ports):
            for verb in port.movers:
                self.scope.declare((verb, position), f"{prefix}{verb}_{port.param.name}")
        return name

    @cached_property
    def restarts(self) -> bool:
        """Whether each turn of the top function's endless loop is a run of the block, with its own scalars.

        Not where that would break up a pipeline, or repeat a copy.
        """
        match self.design.top.body:
            case (While() as loop,) if self.shell.awaits_item and not self.shell.copies:
                return is_endless(loop) and not takes_an_item_a_turn(self.design, loop)
        return False

    @property
    def process_stack_bytes(self) -> int:
        """Enough for any process in simulation."""
        inside = (f for f in self.functions if f.name in self.in_processes)
        local = (b for f in inside for b in declared_in(f.body) if b.lifetime is Lifetime.LOCAL)
        # An element is padded to less than twice its size.
        return _STACK_BYTES + sum(
            b.size * (_STREAM_BYTES if isinstance(b, Stream) else 2 * -(-b.dtype.bits // 8)) for b in local
        )

    @cached_property
    def may_run_on(self) -> bool:
        """Whether some inputs could keep a loop going for ever, or nearly."""
        return any(
            isinstance(stmt, While)
            or (isinstance(stmt, For) and max(e.hi - e.lo for e in (stmt.start, stmt.stop)) >= 1 << 15)
            for function in self.functions
            for stmt in walk(function.body)
        )

    def port_scope(self) -> Scope:
        """A new one for a function that has the top's arguments."""
        scope = Scope(reserved_everywhere(), self.scope)
        for port in self.shell.arguments:
            scope.declare(port.param, port.param.name)
        return scope

    @cached_property
    def port_names(self) -> list[str]:
        scope = self.port_scope()
        return [scope[port.param] for port in self.shell.arguments]

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences about the requests that the C++ does not meet."""
        found = list(self.shell.notes)
        for name, obstacle in self.obstacles.items():
            if obstacle and self.design.functions[name].concurrent:
                found.append(f"the HLS tool may refuse the region {name}: {obstacle}")
            elif obstacle:
                found.append(f"the stages of {name} run in order: {obstacle}")
        return tuple(found)

    def interface_pragmas(self) -> list[str]:
        return pragmas.of_shell(self.shell, self.port_names, self.settings)

    def _constants(self, function: Function, calls: list[Call]) -> list[Symbol]:
        if self.plain or function.name not in self._processes:
            return []
        return [
            param
            for position, param in enumerate(function.params)
            if isinstance(param, Symbol)
            and ctype_of(param.dtype).kind is Kind.NATIVE
            and all(isinstance(call.args[position], Const) for call in calls)
        ]

    def _shared_storage(self) -> list[Buffer]:
        """A local `static` will not do where a buffer has several homes, or one in a template or a region."""
        homes: Counter[Buffer] = Counter()
        for function in self.functions:
            for buffer in declared_in(function.body):
                if buffer.lifetime is not Lifetime.LOCAL:
                    changes = buffer.lifetime is Lifetime.STATEFUL
                    outside = function.dataflow or (changes and (self.plain or self.constants[function.name]))
                    homes[buffer] += 2 if outside else 1
        return [buffer for buffer, count in homes.items() if count > 1]

    def returns_value(self, name: str) -> bool:
        """A process returns nothing, and neither does the top function."""
        function = self.design.functions[name]
        is_block = function is self.design.top or function.dataflow or name in self._processes
        return not is_block and [result.shape for result in function.results] == [()]

    def overlaps_iterations(self, loop: For) -> bool:
        """Whether the loop is a canonical dataflow loop, around one call of a canonical region."""
        match loop.body:
            case (Call() as call,) if is_dataflow_loop(loop):
                return self.obstacles.get(call.callee, "") is None and all(map(is_plain, call.args))
        return False

    def is_written(self, function: Function, param: Buffer) -> bool:
        if function is self.design.top and any(p.param is param and p.written for p in self.shell.ports):
            return True
        return param in function.results or param in self.effects.of_function(function.name)[1]

    def takes_stack(self, buffer: Buffer) -> bool:
        """Reserves room for a local array on the simulation's stack, if there is some."""
        size = buffer.size * -(-buffer.dtype.bits // 8)
        if isinstance(buffer, Stream) or not buffer.shape:
            return True
        if size > _STACK_BYTES // 16 or self._stack_bytes + size > _STACK_BYTES:
            return False
        self._stack_bytes += size
        return True
