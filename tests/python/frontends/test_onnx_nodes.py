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
from support import BF16, DEVICE, assert_rounded_once, assert_same_bits, read_tensors, to_bf16, wide

CLAIMED = anybf16.supported_operators()


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def missing_type(model):
    """The name of a type in the model's signature that anybf16 does not have, if there is one."""
    for value in [*model.graph.input, *model.graph.output]:
        if not value.type.HasField("tensor_type"):
            return value.type.WhichOneof("value").removesuffix("_type")
        name = TensorProto.DataType.Name(value.type.tensor_type.elem_type)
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


def claimed_cases():
    for case in load_model_tests(kind="node"):
        if case.name in MISALIGNED:
            continue
        model = onnx.load(f"{case.model_dir}/model.onnx")
        if all(not node.domain and node.op_type in CLAIMED for node in all_nodes(model.graph)):
            yield case, model


CASES = sorted(claimed_cases(), key=lambda pair: pair[0].name)
RUNNABLE = [(case, model) for case, model in CASES if not missing_type(model)]


def prepare(model, **options):
    return anybf16.backend.prepare(model, DEVICE, reproducible=True, **options)


def data_sets(case):
    for folder in Path(case.model_dir).glob("test_data_set_*"):
        yield (list(read_tensors(folder, kind).values()) for kind in ("input", "output"))


def test_the_claimed_operators_have_over_1050_runnable_cases():
    assert len(RUNNABLE) >= 1050


@pytest.mark.parametrize(("case", "model"), CASES, ids=[case.name for case, _ in CASES])
def test_as_published(case, model):
    if name := missing_type(model):
        pytest.skip(f"element type {name}")
    for inputs, expected in data_sets(case):
        outputs = prepare(model).run(inputs)
        plain = prepare(model, optimize=False).run(inputs)
        for got, again, want in zip(outputs, plain, expected, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            assert_same_bits(got, again)
            if got.dtype.kind in "iub":
                np.testing.assert_array_equal(got, want)
            else:
                # The tolerances of onnx.backend.test.
                rtol = max(case.rtol, 2**-6) if got.dtype == BF16 else case.rtol
                np.testing.assert_allclose(wide(got), wide(want), rtol=rtol, atol=case.atol)


def retypable_inputs(model):
    """The float32 inputs of a one-node model whose type the operator leaves open."""
    (node, *others) = model.graph.node
    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.input}
    # These name their types in attributes or subgraphs.
    if others or node.op_type in ("BitCast", "If", "Loop", "Scan"):
        return []
    formals = onnx.defs.get_schema(node.op_type, model.opset_import[0].version).inputs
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
    for inputs, _ in data_sets(case):
        feeds = {value.name: x for value, x in zip(model.graph.input, inputs, strict=True)}
        narrow = feeds | {name: to_bf16(feeds[name]) for name in names}
        exact = f64_reference(model, names).run(
            None, feeds | {name: wide(narrow[name]) for name in names}
        )
        outputs = prepare(retyped(model, names, TensorProto.BFLOAT16)).run(narrow)
        for got, want in zip(outputs, exact, strict=True):
            if got.dtype == BF16:
                assert_rounded_once(got, wide(want))
            elif got.dtype.kind == "f":
                np.testing.assert_allclose(got, want, rtol=case.rtol, atol=case.atol)
            else:
                np.testing.assert_array_equal(got, want)
