"""Converting f32 models to bf16. ONNX Runtime gives the original's outputs."""

import anybf16
import numpy as np
import onnx
import pytest
from single_nodes import in_onnxruntime
from support import (
    BF16,
    MODELS,
    assert_same_bits,
    parse,
    read_tensors,
    relative_error,
    run,
    to_bf16,
    tool,
)

rng = np.random.default_rng(0)
X, WEIGHTS = rng.standard_normal((4, 16), np.float32), rng.standard_normal((16, 16), np.float32) / 4


def converted(model, folder, calibrate=None):
    onnx.save(model, folder / "f32.onnx")
    report = anybf16.convert(folder / "f32.onnx", folder / "bf16.onnx", "bf16", calibrate)
    result = onnx.load(folder / "bf16.onnx")
    onnx.checker.check_model(result, full_check=True)
    assert [result.graph.input, result.graph.output] == [model.graph.input, model.graph.output]
    return result, report


def standard(graph, opset=17, **constants):
    model = parse(graph, opset, **constants)
    del model.opset_import[1:]
    return model


def error_of(result, model, **feeds):
    return max(map(relative_error, run(result, **feeds), in_onnxruntime(model, feeds)))


@pytest.mark.parametrize("name", ["bert", "llama", "resnet"])
def test_models_keep_their_interface_and_their_answers(name, tmp_path):
    anybf16.convert(MODELS / name / "model.onnx", tmp_path / "f32.onnx", "f32")
    model = onnx.load(tmp_path / "f32.onnx")
    data = MODELS / name / "test_data_set_0"
    result, report = converted(model, tmp_path, [data])
    assert report.bf16_weight_bytes > 3 * report.f32_weight_bytes
    assert report.error < 0.02
    feeds = {
        k: x.astype(np.float32) if x.dtype == BF16 else x
        for k, x in read_tensors(data, "input").items()
    }
    assert error_of(result, model, **feeds) < 0.02


def test_weights_are_rounded_once_and_the_report_says_only_that(tmp_path):
    model = standard("g (float[4,16] x) => (float[4,16] y) { y = MatMul(x, w) }", 23, w=WEIGHTS)
    result, report = converted(model, tmp_path)
    assert_same_bits(onnx.numpy_helper.to_array(result.graph.initializer[0]), to_bf16(WEIGHTS))
    assert str(report).splitlines()[1:] == ["weights  512 bytes, 100.0% of them in bf16"]
    report = anybf16.convert(tmp_path / "f32.onnx", tmp_path / "same.onnx", "f32")
    assert str(report).splitlines()[1:] == ["weights  1024 bytes"]


@pytest.mark.parametrize(
    "nodes",
    [
        "p = Cast <to = 1> (positions) a = MatMul(p, frequencies) y = Cos(a)",
        "h = MatMul(x, w) a = Mul(h, thousand) y = Sin(a)",
        "h = MatMul(x, w) k = MatMul(h, w) a = Mul(k, thousand) f = Floor(a) y = Mod <fmod = 1> (f, seven)",
    ],
    ids=["rotary angles", "phases", "whole numbers"],
)
def test_what_needs_precision_stays_in_f32(nodes, tmp_path):
    numbers = dict(
        thousand=np.float32(100), seven=np.float32(7), frequencies=WEIGHTS[:1], w=WEIGHTS
    )
    model = standard(
        f"g (float[4,16] x, int64[4,1] positions) => (float[4,16] y) {{ {nodes} }}", **numbers
    )
    result, _ = converted(model, tmp_path)
    assert error_of(result, model, x=X, positions=np.array([[1], [257], [1001], [4097]])) < 1e-3


