"""Operators that move or choose elements, and control flow."""

import math

import numpy as np
import onnx.parser

from .draw import Case, Stored, ints, maker


def with_extent(shape, axis, extent):
    result = list(shape)
    result[axis] = extent
    return result


@maker("Shape Size")
def shape_of(d):
    return Case([d.floats(*d.shape())])


@maker("Reshape")
def reshape(d):
    shape = d.shape()
    return Case([d.floats(*shape), ints([-1, *d.rng.permutation(shape)[1:]])])


@maker("Flatten")
def flatten(d):
    shape = d.shape()
    return Case([d.floats(*shape)], {"axis": d.axis(shape)})


@maker("Squeeze Unsqueeze")
def squeeze(d):
    shape = d.shape()
    axis = d.axis(shape)
    return Case(
        [d.floats(*with_extent(shape, axis, 1) if d.op == "Squeeze" else shape), ints([axis])]
    )


@maker("Transpose")
def transpose(d):
    shape = d.shape(d.integer(2, 5))
    return Case(d.numbers(shape), {"perm": d.rng.permutation(len(shape)).tolist()})


@maker("Expand")
def expand(d):
    shape = d.shape()
    return Case([*d.numbers(d.broadcast_from(shape)), ints(shape)])


@maker("Tile")
def tile(d):
    repeats = [d.choice(1, 1, 2, 5) for _ in range(d.integer(1, 4))]
    return Case([d.floats(*d.shape(len(repeats), d.size / math.prod(repeats))), ints(repeats)])


