"""The body of a function that is a user's C++: it hands the host the address of each operand."""

from allo_like.ir.stmt import Function
from allo_like.ir.symbols import Buffer
from allo_like.mlir.expressions import Expressions
from allo_like.mlir.types import MemRef, item_bytes, scalar_type
from allo_like.mlir.writer import Shared, Writer


def call_out(function: Function, values: Expressions, out: Writer, shared: Shared) -> None:
    """The host gets one table: for each entry of the signature, its address and its number of elements."""

    def address(name: str, of_type: object) -> str:
        return out.value(f"memref.extract_aligned_pointer_as_index {name} : {of_type} -> index")

    table_type = f"memref<{2 * len(function.signature)}xindex>"
    table = out.value(f"memref.alloca() : {table_type}", "operands")
    for position, param in enumerate(function.signature):
        cell_type = f"memref<{scalar_type(param.dtype)}>"
        if isinstance(param, Buffer):
            name, memref = values.arrays[param]
            offset = _offset(name, memref, cell_type, out)
            skipped = out.value(f"arith.muli {offset}, {out.index(item_bytes(param.dtype))} : index")
            entry = out.value(f"arith.addi {address(name, memref)}, {skipped} : index"), out.index(param.size)
        else:
            cell = out.value(f"memref.alloca() : {cell_type}")
            out.line(f"memref.store {values.scalars[param]}, {cell}[] : {cell_type}")
            entry = address(cell, cell_type), out.index(1)
        for slot, value in enumerate(entry, 2 * position):
            out.line(f"memref.store {value}, {table}[{out.index(slot)}] : {table_type}")
    symbol = f"allo.foreign{len(shared.foreign)}"
    assert function.external and function.external.cpp
    shared.foreign[symbol] = function.external.cpp
    out.line(f"func.call @{symbol}({address(table, table_type)}) : (index) -> ()")


def _offset(name: str, memref: MemRef, base_type: str, out: Writer) -> str:
    if not memref.has_offset:
        return out.index(0)
    parts, types = out.fresh("parts"), [base_type, *["index"] * (1 + 2 * len(memref.shape))]
    out.line(
        f"{parts}:{len(types)} = memref.extract_strided_metadata {name} : {memref} -> {', '.join(types)}"
    )
    return f"{parts}#1"
