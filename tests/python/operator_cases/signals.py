"""Spectra and recurrent networks."""

import numpy as np

from .draw import Case, Stored, ints, maker


@maker("DFT")
def dft(d):
    # ONNX Runtime's other lengths are less accurate than the comparison needs.
    length, parts = 2 ** d.integer(1, min(12, d.size.bit_length() - 1)), d.choice(1, 2)
    options = d.choice({}, {"inverse": 1} if parts == 2 else {"onesided": 1})
    return Case([d.floats(max(1, d.size // length), length, parts)], options)


@maker("STFT")
def stft(d):
    length = 2 ** d.integer(1, min(10, d.size.bit_length() - 2))
    return Case([d.floats(1, d.size, 1), ints(max(1, length // d.choice(1, 4))), d.weights(length)])


@maker("RNN GRU LSTM")
def network(d):
    size, batch = d.extent(2, min(512, d.size // 4)), d.choice(1, 1, 4, 16)
    steps, directions = max(1, min(500, d.size // (size * batch))), d.choice(1, 2)
    gates = size * {"RNN": 1, "GRU": 3, "LSTM": 4}[d.op]
    shrink = np.float32(2 ** (size.bit_length() // 2 + 2))
    weights = [
        Stored(d.floats(directions, *shape) / shrink)
        for shape in [(gates, size)] * 2 + [(2 * gates,)]
    ]
    options = {"hidden_size": size, "direction": ["forward", "bidirectional"][directions - 1]}
    if d.op == "GRU":
        options["linear_before_reset"] = d.flag()
    return Case([d.floats(steps, batch, size), *weights], options, (True, True))
