"""Conversion to f32 and f16. ONNX Runtime's CPU path computes f16 in f32, which hides overflow, so
the results are also run by anybf16, which rounds at each node."""

import anybf16
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, numpy_helper
from support import (
    BF16,
    DATA_SETS,
    MODELS,
    ROOT,
    assert_passes,
    named_outputs,
    normal,
    parse,
    read_tensors,
    relative_error,
    to_bf16,
    tool,
    wide,
)

FOLDERS = sorted({data.parent for data in DATA_SETS})
HAZARDS = (ROOT / "tests/models/f16_hazards.onnxtxt").read_text()
MODES = pytest.mark.parametrize(
    ("to", "calibrated"), [("f32", False), ("f16", False), ("f16", True)]
)


def graphs_of(graph):
    yield graph
    for attribute in (a for node in graph.node for a in node.attribute if a.HasField("g")):
        yield from graphs_of(attribute.g)


def checked(path):
    """The model, which must be valid and have no bf16 and no cast that changes nothing."""
    onnx.checker.check_model(path, full_check=True)
    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    assert "bfloat16" not in onnx.printer.to_text(model)
    graphs = list(graphs_of(model.graph))
    types = {t.name: t.data_type for g in graphs for t in g.initializer}
    for info in (i for g in graphs for i in (*g.input, *g.value_info, *g.output)):
        types[info.name] = info.type.tensor_type.elem_type
    for cast in (node for g in graphs for node in g.node if node.op_type == "Cast"):
        assert types.get(cast.input[0]) != onnx.helper.get_node_attr_value(cast, "to")
    return model


def outputs_of(path, feeds):
    """By ONNX Runtime, and by anybf16."""
    for model in (onnxruntime.InferenceSession(path), anybf16.InferenceSession(path)):
        floats = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
        types = {info.name: floats.get(info.type) for info in model.get_inputs()}
        yield named_outputs(model, {k: np.asarray(v, types[k]) for k, v in feeds.items()})


def converted(model, tmp_path, to, calibrate=()):
    onnx.save(model, tmp_path / "in.onnx")
    report = anybf16.convert(tmp_path / "in.onnx", tmp_path / "out.onnx", to, calibrate)
    checked(tmp_path / "out.onnx")
    return report


def assert_gives(tmp_path, feeds, **expected):
    for outputs in outputs_of(tmp_path / "out.onnx", feeds):
        for name, want in expected.items():
            np.testing.assert_allclose(wide(outputs[name]), want, rtol=0.01, atol=1e-30)


def assert_runs_right(path, folder):
    for data in folder.glob("test_data_set_*"):
        for outputs in outputs_of(path, read_tensors(data, "input")):
            assert_passes(data, outputs)


@MODES
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: path.name)
def test_models_stay_within_their_tolerance(folder, to, calibrated, tmp_path):
    calibration = [folder / "test_data_set_0"] if calibrated else []
    report = anybf16.convert(folder / "model.onnx", tmp_path / "out.onnx", to, calibration)
    model = checked(tmp_path / "out.onnx")
    assert_runs_right(tmp_path / "out.onnx", folder)
    if calibrated:
        sizes = {TensorProto.FLOAT16: 0, TensorProto.FLOAT: 0}
        for tensor in model.graph.initializer:
            sizes[tensor.data_type] = sizes.get(tensor.data_type, 0) + len(tensor.raw_data)
        assert sizes[TensorProto.FLOAT16] >= 9 * sizes[TensorProto.FLOAT]
        products = [n for n in model.graph.node if n.op_type in ("MatMul", "Gemm", "Conv")]
        assert sum(n.output[0] in report.kept for n in products) <= len(products) / 10
        assert not any("all nodes" in note for note in report.notes)


