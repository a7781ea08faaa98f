"""The random operators: their generator against its definition, and their distributions."""

import math

import numpy as np
import pytest
from onnx import TensorProto
from single_nodes import one_node
from support import BF16, assert_same_bits, parse, run, session, wide

COUNT = 200_000


def draw(op, *inputs, **attributes):
    model, feeds = one_node(op, inputs, seed=3.0, **attributes)
    (y,) = run(model, **feeds)
    assert_same_bits(y, session(model, "cpu").run(None, feeds)[0])
    return y


def assert_distributed_as(x, distribution):
    """Kolmogorov and Smirnov's test, at a level of 0.1%."""
    gaps = distribution(np.sort(wide(x).ravel())) - (np.arange(x.size) + 0.5) / x.size
    assert np.abs(gaps).max() < 1.95 / math.sqrt(x.size)


def mixed(z):
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def test_a_seed_gives_the_numbers_of_splitmix64():
    state = mixed(int(np.float64(3).view(np.uint64)))
    words = [mixed((state + i * 0x9E3779B97F4A7C15) % 2**64) for i in range(1, 61)]
    assert draw("RandomUniform", shape=[3, 20]).ravel().tolist() == [
        (w >> 40) / 2**24 for w in words
    ]


def test_uniform_and_normal_numbers_have_their_distributions():
    like = np.zeros((COUNT // 100, 100), np.float32)
    assert_distributed_as(
        draw("RandomUniformLike", like, low=-1.0, high=3.0), lambda x: (x + 1) / 4
    )
    x = draw("RandomNormalLike", like, mean=1.0, scale=2.0)
    assert_distributed_as(x, np.vectorize(lambda v: math.erfc((1 - v) / 2 / math.sqrt(2)) / 2))
    assert abs(np.corrcoef(x.ravel()[1:], x.ravel()[:-1])[0, 1]) < 0.01


def test_no_uniform_number_rounds_up_to_the_end_of_its_range():
    x = draw("RandomUniform", shape=[COUNT], low=1.0, high=2.0, dtype=TensorProto.BFLOAT16)
    assert x.dtype == BF16
    assert (wide(x).min(), wide(x).max()) == (1, 2 - 2**-7)


def test_bernoulli_gives_one_with_its_probability():
    p = np.float32([0, 0.1, 0.7, 1])
    ones = draw("Bernoulli", np.tile(p, (COUNT, 1)), dtype=TensorProto.BOOL).mean(0)
    np.testing.assert_allclose(ones, p, rtol=0.03)


@pytest.mark.parametrize("shares", [[1], [0, 0.5, 0, 0.2, 0.3, 0], [0.125] * 8])
def test_multinomial_draws_each_class_by_its_share(shares):
    with np.errstate(divide="ignore"):
        logits = np.log(np.float32([shares, shares[::-1]])) + 5
    classes = draw("Multinomial", logits, sample_size=COUNT)
    found = [np.bincount(row, minlength=len(shares)) / COUNT for row in classes]
    np.testing.assert_allclose(found, [shares, shares[::-1]], rtol=0.03)


def test_without_a_seed_each_run_and_each_node_differs():
    model = session(
        parse(
            "g () => (a, b) { a = RandomNormal <shape = [8]> () b = RandomNormal <shape = [8]> () }"
        )
    )
    assert len({x.tobytes() for _ in range(3) for x in model.run(None, {})}) == 6
