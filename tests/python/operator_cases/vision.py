"""Sampling, boxes, and the other operators of vision models."""

import math

import numpy as np

from .draw import Case, Stored, ints, maker


@maker("GridSample")
def grid_sample(d):
    shape = d.image(2)
    options = {
        "mode": d.choice("linear", "linear", "cubic"),
        "padding_mode": d.choice("zeros", "border"),
        "align_corners": d.flag(),
    }
    return Case([d.floats(*shape), d.floats(shape[0], *shape[2:], 2, low=-1.1, high=1.1)], options)


def boxes(d, count, reach):
    corners = d.floats(count, 2, low=0, high=reach)
    return np.hstack([corners, corners + d.floats(count, 2, low=0, high=reach / 2)])


@maker("RoiAlign")
def roi_align(d):
    shape, count = d.image(2), d.extent(1, 100)
    regions = Stored(boxes(d, count, max(shape[2:])), fixed_type=True)
    options = {"output_height": 7, "output_width": d.choice(2, 7), "sampling_ratio": d.choice(0, 2)}
    return Case([d.floats(*shape), regions, d.integers(count, 0, shape[0] - 1)], options, opset=16)


@maker("NonMaxSuppression")
def non_max_suppression(d):
    count, classes = min(d.size // 4, 5000), d.choice(1, 3)
    limits = [ints([d.choice(100, 10_000)]), Stored(np.float32([0.5]))]
    return Case(
        [Stored(boxes(d, count, 100)[None], fixed_type=True), d.floats(1, classes, count), *limits]
    )


@maker("DeformConv")
def deform_conv(d):
    batch, channels, *extents = shape = d.image(2, d.size / 4)
    mask = d.maybe(d.floats(batch, 9, *extents))
    inputs = [
        d.floats(*shape),
        d.weights(16, channels, 3, 3),
        d.floats(batch, 18, *extents),
        d.weights(16),
        mask,
    ]
    return Case(inputs, {"pads": [1] * 4})


@maker("Col2Im")
def col2im(d):
    side = d.choice(2, 3)
    batch, channels, *positions = d.image(2, d.size / side**2)
    stride = d.choice(1, side)
    extents = [(n - 1) * stride + side for n in positions]
    columns = d.floats(batch, channels * side**2, math.prod(positions))
    return Case([columns, ints(extents), ints([side] * 2)], {"strides": [stride] * 2})


@maker("MaxUnpool")
def max_unpool(d):
    shape = d.image(2)
    places = 4 * np.arange(math.prod(shape)).reshape(shape) + d.integers(shape, 0, 3)
    return Case([d.floats(*shape), places], {"kernel_shape": [2, 2], "strides": [2, 2]})


@maker("Unique")
def unique(d):
    return Case([d.integers(d.size, 0, d.extent(2, d.size))], {"sorted": d.flag()}, (True,) * 4)


@maker("Det")
def det(d):
    side = d.choice(2, 3, 8)
    return Case([d.floats(max(1, d.size // side**2), side, side)])
