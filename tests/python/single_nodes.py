"""Models of one node, and their comparison with ONNX Runtime."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper
from support import BF16, assert_rounded_once, normal, run, wide


def exact_in_bf16(rng, *shape):
    return normal(rng, *shape).astype(np.float32)


def one_node(op, inputs, outputs=1, constants=(), **attributes):
    """The model and its feeds. None omits an input, and `constants` lists those to store."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    feeds = {
        name: x
        for i, (name, x) in enumerate(zip(names, inputs, strict=True))
        if name and i not in constants
    }
    results = [f"y{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
    domain, _, op_type = op.rpartition(".")
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, domain=domain, **attributes)],
        op_type,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results if name],
        [numpy_helper.from_array(inputs[i], names[i]) for i in constants if names[i]],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def onnxruntime_session(model):
    options = onnxruntime.SessionOptions()
    # Otherwise its 8-bit products saturate on some CPUs.
    options.add_session_config_entry("session.x64quantprecision", "1")
    source = model.SerializeToString() if hasattr(model, "graph") else model
    return onnxruntime.InferenceSession(source, options)


def in_onnxruntime(model, feeds):
    return onnxruntime_session(model).run(None, feeds)


def assert_as_in_onnxruntime(op, inputs, *arguments, rounds_once=True, **attributes):
    """Then in bf16 too, where the f32 results must come out rounded once."""
    model, feeds = one_node(op, inputs, *arguments, **attributes)
    expected = in_onnxruntime(model, feeds)
    for got, want in zip(run(model, **feeds), expected, strict=True):
        np.testing.assert_allclose(
            got, want, rtol=1e-4, atol=1e-5 * np.abs(want).max(), strict=True
        )

    narrow = [x if x is None or x.dtype != np.float32 else x.astype(BF16) for x in inputs]
    model, feeds = one_node(op, narrow, *arguments, **attributes)
    for got, want in zip(run(model, **feeds), expected, strict=True):
        if want.dtype != np.float32:
            np.testing.assert_array_equal(got, want, strict=True)
        elif rounds_once:
            assert_rounded_once(got, wide(want))
        else:
            np.testing.assert_allclose(wide(got), want, atol=0.02 * np.abs(want).max())
