"""Files as tools save them, and what a loaded model keeps of them."""

import os
import subprocess
import sys

import anybf16
import numpy as np
import onnx
import onnxruntime
import pytest
from support import BF16, assert_rounded_once, assert_same_bits, normal, parse, run, session, wide

# Weights of each kind that a session keeps: packed, looked up, a default, and inside a subgraph.
KINDS = """g (int64[2] i, bool c, bfloat16[64, 64] default) => (product, rows, scaled, chosen) {
    rows = Gather(table, i)
    product = MatMul(rows, matrix)
    scaled = MatMul(rows, default)
    chosen = If(c) <then_branch = yes () => (t) { t = Gather(spare, i) },
                    else_branch = no () => (e) { e = Identity(rows) }>
}"""
FEEDS = {"i": np.array([63, 7]), "c": np.array(True)}


def model_of_every_kind(seed, padding=""):
    rng = np.random.default_rng(seed)
    weights = {name: normal(rng, 64, 64) for name in ("table", "matrix", "default", "spare")}
    model = parse(KINDS, **weights)
    model.producer_name = "x" + padding  # Moves the weights between odd and even offsets.
    return model, weights


def assert_outputs_come_from(weights, outputs):
    product, rows, scaled, chosen = outputs
    assert_same_bits(rows, weights["table"][FEEDS["i"]])
    assert_same_bits(chosen, weights["spare"][FEEDS["i"]])
    assert_rounded_once(product, wide(rows) @ wide(weights["matrix"]))
    assert_rounded_once(scaled, wide(rows) @ wide(weights["default"]))


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize(("padding", "external"), [("", False), ("x", False), ("", True)])
def test_a_loaded_model_does_not_depend_on_its_files(padding, external, optimize, tmp_path):
    model, weights = model_of_every_kind(0, padding)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=external, location="weights")
    loaded = session(tmp_path / "m.onnx", optimize=optimize)
    with open("/proc/self/maps") as maps:
        assert str(tmp_path) not in maps.read()
    for change in (lambda size: b"\x7f" * size, lambda size: b""):
        for path in tmp_path.iterdir():
            path.write_bytes(change(path.stat().st_size))
        assert_outputs_come_from(weights, loaded.run(None, FEEDS))


def test_a_model_that_once_had_external_data_loads_and_converts(tmp_path):
    model, weights = model_of_every_kind(1)
    onnx.save(model, tmp_path / "first.onnx", save_as_external_data=True, location="weights")
    onnx.save(onnx.load(tmp_path / "first.onnx"), tmp_path / "again.onnx")
    (tmp_path / "weights").unlink()
    assert_outputs_come_from(weights, session(tmp_path / "again.onnx").run(None, FEEDS))


@pytest.mark.parametrize("to", ["f32", "f16"])
@pytest.mark.parametrize("dtype", [BF16, np.float32])
def test_converting_a_model_that_once_had_external_data_keeps_its_weights(dtype, to, tmp_path):
    w = normal(np.random.default_rng(0), 64, 64)
    name = "bfloat16" if dtype == BF16 else "float"
    model = parse(f"g () => ({name}[64, 64] y) {{ y = Neg(w) }}", w=w.astype(dtype))
    onnx.save(model, tmp_path / "first.onnx", save_as_external_data=True, location="weights")
    onnx.save(onnx.load(tmp_path / "first.onnx"), tmp_path / "again.onnx")
    anybf16.convert(tmp_path / "again.onnx", tmp_path / "out.onnx", to)
    (y,) = onnxruntime.InferenceSession(tmp_path / "out.onnx").run(None, {})
    np.testing.assert_allclose(wide(y), -wide(w), atol=2**-24)


def test_external_data_with_no_location_is_refused():
    model = parse("g () => (y) { y = Neg(w) }", w=np.ones(2, np.float32))
    model.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    with pytest.raises(anybf16.Error, match='tensor "w": its external data has no location'):
        session(model)


def test_a_call_may_end_in_empty_names():
    model = parse("""g (float[2] x) => (y) { t, "" = Neg(x, "", "")  y = local.F(t, "") }
        <domain: "local", opset_import: ["" : 23]> F (x) => (y) { y = Add(x, x) }""")
    assert run(model, x=np.float32([1, 2]))[0].tolist() == [-2, -4]


