"""A loop of independent calls, which several threads take turns to draw from.

The threads are the C library's, and live only as long as the loop. Their arguments wait in globals, which is
safe because the calls of one module take turns.
"""

from __future__ import annotations

from collections.abc import Sequence

from allo_like.mlir.writer import Shared, Writer

RUNTIME = (
    "func.func private @pthread_create(index, index, (index) -> index, index) -> i32",
    "func.func private @pthread_join(i64, index) -> i32",
)


def run_in_threads(
    out: Writer,
    shared: Shared,
    threads: int,
    bounds: Sequence[str],
    callee: str,
    args: Sequence[tuple[str, str] | None],
) -> None:
    """Each argument is a value and its type, or None for the loop's counter."""
    worker = "@" + shared.names.fresh(f"{callee[1:]}_worker")
    slots = [(bounds[0], "i64"), (bounds[1], "i64"), *filter(None, args)]
    shared.definitions += RUNTIME if not shared.definitions else ()
    for number, (value, of_type) in enumerate(slots):
        shared.definitions.append(
            f'memref.global "private" {worker}.{number} : memref<{of_type}> = uninitialized'
        )
        slot = out.value(f"memref.get_global {worker}.{number} : memref<{of_type}>")
        out.line(f"memref.store {value}, {slot}[] : memref<{of_type}>")
    shared.definitions += _worker(
        worker, callee, [of_type for _, of_type in slots], [arg is None for arg in args]
    )
    entry, zero = out.value(f"func.constant {worker} : (index) -> index"), out.index(0)
    started = []
    for _ in range(threads - 1):
        handle = out.hoisted("memref.alloca() : memref<i64>", "thread")
        address = out.value(f"memref.extract_aligned_pointer_as_index {handle} : memref<i64> -> index")
        signature = "(index, index, (index) -> index, index) -> i32"
        started.append(
            (
                handle,
                out.value(f"func.call @pthread_create({address}, {zero}, {entry}, {zero}) : {signature}"),
            )
        )
    # If no thread could start, this one does all the work.
    out.value(f"func.call {worker}({zero}) : (index) -> index")
    for handle, status in started:
        with out.region(f"scf.if {out.value(f'arith.cmpi eq, {status}, {out.integer(0, 32)} : i32')}"):
            thread = out.value(f"memref.load {handle}[] : memref<i64>")
            out.value(f"func.call @pthread_join({thread}, {zero}) : (i64, index) -> i32")


def _worker(name: str, callee: str, types: Sequence[str], is_counter: Sequence[bool]) -> list[str]:
    out = Writer()
    slots = [out.value(f"memref.get_global {name}.{n} : memref<{t}>") for n, t in enumerate(types)]
    stop, *values = (
        out.value(f"memref.load {s}[] : memref<{t}>") for s, t in zip(slots[1:], types[1:], strict=True)
    )
    turn = out.fresh("turn")
    with out.region("scf.while : () -> i64", ""):
        drawn = out.value(
            f"memref.atomic_rmw addi {out.integer(1, 64)}, {slots[0]}[] : (i64, memref<i64>) -> i64"
        )
        out.line(f"scf.condition({out.value(f'arith.cmpi slt, {drawn}, {stop} : i64')}) {drawn} : i64")
    with out.region("} do"):
        out.line(f"^body({turn}: i64):")
        given = iter(zip(values, types[2:], strict=True))
        args = [(turn, "i64") if counts else next(given) for counts in is_counter]
        listed, signature = ", ".join(value for value, _ in args), ", ".join(t for _, t in args)
        out.line(f"func.call {callee}({listed}) : ({signature}) -> ()")
        out.line("scf.yield")
    body = (f"  {line}" for line in (*out.lines, "return %nothing : index"))
    return [f"func.func private {name}(%nothing: index) -> index {{", *body, "}"]
