"""Model files, good and bad, and the checks on what is fed to them."""

import anybf16
import numpy as np
import onnx
import pytest
from support import (
    BF16,
    DEVICE,
    MODELS,
    assert_rounded_once,
    assert_same_bits,
    normal,
    parse,
    read_tensors,
    run,
    session,
    tool,
    wide,
)

RESNET = MODELS / "resnet" / "model.onnx"
LINEAR = "g (bfloat16[n, 64] x) => (bfloat16[n, 64] y) { y = MatMul(x, w) }"


@pytest.fixture
def linear():
    rng = np.random.default_rng(0)
    x, w = normal(rng, 2, 64), normal(rng, 64, 64)
    return parse(LINEAR, w=w), {"x": x}, wide(x) @ wide(w)


def test_the_signature_reads_as_in_onnxruntime():
    model = anybf16.InferenceSession(str(RESNET))
    (pixels,), (logits,) = model.get_inputs(), model.get_outputs()
    assert (pixels.name, pixels.type, pixels.shape) == (
        "pixel_values",
        "tensor(bfloat16)",
        ["batch", 3, 32, 32],
    )
    assert (logits.name, logits.shape[1]) == ("logits", 32)


def test_outputs_can_be_chosen_by_name():
    model = anybf16.InferenceSession(MODELS / "bert" / "model.onnx")
    feeds = read_tensors(MODELS / "bert" / "test_data_set_0", "input")
    (pooled,) = model.run(["pooler_output"], feeds)
    assert_same_bits(pooled, model.run(None, feeds)[1])
    with pytest.raises(anybf16.Error, match='no output "pooled"'):
        model.run(["pooled"], feeds)


@pytest.mark.parametrize("padding", ["", "x"])
def test_weights_are_read_at_odd_and_even_offsets(linear, padding, tmp_path):
    model, feeds, exact = linear
    model.producer_name = "x" + padding
    onnx.save(model, tmp_path / "a modèl.onnx")
    assert_rounded_once(
        anybf16.InferenceSession(tmp_path / "a modèl.onnx").run(None, feeds)[0], exact
    )


def test_external_data_is_found_beside_the_model_and_through_the_links_of_a_cache(linear, tmp_path):
    model, feeds, exact = linear
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    onnx.save(model, blobs / "model.onnx", save_as_external_data=True, location="weights")
    for name in ("model.onnx", "weights"):
        (snapshot / name).symlink_to(blobs / name)
    for folder in (blobs, snapshot):
        assert_rounded_once(
            anybf16.InferenceSession(folder / "model.onnx").run(None, feeds)[0], exact
        )


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("../weights", "outside the model's folder"),
        ("absent", "No such file"),
        ("short", "cut short"),
    ],
)
def test_bad_external_data_is_named(linear, location, message, tmp_path):
    (weights,) = linear[0].graph.initializer
    (tmp_path / "model").mkdir()
    (tmp_path / "weights").write_bytes(weights.raw_data)
    (tmp_path / "model" / "short").write_bytes(weights.raw_data[:100])
    onnx.external_data_helper.set_external_data(weights, location)
    weights.ClearField("raw_data")
    (tmp_path / "model" / "model.onnx").write_bytes(linear[0].SerializeToString())
    with pytest.raises(anybf16.Error, match=f'tensor "w": external data "{location}": .*{message}'):
        anybf16.InferenceSession(tmp_path / "model" / "model.onnx")


def test_an_initializer_that_is_an_input_is_a_default():
    model = session(parse("g (int64[1] x, int64[1] w) => (int64[1] y) { y = Add(x, w) }", w=[10]))
    assert [info.name for info in model.get_inputs()] == ["x"]
    assert model.run(None, {"x": np.array([1])})[0] == 11
    assert model.run(None, {"x": np.array([1]), "w": np.array([20])})[0] == 21


@pytest.mark.parametrize("opset", range(7, 30))
def test_axes_are_attributes_or_inputs_as_the_opset_says(opset):
    summed = "ReduceSum(u, one)" if opset >= 13 else "ReduceSum<axes=[1]>(u)"
    unsqueezed = "Unsqueeze(x, zero)" if opset >= 13 else "Unsqueeze<axes=[0]>(x)"
    model = parse(
        f"g (bfloat16[3] x) => (bfloat16[1, 1] y) {{ u = {unsqueezed} y = {summed} }}",
        opset,
        zero=[0],
        one=[1],
    )
    assert wide(run(model, x=np.array([1, 2, 3], BF16))[0]).tolist() == [[6]]