@pytest.mark.parametrize("dtype", [BF16, np.float16])
@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("y = MatMul(x, wide)", lambda x, w: x @ w),
        ("y = Gemm<transB = 1>(x, wide)", lambda x, w: x @ w.T),
        ("t = Transpose(wide)  y = MatMul(x, t)", lambda x, w: x @ w.T),
        ("y = Gather(wide, rows)", lambda x, w: w[[3, 1]]),
        ("t = Neg(wide)  y = MatMul(x, t)", lambda x, w: -x @ w),
        (
            "i = Reshape(x, image)  f = Reshape(wide, filter)  c = Conv(i, f)  y = Flatten(c)",
            lambda x, w: x @ w.T,
        ),
        (
            "i = Reshape(x, image)  f = Reshape(wide, filter)  c = ConvTranspose(i, f)  y = Flatten(c)",
            lambda x, w: x @ w,
        ),
        (
            "y = If(yes) <then_branch = a () => (t) { t = MatMul(x, wide) }, else_branch = b () => (e) { e = Identity(x) }>",
            lambda x, w: x @ w,
        ),
    ],
)
def test_weights_that_the_model_widens_give_the_same_bits(nodes, expected, dtype):
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((2, 300), np.float32), normal(rng, 300, 300).astype(dtype)
    constants = {"w": w, "rows": [3, 1], "image": [2, 300, 1], "filter": [300, 300, 1], "yes": True}
    model = parse(f"g (float[2, 300] x) => (y) {{ wide = Cast<to = 1>(w)  {nodes} }}", **constants)
    np.testing.assert_allclose(run(model, x=x)[0], expected(wide(x), wide(w)), atol=1e-4)


LAYERS, SIZE = 24, 1024
MEASURE = """
import sys, anybf16, ml_dtypes, numpy as np
def peak():
    return 1024 * int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
before = peak()
model = anybf16.InferenceSession(sys.argv[1])
for branch in (True, False):
    feeds = {"v0": np.ones((1, int(sys.argv[2])), sys.argv[3]), "c": np.array(branch)}
    assert (model.run(None, feeds)[0] == 1).all()
print(peak() - before)
"""


def chain(prefix, step):
    """Nodes that take v0 through every layer. `step` has {x}, {y} and {i} to fill in."""
    names = ["v0", *(f"{prefix}{i}" for i in range(1, LAYERS)), prefix]
    return " ".join(step.format(x=names[i], y=names[i + 1], i=i) for i in range(LAYERS))


def growth_over_weights(nodes, weights, dtype, tmp_path, **others):
    """How much a new process grows to load and run `nodes`, as a multiple of the weights' bytes."""
    name = "bfloat16" if dtype == BF16 else "float"
    constants = {f"w{i}": weights for i in range(LAYERS)} | others
    model = parse(f"g ({name}[1, {SIZE}] v0, bool c) => (y) {{ {nodes} }}", **constants)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True)
    command = [sys.executable, "-c", MEASURE, tmp_path / "m.onnx", str(SIZE), np.dtype(dtype).name]
    return int(subprocess.check_output(command)) / (LAYERS * weights.nbytes)


memory_test = pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="a sanitizer takes memory")


@memory_test
@pytest.mark.parametrize(
    "step", ["{y} = MatMul({x}, u{i})", '{y} = Einsum<equation = "ij,jk->ik">({x}, u{i})']
)
def test_weights_that_the_model_widens_stay_in_16_bits(step, tmp_path):
    casts = " ".join(f"u{i} = Cast<to = 1>(w{i})" for i in range(LAYERS))
    weights = np.full((SIZE, SIZE), 1 / SIZE, np.float16)
    assert growth_over_weights(f"{casts} {chain('y', step)}", weights, np.float32, tmp_path) < 1.7


@memory_test
@pytest.mark.parametrize("step", ["{y} = MatMul({x}, w{i})", "{y} = Gemm<transB = 1>({x}, w{i})"])
def test_weights_that_both_branches_use_are_kept_once(step, tmp_path):
    nodes = f"y = If(c) <then_branch = a () => (t) {{ {chain('t', step)} }}, else_branch = b () => (e) {{ {chain('e', step)} }}>"
    weights = np.full((SIZE, SIZE), 1 / SIZE, BF16)
    assert growth_over_weights(nodes, weights, BF16, tmp_path) < 1.4
