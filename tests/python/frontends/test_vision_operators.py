"""Sampling, boxes and their kin with drawn options, against ONNX Runtime."""

import itertools

import numpy as np
import pytest
from single_nodes import assert_as_in_onnxruntime, exact_in_bf16, one_node
from support import BF16, run


@pytest.mark.parametrize(
    ("mode", "padding", "corners", "axes"),
    [
        case
        for case in itertools.product(
            ["linear", "nearest", "cubic"], ["zeros", "border", "reflection"], [0, 1], [2, 3]
        )
        if (case[0], case[3]) != ("cubic", 3)
    ],
)
def test_grid_sample(mode, padding, corners, axes):
    rng = np.random.default_rng(axes)
    x, grid = (
        exact_in_bf16(rng, 2, 3, *[6, 10, 2][:axes]),
        exact_in_bf16(rng, 2, *[7, 5, 3][:axes], axes),
    )
    # With its last bit set, no coordinate lies halfway between two pixels.
    grid = (grid.view(np.uint32) | 1 << 16).view(np.float32)
    assert_as_in_onnxruntime(
        "GridSample", [x, grid], mode=mode, padding_mode=padding, align_corners=corners
    )


def test_what_lies_outside_an_image_of_infinities_is_zero():
    model, feeds = one_node(
        "GridSample", [np.full((1, 1, 2, 2), np.inf, BF16), np.full((1, 1, 1, 2), 1e30, BF16)]
    )
    assert run(model, **feeds)[0] == 0


def boxes(rng, count, reach):
    corners = rng.integers(-8, reach, (count, 2))
    return (np.hstack([corners, corners + rng.integers(0, reach // 2, (count, 2))]) / 4).astype(
        np.float32
    )


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("samples", [0, 1, 2])
@pytest.mark.parametrize("transformation", ["half_pixel", "output_half_pixel"])
def test_roi_align(mode, samples, transformation):
    rng = np.random.default_rng(samples)
    inputs = [exact_in_bf16(rng, 2, 9, 12, 10), boxes(rng, 20, 100), rng.integers(2, size=20)]
    options = dict(output_height=3, output_width=2, spatial_scale=0.5, sampling_ratio=samples)
    assert_as_in_onnxruntime(
        "RoiAlign", inputs, mode=mode, coordinate_transformation_mode=transformation, **options
    )


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize(("most", "least_score"), [(1000, None), (7, np.float32([0.25]))])
def test_non_max_suppression(centred, most, least_score):
    rng = np.random.default_rng(most)
    inputs = [np.abs(boxes(rng, 600, 150)).reshape(2, 300, 4), exact_in_bf16(rng, 2, 3, 300)]
    assert_as_in_onnxruntime(
        "NonMaxSuppression",
        [*inputs, np.array([most]), np.float32([0.375]), least_score],
        center_point_box=centred,
    )


@pytest.mark.parametrize(
    ("groups", "offset_groups", "masked"), [(1, 1, False), (2, 3, True), (3, 2, True)]
)
def test_deform_conv(groups, offset_groups, masked):
    rng = np.random.default_rng(groups)
    shapes = [
        (2, 6, 9, 8),
        (6, 6 // groups, 3, 2),
        (2, offset_groups * 12, 5, 7),
        (6,),
        (2, offset_groups * 6, 5, 7),
    ]
    inputs = [exact_in_bf16(rng, *shape) for shape in shapes[: 5 if masked else 3]]
    window = dict(strides=[2, 1], dilations=[1, 2], pads=[1, 0, 1, 1])
    assert_as_in_onnxruntime(
        "DeformConv", inputs, group=groups, offset_group=offset_groups, **window
    )


def test_col2im():
    columns = exact_in_bf16(np.random.default_rng(0), 2, 3 * 6, 5 * 7)
    inputs = [columns, np.array([9, 8]), np.array([3, 2])]
    assert_as_in_onnxruntime("Col2Im", inputs, strides=[2, 1], dilations=[1, 2], pads=[1, 0, 1, 1])


@pytest.mark.parametrize("shape", [[], [np.array([1, 1, 5, 5])]])
def test_max_unpool(shape):
    inputs = [np.float32([[[[5, 6], [7, 8]]]]), np.array([[[[5, 7], [13, 15]]]]), *shape]
    assert_as_in_onnxruntime("MaxUnpool", inputs, kernel_shape=[2, 2], strides=[2, 2])


@pytest.mark.parametrize("options", [{}, {"axis": 1}, {"sorted": 0}, {"sorted": 0, "axis": -1}])
def test_unique(options):
    x = np.random.default_rng(0).integers(-1, 1, (2, 40, 2)).astype(np.float32)
    assert_as_in_onnxruntime("Unique", [x], 4, **options)


def test_unique_keeps_large_integers_apart_and_puts_nans_last():
    for x in (np.array([2**62 + 1, 2**62, 2**62 + 1]), np.float32([np.nan, 1, np.nan, -np.inf])):
        model, feeds = one_node("Unique", [x])
        np.testing.assert_array_equal(run(model, **feeds)[0], np.unique(x), strict=True)


@pytest.mark.parametrize("side", [0, 1, 3, 20])
def test_det(side):
    x = exact_in_bf16(np.random.default_rng(side), 4, side, side)
    x[0, :1] = 0
    model, feeds = one_node("Det", [x])
    np.testing.assert_allclose(
        run(model, **feeds)[0], np.linalg.det(x.astype(np.float64)), rtol=1e-6
    )
