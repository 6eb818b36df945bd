import subprocess

import pytest

import allo_like as allo
from tests.streaming.stream_kernels import accumulate, brighten, counter, merge, three_items


def code_of(kernel, target="vitis_hls", **configs):
    return allo.customize(kernel).build(target, configs=configs).hls_code


def test_side_channels_are_the_vendors_beats_on_the_pins_alone():
    code = code_of(brighten, control="none")
    assert "hls::stream<ap_axiu<16, 1, 0, 0>> &source" in code and "hls::stream<ap_uint<20>> between" in code
    assert "#pragma HLS interface axis port=sink" in code and "ap_ctrl_none" in code


def test_an_endless_loop_is_a_pipeline_that_drains():
    assert "#pragma HLS pipeline II=1 style=flp" in code_of(accumulate)
    assert "Vivado HLS cannot drain a loop" in code_of(accumulate, "vivado_hls")


@pytest.mark.system
@pytest.mark.parametrize("kernel", [brighten, accumulate, counter, three_items, merge])
def test_the_projects_own_bench_passes(kernel, tmp_path):
    allo.customize(kernel).build("vitis_hls", "csim", tmp_path)
    made = subprocess.run(["make", "-C", tmp_path, "csim"], capture_output=True, text=True, check=False)
    assert "PASS" in made.stdout, made.stdout + made.stderr
