"""Reductions, selection, norms, pooling and losses."""

import math

import numpy as np

from .draw import Case, Stored, ints, maker


@maker("""ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd
          ReduceSum ReduceSumSquare""")
def reduce(d):
    shape = d.shape()
    if d.op == "ReduceProd":
        x = np.sign(d.floats(*shape))
    elif d.op in ("ReduceMax", "ReduceMin", "ReduceSum"):
        (x,) = d.numbers(shape)
    else:
        x = d.floats(*shape, low=0.5, high=2)
    return Case([x, ints(d.axes(shape))], {"keepdims": d.flag()})


@maker("ArgMax ArgMin")
def arg_best(d):
    shape = d.shape()
    return Case(
        d.numbers(shape),
        {"axis": d.axis(shape), "keepdims": d.flag(), "select_last_index": d.flag()},
    )


@maker("TopK")
def top_k(d):
    shape = d.shape()
    axis = d.axis(shape)
    attributes = {"axis": axis, "largest": d.flag()}
    return Case([d.floats(*shape), ints([d.extent(1, shape[axis])])], attributes, (True, True))


@maker("CumSum CumProd")
def cumulative(d):
    shape = d.shape()
    (x,) = d.numbers(shape)
    inputs = [x if d.op == "CumSum" else np.sign(x), ints(d.axis(shape))]
    return Case(inputs, {"exclusive": d.flag(), "reverse": d.flag()}, opset=26)


@maker("Softmax LogSoftmax Hardmax")
def softmax(d):
    shape = d.shape()
    return Case([d.floats(*shape)], {"axis": d.axis(shape)}, opset=d.choice(11, 22, 22))


@maker("LpNormalization")
def lp_norm(d):
    shape = d.shape()
    return Case([d.floats(*shape)], {"axis": d.axis(shape), "p": d.integer(1, 2)})


@maker("LayerNormalization RMSNormalization SimplifiedLayerNormalization")
def layer_norm(d):
    shape = d.shape(d.integer(2, 4))
    axis = d.choice(-1, -1, -2)
    inputs = [d.floats(*shape), d.weights(*shape[axis:])]
    if d.op == "LayerNormalization":
        inputs.append(d.maybe(d.weights(*shape[axis:])))
    return Case(inputs, {"axis": axis, "epsilon": 0.01}, opset=23)


@maker("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_norm(d):
    shape = d.shape(3)
    skip = d.choice(shape, shape, [1, *shape[1:]], shape[1:])
    inputs = [d.floats(*shape), d.floats(*skip), d.weights(shape[2]), d.maybe(d.weights(shape[2]))]
    return Case(inputs, {"epsilon": 0.01}, (True, False, False, d.flag()))


@maker("BatchNormalization InstanceNormalization GroupNormalization")
def channel_norm(d):
    shape = d.image(d.integer(1, 3))
    channels = shape[1]
    inputs = [d.floats(*shape), d.weights(channels), d.weights(channels)]
    attributes = {"epsilon": 0.01}
    if d.op == "BatchNormalization":
        inputs += [d.weights(channels), Stored(d.floats(channels, low=0.5, high=2))]
    if d.op == "GroupNormalization":
        attributes["num_groups"] = math.gcd(channels, d.choice(1, 4, 32))
    return Case(inputs, attributes)


@maker("MeanVarianceNormalization")
def mean_variance_norm(d):
    return Case(
        [d.floats(*(n + 2 for n in d.image(2)))], {"axes": d.choice(None, [2, 3], [1, 2, 3])}
    )


@maker("LRN")
def local_response_norm(d):
    return Case(
        [d.floats(*d.image(2))], {"size": d.choice(3, 5), "alpha": 0.5, "beta": d.maybe(0.5)}
    )


@maker("GlobalAveragePool GlobalMaxPool GlobalLpPool")
def global_pool(d):
    attributes = {"p": d.integer(1, 3)} if d.op == "GlobalLpPool" else {}
    return Case([d.floats(*d.image(d.integer(1, 3)))], attributes, opset=21)


@maker("AveragePool MaxPool LpPool")
def pool(d):
    axes = d.choice(1, 2, 2, 2, 3)
    size, dilation = d.choice(2, 3, 3, d.integer(2, 12 // axes + 1)), d.choice(1, 1, 1, 2)
    shape = d.image(axes)
    shape[2:] = [max(n, size * dilation) for n in shape[2:]]
    attributes = {
        "kernel_shape": [size] * axes,
        "strides": [d.choice(1, 2, size)] * axes,
        "dilations": [dilation] * axes,
        "pads": [d.choice(0, size // 2)] * 2 * axes,
        "ceil_mode": d.flag(),
    }
    if d.op == "AveragePool":
        attributes["count_include_pad"] = d.flag()
    if d.op == "LpPool":
        attributes["p"] = d.integer(1, 3)
    return Case(
        [d.floats(*shape)], attributes, (True,) * (d.choice(1, 1, 2) if d.op == "MaxPool" else 1)
    )


@maker("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(d):
    shape = d.shape(d.integer(2, 4))
    classes = shape[1] = shape[1] + 1
    labels = d.integers(shape[:1] + shape[2:], 0, classes - 1)
    labels.flat[0] = 1  # Not all are ignored.
    weights = d.maybe(Stored(d.floats(classes, low=0.5, high=2)))
    attributes = {"reduction": d.choice("none", "sum", "mean"), "ignore_index": d.maybe(0)}
    return Case([d.floats(*shape), labels, weights], attributes)
