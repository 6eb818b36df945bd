"""Functions and statements in the func, affine, scf and memref dialects."""

from allo_like.analysis.effects import early_exit
from allo_like.analysis.trips import constant_trips, most_trips
from allo_like.errors import InternalError
from allo_like.ir.build import negation
from allo_like.ir.expr import Expr, Load, Var
from allo_like.ir.ops import Op
from allo_like.ir.scalars import INDEX, IntegerType
from allo_like.ir.stmt import (
    Assert,
    Block,
    Call,
    Declare,
    Fill,
    For,
    Function,
    If,
    Print,
    Stmt,
    Store,
    View,
    While,
    extent,
    lengths,
)
from allo_like.ir.substitute import fill_loops
from allo_like.ir.symbols import Buffer, Lifetime, Parameter, Stream, Symbol
from allo_like.ir.visit import all_expressions, loops_in, walk
from allo_like.lowering.rounding import clamped
from allo_like.mlir.affine import bound_text
from allo_like.mlir.expressions import Expressions
from allo_like.mlir.foreign import call_out
from allo_like.mlir.threads import run_in_threads
from allo_like.mlir.types import WORD, Layout, MemRef, attributes, bytes_of, scalar_type, storage_attributes
from allo_like.mlir.vectors import as_vector, store_vectors
from allo_like.mlir.writer import Shared, Writer

#: The bytes of arrays that one function keeps on the stack. The others go on the heap.
STACK_BUDGET = 32 * 1024
#: LLVM may write out every turn that a loop could take, up to about so many.
_FEW_TURNS = 64
_ROLLED = " {loop_annotation = #llvm.loop_annotation<unroll = <disable = true>>}"


def parameter_type(param: Parameter, shared: Shared) -> MemRef | str:
    if isinstance(param, Symbol):
        return scalar_type(param.dtype)
    if isinstance(param, Stream):
        return "i64"
    return MemRef.of_parameter(param, shared.layouts.get(param, Layout.WHOLE))


