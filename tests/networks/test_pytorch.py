"""The PyTorch importer on the CPU. PyTorch is imported inside the tests, since the default run lacks it."""

import numpy as np
import pytest

import allo_like as allo
from allo_like.ir.types import Fixed, float32

pytestmark = pytest.mark.torch


@pytest.fixture
def models():
    from tests.networks import torch_models

    torch_models.torch.manual_seed(0)
    return torch_models


def assert_matches(module, model, *inputs, tolerance=2e-5):
    got = module(*(np.asarray(x) for x in inputs))
    expected = model.eval()(*inputs)
    pairs = zip(got, expected, strict=True) if isinstance(expected, tuple) else [(got, expected)]
    for number, (ours, theirs) in enumerate(pairs):
        assert np.shape(ours) == theirs.shape, number
        np.testing.assert_allclose(
            ours, theirs.detach().numpy(), tolerance, tolerance, err_msg=f"result {number}"
        )


@pytest.mark.parametrize("name", ["Operations", "Modules", "Windows", "Encoder"])
def test_a_model_matches_pytorch_in_every_form(models, name):
    model = getattr(models, name)()
    inputs = model.inputs()
    network = allo.frontend.read_pytorch(model, inputs)
    assert model.training
    module = network.build()
    assert_matches(module, model, *inputs)
    arrays = [x.numpy() for x in inputs]
    for schedule in (network.schedule(), network.pipeline(400, "u280")):
        np.testing.assert_equal(schedule.build()(*arrays), module(*arrays))


def test_weights_are_arguments_in_the_models_order(models):
    model = models.Modules().eval()
    (x,) = model.inputs()
    module = allo.frontend.from_pytorch(model, [x], weights_as_args=True)
    assert_matches(module, model, x)
    other = models.Modules().eval()
    named = [*other.named_parameters(), *other.named_buffers()]
    weights = {name.replace(".", "_"): w.detach().numpy() for name, w in named if w.ndim}
    assert [param.name for param in module.function.params] == ["x", *weights]
    assert_matches(lambda x: module(x, *weights.values()), other, x)
    assert_matches(lambda x: module(x, **weights), other, x)


def test_allos_options(models, capsys, tmp_path):
    model, x = models.Mlp(), models.torch.rand(2, 4)
    s = allo.frontend.from_pytorch(
        model, example_inputs=[x], leaf_modules=[], verbose=True, enable_tensor=True, target="mlir"
    )
    assert isinstance(s, allo.Schedule) and s.top_func_name == "forward"
    assert "def forward(x: float32[2, 4])" in capsys.readouterr().out
    s.pipeline("linear1_sum_r0")
    assert_matches(s.build(), model, x)
    Q = Fixed(16, 10)
    formats = {"default": Q, "outputs": float32, "linear1": [Q, Fixed(12, 10), Fixed(20, 12)], "relu": Q}
    module = allo.frontend.from_pytorch(model, [x], target="vitis_hls", project=tmp_path, op_dtypes=formats)
    assert "ap_fixed<12, 2>" in (tmp_path / "kernel.cpp").read_text()
    assert_matches(module, model, x, tolerance=3e-3)


@pytest.mark.parametrize("in_place, scaled", [(False, True), (True, False)])
def test_leaves_take_their_position_at_run_time(models, in_place, scaled):
    model, torch = models.Decoder(in_place, scaled), models.torch
    x, keys, values = torch.randn(2, 2, 1, 3), torch.randn(2, 2, 5, 3), torch.randn(2, 2, 5, 3)
    leaves = [models.KVCache, models.CoreAttention, models.SliceClsToken]
    network = allo.frontend.read_pytorch(model, [x, [keys, values], 1])
    modules = [allo.frontend.from_pytorch(model, [x, [keys, values], 1], leaves), network.pipeline().build()]
    for module, position in zip(modules, (3, 0), strict=True):
        ours = [cache.numpy().copy() for cache in (keys, values)]
        got, expected = module(x.numpy(), *ours, position), model(x, [keys, values], position)
        for a, b in zip([*got, *ours], [*expected, keys, values], strict=True):
            np.testing.assert_allclose(a, b, atol=1e-6)


def test_a_leaf_that_means_something_else_is_refused(models):
    model, x, cache = (
        models.Decoder(False, False),
        models.torch.ones(1, 1, 1, 2),
        models.torch.ones(1, 1, 4, 2),
    )
    model.attention.forward = lambda q, k, v, position: q + v[:, :, :position].sum()
    with pytest.raises(allo.KernelError, match="`attention` is a CoreAttention, but does not compute"):
        allo.frontend.from_pytorch(model, [x, [cache, cache], 1])


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda x: x.cumsum(1), r"(?s)node `cumsum` has the operator aten.cumsum.*return self.function"),
        (lambda x: x.max(1).indices, "takes result 1 of aten.max.dim"),
        (lambda x: x + x.new_empty(3).normal_(), "has the operator"),
        (lambda x: x if x.sum() > 0 else -x, "PyTorch cannot export"),
        (lambda x: x.div(2, rounding_mode="floor"), "has rounding_mode='floor'"),
    ],
)
def test_what_is_not_supported_is_refused(models, function, message):
    with pytest.raises(allo.KernelError, match=message):
        allo.frontend.from_pytorch(models.Function(function), [models.torch.ones(2, 3)])
