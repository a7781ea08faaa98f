"""ONNX's own node tests, for every operator that anybf16 claims. `pytest -rs` lists the skips."""

from pathlib import Path

import anybf16
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from support import BF16, DEVICE, assert_rounded_once, assert_same_bits, to_bf16, wide

CLAIMED = anybf16.supported_operators()


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def missing_type(model):
    """The name of a type in the model's signature that anybf16 does not have, if there is one."""
    for value in [*model.graph.input, *model.graph.output]:
        kind = value.type
        while not kind.HasField("tensor_type"):
            kind = getattr(kind, kind.WhichOneof("value")).elem_type
        name = TensorProto.DataType.Name(kind.tensor_type.elem_type)
        if (
            name == "STRING"
            or name.startswith(("FLOAT8", "FLOAT4"))
            or name[-4:] in ("INT4", "INT2")
        ):
            return name
    return None


# Their last elements stop short of the corner, unlike those of PyTorch and ONNX Runtime.
# test_resize.py has the right values.
MISALIGNED = {f"test_resize_downsample_scales_{mode}_align_corners" for mode in ("linear", "cubic")}
# Its indices are into another shape than the result's, unlike those of PyTorch and ONNX Runtime.
MISINDEXED = "test_maxunpool_export_with_output_shape"


def claimed_cases():
    for case in load_model_tests(kind="node"):
        # Those of Bernoulli expect one generator's draws. test_random_numbers.py tests it.
        if case.name in (*MISALIGNED, MISINDEXED) or "bernoulli" in case.name:
            continue
        model = onnx.load(f"{case.model_dir}/model.onnx")
        names = {f"{node.domain}.{node.op_type}".lstrip(".") for node in all_nodes(model.graph)}
        if names <= CLAIMED.keys():
            yield case, model


CASES = sorted(claimed_cases(), key=lambda pair: pair[0].name)
RUNNABLE = [(case, model) for case, model in CASES if not missing_type(model)]


def prepare(model, **options):
    return anybf16.backend.prepare(model, DEVICE, reproducible=True, **options)


def read_value(path, kind):
    if kind.HasField("optional_type"):
        return onnx.numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    if kind.HasField("sequence_type"):
        return onnx.numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    return onnx.numpy_helper.to_array(onnx.load_tensor(path))


def data_sets(case, model):
    for folder in Path(case.model_dir).glob("test_data_set_*"):
        yield [
            [read_value(folder / f"{kind}_{i}.pb", info.type) for i, info in enumerate(infos)]
            for kind, infos in [("input", model.graph.input), ("output", model.graph.output)]
        ]


def test_the_claimed_operators_have_1530_runnable_cases():
    assert len(RUNNABLE) >= 1530


def assert_as_published(case, got, again, want):
    if want is None:
        assert got is again is None
    elif isinstance(want, list):
        for items in zip(got, again, want, strict=True):
            assert_as_published(case, *items)
    else:
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        assert_same_bits(got, again)
        if got.dtype.kind in "iub":
            np.testing.assert_array_equal(got, want)
        else:
            # The tolerances of onnx.backend.test.
            rtol = max(case.rtol, 2**-6) if got.dtype == BF16 else case.rtol
            # Where these are exactly zero, the published values hold 2e-7 of rounding error.
            atol = 2e-7 if case.name.startswith("test_dft_inverse") else case.atol
            np.testing.assert_allclose(wide(got), wide(want), rtol=rtol, atol=atol)


@pytest.mark.parametrize(("case", "model"), CASES, ids=[case.name for case, _ in CASES])
def test_as_published(case, model):
    if name := missing_type(model):
        pytest.skip(f"element type {name}")
    for inputs, expected in data_sets(case, model):
        plain = prepare(model, optimize=False).run(inputs)
        assert_as_published(case, prepare(model).run(inputs), plain, expected)


def retypable_inputs(model):
    """The float32 inputs of a one-node model whose type the operator leaves open."""
    (node, *others) = model.graph.node
    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.input}
    # These name their types in attributes or subgraphs.
    if others or node.op_type == "BitCast" or any(a.HasField("g") for a in node.attribute):
        return []
    formals = onnx.defs.get_schema(node.op_type, model.opset_import[0].version, node.domain).inputs
    return [
        name
        for i, name in enumerate(node.input)
        if types.get(name) == TensorProto.FLOAT and len(formals[min(i, len(formals) - 1)].types) > 1
    ]


def retyped(model, names, element_type):
    result = onnx.ModelProto.FromString(model.SerializeToString())
    for value in result.graph.input:
        if value.name in names:
            value.type.tensor_type.elem_type = element_type
    del result.graph.output[:]
    result.graph.output.extend(
        helper.make_empty_tensor_value_info(o.name) for o in model.graph.output
    )
    return result


def f64_reference(model, names):
    model = retyped(model, names, TensorProto.DOUBLE)
    (node,) = model.graph.node
    if node.op_type == "Scatter":  # The reference knows it only by its later name.
        node.op_type = "ScatterElements"
        model.opset_import[0].version = 11
    return ReferenceEvaluator(model, new_ops=[MeanVarianceNormalization])


class MeanVarianceNormalization(OpRun):
    """The reference's own has float32 constants, and so refuses float64."""

    def _run(self, x, axes):
        return ((x - x.mean(tuple(axes), keepdims=True)) / x.std(tuple(axes), keepdims=True),)


RETYPABLE = [(case, model) for case, model in RUNNABLE if retypable_inputs(model)]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("case", "model"), RETYPABLE, ids=[case.name for case, _ in RETYPABLE])
def test_retyped_to_bf16_rounds_the_f64_result_once(case, model):
    names = retypable_inputs(model)
    for inputs, _ in data_sets(case, model):
        feeds = {value.name: x for value, x in zip(model.graph.input, inputs, strict=True)}
        narrow = feeds | {name: to_bf16(feeds[name]) for name in names}
        exact = f64_reference(model, names).run(
            None, feeds | {name: wide(narrow[name]) for name in names}
        )
        outputs = prepare(retyped(model, names, TensorProto.BFLOAT16)).run(narrow)
        for got, want in zip(outputs, exact, strict=True):
            if isinstance(got, list):
                assert [wide(item).tolist() for item in got] == [item.tolist() for item in want]
            elif got.dtype == BF16:
                assert_rounded_once(got, wide(want))
            elif got.dtype.kind == "f":
                np.testing.assert_allclose(got, want, rtol=case.rtol, atol=case.atol)
            else:
                np.testing.assert_array_equal(got, want)