def test_every_unsupported_operator_is_listed_in_one_error():
    model = parse(
        """g (float[2, 2] x, bool c) => (float[] y) {
          a = MaxRoiPool(x)
          b = local.Mine(a)
          y = If(c) <then_branch = yes () => (float[] t) { t = other.Thing(b) },
                     else_branch = no () => (float[] e) { e = Gelu(b) }>
        }
        <domain: "local", opset_import: ["" : 17]>
        Mine (x) => (y) { y = StringSplit(x) }""",
        17,
    )
    with pytest.raises(
        anybf16.Error, match=r'"Gelu" in opset 17 .*, "MaxRoiPool", "StringSplit", "other.Thing"'
    ):
        session(model)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        (
            {"pixel_values": np.zeros((2, 32, 32, 3), np.float32)},
            r'input "pixel_values": expected bfloat16\[batch,3,32,32\], got float32\[2,32,32,3\]; channels come first',
        ),
        ({"pixel_values": np.zeros((2, 3, 32, 32), np.int32)}, r"got int32\[2,3,32,32\]$"),
        ({"pixel_values": "cat.png"}, 'input "pixel_values": arrays of <U7 are not supported'),
        ({"pixels": np.zeros(1)}, 'no input "pixels"; its inputs are: "pixel_values"'),
        ({}, r'input "pixel_values" is missing: expected bfloat16\[batch,3,32,32\]'),
    ],
)
def test_a_wrong_input_is_named_with_what_was_expected(feeds, message):
    with pytest.raises(anybf16.Error, match=message):
        anybf16.InferenceSession(RESNET).run(None, feeds)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Add(x, z)", 'Add node "y": "z" is not defined'),
        ("t = Neg(y) y = Neg(t)", "out of order or in a cycle"),
        ("y = Add(x)", "1 is the wrong number of inputs"),
        ('y = Add(x, "")', 'input "B" is missing'),
        ("y = Neg<axis=1>(x)", 'attribute "axis" is not known'),
        ("y = Concat(x, x)", 'attribute "axis" is missing'),
        ("y = Neg(x) y = Abs(x)", '"y" is defined twice'),
        ("y = Cast<to=17>(x)", "element type FLOAT8E4M3FN is not supported"),
        ("y = Equal(x, x)", 'output "y" is declared as int64, but its node gives bool'),
        ("y = Div(x, zero)", "integer division by zero"),
        ("y = Gather(x, five)", "index 5 is out of range for an axis of extent 3"),
        ("y = ScatterElements(x, five, zero)", "index 5 is out of range"),
        ("y = Reshape(x, five)", r"cannot reshape int64\[3\] to \[5\]"),
        ("y = Concat<axis=3>(x, x)", "axis 3 is out of range"),
        ("y = Slice(x, zero, five, zero, zero)", "a step must not be zero"),
        ("y = Tile(x, huge)", "out of memory"),
        ("y = local.Forever(x)", "nest more than 64 deep"),
    ],
)
def test_a_malformed_graph_gets_an_error_that_names_the_cause(nodes, message):
    forever = (
        '<domain: "local", opset_import: ["local" : 1]> Forever (x) => (y) { y = local.Forever(x) }'
    )
    model = parse(
        f"g (int64[3] x) => (int64[] y) {{ {nodes} }} {forever}", zero=[0], five=[5], huge=[2**44]
    )
    with pytest.raises(anybf16.Error, match=message):
        run(model, x=np.arange(3))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "the file is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\x08\0\0\0\0\0\0\0{      }", "a checkpoint, not an ONNX model"),
        (RESNET.read_bytes()[:100_000], "cut short"),
    ],
    ids=["empty", "lfs", "safetensors", "truncated"],
)
def test_a_file_that_is_no_model_is_told_apart(contents, message, tmp_path):
    (tmp_path / "model.onnx").write_bytes(contents)
    with pytest.raises(anybf16.Error, match=f'model.onnx": .*{message}'):
        anybf16.InferenceSession(tmp_path / "model.onnx")