@maker("Slice")
def slice_(d):
    shape = d.shape()
    axes = d.axes(shape)
    steps = [d.choice(1, 1, 1, 2, 3, -1) for _ in axes]
    ranges = [(d.integer(0, shape[a] // 4), shape[a] - d.integer(0, shape[a] // 4)) for a in axes]
    starts, ends = zip(*(r[:: np.sign(s)] for r, s in zip(ranges, steps, strict=True)), strict=True)
    return Case([d.floats(*shape), *map(ints, (starts, ends, axes, steps))])


@maker("Concat")
def concat(d):
    shape = d.shape()
    axis = d.axis(shape)
    parts = [with_extent(shape, axis, d.extent(1, shape[axis])) for _ in range(d.integer(2, 6))]
    return Case(d.numbers(*parts), {"axis": axis})


@maker("Split")
def split(d):
    shape = d.shape()
    axis = d.axis(shape)
    lengths = [d.extent(1, shape[axis]) for _ in range(d.integer(2, 4))]
    x = d.floats(*with_extent(shape, axis, sum(lengths)))
    return Case([x, ints(lengths)], {"axis": axis}, (True,) * len(lengths))


@maker("Pad")
def pad(d):
    shape = d.shape()
    mode = d.choice("constant", "constant", "reflect", "edge", "wrap")
    padded = d.axes(shape)
    pads = [d.integer(0, min(3, n - 1)) * (a in padded) for _ in "ab" for a, n in enumerate(shape)]
    return Case([d.floats(*shape), ints(pads), d.maybe(d.weights())], {"mode": mode})


@maker("CenterCropPad")
def center_crop_pad(d):
    shape = d.shape()
    axes = d.axes(shape)
    extents = [max(1, round(shape[a] * d.rng.uniform(0.6, 1.4))) for a in axes]
    return Case([d.floats(*shape), ints(extents)], {"axes": axes})


@maker("DepthToSpace")
def depth_to_space(d):
    block = d.choice(2, 2, 3, 4)
    batch, channels, *sides = d.image(2, d.size / block**2)
    attributes = {"blocksize": block, "mode": d.choice("DCR", "CRD")}
    return Case([d.floats(batch, channels * block**2, *sides)], attributes)


@maker("SpaceToDepth")
def space_to_depth(d):
    block = d.choice(2, 2, 3, 4)
    batch, channels, height, width = d.image(2, d.size / block**2)
    return Case([d.floats(batch, channels, height * block, width * block)], {"blocksize": block})


@maker("Trilu")
def trilu(d):
    return Case(
        [d.floats(*d.shape(d.integer(2, 4))), d.maybe(ints(d.integer(-3, 3)))], {"upper": d.flag()}
    )


@maker("ReverseSequence")
def reverse_sequence(d):
    shape, time = d.shape(d.integer(2, 4)), d.flag()
    lengths = d.integers([shape[1 - time]], 1, shape[time])
    return Case([d.floats(*shape), lengths], {"time_axis": time, "batch_axis": 1 - time})


@maker("Gather")
def gather(d):
    shape = d.shape()
    axis = d.axis(shape)
    extent = shape[axis]
    indices = d.integers(
        d.shape(d.integer(1, 2), extent), -extent, extent - 1, d.choice(np.int32, np.int64)
    )
    return Case([d.floats(*shape), indices], {"axis": axis})


@maker("GatherElements")
def gather_elements(d):
    shape = d.shape()
    axis = d.axis(shape)
    indices = d.integers(with_extent(shape, axis, d.extent(1, shape[axis])), 0, shape[axis] - 1)
    return Case([d.floats(*shape), indices], {"axis": axis})


def distinct_tuples(d, extents):
    count = d.extent(math.prod(extents) / 8 + 1, math.prod(extents))
    return np.stack(np.unravel_index(d.rng.permutation(math.prod(extents))[:count], extents), -1)


@maker("GatherND")
def gather_nd(d):
    shape = d.shape()
    return Case([d.floats(*shape), distinct_tuples(d, shape[: d.integer(1, len(shape))])])


def reduction(d):
    return {"reduction": d.choice("none", "none", "add", "mul", "max", "min")}


@maker("ScatterND")
def scatter_nd(d):
    shape = d.shape()
    depth = d.integer(1, len(shape))
    indices = distinct_tuples(d, shape[:depth])
    return Case([d.floats(*shape), indices, d.floats(len(indices), *shape[depth:])], reduction(d))


@maker("Scatter ScatterElements")
def scatter_elements(d):
    shape = d.shape()
    axis = d.axis(shape)
    indices = d.rng.random(shape).argsort(axis).take(range(d.extent(1, shape[axis])), axis)
    inputs = [d.floats(*shape), indices, d.floats(*indices.shape)]
    if d.op == "Scatter":
        return Case(inputs, {"axis": axis}, opset=10)
    return Case(inputs, {"axis": axis} | reduction(d))


@maker("TensorScatter")
def tensor_scatter(d):
    shape = d.shape(d.integer(3, 4))
    count = d.extent(1, shape[-2])
    inputs = [
        d.floats(*shape),
        d.floats(*with_extent(shape, -2, count)),
        d.integers(shape[:1], 0, shape[-2] - count),
    ]
    return Case(inputs, {"mode": d.choice("linear", "circular")}, opset=24)


@maker("NonZero")
def non_zero(d):
    return Case(
        [(d.rng.random(d.shape()) < d.choice(0.01, 0.5, 0.99)).astype(d.choice(bool, np.float32))]
    )


@maker("Compress")
def compress(d):
    shape = d.shape()
    axis = d.maybe(d.axis(shape))
    count = math.prod(shape) if axis is None else shape[axis]
    return Case([d.floats(*shape), d.booleans(count)], {"axis": axis})


@maker("OneHot")
def one_hot(d):
    depth, *shape = d.shape(d.integer(2, 4))
    return Case(
        [d.integers(shape, -depth, depth - 1), ints(depth), d.weights(2)],
        {"axis": d.axis([depth, *shape])},
    )


@maker("Resize")
def resize(d):
    mode, axes = d.choice("nearest", "linear", "cubic"), d.choice(1, 2, 2, 2, 3)
    shape = d.image(2 if mode == "cubic" else axes, d.size / 2)
    shape[2:] = [max(n, 4) for n in shape[2:]]
    # Positions stay clear of ties, where ONNX Runtime's f32 may fall on either side.
    scales = [1, 1, *(d.choice(0.5, 2, 2, 4, 1.37109375, 0.61328125) for _ in shape[2:])]
    transforms = ("half_pixel", "pytorch_half_pixel", "asymmetric", "half_pixel_symmetric")
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": d.choice(
            *transforms, *["align_corners"] * (mode != "nearest")
        ),
        "nearest_mode": d.choice("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        "antialias": int(mode != "nearest" and len(shape) == 4 and d.choice(0, 0, 1)),
        "exclude_outside": int(mode == "cubic" and d.flag()),
    }
    return Case([d.floats(*shape), None, Stored(np.float32(scales), fixed_type=True)], attributes)


@maker("Upsample")
def upsample(d):
    scales = Stored(np.float32([1, 1, d.choice(2, 4), d.choice(2, 4)]), fixed_type=True)
    return Case(
        [d.floats(*d.image(2, d.size / 4)), scales],
        {"mode": d.choice("nearest", "linear")},
        opset=9,
    )


@maker("If")
def branch(d):
    branches = {
        name: onnx.parser.parse_graph(f"{name} () => (out) {{ out = {op}(x1) }}")
        for name, op in [("then_branch", "Neg"), ("else_branch", "Abs")]
    }
    return Case([d.booleans(), d.floats(*d.shape())], branches, captured=1)


@maker("Loop")
def loop(d):
    steps, *shape = d.shape(d.integer(2, 3))
    body = onnx.parser.parse_graph("""body (int64 i, bool go, state) => (bool again, next, out) {
        again = Identity(go)  next = Neg(state)  out = Abs(state) }""")
    return Case([np.int64(steps), np.array(True), d.floats(*shape)], {"body": body}, (True, True))


@maker("Scan")
def scan(d):
    steps, *shape = d.shape(d.integer(2, 3))
    body = onnx.parser.parse_graph(
        "body (state, x) => (next, out) { next = Max(state, x)  out = Neg(next) }"
    )
    attributes = {"body": body, "num_scan_inputs": 1, "scan_input_directions": [d.flag()]}
    return Case([d.floats(*shape), d.floats(steps, *shape)], attributes, (True, True))
