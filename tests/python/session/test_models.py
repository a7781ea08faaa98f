"""Exported models, with real architectures and random weights, against their f64 references."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support import (
    DATA_SETS,
    DEVICE,
    MODELS,
    assert_passes,
    assert_same_bits,
    cpu_settings,
    named_outputs,
    read_tensors,
    session,
    tool,
)

pytestmark = pytest.mark.parametrize("data", DATA_SETS, ids=lambda p: str(p.relative_to(MODELS)))


def load(data, **options):
    return session(data.parent / "model.onnx", **options)


def run(data, **options):
    return named_outputs(load(data, **options), read_tensors(data, "input"))


def assert_same_outputs(actual, expected):
    for name, want in expected.items():
        assert_same_bits(actual[name], want)


def test_python_matches_the_reference(data):
    assert_passes(data, run(data, reproducible=False))


@pytest.mark.skipif(DEVICE != "cpu", reason="the code paths are the CPU's")
def test_the_tool_matches_the_reference_with_the_same_bits_on_every_code_path(data, tmp_path):
    expected = run(data)
    for setting in cpu_settings():
        result = tool(
            "run", data.parent / "model.onnx", "--inputs", data, "--output", tmp_path, **setting
        )
        assert result.returncode == 0, result.stderr
        outputs = read_tensors(tmp_path, "output")
        assert_passes(data, outputs)
        assert_same_outputs(outputs, expected)


def test_the_device_threads_and_optimisation_change_no_bit(data):
    expected = run(data, device="cpu", threads=1, optimize=False)
    for options in ({"threads": 1}, {"threads": 2}, {"threads": 2, "optimize": False}):
        assert_same_outputs(run(data, **options), expected)


def test_one_session_serves_several_threads(data):
    model = load(data)
    feeds = read_tensors(data, "input")
    expected = model.run(None, feeds)
    with ThreadPoolExecutor(4) as pool:
        for outputs in pool.map(lambda _: model.run(None, feeds), range(8)):
            for got, want in zip(outputs, expected, strict=True):
                assert_same_bits(got, want)


def test_a_row_gives_the_same_bits_alone_as_in_its_batch(data):
    model = load(data)
    feeds = read_tensors(data, "input")
    if isinstance(model.get_inputs()[0].shape[0], int):
        pytest.skip("the batch size is fixed")
    together = model.run(None, feeds)
    for row in range(len(together[0])):
        alone = model.run(None, {name: x[row : row + 1] for name, x in feeds.items()})
        for got, want in zip(alone, together, strict=True):
            assert_same_bits(got, want[row : row + 1])
