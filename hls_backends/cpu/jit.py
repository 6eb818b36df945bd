"""From MLIR text to machine code."""

import ctypes
from functools import cache
from typing import Any

from mlir import ir
from mlir._mlir_libs import _mlirExecutionEngine
from mlir.execution_engine import ExecutionEngine
from mlir.passmanager import PassManager

from allo_like.errors import InternalError

_PASSES = (
    "expand-strided-metadata",
    "lower-affine",
    "convert-scf-to-cf",
    "mem2reg",
    "convert-vector-to-llvm",
    "finalize-memref-to-llvm{use-generic-functions}",
    "convert-math-to-llvm",
    "convert-arith-to-llvm",
    "convert-func-to-llvm",
    "convert-cf-to-llvm",
    "convert-ub-to-llvm",
    "reconcile-unrealized-casts",
)


def compiled(text: str, shares_arrays: bool) -> Any:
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
        if _host_has_avx512():
            _keep_masks_wide(module)
        return ExecutionEngine(module, opt_level=3)


def vector_bytes() -> int:
    return 64 if _host_has_avx512() else 32


@cache
def _host_has_avx512() -> bool:
    features = ctypes.CDLL(_mlirExecutionEngine.__file__).LLVMGetHostCPUFeatures
    features.restype = ctypes.c_char_p
    return b"+avx512f" in features().split(b",")


def _keep_masks_wide(module: Any) -> None:
    """LLVM 22's x86-compress-evex drops a mask of sign bits that is still in use.

    It rewrites only instructions of 128 and 256 bits, which no mask has without AVX512VL.
    """
    features = ir.Attribute.parse('#llvm.target_features<["-avx512vl"]>')
    for op in module.body.operations:
        if op.operation.name == "llvm.func":
            op.attributes["target_features"] = features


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
    is_private = "sym_visibility" in function.attributes
    if is_private:
        attributes["linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")
    # The engine wraps each public function, and would compile it again inside its wrapper.
    if not is_private or "no_inline" in function.attributes:
        attributes["no_inline"] = ir.UnitAttr.get()
    return function.attributes["sym_name"].value, attributes