class FunctionWriter:
    def __init__(self, shared: Shared) -> None:
        self.shared = shared
        self.out = Writer()
        self.values = Expressions(shared, self.out)
        self._stack = 0
        self._heap: list[Buffer] = []
        #: The symbols that keep one value throughout the function.
        self._fixed: set[Symbol] = set()

    def text(self, function: Function, symbol: str, is_top: bool = False, returns: bool = False) -> list[str]:
        """With `returns`, the one scalar result is the function's value; else results are parameters."""
        params = [self._parameter(param) for param in (function.params if returns else function.signature)]
        result = function.results[0] if returns else None
        if result:
            self._declare(result)
        self._body(function)
        if function.is_opaque:
            call_out(function, self.values, self.out, self.shared)
        self.values.forget()
        value = f" {self.values.stored(Load(result))} : {scalar_type(result.dtype)}" if result else ""
        for buffer in reversed(self._heap):
            self.out.line("memref.dealloc {} : {}".format(*self.values.arrays[buffer]))
        self.out.line(f"return{value}")
        header = f"func.func {'private ' * (not is_top)}{symbol}({', '.join(params)})"
        header += f" -> {scalar_type(result.dtype)}" if result else ""
        flags = {"dataflow": function.dataflow, "inline": function.inline, "no_inline": function.apart}
        notes = attributes({"top": is_top, **flags})
        body = (f"  {line}" for line in self.out.lines)
        return [f"{header}{' attributes' * bool(notes)}{notes} {{", *body, "}"]

    def _body(self, function: Function) -> None:
        self._block(function.body)

    def _parameter(self, param: Parameter) -> str:
        name, of_type = self.out.fresh(param.name), parameter_type(param, self.shared)
        if isinstance(param, Symbol):
            self.values.scalars[param] = name
            if (
                isinstance(param.dtype, IntegerType)
                and INDEX.lo <= param.dtype.lo <= param.dtype.hi <= INDEX.hi
            ):
                verb = "index_cast" if param.dtype.signed else "index_castui"
                self._fix(param, f"arith.{verb} {name} : {of_type} to index", f"{param.name}_index")
            return f"{name}: {of_type}"
        assert isinstance(of_type, MemRef)
        self.values.arrays[param] = name, of_type
        for dim, size in lengths(param):
            self._fix(size, f"memref.dim {name}, {self.out.index(dim)} : {of_type}", size.name)
        return f"{name}: {of_type}{storage_attributes(param)}"

    def _fix(self, symbol: Symbol, operation: str, hint: str) -> None:
        self.values.indices[symbol] = self.values.affine[symbol] = self.out.hoisted(operation, hint)
        self._fixed.add(symbol)

    def _block(self, block: Block) -> None:
        for stmt in block:
            self.values.forget()
            self._statement(stmt)

    def _statement(self, stmt: Stmt) -> None:
        match stmt:
            case Declare():
                self._declare(stmt.buffer)
            case Store():
                value = self.values.stored(stmt.value)
                dialect, element = self.values.element(stmt.buffer, stmt.index)
                self.out.line(f"{dialect}.store {value}, {element}")
            case Fill():
                self._block(fill_loops(stmt))
            case For():
                self._for(stmt)
            case While():
                with self.out.region("scf.while : () -> ()", ""):
                    self.out.line(f"scf.condition({self.values.condition(stmt.condition)})")
                with self.out.region("} do"):
                    self._block(stmt.body)
                    self.out.line("scf.yield")
            case If():
                opening = f"scf.if {self.values.condition(stmt.condition)}"
                with self.out.region(opening, "" if stmt.otherwise else "}"):
                    self._block(stmt.then)
                if stmt.otherwise:
                    with self.out.region("} else"):
                        self._block(stmt.otherwise)
            case Call():
                self._call(stmt)
            case Print():
                self.values.report(
                    "print", stmt, "".join(p if isinstance(p, str) else "{}" for p in stmt.parts)
                )
            case Assert():
                self.values.fault_if(self.values.condition(negation(stmt.condition)), stmt, stmt.message)
            case _:
                raise InternalError(f"{type(stmt).__name__} has no MLIR; lower it first")

    def _declare(self, buffer: Buffer) -> None:
        """Storage is taken once for the whole function, so that a loop never adds to it."""
        if buffer in self.values.arrays:
            return
        memref, size = MemRef.of(buffer), bytes_of(buffer)
        if buffer.lifetime is not Lifetime.LOCAL:
            self.shared.tables[buffer] = None
            operation = f"memref.get_global {self.shared.symbol(buffer)}"
        elif not buffer.shape or self._stack + size <= STACK_BUDGET:
            self._stack += size * bool(buffer.shape)
            operation = f"memref.alloca(){storage_attributes(buffer)}"
        else:
            self._heap.append(buffer)
            self.shared.allocated.append(buffer)
            operation = f"memref.alloc(){storage_attributes(buffer)}"
        self.values.arrays[buffer] = self.out.hoisted(f"{operation} : {memref}", buffer.name), memref

    def _for(self, loop: For) -> None:
        if self.shared.tuned and (store := as_vector(loop)):
            store_vectors(self.values, loop, store)
            return
        if self.shared.tuned and loop.units > 1:
            self._threaded(loop)
            return
        values, name = self.values, self.out.fresh(loop.var.name)
        start, stop = (
            e if e.fits(INDEX) else clamped(e, INDEX.lo, INDEX.hi) for e in (loop.start, loop.stop)
        )
        values.indices[loop.var] = name
        if condition := early_exit(loop, self.shared.effects):
            self._stopping_loop(loop, values.index(start), values.index(stop), condition)
            return
        lower = bound_text(start, Op.MAX, values.affine, self._fixed)
        upper = bound_text(stop, Op.MIN, values.affine, self._fixed)
        is_rolled = self.shared.tuned and _stays_rolled(loop)
        # Lowering an affine loop drops its attributes.
        if lower and upper and not is_rolled:
            values.affine[loop.var] = name
            opening = f"affine.for {name} = {lower} to {upper}"
        else:
            opening = (
                f"scf.for {name} = {values.index(start)} to {values.index(stop)} step {self.out.index(1)}"
            )
        with self.out.region(opening, "}" + (_ROLLED if is_rolled else _directives(loop))):
            self._block(loop.body)

    def _threaded(self, loop: For) -> None:
        (call,) = loop.body
        assert isinstance(call, Call)
        callee = self.shared.design.functions[call.callee]
        types = [str(parameter_type(param, self.shared)) for param in callee.signature]
        pairs = zip(call.args, types, strict=True)
        args = [None if arg == Var(loop.var) else (self._argument(arg, of), of) for arg, of in pairs]
        bounds = [self.values.integer(bound, WORD) for bound in (loop.start, loop.stop)]
        run_in_threads(self.out, self.shared, loop.units, bounds, self.shared.symbol(callee), args)

    def _stopping_loop(self, loop: For, start: str, stop: str, condition: Expr) -> None:
        (guard,) = loop.body
        assert isinstance(guard, If)
        out, name = self.out, self.values.indices[loop.var]
        upcoming, goes_on = out.fresh(f"{loop.var.name}_next"), out.fresh()
        with out.region(f"scf.while ({upcoming} = {start}) : (index) -> index", ""):
            inside = out.value(f"arith.cmpi slt, {upcoming}, {stop} : index")
            with out.region(f"{goes_on} = scf.if {inside} -> (i1)", ""):
                self.values.forget()
                out.line(f"scf.yield {self.values.condition(condition)} : i1")
            with out.region("} else"):
                out.line(f"scf.yield {out.integer(0, 1)} : i1")
            out.line(f"scf.condition({goes_on}) {upcoming} : index")
        with out.region("} do", "} attributes" + _directives(loop)):
            out.line(f"^body({name}: index):")
            self._block(guard.then)
            out.line(f"scf.yield {out.value(f'arith.addi {name}, {out.index(1)} : index')} : index")

    def _call(self, call: Call) -> None:
        callee = self.shared.design.functions[call.callee]
        types = [parameter_type(param, self.shared) for param in callee.signature]
        args = [self._argument(arg, str(of_type)) for arg, of_type in zip(call.args, types, strict=True)]
        target, notes = self.shared.symbol(callee), attributes({"instance": call.instance})
        self.out.line(f"func.call {target}({', '.join(args)}){notes} : ({', '.join(map(str, types))}) -> ()")

    def _argument(self, arg: Expr | View, wanted: str) -> str:
        return self._view(arg, wanted) if isinstance(arg, View) else self.values.stored(arg)

    def _view(self, view: View, wanted: str) -> str:
        name, memref = self.values.arrays[view.buffer]
        if len(view.kept) < len(view.index):
            offsets = ["0" if e is None else self.values.index(e) for e in view.index]
            sizes = [
                "1" if e else str(memref.shape[dim] or self.values.index(extent(view.buffer, dim)))
                for dim, e in enumerate(view.index)
            ]
            window = " ".join(f"[{', '.join(part)}]" for part in (offsets, sizes, ["1"] * len(sizes)))
            whole, memref = memref, memref.part(view.kept)
            name = self.out.value(f"memref.subview {name}{window} : {whole} to {memref}")
        return name if str(memref) == wanted else self.out.value(f"memref.cast {name} : {memref} to {wanted}")


