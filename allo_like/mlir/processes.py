"""The functions of a design that has regions. Its processes take turns, each on a stack of its own.

A stream is the address of its first FIFO's record. The host provides the functions of `RUNTIME`.
"""

import math
from dataclasses import dataclass, field, replace

from allo_like.ir.ends import StreamEnds
from allo_like.ir.expr import Expr
from allo_like.ir.ports import idle_turns, is_free_running, polls, ports_of
from allo_like.ir.scalars import UInt
from allo_like.ir.stmt import Block, Call, Declare, Design, Function, Get, Put, Stmt, View, While
from allo_like.ir.symbols import Buffer, Parameter, Stream
from allo_like.mlir.functions import FunctionWriter, parameter_type
from allo_like.mlir.instances import tabulated
from allo_like.mlir.types import WORD, item_bytes, scalar_type
from allo_like.mlir.writer import Shared

#: The 64-bit words of a FIFO's record. `head`, `tail` and `size` count the bytes of the ring at `items`.
FIFO_FIELDS = ("fill", "room", "head", "tail", "size", "items", "stream", "position", "owner")
FIFO_BYTES = len(FIFO_FIELDS) * WORD // 8

RUNTIME = (
    "func.func private @allo.open(i64, i64, i64, i64, i64, i64)",
    "func.func private @allo.put(i64, i64, i64) -> !llvm.ptr",
    "func.func private @allo.get(i64, i64, i64) -> !llvm.ptr",
    "func.func private @allo.set(i64) -> !llvm.ptr",
    "func.func private @allo.count(i64, i64) -> i64",
    "func.func private @allo.poll(i64, i64)",
    "func.func private @allo.spawn(() -> (), i64)",
    "func.func private @allo.holds(i64, i64)",
    "func.func private @allo.join()",
)


@dataclass
class Network:
    """What the program's numbers stand for."""

    top: str
    ends: StreamEnds
    free_running: bool
    #: Those of the top function come first.
    streams: list[Stream]
    instances: list[Call] = field(default_factory=list)
    polling: list[While] = field(default_factory=list)
    sites: list[Put | Get] = field(default_factory=list)
    #: By name, the functions that are processes, and the streams that each announces when it starts.
    processes: dict[str, list[Stream]] = field(default_factory=dict)

    @staticmethod
    def of(design: Design) -> "Network":
        return Network(design.top_name, StreamEnds(design), is_free_running(design), list(ports_of(design)))


@dataclass(frozen=True, eq=False, slots=True)
class _Turn(Stmt):
    """Ends a turn of the polling loop of this number, counted from 1."""

    number: int


