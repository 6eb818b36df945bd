"""The `onnx` package's own node cases, for every operator that the importer claims."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import allo_like as allo
from allo_like.networks.onnx.operators import OPERATORS

#: The inputs that decide a node's structure, which the importer must be given as constants.
STRUCTURAL = {
    **dict.fromkeys(["ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"], slice(1, None)),
    **dict.fromkeys(
        ["Expand", "Pad", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Trilu"], slice(1, None)
    ),
    **dict.fromkeys(
        ["CastLike", "DequantizeLinear", "Dropout", "QuantizeLinear", "Unsqueeze"], slice(1, None)
    ),
    **dict.fromkeys(["QLinearConv", "QLinearMatMul"], slice(1, None)),
}
#: The only reasons for which a case may be refused. Each names what is lacking.
LACKING = {
    "Attention": "attn_mask|past_key|nonpad_kv_seqlen|qk_matmul_output|softcap|softmax_precision|window",
    "AveragePool": "count_include_pad",
    "BatchNormalization": "training_mode",
    "Cast": "to=|casts to",
    "CastLike": "casts to",
    "Dropout": "training_mode|`mask`",
    "MaxPool": "`Indices`",
    "Pad": "mode=",
    "Pow": "raises integers",
}
OF_ANY = "holds (tensor )?(no tensor|string|object|float[468]|FLOAT[468]|STRING)|cannot be empty"


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        everything = collect_testcases(None)
    return [case for case in everything if len(case.model.graph.node) == 1]


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def run(case):
    model, (inputs, expected) = onnx.ModelProto.FromString(case.model.SerializeToString()), case.data_sets[0]
    graph = model.graph
    (node,) = graph.node
    if node.op_type == "LayerNormalization":
        # Every case also asks for the statistics, which only training needs.
        del graph.output[1:]
    given = {x.name: as_array(value) for x, value in zip(graph.input, inputs, strict=True)}
    fixed = {name: given.pop(name) for name in node.input[STRUCTURAL.get(node.op_type, slice(0))] if name}
    module = allo.frontend.from_onnx(model, constants=fixed)
    results = module(
        *(
            x.astype(np.int8) if "int4" in str(x.dtype) or "int2" in str(x.dtype) else x
            for x in given.values()
        )
    )
    results = results if len(graph.output) > 1 else [results]
    for got, want in zip(results, map(as_array, expected), strict=False):
        assert np.shape(got) == want.shape, case.name
        if "float" in want.dtype.name:
            # ONNX's runner also allows for the coarse steps of bfloat16.
            rtol = max(case.rtol, 2**-6 * (want.dtype.name == "bfloat16"))
            np.testing.assert_allclose(np.float64(got), np.float64(want), rtol, case.atol, err_msg=case.name)
        else:
            assert np.asarray(got).tolist() == want.tolist(), case.name


@pytest.mark.parametrize("op", sorted(OPERATORS))
def test_each_case_passes_or_is_refused_for_what_it_needs(cases, op):
    passed = refused = 0
    for case in (case for case in cases if case.model.graph.node[0].op_type == op):
        try:
            run(case)
            passed += 1
        except (allo.KernelError, allo.ConfigError) as error:
            assert re.search(f"{OF_ANY}|{LACKING.get(op, OF_ANY)}", error.cause), f"{case.name}: {error}"
            refused += 1
    print(f"{op}: {passed} passed, {refused} refused")
    assert passed
