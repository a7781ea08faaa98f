"""Matrix products and convolutions."""

import math

import numpy as np

from .draw import Case, Stored, maker

# So that a product takes no longer than a few dozen passes over its operands.
TERMS_PER_ELEMENT = 64


def stored_or_fed(d, x):
    return d.choice(x, Stored(x))


@maker("MatMul")
def matmul(d):
    batch = d.choice([], [], [d.extent(2, d.size**0.6)], [2, d.extent(2, 16)])
    m, k, n = d.shape(3, min(d.size * 16, d.size**1.3) / math.prod(batch))
    m = d.choice(m, m, 1)
    right = d.floats(*d.choice(batch, []), k, n)
    return Case([d.floats(*batch, m, k), stored_or_fed(d, right)])


@maker("Gemm")
def gemm(d):
    m, k, n = d.shape(3, min(d.size * 16, d.size**1.3))
    flip_a, flip_b = d.choice(0, 0, 1), d.flag()
    a, b = d.floats(*(k, m) if flip_a else (m, k)), d.floats(*(n, k) if flip_b else (k, n))
    attributes = {
        "transA": flip_a,
        "transB": flip_b,
        "alpha": d.choice(1.0, 1.0, 0.5),
        "beta": d.choice(1.0, 1.0, 2.0),
    }
    return Case(
        [a, stored_or_fed(d, b), d.maybe(d.weights(*d.choice([n], [n], [m, n], [m, 1])))],
        attributes,
    )


EQUATIONS = [
    "ij->ji",
    "ij->j",
    "ii->i",
    "ij,ij->ij",
    "ij,ij->i",
    "i,j->ij",
    "ij,j->i",
    "bij,bjk->bik",
    "bhid,bhjd->bhij",
    "bihd,bjhd->bhij",
    "bchw,bc->bhw",
    "bhwc,hkc->bhwk",
    "bi,oij,bj->bo",
    "ij,kl,jk->il",
    "ij,jk,k->i",
    "ia,ja,ka->ijk",
]


@maker("Einsum")
def einsum(d):
    equation = d.choice(*EQUATIONS)
    terms = equation.partition("->")[0].split(",")
    labels = sorted(set("".join(terms)))
    extents = dict(
        zip(
            labels,
            d.shape(len(labels), d.size**0.5 if equation == "ii->i" else d.size),
            strict=True,
        )
    )
    return Case([d.floats(*(extents[c] for c in term)) for term in terms], {"equation": equation})


@maker("Conv ConvTranspose")
def conv(d):
    axes = d.choice(1, 2, 2, 2, 3)
    size = d.choice(1, 2, 3, 3, d.integer(2, [16, 7, 3][axes - 1]))
    stride, dilation = d.choice(1, 1, 2, min(size, 8)), d.choice(1, 1, 1, 2)
    shape = d.image(axes, d.size / 4 / (stride**axes if d.op == "ConvTranspose" else 1))
    channels = shape[1]
    groups = d.choice(1, 1, channels, math.gcd(channels, 4))
    most_outputs = min(8 * channels, 4 * TERMS_PER_ELEMENT * stride**axes / size**axes + 16)
    outputs = d.choice(1, 1, 2) if groups == channels > 1 else d.extent(1, most_outputs / groups)
    span = (size - 1) * dilation + 1
    attributes = {
        "group": groups,
        "strides": [stride] * axes,
        "dilations": [dilation] * axes,
        "pads": [d.choice(0, (span - 1) // 2)] * 2 * axes,
    }
    if d.op == "Conv":
        shape[2:] = [max(n, span) for n in shape[2:]]
        weights = d.weights(groups * outputs, channels // groups, *[size] * axes)
    else:
        attributes["output_padding"] = [d.integer(0, stride - 1)] * axes
        weights = d.weights(channels, outputs, *[size] * axes)
    return Case([d.floats(*shape), weights, d.maybe(d.weights(groups * outputs))], attributes)


@maker("com.microsoft.MatMulNBits")
def matmul_n_bits(d):
    bits, block = d.choice(4, 4, 8), d.choice(16, 32, 32, 128)
    blocks, n = d.shape(2, 4 * d.size / block)
    k = blocks * block
    weights = Stored(d.integers([n, blocks, block * bits // 8], 0, 255, np.uint8))
    zeros = d.maybe(Stored(d.integers([n, -(-blocks * bits // 8)], 0, 255, np.uint8)))
    inputs = [
        d.floats(d.choice(1, d.extent(1, 64)), k),
        weights,
        d.weights(n, blocks),
        zeros,
        None,
        d.maybe(d.weights(n)),
    ]
    return Case(inputs, {"K": k, "N": n, "bits": bits, "block_size": block})


@maker("MatMulInteger")
def matmul_integer(d):
    m, k, n = d.shape(3, min(d.size * 16, d.size**1.3))
    a, b, *zeros = (d.integers(shape, 0, 255, np.uint8) for shape in [(m, k), (k, n), (), ()])
    return Case([a, Stored(b), zeros[0], Stored(zeros[1])])


@maker("ConvInteger")
def conv_integer(d):
    shape = d.image(2)
    x, weights, zero = (
        d.integers(s, 0, 255, np.uint8) for s in [shape, (d.extent(1, 64), shape[1], 3, 3), ()]
    )
    return Case([x, Stored(weights), zero], {"pads": [1] * 4, "strides": [d.choice(1, 2)] * 2})


@maker("QuantizeLinear")
def quantize_linear(d):
    return Case(
        [
            d.floats(*d.shape()),
            Stored(np.float32(2**-5)),
            Stored(d.integers((), 0, 99, d.choice(np.int8, np.uint8))),
        ]
    )


@maker("DynamicQuantizeLinear")
def dynamic_quantize_linear(d):
    return Case([d.floats(*d.shape())], outputs=(True,) * 3)