def test_the_back_end_runs_single_nodes():
    node = onnx.helper.make_node("Mul", ["a", "b"], ["c"])
    outputs = anybf16.backend.run_node(node, [np.array([3], BF16), np.array([5], BF16)])
    assert outputs["c"] == 15
    assert anybf16.backend.supports_device("CPU")
    assert not anybf16.backend.supports_device("TPU")


def test_external_data_may_lie_past_4_gb(linear, tmp_path):
    model, feeds, exact = linear
    (weights,) = model.graph.initializer
    with (tmp_path / "weights").open("wb") as file:  # Sparse, but for its end.
        file.seek(2**32 + 2)
        file.write(weights.raw_data)
    onnx.external_data_helper.set_external_data(
        weights, "weights", 2**32 + 2, len(weights.raw_data)
    )
    weights.ClearField("raw_data")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert_rounded_once(session(tmp_path / "model.onnx").run(None, feeds)[0], exact)


def test_functions_that_multiply_each_other_are_refused_before_they_are_inlined(tmp_path):
    header = '<domain: "local", opset_import: ["" : 23, "local" : 1]>'
    functions = "".join(
        f"{header} F{i} (x) => (y) {{ t = local.F{i + 1}(x) y = local.F{i + 1}(t) }}"
        for i in range(50)
    )
    last = f"{header} F50 (x) => (y) {{ y = Neg(x) }}"
    onnx.save(parse(f"g (float x) => (y) {{ y = local.F0(x) }} {functions} {last}"), tmp_path / "m")
    for load in (anybf16.InferenceSession, lambda m: anybf16.convert(m, tmp_path / "out", "f32")):
        with pytest.raises(anybf16.Error, match="more than 1048576 nodes"):
            load(tmp_path / "m")


@pytest.mark.parametrize(
    ("dims", "data", "message"),
    [
        ([2**40, 2**40], b"", "too many elements"),
        ([-1], b"", "negative extent"),
        ([2**40], b"1234", r"needs \d+ bytes of data, but has 4"),
        ([3], None, "needs 3 elements, but has 0"),
        ([1] * 13, b"1234", "at most 12 axes"),
    ],
)
def test_a_tensor_whose_size_is_wrong_is_named(dims, data, message):
    model = parse("g () => (y) { y = Neg(w) }")
    model.graph.initializer.add(
        name="w", dims=dims, data_type=onnx.TensorProto.FLOAT, raw_data=data
    )
    with pytest.raises(anybf16.Error, match=f'tensor "w": .*{message}'):
        session(model)


def test_a_link_does_not_lead_external_data_out_of_the_folder(linear, tmp_path):
    (tmp_path / "model").mkdir()
    path = tmp_path / "model/model.onnx"
    onnx.save(linear[0], path, save_as_external_data=True, location="weights")
    (tmp_path / "model/weights").rename(tmp_path / "secret")
    (tmp_path / "model/weights").symlink_to("../secret")
    with pytest.raises(anybf16.Error, match="outside the model's folder"):
        anybf16.InferenceSession(path)


def test_names_stay_text(tmp_path):
    name = b'../"\x1b[2J\n*/\xff{}'
    marker = "N" * len(name)
    model = parse(f"g (bfloat16[{marker}] {marker}) => (y{marker}) {{ y{marker} = Exp({marker}) }}")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString().replace(marker.encode(), name))
    loaded = anybf16.InferenceSession(tmp_path / "m.onnx", DEVICE)
    (x,), (y,) = loaded.get_inputs(), loaded.get_outputs()
    assert x.shape == [x.name] == [name.decode(errors="surrogateescape")]
    assert loaded.run([y.name], {x.name: np.zeros(1, BF16)}) == [1]

    onnx.save_tensor(onnx.numpy_helper.from_array(np.zeros(1, BF16)), tmp_path / "input_0.pb")
    results = [
        tool(
            "run",
            tmp_path / "m.onnx",
            "--inputs",
            tmp_path,
            "--output",
            tmp_path / "o",
            "--explain",
        ),
        tool("run", tmp_path / "m.onnx"),
        tool("convert", tmp_path / "m.onnx", tmp_path / "f16.onnx", "--to", "f16"),
    ]
    assert [result.returncode for result in results] == [0, 2, 0]
    for text in (result.stdout + result.stderr for result in results):
        assert r"\x1b[2J\n" in text
        assert "\x1b" not in text
    assert [path.name for path in (tmp_path / "o").iterdir()] == ["output_0.pb"]