@pytest.mark.parametrize("calibration", [None, "the same", "harmless"])
def test_the_hazards_stay_right(calibration, tmp_path):
    feeds = {"keep": to_bf16([1, 1, 0]), "x": to_bf16([300, 1, 2]), "zero": to_bf16([0, 0, 0])}
    harmless = {name: to_bf16([1, 1, 1]) for name in feeds}
    samples = {None: [], "the same": [feeds], "harmless": [harmless]}[calibration]
    report = converted(onnx.parser.parse_model(HAZARDS), tmp_path, "f16", samples)
    x = wide(feeds["x"])
    normed = x / np.sqrt(np.mean(x * x))
    assert_gives(tmp_path, feeds, masked=[0.5, 0.5, 0], normed=normed, silent=0, scaled=x / 1e3)
    assert "overflows" in report.kept["lowest"]
    assert "overflows" in report.kept["large"]
    assert "too small" in report.kept["epsilon"]
    assert "too small" in report.kept["small"]
    assert ("calibration would help" in str(report)) == (calibration is None)


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize("power", [20, 14, -20])
def test_a_llama_with_scaled_projections_stays_right(power, calibrated, tmp_path):
    model = onnx.load(MODELS / "llama/model.onnx")
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    makers = {node.output[0]: node for node in model.graph.node}
    scaled = 0
    for down in (n for n in model.graph.node if n.op_type == "MatMul" and n.input[1] in weights):
        gated = makers.get(down.input[0])
        up = gated and gated.op_type == "Mul" and makers.get(gated.input[1])
        if not up or up.op_type != "MatMul":
            continue
        for node, exponent in ((up, power), (down, -power)):
            values = to_bf16(wide(numpy_helper.to_array(weights[node.input[1]])) * 2.0**exponent)
            weights[node.input[1]].CopyFrom(numpy_helper.from_array(values, node.input[1]))
        scaled += 1
    assert scaled > 0
    converted(model, tmp_path, "f16", [MODELS / "llama/test_data_set_0"] if calibrated else [])
    assert_runs_right(tmp_path / "out.onnx", MODELS / "llama")


@MODES
def test_no_bf16_survives_in_attributes_subgraphs_or_functions(to, calibrated, tmp_path):
    w = normal(np.random.default_rng(0), 8, 8)
    model = parse(
        """g (bfloat16[2,8] x, bool c, int64 n) => (bfloat16[2,8] y, bfloat16[2,8] z) {
          shape = Shape(x)
          ones = ConstantOfShape <value = bfloat16[1] {16256}> (shape)
          count = local.As <type = 16> (n)
          like = CastLike(n, x)
          y = If(c) <then_branch = yes () => (bfloat16[2,8] t) { p = MatMul(x, w) t = Add(p, count) },
                     else_branch = no () => (bfloat16[2,8] t) { p = Mul(x, like) t = Add(p, ones) }>
          z = Loop(n, "", x) <body = step (int64 i, bool go, bfloat16[2,8] s) => (bool on, bfloat16[2,8] next) {
            on = Identity(go)
            half = Constant <value = bfloat16 {16128}> ()
            p = MatMul(s, w)
            next = Mul(p, half)
          }>
        }
        <domain: "local", opset_import: ["" : 23]>
        As <type> (a) => (b) { b = Cast <to: int = @type> (a) }""",
        w=w,
    )
    x = normal(np.random.default_rng(1), 2, 8)
    feeds = {"x": x, "c": np.array(True), "n": np.array(2)}
    report = converted(model, tmp_path, to, [feeds] if calibrated else [])
    x, w = wide(x), wide(w)
    for c, y in ((True, x @ w + 2), (False, 2 * x + 1)):
        for outputs in outputs_of(tmp_path / "out.onnx", feeds | {"c": np.array(c)}):
            assert relative_error(outputs["y"], y) < 4e-3
            assert relative_error(outputs["z"], x @ w @ w / 4) < 4e-3
    assert report.interface_type == ("float16" if calibrated else "float32")


def test_proved_bounds_need_no_calibration(tmp_path):
    rng = np.random.default_rng(0)
    model = parse(
        """g (int64[3] ids) => (bfloat16[3,16] y) {
          rows = Gather(table, ids)
          normed = LayerNormalization(rows, gain)
          y = MatMul(normed, w)
        }""",
        table=normal(rng, 5, 16),
        gain=to_bf16(np.ones(16)),
        w=normal(rng, 16, 16),
    )
    report = converted(model, tmp_path, "f16")
    assert (report.kept, report.interface_type) == ({}, "float16")


