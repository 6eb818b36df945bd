import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.types import Fixed, float32, int8, int16, int32, uint8

DATAFLOWS = ["output", "weight"]


def operands(M, N, K, dtype=int8, seed=0):
    rng = np.random.default_rng(seed)
    if dtype == float32:
        # Small whole numbers, so that every order of summing gives the same floats.
        return [rng.integers(-8, 8, shape).astype(np.float32) for shape in ((M, K), (K, N), (M, N))]
    A, B = (rng.integers(dtype.lo, dtype.hi + 1, shape) / 2**dtype.fracs for shape in ((M, K), (K, N)))
    return A, B, np.ones((M, N))


def run(M, N, K, rows, cols, configs=None, calls=1, **options):
    hw = allo.library.systolic_gemm(M, N, K, rows, cols, **options).build("verilog", configs=configs)
    for seed in range(calls):
        A, B, C = operands(M, N, K, options.get("dtype", int8), seed)
        hw(A, B, C)
        assert (C == A @ B).all()
    return hw


def test_one_tile_drains_through_a_multiplexer():
    hw = run(8, 8, 8, 8, 8, calls=2)
    assert hw.cycles <= 29 and hw.lint() == [] and not hw.manifest.fifos
    assert [memory.banks for memory in hw.report.memories if memory.kind == "port"] == [8, 8, 8]


@pytest.mark.parametrize("stationary", DATAFLOWS)
@pytest.mark.parametrize(("shape", "packing"), [((13, 9, 21, 4, 3), False), ((7, 11, 5, 3, 4), True)])
def test_uneven_shapes_lose_only_their_padding(shape, packing, stationary):
    M, N, K, rows, cols = shape
    hw = run(*shape, {"device": "u280"}, stationary=stationary, dsp_packing=packing)
    tiled, streamed = (M, K) if stationary == "output" else (K, M)
    assert hw.cycles <= -(-tiled // rows) * -(-N // cols) * streamed + 2 * (rows + cols) + 16
    assert hw.report.estimated_dsp == rows * cols // (1 + packing)


@pytest.mark.parametrize("stationary", DATAFLOWS)
@pytest.mark.parametrize(("dtype", "acc"), [(uint8, int32), (Fixed(8, 3), Fixed(24, 6)), (float32, float32)])
def test_any_number_type_on_every_target(dtype, acc, stationary):
    s = allo.library.systolic_gemm(5, 3, 1 if dtype == uint8 else 6, 2, 2, dtype, acc, stationary)
    A, B, C = operands(5, 3, 1 if dtype == uint8 else 6, dtype)
    allo.cosim(s, A, B, C, targets=["llvm", "vitis_hls", "verilog"])
    s.build("simulator")(A, B, C)
    assert (C == A @ B).all()


def test_packing_holds_the_most_negative_products():
    A, B, C = np.full((2, 4), -128), np.tile([-128, 127, 127, -128], (4, 1)), np.zeros((2, 4), np.int32)
    allo.library.systolic_gemm(2, 4, 4, 2, 2, dsp_packing=True).build("simulator")(A, B, C)
    assert (C == A @ B).all()


@pytest.mark.parametrize("stationary", DATAFLOWS)
def test_stalls_change_no_result(stationary):
    hw = run(7, 5, 6, 3, 2, {"stalls": 0.5}, calls=2, stationary=stationary)
    assert all(fifo.reader_stalls for fifo in hw.report.fifos)


@pytest.mark.parametrize(
    "options",
    [{"rows": 0}, {"stationary": "input"}, {"dsp_packing": True, "dtype": int16}, {"dtype": "int8"}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(allo.ConfigError):
        allo.library.systolic_gemm(4, 4, 4, **options)


@pytest.mark.system
@pytest.mark.parametrize("stationary", DATAFLOWS)
def test_utilisation_of_a_16_by_16_array(stationary):
    assert 64**3 / 256 / run(64, 64, 64, 16, 16, stationary=stationary).cycles >= 0.92
