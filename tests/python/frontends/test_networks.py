"""LSTM, GRU and RNN with drawn options, against ONNX Runtime."""

import anybf16
import numpy as np
import pytest
from single_nodes import assert_as_in_onnxruntime, exact_in_bf16, one_node
from support import assert_same_bits, run

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ACTIVATIONS = {
    "RNN": ["Softsign"],
    "GRU": ["HardSigmoid", "Softsign"],
    "LSTM": ["HardSigmoid", "Softsign", "LeakyRelu"],
}


def operands(rng, op, steps, batch, directions, size=20):
    def small(*shape):
        return exact_in_bf16(rng, directions, *shape) / 4

    gates = GATES[op] * size
    lengths = rng.integers(1, steps + 1, batch).astype(np.int32)
    optional = [small(2 * gates), lengths, small(batch, size)]
    optional += [small(batch, size), small(3 * size)] if op == "LSTM" else []
    return [exact_in_bf16(rng, steps, batch, 7), small(gates, 7), small(gates, size)], optional


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("op", GATES)
def test_drawn_networks(op, seed):
    rng = np.random.default_rng(seed)
    directions = 2 if seed % 3 == 2 else 1
    required, optional = operands(rng, op, rng.integers(1, 9), rng.integers(1, 6), directions)
    options = dict(hidden_size=20, direction=["forward", "reverse", "bidirectional"][seed % 3])
    if seed % 4 == 1:
        options |= dict(activations=ACTIVATIONS[op] * directions)
        if op != "RNN":
            alphas = [0.25, 0.5] if op == "LSTM" else [0.25]
            options |= dict(
                activation_alpha=alphas * directions, activation_beta=[0.5] * directions
            )
    if seed % 4 == 2:
        options |= dict(clip=0.75)
    if op != "RNN" and seed >= 6:
        options["linear_before_reset" if op == "GRU" else "input_forget"] = 1
    inputs = required + [x if rng.random() < 0.6 else None for x in optional]
    assert_as_in_onnxruntime(op, inputs, 3 if op == "LSTM" else 2, (1, 2), **options)


def test_the_batch_may_come_first():
    (x, w, r), (bias, lengths, h, c, _) = operands(np.random.default_rng(0), "LSTM", 5, 3, 2)

    def lstm(layout, x, h, c):
        model, feeds = one_node(
            "LSTM", [x, w, r, bias, lengths, h, c], 3, direction="bidirectional", layout=layout
        )
        return run(model, **feeds)

    y, *ends = lstm(0, x, h, c)
    other_y, *other_ends = lstm(1, *(v.swapaxes(0, 1) for v in (x, h, c)))
    assert_same_bits(other_y, y.transpose(2, 0, 1, 3))
    assert_same_bits(np.stack(other_ends), np.stack(ends).swapaxes(1, 2))


def test_weights_and_lengths_that_do_not_suit_are_named():
    (x, w, r), _ = operands(np.random.default_rng(0), "GRU", 5, 1, 1)
    for inputs, message in [
        ([x, w[:, 1:], r], "W does not suit"),
        ([x, w, r, None, np.int32([6])], "holds 6, but there are 5 steps"),
    ]:
        model, feeds = one_node("GRU", inputs)
        with pytest.raises(anybf16.Error, match=message):
            run(model, **feeds)