@pytest.mark.parametrize("calibrated", [False, True])
def test_bounded_values_may_still_be_too_small(calibrated, tmp_path):
    model = parse(
        """g (bfloat16[1,2] x, bfloat16[1,2] tiny) => (bfloat16[1,2] logs, bfloat16[1,2] large) {
          scores = MatMul(x, eye)
          p = Softmax(scores)
          logs = Log(p)
          t = Tanh(tiny)
          large = MatMul(t, gain)
        }""",
        eye=to_bf16(np.eye(2)),
        gain=to_bf16(np.eye(2) * 1024),
    )
    feeds = {"x": to_bf16([[0, -32]]), "tiny": to_bf16([[2**-30, 2**-31]])}
    converted(model, tmp_path, "f16", [feeds | {"x": to_bf16([[0, 1]])}] if calibrated else [])
    for outputs in outputs_of(tmp_path / "out.onnx", feeds):
        assert relative_error(outputs["logs"], np.array([[0, -32]])) < 4e-3
        assert relative_error(outputs["large"], np.array([[2**-20, 2**-21]])) < 4e-3


@pytest.mark.parametrize("calibrated", [False, True])
def test_a_tiny_column_that_matters_is_kept(calibrated, tmp_path):
    """The weights fit as a whole, but the output depends on the one that vanishes."""
    weights = np.ones((64, 2))
    weights[:, 1] = 2.0**-30
    model = parse(
        """g (bfloat16[1,64] x) => (bfloat16[1] y) {
          p = MatMul(x, w)
          y = Gather <axis = 1> (p, one)
        }""",
        w=to_bf16(weights),
        one=np.array(1),
    )
    feeds = {"x": to_bf16(np.ones((1, 64)))}
    report = converted(model, tmp_path, "f16", feeds if calibrated else None)
    assert ("all nodes run in f32" if calibrated else "a row or column") in str(report)
    assert_gives(tmp_path, feeds, y=[2.0**-24])


@pytest.mark.parametrize(
    "masking",
    [
        "n = Shape(s) k = ConstantOfShape <value = bfloat16[1] {65407}> (n) e = Where(m, k, s)",
        "c = Constant <value_float = -1e9> () k = CastLike(c, s) e = Where(m, k, s)",
        "c = Constant <value = int64 {-1000000000}> () k = Cast <to = 16> (c) e = Where(m, k, s)",
        """k = Constant <value = bfloat16 {65407}> ()
           e = If(m) <then_branch = yes () => (bfloat16[1,2] t) { t = Add(s, k) },
                      else_branch = no () => (bfloat16[1,2] t) { t = Neg(s) }>""",
    ],
)
def test_a_mask_that_calibration_never_applied_stays_finite(masking, tmp_path):
    model = parse(
        f"""g (bfloat16[1,2] x, bool m) => (bfloat16[1,2] y) {{
          s = MatMul(x, eye) {masking} p = Softmax(e) y = MatMul(p, eye)
        }}""",
        eye=to_bf16(np.eye(2)),
    )
    feeds = {"x": to_bf16([[1, 2]]), "m": np.array(False)}
    converted(model, tmp_path, "f16", feeds)
    assert_gives(tmp_path, feeds | {"m": np.array(True)}, y=0.5)


@pytest.mark.parametrize(
    "between",
    [
        "q = MatMul(p, eye)",
        """q = If(c) <then_branch = yes () => (bfloat16[1,2] t) { t = Abs(p) },
                      else_branch = no () => (bfloat16[1,2] t) { t = Abs(p) }>""",
    ],
)
def test_tiny_probabilities_reach_their_logarithm(between, tmp_path):
    model = parse(
        f"g (bfloat16[1,2] x) => (bfloat16[1,2] y) {{ s = MatMul(x, eye) p = Softmax(s) {between} y = Log(q) }}",
        eye=to_bf16(np.eye(2)),
        c=True,
    )
    converted(model, tmp_path, "f16", {"x": to_bf16([[0, 1]])})
    for outputs in outputs_of(tmp_path / "out.onnx", {"x": to_bf16([[0, -32]])}):
        assert relative_error(outputs["y"], np.array([[0, -32]])) < 4e-3


