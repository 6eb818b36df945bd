"""`systolic_gemm`: a tiled systolic array of any shape and number type."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any

from allo_like.errors import ConfigError
from allo_like.ir.interface import interfaces_of
from allo_like.ir.scalars import AlloType, Struct
from allo_like.ir.sizes import Size
from allo_like.ir.stmt import Declare
from allo_like.ir.symbols import Buffer, Partition
from allo_like.ir.types import int8, int32
from allo_like.ir.visit import pruned
from allo_like.library.epilogue import Epilogue
from allo_like.library.gemm_plan import Plan
from allo_like.schedule.schedule import Schedule

if TYPE_CHECKING:
    from allo_like.runtime.module import Module

_BUS_BITS = 512


def systolic_gemm(
    M: int | Size,
    N: int | Size,
    K: int | Size,
    rows: int = 16,
    cols: int = 16,
    dtype: AlloType = int8,
    acc: AlloType = int32,
    stationary: str = "output",
    dsp_packing: bool = False,
    epilogue: Epilogue | Callable[..., Any] | None = None,
) -> Schedule:
    """The schedule of `(A, B, C)` that sets `C[M, N]` to `A[M, K] @ B[K, N]`, summed in `acc`.

    A has `rows` banks, and B and C have `cols`. With `dsp_packing`, two columns of int8 share a multiplier.
    An `epilogue` turns each sum into its element of C, and may add arguments.
    """
    for name, size in {"M": M, "N": N, "K": K, "rows": rows, "cols": cols}.items():
        least = size.min if isinstance(size, Size) and name in "MNK" else size
        if not hasattr(least, "__index__") or least.__index__() < 1:
            raise ConfigError(f"{name} must be a positive integer{' or Dim' * (name in 'MNK')}, not {size!r}")
    if not all(isinstance(t, AlloType) and not isinstance(t, Struct) for t in (dtype, acc)):
        raise ConfigError(f"dtype and acc are number types such as int8, not {dtype!r} and {acc!r}")
    if stationary not in ("output", "weight"):
        raise ConfigError(f"stationary is 'output' or 'weight', not {stationary!r}")
    if dsp_packing and (dtype != int8 or cols % 2):
        raise ConfigError("dsp_packing needs dtype=int8 and an even number of columns")
    last = Epilogue(epilogue) if callable(epilogue) else epilogue
    if not isinstance(last, Epilogue | None):
        raise ConfigError(f"an epilogue is a kernel or an Epilogue, not {epilogue!r}")
    m, n, k = (size if isinstance(size, Size) else int(size) for size in (M, N, K))
    ends = (last.out, last.channel, True) if last else (acc, int8, False)
    plan = Plan(m, n, k, int(rows), int(cols), dtype, acc, 2 if dsp_packing else 1, *ends)
    s = _scheduled(plan, stationary == "output", last)
    if stationary == "weight":
        return s
    adaptable = _Adaptable(s.original)
    adaptable.design, adaptable.steps = s.design, s.steps
    adaptable.own_steps = len(s.steps)
    adaptable.off_chip = lambda: _scheduled(replace(plan, off_chip=True), True, last)
    return adaptable


def _scheduled(plan: Plan, by_output: bool, epilogue: Epilogue | None) -> Schedule:
    from allo_like import dataflow
    from allo_like.library import gemm_kernels

    finish = epilogue.finisher(plan.acc, plan.N) if epilogue else gemm_kernels.unchanged(plan)
    array = (gemm_kernels.output_stationary if by_output else gemm_kernels.weight_stationary)(plan, finish)
    if epilogue and epilogue.fields:
        s = dataflow.customize(epilogue.around(array, plan.dtype, plan.M, plan.N, plan.K))
        s.partition(s.gemm_channels, Partition.Cyclic, dim=1, factor=plan.cols)
    else:
        s = _without_channels(dataflow.customize(array))
    if plan.off_chip:
        s.partition("turn_a:run")
        s.partition("turn_a:latest", dim=2)
        s.pack("turn_a:latest", axis=2, factor=plan.run)
        s.pack("turn_a:kept", axis=2, factor=plan.rows)
        s.partition("load_b:kept", dim=2)
        s.pack("load_b:kept", axis=2, factor=plan.cols)
        return s
    if epilogue and not by_output:
        s.partition("drain:partial", dim=2)
    s.partition(s.A, Partition.Cyclic, dim=1 if by_output else 2, factor=plan.rows)
    s.partition(s.B, Partition.Cyclic, dim=2, factor=plan.cols)
    s.partition(s.C, Partition.Cyclic, dim=2, factor=plan.cols)
    return s


def _without_channels(s: Schedule) -> Schedule:
    """The region as the top function. Its fourth parameter, which nothing reads, becomes a local."""
    top = s.design.top
    a, b, c, channels, *extents = top.params
    assert isinstance(channels, Buffer)
    body = (Declare(channels, span=channels.span), *top.body)
    bare = replace(top, name="systolic_gemm", params=(a, b, c, *extents), body=body)
    return Schedule(pruned(replace(s.design.with_functions(bare), top_name=bare.name)))


class _Adaptable(Schedule):
    """Banks feed the array while its operands are RAMs. Behind AXI masters, panels do."""

    off_chip: Callable[[], Schedule]
    own_steps: int

    def copy(self) -> _Adaptable:
        twin = super().copy()
        twin.off_chip, twin.own_steps = self.off_chip, self.own_steps
        return twin

    def build(
        self,
        target: str | None = None,
        mode: str | None = None,
        project: str | PathLike[str] | None = None,
        configs: Mapping[str, Any] | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Module:
        axi = isinstance(configs, Mapping) and configs.get("interface") == "axi"
        operands = {p.name: i for p, i in list(interfaces_of(self.design, axi).items())[:3]}
        added = self.steps[self.own_steps :]
        # Any other step was written for the loops and arrays of this form.
        if all(i.kind == "m_axi" for i in operands.values()) and all(
            step.primitive == "interface" for step in added
        ):
            panelled = self.off_chip()
            wide = {name: replace(i, width=i.width or _BUS_BITS) for name, i in operands.items()}
            panelled.design = replace(panelled.design, interfaces={**self.design.interfaces, **wide})
            return panelled.build(target, mode, project, configs, *args, **kwargs)
        return super().build(target, mode, project, configs, *args, **kwargs)
