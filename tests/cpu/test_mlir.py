"""The text of `Schedule.module`."""

import subprocess
import sys

import pytest
from mlir import ir

import allo_like as allo
from allo_like.designs import catalog
from allo_like.ir.types import float32, int32


@pytest.mark.parametrize("name", [*catalog.CORE, *catalog.POLYBENCH, *catalog.IRREGULAR])
def test_upstream_mlir_verifies_every_design(name):
    with ir.Context():
        assert ir.Module.parse(catalog.load(name, "small").schedule().module).operation.verify()


def test_names_and_directives_show():
    def scale(A: float32[8, 8], n: int32):
        for i, j in allo.grid(8, 8, name="rows"):
            A[i, j] = A[i, j] * 0.5 + n

    s = allo.customize(scale)
    s.pipeline("i", 2)
    s.unroll("j", 4)
    s.partition(s.A, allo.Partition.Cyclic, dim=2, factor=4)
    for part in (
        'func.func @scale(%A: memref<8x8xf32> {allo.partition = "dim 2 cyclic 4"}, %n: i32)',
        "affine.for %i = 0 to 8 {",
        "affine.load %A[%i, %j]",
        '} {loop_name = "j", unroll = 4}',
        '} {loop_name = "i", op_name = "rows", pipeline_ii = 2}',
    ):
        assert part in s.module


def test_the_text_needs_no_bindings():
    script = (
        "import sys; from allo_like.designs import catalog;"
        "assert 'func.func' in catalog.load('gemm', 'small').schedule().module and 'mlir' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
