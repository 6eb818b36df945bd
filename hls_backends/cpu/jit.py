"""From MLIR text to machine code."""

import ctypes
from functools import cache
from typing import Any

from mlir import ir
from mlir._mlir_libs import _mlirExecutionEngine
from mlir.execution_engine import ExecutionEngine
from mlir.passmanager import PassManager

from allo_like.errors import InternalError
from allo_like.ir.expr import Cast, Expr, Load, Operation
from allo_like.ir.linear import is_affine
from allo_like.ir.ops import Op
from allo_like.ir.scalars import INDEX, Float
from allo_like.ir.stmt import Call, Declare, Design, Fill, For, Store
from allo_like.ir.visit import expressions, subexpressions, walk

_PLAIN = {Op.ADD, Op.SUB, Op.MUL, Op.NEG}
_PASSES = (
    "expand-strided-metadata",
    "lower-affine",
    "convert-scf-to-cf",
    "convert-vector-to-llvm",
    "finalize-memref-to-llvm{use-generic-functions}",
    "convert-math-to-llvm",
    "convert-arith-to-llvm",
    "convert-func-to-llvm",
    "convert-cf-to-llvm",
    "convert-ub-to-llvm",
    "reconcile-unrealized-casts",
)


def compiled(text: str, shares_arrays: bool, vector_bytes: int) -> Any:
    """An `ExecutionEngine` for the host's processor. It makes the machine code at its first look-up.

    With `shares_arrays`, another process may use a function's arrays while that function waits.
    """
    with ir.Context(load_on_create_dialects=["llvm"]) as context:
        context.enable_multithreading(False)
        try:
            module = ir.Module.parse(text)
            tuning = [_tuning(op, shares_arrays) for op in module.body.operations if _is_definition(op)]
            passes = PassManager.parse(f"builtin.module({','.join(_PASSES)})")
            passes.enable_verifier(False)
            passes.run(module.operation)
        except ir.MLIRError as error:
            raise InternalError(f"invalid MLIR: {error}") from None
        functions = ir.SymbolTable(module.operation)
        for name, attributes in tuning:
            for key, value in attributes.items():
                functions[name].attributes[key] = value
        if _host_has_avx512() and vector_bytes < 64:
            _keep_to_avx2(module)
        return ExecutionEngine(module, opt_level=3)


def widest_vector(design: Design) -> int:
    """In bytes. AVX-512 is safe only for a design that makes no choice, and so has no masks."""
    bodies = [function.body for function in design.functions.values()]
    stores = all(
        isinstance(stmt, Declare | Fill | Store | For | Call) for body in bodies for stmt in walk(body)
    )
    values = (
        e for body in bodies for stmt in walk(body) if not isinstance(stmt, For) for e in expressions(stmt)
    )
    return 64 if _host_has_avx512() and stores and all(map(_is_arithmetic, subexpressions(values))) else 32


def _is_arithmetic(expr: Expr) -> bool:
    if expr.dtype.bits > 64 and not expr.fits(INDEX):
        return False
    if isinstance(expr, Load) and not all(map(is_affine, expr.index)):
        return False  # Its subscripts will be compared with its extents.
    if isinstance(expr.dtype, Float):
        return expr.dtype.bits > 16 and (
            not isinstance(expr, Operation) or expr.op in _PLAIN | {Op.DIV, Op.SQRT}
        )
    if isinstance(expr, Cast):
        return expr.is_integer and expr.value.is_integer and expr.overflow == "wrap"
    return expr.is_integer and (not isinstance(expr, Operation) or expr.op in _PLAIN or is_affine(expr))


@cache
def _host_has_avx512() -> bool:
    features = ctypes.CDLL(_mlirExecutionEngine.__file__).LLVMGetHostCPUFeatures
    features.restype = ctypes.c_char_p
    return b"+avx512f" in features().split(b",")


def _keep_to_avx2(module: Any) -> None:
    """LLVM 22 miscompiles AVX-512: x86-compress-evex drops a mask of sign bits that is still in use."""
    processor = ir.StringAttr.get("x86-64-v3")
    features = ir.Attribute.parse('#llvm.target_features<["-avx512f"]>')
    for op in module.body.operations:
        if op.operation.name == "llvm.func":
            op.attributes["target_cpu"], op.attributes["target_features"] = processor, features


def _is_definition(op: Any) -> bool:
    return bool(op.operation.name == "func.func" and op.regions[0].blocks)


def _tuning(function: Any, shares_arrays: bool) -> tuple[str, dict[str, Any]]:
    """Attributes for a function's lowered form. MLIR would drop those of its array parameters."""
    plain, apart = ir.DictAttr.get({}), ir.DictAttr.get({"llvm.noalias": ir.UnitAttr.get()})
    params = []
    for argument in function.regions[0].blocks[0].arguments:
        if isinstance(argument.type, ir.MemRefType):
            # An allocation, the data, an offset, and a size and a stride for each dimension.
            params += [plain, plain if shares_arrays else apart, *[plain] * (1 + 2 * argument.type.rank)]
        else:
            params.append(plain)
    attributes = {"arg_attrs": ir.ArrayAttr.get(params)}
    if "sym_visibility" in function.attributes:
        attributes["linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")
    else:
        # The engine wraps each public function, and would compile it again inside its wrapper.
        attributes["no_inline"] = ir.UnitAttr.get()
    return function.attributes["sym_name"].value, attributes
