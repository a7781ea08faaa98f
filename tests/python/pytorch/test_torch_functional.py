"""Real exports of torch.nn.functional with random arguments, against PyTorch and ONNX Runtime.

Where those two agree, we must give what they do. Where they differ, the export has lost something,
and either answer will do. ANYBF16_TEST_SEEDS sets how many exports of each family are tried.
"""

import os
from functools import partial

import anybf16
import numpy as np
import onnxruntime
import pytest
from operator_cases import Draw

torch = pytest.importorskip("torch")
F = torch.nn.functional

CALLS = 8  # In one export.
SEEDS = range(int(os.environ.get("ANYBF16_TEST_SEEDS", 1)))
FAMILIES = []


def family(function):
    """Registers a function from a Draw to a call and its tensors."""
    FAMILIES.append(function)
    return function


def image(d, axes, least=4, channels=None):
    sides = [d.integer(least, least + 60 // axes**2) for _ in range(axes)]
    return d.floats(d.integer(1, 2), channels or d.integer(1, 4), *sides)


def each_axis(axes, draw):
    return tuple(draw() for _ in range(axes))


def target(d, axes):
    if d.flag():
        return {"size": each_axis(axes, lambda: d.integer(1, 40 // axes))}

    def factor():
        tenths, hundredths = d.integer(3, 30) / 10, d.integer(30, 300) / 100
        return d.choice(tenths, hundredths, d.integer(2, 9) / d.choice(3, 6, 7))

    return {
        "scale_factor": each_axis(axes, factor),
        "recompute_scale_factor": d.choice(None, None, True),
    }


@family
def interpolate_nearest(d):
    axes = d.choice(1, 1, 2, 3)
    mode = d.choice("nearest", "nearest", "nearest-exact")
    return partial(F.interpolate, mode=mode, **target(d, axes)), image(d, axes)


@family
def interpolate_linear(d):
    axes = d.integer(1, 3)
    mode = ("linear", "bilinear", "trilinear")[axes - 1]
    return partial(
        F.interpolate, mode=mode, align_corners=bool(d.flag()), **target(d, axes)
    ), image(d, axes)


@family
def interpolate_images(d):
    how = {
        "mode": d.choice("bicubic", "bilinear"),
        "align_corners": bool(d.flag()),
        "antialias": bool(d.flag()),
    }
    return partial(F.interpolate, **how, **target(d, 2)), image(d, 2)


def pooling_window(d, axes):
    size = each_axis(axes, lambda: d.integer(1, 4))
    return {
        "kernel_size": size,
        "stride": each_axis(axes, lambda: d.integer(1, 4)),
        "padding": tuple(d.integer(0, n // 2) for n in size),
        "ceil_mode": bool(d.flag()),
    }


@family
def max_pool(d):
    axes = d.integer(1, 3)
    how = pooling_window(d, axes) | {"dilation": d.integer(1, 2), "return_indices": bool(d.flag())}
    return partial(getattr(F, f"max_pool{axes}d"), **how), image(d, axes, 7)


@family
def average_pool(d):
    axes = d.integer(1, 3)
    how = pooling_window(d, axes) | {"count_include_pad": bool(d.flag())}
    return partial(getattr(F, f"avg_pool{axes}d"), **how), image(d, axes)


@family
def other_pools(d):
    axes = d.integer(1, 2)
    adaptive = partial(getattr(F, f"adaptive_avg_pool{axes}d"), output_size=d.integer(1, 4))
    lp = partial(
        getattr(F, f"lp_pool{axes}d"),
        norm_type=2,
        kernel_size=d.integer(1, 3),
        ceil_mode=bool(d.flag()),
    )
    return d.choice(adaptive, lp), image(d, axes)


@family
def conv(d):
    axes, groups, inputs, outputs = (
        d.integer(1, 3),
        d.integer(1, 3),
        d.integer(1, 3),
        d.integer(1, 3),
    )
    padding = d.choice("same", "valid", each_axis(axes, lambda: d.integer(0, 4)))
    how = {
        "stride": 1 if padding == "same" else each_axis(axes, lambda: d.integer(1, 3)),
        "dilation": each_axis(axes, lambda: d.integer(1, 2)),
    }
    weights = d.floats(groups * outputs, inputs, *each_axis(axes, lambda: d.integer(1, 4)))
    call = partial(getattr(F, f"conv{axes}d"), padding=padding, groups=groups, **how)
    return call, image(d, axes, 7, groups * inputs), weights, d.floats(groups * outputs)


@family
def conv_transpose(d):
    axes, groups, inputs, outputs = (
        d.integer(1, 3),
        d.integer(1, 3),
        d.integer(1, 3),
        d.integer(1, 3),
    )
    stride = each_axis(axes, lambda: d.integer(1, 4))
    how = {
        "dilation": each_axis(axes, lambda: d.integer(1, 3)),
        "padding": each_axis(axes, lambda: d.integer(0, 2)),
        "output_padding": tuple(d.integer(0, n - 1) for n in stride),
    }
    weights = d.floats(groups * inputs, outputs, *each_axis(axes, lambda: d.integer(1, 5)))
    call = partial(getattr(F, f"conv_transpose{axes}d"), stride=stride, groups=groups, **how)
    return call, image(d, axes, 5, groups * inputs), weights, d.floats(groups * outputs)


@family
def pad(d):
    axes, mode = d.integer(1, 3), d.choice("constant", "reflect", "replicate", "circular")
    pads = each_axis(2 * axes, lambda: d.integer(d.choice(0, -2), 3))
    value = d.choice(None, 1.5) if mode == "constant" else None
    return partial(F.pad, pad=pads, mode=mode, value=value), image(d, axes, 8)


@family
def rearrange(d):
    factor = d.integer(1, 3)
    x = d.floats(2, 2 * factor**2, 3 * factor, 4 * factor)
    calls = [
        lambda x: F.pixel_shuffle(x, factor),
        lambda x: F.pixel_unshuffle(x, factor),
        partial(
            F.unfold,
            kernel_size=2,
            dilation=d.integer(1, 2),
            padding=d.integer(0, 2),
            stride=factor,
        ),
        partial(F.glu, dim=d.choice(1, -1)),
        lambda x: F.one_hot(x.argmax(1), x.shape[1]),
        lambda x: F.embedding(x.argmin(-1), x.flatten(0, 2).T),
        lambda x: F.affine_grid(x[:, :2, :3, 0], [2, 1, 3 * factor, 5], factor == 2),
    ]
    return d.choice(*calls), x


@family
def norm(d):
    x = image(d, d.integer(1, 3), channels=6)
    epsilon, last = d.choice(1e-5, 0.1), x.shape[-d.integer(1, 2) :]
    groups, axis = d.choice(1, 2, 6), d.axis(x.shape)
    by_channel, by_row = (d.floats(6), d.floats(6)), (d.floats(*last), d.floats(*last))
    return d.choice(
        (lambda x, w, b: F.layer_norm(x, last, w, b, epsilon), x, *by_row),
        (lambda x, w: F.rms_norm(x, last, w, epsilon), x, by_row[0]),
        (lambda x, w, b: F.group_norm(x, groups, w, b, epsilon), x, *by_channel),
        (lambda x, w, b: F.instance_norm(x, weight=w, bias=b, eps=epsilon), x, *by_channel),
        (lambda x, w, b: F.batch_norm(x, b, w * w, w, b, eps=epsilon), x, *by_channel),
        (partial(F.local_response_norm, size=d.integer(1, 5), alpha=0.5), x),
        (partial(F.normalize, p=d.choice(1, 2, 3, float("inf")), dim=axis), x),
    )


@family
def activation(d):
    slope = d.choice(0.125, 0.5, 2.0)
    plain = [
        "relu6",
        "selu",
        "silu",
        "mish",
        "hardswish",
        "hardsigmoid",
        "softsign",
        "tanhshrink",
        "logsigmoid",
    ]
    calls = [
        getattr(F, d.choice(*plain)),
        partial(d.choice(F.elu, F.celu), alpha=slope),
        partial(d.choice(F.hardshrink, F.softshrink), lambd=slope),
        partial(F.leaky_relu, negative_slope=slope),
        partial(F.hardtanh, min_val=-slope, max_val=1.0),
        partial(F.softplus, beta=slope, threshold=d.choice(1, 20)),
        partial(F.threshold, threshold=slope, value=-3.0),
        partial(F.gelu, approximate=d.choice("none", "tanh")),
        partial(d.choice(F.softmax, F.log_softmax, F.softmin), dim=d.integer(-2, 1)),
    ]
    return d.choice(*calls), d.floats(5, 40) * d.choice(1, 4, 64)


@family
def attention(d):
    queries, keys, shared = d.integer(1, 9), d.integer(1, 9), d.choice(1, 2)
    tensors = [d.floats(2, 4, queries, 8), *(d.floats(2, 4 // shared, keys, 8) for _ in "kv")]
    mask = d.choice(
        None,
        d.booleans(queries, keys),
        d.floats(2, 1, queries, keys),
        d.floats(1, 4, queries, keys),
    )
    how = {
        "is_causal": mask is None and bool(d.flag()),
        "scale": d.maybe(0.5),
        "enable_gqa": shared > 1,
    }
    return partial(F.scaled_dot_product_attention, **how), *tensors, *[mask][: mask is not None]


@family
def loss(d):
    shape = [d.integer(2, 5) for _ in range(d.integer(2, 4))]
    x, y, reduction = d.floats(*shape), d.floats(*shape), d.choice("none", "mean", "sum")
    labels = d.integers(shape[:1] + shape[2:], 0, shape[1] - 1)
    how = {"reduction": reduction, "ignore_index": d.choice(-100, 0)}
    return d.choice(
        (
            partial(d.choice(F.cross_entropy, F.nll_loss), **how),
            x,
            labels,
            d.floats(shape[1], low=0.5, high=2),
        ),
        (partial(F.cross_entropy, label_smoothing=0.25, **how), x, labels),
        (partial(d.choice(F.mse_loss, F.l1_loss, F.huber_loss), reduction=reduction), x, y),
        (partial(F.cosine_similarity, dim=d.axis(shape)), x, y),
        (partial(F.pairwise_distance, p=d.choice(1.0, 2.0)), x, y),
    )


class Calls(torch.nn.Module):
    def __init__(self, calls):
        super().__init__()
        self.calls = calls

    def forward(self, *arguments):
        results = [call(*own) for call, own in zip(self.calls, arguments, strict=True)]
        return [
            y for result in results for y in (result if isinstance(result, tuple) else [result])
        ]


def agree(actual, expected):
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    return actual.shape == expected.shape and np.allclose(
        actual, expected, 1e-4, 3e-5 * scale, equal_nan=True
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("draw_call", FAMILIES, ids=lambda f: f.__name__)
def test_an_export_gives_what_its_program_meant(draw_call, seed):
    d = Draw(draw_call.__name__, seed, 1, 1)
    drawn = [draw_call(d) for _ in range(CALLS)]
    program = Calls([call for call, *_ in drawn]).eval()
    arguments = tuple([torch.from_numpy(x) for x in own] for _, *own in drawn)
    opset = d.choice(None, 23)
    model = torch.onnx.export(program, arguments, opset_version=opset, verbose=False).model_proto
    arrays = [x for _, *own in drawn for x in own]
    feeds = {value.name: x for value, x in zip(model.graph.input, arrays, strict=True)}

    meant = [y.numpy() for y in program(*arguments)]
    rival = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    ours = anybf16.InferenceSession(model.SerializeToString()).run(None, feeds)
    for i, (got, *answers) in enumerate(zip(ours, meant, rival, strict=True)):
        assert any(agree(got, answer) for answer in answers), (i, program.calls)