@pytest.mark.parametrize(
    "nodes",
    [
        "y = BatchNormalization(s, gain, gain, wide, wide)",
        "y, mean = LayerNormalization <stash_type = 16> (s, gain)",
        "y = MatMul(s, w)",
    ],
)
def test_mixed_types_and_fed_defaults_give_valid_models(nodes, tmp_path):
    rng = np.random.default_rng(0)
    model = parse(
        f"g (bfloat16[2,8] x, bfloat16[8,8] w) => (bfloat16[2,8] y) {{ s = MatMul(x, w) {nodes} }}",
        w=normal(rng, 8, 8),
        gain=to_bf16(np.ones(8)),
        wide=np.ones(8, np.float32),
    )
    x = normal(rng, 2, 8)
    assert converted(model, tmp_path, "f16", {"x": x, "w": normal(rng, 8, 8)}).error < 0.01
    assert (
        relative_error(*(outputs["y"] for outputs in outputs_of(tmp_path / "out.onnx", {"x": x})))
        < 0.01
    )


def test_a_function_whose_opset_means_something_else_is_refused(tmp_path):
    model = parse("""g (bfloat16[2,2] x) => (bfloat16[2,2] y) { y = local.Old(x) }
      <domain: "local", opset_import: ["" : 11]> Old (x) => (y) { y = Softmax <axis = 0> (x) }""")
    with pytest.raises(anybf16.Error, match='"Softmax" of opset 11'):
        converted(model, tmp_path, "f32")


def test_operators_that_anybf16_cannot_run_are_converted_too(tmp_path):
    rng = np.random.default_rng(0)
    x, w, r = normal(rng, 1, 1, 8), normal(rng, 1, 8, 8), normal(rng, 1, 8, 8)
    graph = "g (bfloat16[1,1,8] x) => (bfloat16[1,1,1,8] y) { y = RNN <hidden_size = 8> (x, w, r) }"
    converted(parse(graph, w=w, r=r), tmp_path, "f16")
    (y,) = onnxruntime.InferenceSession(tmp_path / "out.onnx").run(None, {"x": x.astype("f4")})
    assert relative_error(y[0], np.tanh(wide(x) @ wide(w[0]).T)) < 1e-5


def test_a_result_past_2_gb_gets_external_data(tmp_path):
    count = 2**29 + 1
    with open(tmp_path / "weights", "wb") as file:
        file.seek(2 * count - 2)
        file.write(to_bf16(1.5).tobytes())
    model = parse("g (int64 i) => (bfloat16 y) { y = Gather(w, i) }")
    table = model.graph.initializer.add(name="w", data_type=TensorProto.BFLOAT16, dims=[count])
    table.data_location = TensorProto.EXTERNAL
    table.external_data.add(key="location", value="weights")
    onnx.save(model, tmp_path / "in.onnx")
    report = anybf16.convert(tmp_path / "in.onnx", tmp_path / "out.onnx", "f32")
    assert [path.name for path in report.files] == ["out.onnx", "out.onnx.data"]
    assert_gives(tmp_path, {"i": np.array(count - 1)}, y=1.5)
    report.files[1].unlink()


def test_the_tool_reports_and_its_result_runs_on_the_same_data(tmp_path):
    data = MODELS / "resnet/test_data_set_0"
    out = tmp_path / "modèle f16.onnx"
    result = tool("convert", "--calibrate", data, data.parent / "model.onnx", out, "--to", "f16")
    assert result.returncode == 0, result.stderr
    assert "against the original" in result.stdout
    assert tool("run", out, "--inputs", data, "--expect", data).returncode == 0
    assert [path.name for path in tmp_path.iterdir()] == [out.name]


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("in.onnx", [], "part of the input"),
        ("link.onnx", [], "part of the input"),
        ("weights", [], "part of the input"),
        ("absent/out.onnx", [], "No such file"),
        (".", [], "not a regular file"),
        ("old.onnx", ["--calibrate", "nowhere"], "not a folder"),
    ],
)
def test_a_failure_changes_no_file(out, options, message, tmp_path):
    model = onnx.load(MODELS / "resnet/model.onnx")
    onnx.save(model, tmp_path / "in.onnx", save_as_external_data=True, location="weights")
    (tmp_path / "link.onnx").symlink_to("in.onnx")
    (tmp_path / "old.onnx").write_text("old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = tool("convert", tmp_path / "in.onnx", tmp_path / out, "--to", "f16", *options)
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_input_that_overflows_f16_is_refused(tmp_path):
    onnx.save(parse("g (float16[1] x) => (float16[1] y) { y = Neg(x) }"), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", np.array([1e6], BF16))
    result = tool("run", tmp_path / "m.onnx", "--input", f"x={tmp_path}/x.npy")
    assert (result.returncode, "overflow float16" in result.stderr) == (2, True)