class ProcessWriter(FunctionWriter):
    def __init__(self, shared: Shared, network: Network) -> None:
        super().__init__(shared)
        self._network = network
        self._streams: dict[Buffer, str] = {}
        self._is_region = False

    def starter(self, function: Function) -> list[str]:
        """Where a process begins. It runs at once, so its arguments can wait for it in globals."""
        symbol, slots, args = self.shared.symbol(function), self._slots(function), []
        for param, (slot, of_type) in zip(function.signature, slots, strict=True):
            args.append(self.out.value(f"memref.load {self._cell(slot, of_type)}", param.name))
            if isinstance(param, Stream):
                self._runtime("holds", self._network.processes[function.name].index(param), args[-1])
        self.out.line(f"func.call {symbol}({', '.join(args)}) : ({', '.join(t for _, t in slots)}) -> ()")
        return [
            *(f'memref.global "private" {slot} : memref<{t}> = uninitialized' for slot, t in slots),
            f"func.func private {symbol}.start() {{",
            *(f"  {line}" for line in (*self.out.lines, "return")),
            "}",
        ]

    def _slots(self, function: Function) -> list[tuple[str, str]]:
        return [
            (f"{self.shared.symbol(function)}.argument{position}", str(parameter_type(param, self.shared)))
            for position, param in enumerate(function.signature)
        ]

    def _cell(self, slot: str, of_type: str) -> str:
        return self.out.value(f"memref.get_global {slot} : memref<{of_type}>") + f"[] : memref<{of_type}>"

    def _runtime(self, name: str, *args: int | str) -> None:
        self.out.line(f"{self._invocation(name, *args)} -> ()")

    def _invocation(self, name: str, *args: int | str) -> str:
        words = [self.out.integer(arg, WORD) if isinstance(arg, int) else arg for arg in args]
        return f"func.call @allo.{name}({', '.join(words)}) : ({', '.join(['i64'] * len(args))})"

    def _parameter(self, param: Parameter) -> str:
        if not isinstance(param, Stream):
            return super()._parameter(param)
        self._streams[param] = self.out.fresh(param.name)
        return f"{self._streams[param]}: {parameter_type(param, self.shared)}"

    def _body(self, function: Function) -> None:
        if not function.concurrent:
            super()._body(function)
            return
        self._is_region = True
        calls = [stmt for stmt in function.body if isinstance(stmt, Call)]
        numbers = {call: number for number, call in enumerate(calls, len(self._network.instances))}
        self._network.instances += calls
        declarations: Block = tuple(stmt for stmt in function.body if isinstance(stmt, Declare))
        self._block(declarations + tabulated(numbers))
        self._runtime("join")

    def _statement(self, stmt: Stmt) -> None:
        match stmt:
            case Declare(buffer=Stream() as stream):
                self._open(stream)
            case Put() | Get() if stmt.moved:
                self._try(stmt, stmt.moved)
            case Put():
                value, of_type = self.values.stored(stmt.value), scalar_type(stmt.stream.dtype)
                self.out.line(f"llvm.store {value}, {self._slot('put', stmt)} : {of_type}, !llvm.ptr")
            case Get():
                of_type = scalar_type(stmt.stream.dtype)
                self._store(
                    self.out.value(f"llvm.load {self._slot('get', stmt)} : !llvm.ptr -> {of_type}"),
                    stmt.target,
                )
            case While() if polls(self.shared.design, stmt):
                self._network.polling.append(stmt)
                turn = _Turn(len(self._network.polling), span=stmt.span)
                super()._statement(replace(stmt, body=(*stmt.body, turn)))
            case _Turn():
                self._runtime("poll", stmt.number, idle_turns(self.shared.design))
            case Call() if self._is_region:
                self._spawn(stmt)
            case _:
                super()._statement(stmt)

    def _store(self, value: str, scalar: Buffer) -> None:
        dialect, element = self.values.element(scalar, ())
        self.out.line(f"{dialect}.store {value}, {element}")

    def _try(self, stmt: Put | Get, moved: Buffer) -> None:
        word = FIFO_FIELDS.index("room" if isinstance(stmt, Put) else "fill")
        count = self.out.value(
            f"{self._invocation('count', self._fifo(stmt.stream, stmt.index), word)} -> i64"
        )
        can = self.out.value(f"arith.cmpi ne, {count}, {self.out.integer(0, WORD)} : i64")
        with self.out.region(f"scf.if {can}"):
            self._block((replace(stmt, moved=None),))
        self._store(self.out.value(f"arith.extui {can} : i1 to {scalar_type(moved.dtype)}"), moved)

    def _open(self, stream: Stream) -> None:
        """Outside a region, the writer finishes before the reader starts."""
        depth = stream.depth if self._is_region else stream.capacity
        words = (stream.size, len(FIFO_FIELDS))
        records = self._storage(Buffer(stream.name, UInt(WORD), words, stream.span))
        items = self._storage(Buffer(f"{stream.name}_items", stream.dtype, (stream.size, depth), stream.span))
        size, number = depth * item_bytes(stream.dtype), len(self._network.streams)
        self._runtime("open", records, stream.size, depth, items, size, number)
        self._network.streams.append(stream)
        self._streams[stream] = records

    def _storage(self, buffer: Buffer) -> str:
        self._declare(buffer)
        name, memref = self.values.arrays[buffer]
        address = self.out.value(f"memref.extract_aligned_pointer_as_index {name} : {memref} -> index")
        return self.out.value(f"arith.index_cast {address} : index to i64", f"{buffer.name}_address")

    def _fifo(self, stream: Buffer, index: tuple[Expr | None, ...]) -> str:
        address = self._streams[stream]
        for dim, subscript in enumerate(index):
            if subscript is not None:
                stride = self.out.integer(FIFO_BYTES * math.prod(stream.shape[dim + 1 :]), WORD)
                offset = self.out.value(f"arith.muli {self.values.integer(subscript, WORD)}, {stride} : i64")
                address = self.out.value(f"arith.addi {address}, {offset} : i64")
        return address

    def _slot(self, verb: str, stmt: Put | Get) -> str:
        """Waits for the FIFO, and gives the place of the item."""
        fifo = self._fifo(stmt.stream, stmt.index)
        if stmt.stream.register == "status":
            return self.out.value(f"{self._invocation('set', fifo)} -> !llvm.ptr")
        site, size = len(self._network.sites), item_bytes(stmt.stream.dtype)
        self._network.sites.append(stmt)
        return self.out.value(f"{self._invocation(verb, fifo, size, site)} -> !llvm.ptr")

    def _view(self, view: View, wanted: str) -> str:
        if isinstance(view.buffer, Stream):
            return self._fifo(view.buffer, view.index)
        return super()._view(view, wanted)

    def _spawn(self, call: Call) -> None:
        callee = self.shared.design.functions[call.callee]
        self._network.processes[callee.name] = [p for p in callee.signature if isinstance(p, Stream)]
        *args, number = call.args
        assert isinstance(number, Expr)
        for arg, (slot, of_type) in zip(args, self._slots(callee), strict=True):
            self.out.line(f"memref.store {self._argument(arg, of_type)}, {self._cell(slot, of_type)}")
        start = self.out.value(f"func.constant {self.shared.symbol(callee)}.start : () -> ()")
        instance = self.values.integer(number, WORD)
        self.out.line(f"func.call @allo.spawn({start}, {instance}) : (() -> (), i64) -> ()")
