"""Every operator on random shapes and attributes, against ONNX Runtime.

ANYBF16_TEST_SEEDS sets how many cases of each are tried.
"""

import os
import re

import anybf16
import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema
from operator_cases import MAKERS, draw_case
from support import BF16, run, wide

SEEDS = range(int(os.environ.get("ANYBF16_TEST_SEEDS", 20)))


def ours(case, float_type=np.float32):
    model, feeds = case.model(float_type)
    return run(onnx.ModelProto.FromString(model), **feeds)


def assert_close(actual, expected, tolerance, case):
    assert actual.shape == expected.shape, case
    if expected.dtype.kind != "f":
        return np.testing.assert_array_equal(actual, expected, str(case), strict=True)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(
        wide(actual), wide(expected), tolerance, tolerance * scale / 8, err_msg=str(case)
    )


# These have no one right answer, take no tensors, or are made of others. Other files test them.
TESTED_APART = re.compile(
    r"Bernoulli|Multinomial|Random.*|.*Sequence(?<!ReverseSequence).*|Optional.*|MelWeightMatrix|.*FlexAttention|.*QLinear.*|"
    r"com\.microsoft\.(Q?Attention|Bias.*|.*Gelu|Fused.*|DynamicQuantize.*|(Embed|Skip)LayerNormalization|MatMulIntegerToFloat|QGemm|(Deq|Q)uantizeLinear)"
)


def test_every_operator_has_cases():
    assert MAKERS.keys() == {
        op for op in anybf16.supported_operators() if not TESTED_APART.fullmatch(op)
    }


@pytest.mark.parametrize("op", MAKERS)
def test_as_in_onnxruntime(op):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    for seed in SEEDS:
        # Now and then, one that is large enough for tiles and threads.
        case = draw_case(op, seed, 8, 3000 if seed % 4 else 100_000)
        model, feeds = case.model()
        expected = onnxruntime.InferenceSession(model, options).run(None, feeds)
        for got, narrow, want in zip(ours(case), ours(case, BF16), expected, strict=True):
            assert got.dtype == want.dtype
            assert_close(got, want, 2e-4, case)
            assert_close(narrow, want, 2**-4, case)


CONTRIBUTED = {
    f"{schema.domain}.{schema.name}": schema
    for schema in get_all_operator_schema()
    if f"{schema.domain}.{schema.name}" in MAKERS
}


@pytest.mark.parametrize("op", sorted(CONTRIBUTED))
def test_a_node_may_spell_out_all_its_defaults(op):
    """As ONNX Runtime's own model builder does."""
    schema = CONTRIBUTED[op]
    plain, feeds = draw_case(op, 0, 100, 100).model()
    model = onnx.ModelProto.FromString(plain)
    (node,) = model.graph.node
    node.input.extend([""] * (len(schema.inputs) - len(node.input)))
    node.output.extend([""] * (len(schema.outputs) - len(node.output)))
    given = {attribute.name for attribute in node.attribute}
    for name, formal in schema.attributes.items():
        if name not in given and formal._default_value:
            node.attribute.append(onnx.AttributeProto.FromString(formal._default_value))
    expected = onnxruntime.InferenceSession(plain).run(None, feeds)
    for got, want in zip(run(model, **feeds), expected, strict=True):
        assert_close(got, want, 2e-4, op)


def test_an_input_that_is_not_implemented_is_refused_by_name():
    case = draw_case("com.microsoft.GroupQueryAttention", 0, 100, 100)
    case.inputs.append(np.ones(case.attributes["num_heads"], np.float32))
    with pytest.raises(anybf16.Error, match='input "head_sink" is not supported'):
        ours(case)
