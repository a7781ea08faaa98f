"""The kinds of malformed file that the fuzzers find. Each must be refused by its cause."""

import json

import anybf16
import numpy as np
import pytest
from support import BF16, MODELS, parse, run, tool


def ones(*shape, dtype=BF16):
    return np.ones(shape, dtype)


FINDINGS = [
    (
        f"com.microsoft.MultiHeadAttention <num_heads = {2**62}> (a, a, a, b)",
        [ones(1, 3), ones(3)],
        '"num_heads" is out of range',
    ),
    (
        "com.microsoft.MultiHeadAttention <num_heads = 2> (a, a, a, b)",
        [ones(1, 3), ones(3)],
        "does not have 2 heads",
    ),
    (f"LRN <size = {-(2**63) + 1}> (a)", [ones(1, 1, 3)], '"size" is out of range'),
    (
        f"DequantizeLinear <block_size = {2**63 - 1}> (a, b)",
        [ones(1, 8, dtype="u1"), ones(1, 2)],
        '"block_size" is out of range',
    ),
    (
        "com.microsoft.GatherBlockQuantized <block_size = 32> (a, b, c, d)",
        [ones(4, 16, dtype="u1"), np.array(1), ones(4, 1), ones(4, dtype="u1")],
        "has no axis to unpack",
    ),
]


@pytest.mark.parametrize(
    ("node", "operands", "message"), FINDINGS, ids=lambda x: x if isinstance(x, str) else ""
)
def test_it_is_refused(node, operands, message):
    model = parse(f"g () => (y) {{ y = {node} }}", **dict(zip("abcdefg", operands, strict=False)))
    with pytest.raises(anybf16.Error, match=message):
        run(model)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data_offsets": None}, '"data_offsets" is missing'),
        ({"data_offsets": [0, 8, 8]}, "offsets are wrong"),
        ({"shape": [2.5]}, '"shape" is missing, or is not a list of sizes'),
        ({"shape": [2**64 - 2]}, "not a list of sizes"),
        ({"dtype": 4}, 'has no "dtype"'),
    ],
)
def test_a_safetensors_entry_is_refused(change, message, tmp_path):
    entry = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]} | change
    header = json.dumps({"x": {k: v for k, v in entry.items() if v is not None}}).encode()
    path = tmp_path / "x.safetensors"
    path.write_bytes(len(header).to_bytes(8, "little") + header + bytes(8))
    result = tool("run", MODELS / "resnet/model.onnx", "--input", f"pixel_values={path}")
    assert result.returncode == 2
    assert message in result.stderr


@pytest.mark.parametrize("as_default", [False, True])
def test_copies_of_a_graph_attribute_count_as_nodes(as_default, tmp_path):
    chain = " ".join(f"v{i + 1} = Identity(v{i})" for i in range(2000))
    graph = f"g: graph = b () => (v2000) {{ v0 = Constant <value_int = 1> () {chain} }}"
    choice = "If <then_branch: graph = @g, else_branch: graph = @g> (c)"
    model = parse(f"""g (bool c) => (y) {{ y = local.F {"" if as_default else f"<{graph}>"} (c) }}
        <domain: "local", opset_import: ["" : 23]>
        F <{graph if as_default else "g"}> (c) => (t0) {{
            {" ".join(f"t{i} = {choice}" for i in range(1000))}
        }}""")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(anybf16.Error, match="more than 1048576 nodes"):
        anybf16.InferenceSession(tmp_path / "model.onnx")
    with pytest.raises(anybf16.Error, match="more than 1048576 nodes"):
        anybf16.convert(tmp_path / "model.onnx", tmp_path / "out.onnx", "f32")
