import subprocess
import sys

import numpy as np
import onnx
import pytest

import allo_like as allo
from tests.networks.support import Model


def test_a_file_with_an_open_batch_and_shapes_that_it_computes(tmp_path):
    m = Model(3, 2, 4)
    batch = m.Unsqueeze(m.Gather(m.Shape(m.x), 0), [0])
    flat = m.Reshape(m.x, m.Concat(batch, [-1], axis=0))
    y = m.MatMul(flat, m.Transpose(m.Celu(m.weight(5, 8))))
    model = m.proto(y)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.save(model, path := tmp_path / "model.onnx", save_as_external_data=True, size_threshold=100)
    with pytest.raises(allo.ConfigError, match=r"shapes=\{'batch': 1\}"):
        allo.frontend.from_onnx(path)
    module = allo.frontend.from_onnx(path, shapes={"batch": 3})
    np.testing.assert_allclose(module(m.inputs()), m.reference(y), atol=1e-6)


def test_an_older_opset_has_its_own_meanings():
    m = Model(2, 3, 2)
    y = m.Softmax(m.Clip(m.Add(m.x, m.Unsqueeze(np.float32([1, 2, 3]), axes=[1])), max=2.5))
    model = m.proto(y)
    model.opset_import[0].version = 9
    powers = np.exp(np.minimum(m.inputs() + np.array([[1], [2], [3]]), 2.5))
    expected = powers / powers.sum((1, 2), keepdims=True)
    np.testing.assert_allclose(allo.frontend.from_onnx(model)(m.inputs()), expected, rtol=1e-5)


def test_weights_as_arguments_are_supplied_unless_given():
    m = Model(2, 3)
    y = m.linear(m.x, 3, 4)
    module = allo.frontend.from_onnx(m.proto(y), target="mlir", weights_as_args=True).copy().build()
    x, expected, out = m.inputs(), m.reference(y), np.zeros((2, 4), np.float32)
    module(x, out)
    np.testing.assert_allclose([out, module(x)], [expected] * 2, atol=1e-6)
    assert (module(x, np.zeros((4, 3)), np.ones(4)) == 1).all()
    np.testing.assert_allclose(module(x, w1=module.defaults["w1"] + 1), expected + 1, atol=1e-6)


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda m: m.Floor(m.x, name="odd"), r"(?s)node `odd` has the operator Floor.*t0 = Floor\(x\)"),
        (lambda m: m.Pad(m.x, [0, 1, 0, 1], mode="reflect"), r"node `Pad_1` \(Pad\) has mode='reflect'"),
        (
            lambda m: m.Reshape(m.x, m.Cast(m.ReduceSum(m.x, [0], keepdims=0), to=7)),
            "a constant for its input `shape`",
        ),
        (lambda m: m.Add(m.x, m.RandomNormal(shape=[3])), "has the operator RandomNormal"),
        (lambda m: m.MatMul(m.x, m.weight(4, 2)), r"cannot multiply \[2, 3\] by \[4, 2\]"),
        (lambda m: m.Squeeze(m.x, [0]), "do not fit together"),
    ],
)
def test_a_node_is_refused_by_name(make, message):
    m = Model(2, 3)
    with pytest.raises(allo.KernelError, match=message):
        allo.frontend.from_onnx(m.proto(make(m)))


@pytest.mark.parametrize("contents", [None, b"", b"not a model"])
def test_a_file_that_is_no_model_is_refused(tmp_path, contents):
    if contents is not None:
        (tmp_path / "model.onnx").write_bytes(contents)
    with pytest.raises(allo.ConfigError, match=r"cannot read .*model\.onnx"):
        allo.frontend.from_onnx(tmp_path / "model.onnx")


def test_names_stay_text():
    m = Model(2, 3)
    y = m.Relu(m.linear(m.x, 3, 2, name='*/ "a"\n`include <b> \\'), name="module")
    network = allo.frontend.read_onnx(m.proto(y), calibration=m.inputs())
    assert allo.cosim(network.pipeline(dsp=8), m.inputs(), targets=["verilog"]).agreed
    assert "`include" not in network.build("vitis_hls").hls_code


def test_the_core_needs_neither_framework():
    script = """
import sys
sys.modules.update(torch=None, onnx=None)
import allo_like as allo
for call in (lambda: allo.frontend.from_onnx("a.onnx"), lambda: allo.frontend.from_pytorch(None, [])):
    try:
        call()
    except allo.ToolError as error:
        print(error.remedy)
"""
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert ".[onnx]" in printed and ".[torch]" in printed
