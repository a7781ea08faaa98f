"""What the Python tests share. Nothing here takes an expected value from anybf16."""

import json
import os
import subprocess
import sys
from pathlib import Path

import anybf16
import ml_dtypes
import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

BF16 = np.dtype(ml_dtypes.bfloat16)
ROOT = Path(__file__).parents[2]
# ANYBF16_TEST_MODELS may name other folders that tools/make_models.py has filled.
MODELS = Path(os.environ.get("ANYBF16_TEST_MODELS", ROOT / "tests" / "models"))
DATA_SETS = sorted(MODELS.glob("**/test_data_set_*"))
# The device that sessions and array functions are tested on.
DEVICE = os.environ.get("ANYBF16_TEST_DEVICE", "cpu")
TOOL = Path(os.environ.get("ANYBF16_TEST_TOOL", Path(sys.executable).with_name("anybf16")))


def to_bf16(x):
    """Round float64 to bfloat16 once. ml_dtypes alone would round twice, by way of float32."""
    x = np.asarray(x, np.float64)
    with np.errstate(all="ignore"):
        step = np.maximum(np.frexp(x)[1] - 8, -133)
        return np.asarray(np.ldexp(np.rint(np.ldexp(x, -step)), step)).astype(BF16)


def from_bits(*patterns):
    return np.array(patterns, np.uint16).view(BF16)


def bits(x):
    x = np.asarray(x)
    return x.view(f"u{x.itemsize}")


def normal(rng, *shape):
    return to_bf16(rng.standard_normal(shape))


def wide(x):
    return np.asarray(x).astype(np.float64)


def assert_same_bits(actual, expected):
    assert actual.dtype == expected.dtype
    np.testing.assert_array_equal(bits(actual), bits(expected), strict=True)


def assert_rounded_once(actual, exact, scale=None):
    """Half a bf16 step from `exact`, but for the f32 error of terms whose magnitude is `scale`."""
    assert actual.dtype == BF16
    assert actual.shape == exact.shape
    if scale is None:
        scale = np.abs(exact[np.isfinite(exact)]).max(initial=0)
    with np.errstate(invalid="ignore"):
        close = np.abs(wide(actual) - exact) <= np.abs(exact) * 2.0**-8 + scale * 2.0**-18
    wrong = ~(close & np.isfinite(exact)) & (wide(actual) != exact)
    wrong &= ~(np.isnan(wide(actual)) & np.isnan(exact))
    assert not wrong.any(), f"{wide(actual)[wrong][:5]} should be {exact[wrong][:5]}"


def relative_error(actual, expected):
    return np.linalg.norm(wide(actual) - wide(expected)) / np.linalg.norm(wide(expected))


def scrambled(rng, x):
    """The values of `x` with other strides: permuted, and some reversed or with gaps."""
    order = rng.permutation(x.ndim)
    steps = [int(rng.choice([1, 1, 1, 2, -1])) for _ in order]
    room = np.zeros([x.shape[a] * abs(s) for a, s in zip(order, steps, strict=True)], x.dtype)
    view = room[(*(slice(None, None, s) for s in steps), ...)].transpose(np.argsort(order))
    view[...] = x
    return view


def parse(graph, opset=23, **constants):
    """A model from the text of its graph and functions, with keyword arguments as initializers."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(header + graph)
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items()
    )
    return model


def session(model, device=DEVICE, reproducible=True, **options):
    """Of a model or its path."""
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return anybf16.InferenceSession(source, device, reproducible=reproducible, **options)


def named_outputs(model, feeds):
    names = [info.name for info in model.get_outputs()]
    return dict(zip(names, model.run(None, feeds), strict=True))


def run(model, **feeds):
    """The outputs, which must not depend on `optimize`."""
    outputs = session(model).run(None, feeds)
    for output, plain in zip(outputs, session(model, optimize=False).run(None, feeds), strict=True):
        assert_same_bits(output, plain)
    return outputs


def read_tensors(folder, kind):
    count = len(list(Path(folder).glob(f"{kind}_*.pb")))
    protos = (onnx.load_tensor(f"{folder}/{kind}_{i}.pb") for i in range(count))
    return {p.name or str(i): numpy_helper.to_array(p) for i, p in enumerate(protos)}


def assert_passes(data, outputs):
    """Each output's error is at most twice that of PyTorch in bf16, or under 4e-3."""
    torch = json.loads((data.parent / "reference.json").read_text())["torch_bf16_relative_l2"]
    expected = read_tensors(data, "output")
    assert outputs.keys() == expected.keys()
    for name, want in expected.items():
        assert outputs[name].shape == want.shape
        assert relative_error(outputs[name], want) <= max(2 * torch[data.name][name], 4e-3), name


def output_of(*command, folder=ROOT, **environment):
    """Of a command that must succeed."""
    result = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def assert_tests_pass(files, **environment):
    paths = [Path(__file__).parent / name for name in files]
    output_of(sys.executable, "-m", "pytest", "-x", "-p", "no:cacheprovider", *paths, **environment)


def tool(*arguments, **environment):
    return subprocess.run(
        [TOOL, *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )


def cpu_settings():
    """An environment for each code path that this CPU can run."""
    (cpu, *_) = json.loads(tool("devices", "--json").stdout)
    settings = [{"ANYBF16_CPU_TARGET": name} for name in cpu["instruction_sets"]]
    if "native" in cpu["aspects"].values():
        settings.append({"ANYBF16_EMULATE": "1"})
    return settings