def test_a_mask_of_the_lowest_f32_does_not_become_infinite(tmp_path):
    nodes = "s = MatMul(x, w) m = Where(seen, s, lowest) p = Softmax(m) y = MatMul(p, w)"
    model = standard(
        f"g (float[4,16] x, bool[4,1] seen) => (float[4,16] y) {{ {nodes} }}",
        w=WEIGHTS,
        lowest=np.finfo(np.float32).min,
    )
    result, report = converted(model, tmp_path)
    assert "round to infinity" in report.kept["m"]
    assert error_of(result, model, x=X, seen=np.array([[True], [False], [True], [True]])) < 0.01


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (9, "Upsample(h, scales)"),
        (9, 'Upsample <mode = "linear"> (h, scales)'),
        (10, "Resize(h, scales)"),
        (10, 'Resize <mode = "linear"> (h, scales)'),
        (11, "Softmax <axis = 2> (h)"),
        (11, "Softmax <axis = 3> (h)"),
        (11, "LogSoftmax(h)"),
        (11, "Hardmax(x)"),
        (9, "Clip <max = 0.5> (h)"),
        (9, "Pad <pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 2.0> (h)"),
        (11, "ReduceMean <axes = [2]> (h)"),
    ],
)
def test_raising_the_opset_keeps_what_old_operators_meant(opset, node, tmp_path):
    graph = f"g (float[1,2,2,16] x) => (float[A,B,C,D] y) {{ h = MatMul(x, w) y = {node} }}"
    model = standard(graph, opset, w=WEIGHTS, scales=np.float32([1, 1, 3, 2.5]))
    result, report = converted(model, tmp_path)
    assert report.notes == ["the opset is now 22, as bf16 needs"]
    assert error_of(result, model, x=X.reshape(1, 2, 2, 16)) < 0.01


def test_calibration_finds_what_bf16_ruins(tmp_path):
    nodes = "a = MatMul(x, w) b = MatMul(x, near) y = Sub(a, b)"
    model = standard(
        f"g (float[4,16] x) => (float[4,16] y) {{ {nodes} }}",
        w=WEIGHTS,
        near=WEIGHTS * np.float32(1.001),
    )
    result, report = converted(model, tmp_path, dict(x=X))
    assert report.notes[0].startswith("all nodes run in f32: in bf16 the error")
    assert error_of(result, model, x=X) < 1e-3


def test_random_outputs_are_not_taken_for_an_error(tmp_path):
    nodes = "a = MatMul(x, w) noise = RandomNormalLike(x) y = Add(a, noise)"
    _, report = converted(
        standard(f"g (float[4,16] x) => (float[4,16] y) {{ {nodes} }}", 23, w=WEIGHTS),
        tmp_path,
        dict(x=X),
    )
    assert (report.error, report.f32_weight_bytes) == (None, 0)
    assert "differ from run to run" in report.notes[0]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_the_tool_calibrates_and_runs_on_an_npz_file(save, tmp_path):
    model = standard(
        "g (float[4,16] x, float[16] b) => (float[4,16] y) { h = MatMul(x, w) y = Add(h, b) }",
        w=WEIGHTS,
    )
    onnx.save(model, tmp_path / "f32.onnx")
    save(data := tmp_path / "data.npz", x=X, b=X[0])
    assert (
        "error "
        in tool(
            "convert",
            tmp_path / "f32.onnx",
            tmp_path / "y.onnx",
            "--to",
            "bf16",
            "--calibrate",
            data,
        ).stdout
    )
    for inputs in (["--inputs", data], ["--input", f"x={data}", "--input", f"b={data}"]):
        assert tool("run", tmp_path / "y.onnx", *inputs, "--output", tmp_path).returncode == 0
        assert relative_error(read_tensors(tmp_path, "output")["y"], X @ WEIGHTS + X[0]) < 0.01
    data.write_bytes(data.read_bytes()[:-30])
    assert "not a whole .npz file" in tool("run", tmp_path / "y.onnx", "--inputs", data).stderr


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_wider_feeds_of_a_bf16_input_are_rounded_once(dtype):
    x = np.array([1 + 2**-8 + 2**-40, 1 + 2**-8, -3.3], dtype)
    assert_same_bits(run(parse("g (bfloat16[3] x) => (y) { y = Identity(x) }"), x=x)[0], to_bf16(x))