def _stays_rolled(loop: For) -> bool:
    """Whether LLVM would take longer to unroll it than that can ever save."""
    inner = loops_in(loop.body)
    if most_trips(loop) <= _FEW_TURNS:
        return constant_trips(loop) is None or any(most_trips(x) > _FEW_TURNS for x in inner)
    if not inner or any(x.unroll != 0 for x in inner):
        return False
    # A sum that reads other elements of its array stays in memory, and unrolling saves loading it again.
    stores = {(s.buffer, s.index) for s in walk(inner) if isinstance(s, Store)}
    loads = {(e.buffer, e.index) for e in all_expressions(inner) if isinstance(e, Load)}
    return dict(stores).keys().isdisjoint(buffer for buffer, _ in loads - stores)


def _directives(loop: For) -> str:
    return attributes(
        {
            "loop_name": loop.var.name,
            "op_name": loop.label,
            "reduction": loop.reduction,
            "pipeline_ii": loop.pipeline.ii if loop.pipeline else None,
            "rewind": loop.pipeline.rewind if loop.pipeline else None,
            "unroll": None if loop.unroll == 1 else loop.unroll,
            "spatial": loop.spatial,
            "parallel": None if loop.units == 1 else loop.units,
            "dataflow": loop.dataflow,
            "allo.pragmas": ", ".join(map(str, loop.pragmas)),
        }
    )
