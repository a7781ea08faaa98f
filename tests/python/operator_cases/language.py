"""Attention, and the other operators of language models."""

import math

import numpy as np

from .draw import Case, Stored, maker


class Heads:
    """The extents of attention. `keys` counts the `past` ones too."""

    def __init__(self, d):
        self.batch = d.choice(1, 1, 2, 3)
        self.key_heads = d.choice(1, 2, 4)
        self.heads = self.key_heads * d.choice(1, 1, 3)
        self.size = d.choice(16, 64, 128) if d.size > 4096 else 16
        longest = max(4, min(1024, d.size // (self.batch * self.heads * self.size)))
        self.queries = d.choice(1, d.integer(1, longest))
        self.past = d.choice(0, d.integer(1, longest))
        self.keys = self.past + self.queries

    def hidden(self, d, heads, length=None):
        return d.floats(self.batch, length or self.queries, heads * self.size)

    def split(self, d, heads, length):
        return d.floats(self.batch, heads, length, self.size)

    def bias(self, d, keys):
        return d.floats(d.choice(1, self.batch), d.choice(1, self.heads), self.queries, keys)


def angles(d, positions, pairs):
    return [Stored(d.floats(positions, pairs, low=-1, high=1)) for _ in ("cos", "sin")]


@maker("Attention")
def attention(d):
    h = Heads(d)
    attributes = {
        "is_causal": d.flag(),
        "softcap": d.choice(0.0, 0.0, 3.0),
        "scale": d.maybe(0.125),
    }
    counts = (h.heads, h.key_heads, h.key_heads)
    if d.flag():
        inputs = [h.split(d, heads, h.queries) for heads in counts]
    else:
        inputs = [h.hidden(d, heads) for heads in counts]
        attributes |= {"q_num_heads": h.heads, "kv_num_heads": h.key_heads}
    visible = d.booleans(h.queries, h.keys) | (np.arange(h.keys) == 0)
    inputs.append(d.choice(None, visible, h.bias(d, h.keys)))
    inputs += [h.split(d, h.key_heads, h.past) for _ in range(2 if h.past else 0)]
    return Case(inputs, attributes, (True,) * (3 if h.past else 1), opset=23)


@maker("com.microsoft.MultiHeadAttention")
def multi_head_attention(d):
    h = Heads(d)
    new = d.choice(h.queries, d.integer(1, 2 * h.keys))
    # Keys that are split into heads come from an encoder's cache, and have no past.
    projected = not h.past and d.flag()
    keys = h.past + new
    inputs = [h.hidden(d, h.heads)]
    inputs += [h.split(d, h.heads, new) if projected else h.hidden(d, h.heads, new) for _ in "kv"]
    inputs.append(d.maybe(d.weights(3 * h.heads * h.size)))
    ends = d.integers([h.batch], 1, keys, np.int32)
    visible = d.integers(d.choice([h.batch, keys], [h.batch, h.queries, keys]), 0, 1, np.int32)
    inputs += [
        d.choice(None, None, ends, visible | (np.arange(keys) == 0)),
        d.maybe(h.bias(d, keys)),
    ]
    inputs += [h.split(d, h.heads, h.past) for _ in range(2 if h.past else 0)]
    attributes = {
        "num_heads": h.heads,
        "unidirectional": d.flag(),
        "scale": d.maybe(0.125),
        "mask_filter_value": d.maybe(-3.0),
    }
    return Case(inputs, attributes, (True,) * (3 if h.past else 1))


@maker("com.microsoft.GroupQueryAttention")
def group_query_attention(d):
    h = Heads(d)
    if h.past and h.queries > 1:  # ONNX Runtime takes a further prompt only alone.
        h.batch = 1
    inputs = [h.hidden(d, heads) for heads in (h.heads, h.key_heads, h.key_heads)]
    if d.flag():
        inputs = [np.concatenate(inputs, -1), None, None]
    lengths = np.full(h.batch, h.keys, np.int32)
    if h.queries == 1:
        lengths[1:] = d.integers([h.batch - 1], 1, h.keys)
    # ONNX Runtime clears the unused end of a cache.
    used = (np.arange(h.past) < lengths[:, None] - h.queries)[:, None, :, None]
    inputs += [h.split(d, h.key_heads, h.past) * used for _ in "kv"]
    inputs += [lengths - 1, np.array(h.keys, np.int32)]
    rotary = d.flag()
    pairs = d.choice(h.size // 2, 8)
    inputs += angles(d, h.keys + 8, pairs) if rotary else [None, None]
    positions = d.integers([h.batch, h.queries], 0, 7) if rotary else None
    inputs += [d.maybe(positions), d.choice(None, None, h.bias(d, h.keys))]
    attributes = {
        "num_heads": h.heads,
        "kv_num_heads": h.key_heads,
        "do_rotary": rotary,
        "rotary_interleaved": d.flag(),
        "local_window_size": d.choice(-1, -1, d.integer(1, h.keys)),
        "softcap": d.choice(0.0, 0.0, 3.0),
        "scale": d.maybe(0.125),
    }
    return Case(inputs, attributes, (True,) * 3)


@maker("RotaryEmbedding com.microsoft.RotaryEmbedding")
def rotary_embedding(d):
    h = Heads(d)
    length = max(1, d.size // (h.batch * h.heads * h.size))
    x = d.choice(h.hidden(d, h.heads, length), h.split(d, h.heads, length))
    rotated = d.choice(0, h.size // 2)
    tables = angles(d, length + 8, (rotated or h.size) // 2)
    positions = d.integers([h.batch, length], 0, length + 7)
    attributes = {"interleaved": d.flag(), "rotary_embedding_dim": rotated, "num_heads": h.heads}
    if d.op == "RotaryEmbedding":
        return Case([x, *tables, positions], attributes, opset=23)
    return Case(
        [x, d.choice(positions, d.integers([1], 0, 7)), *tables],
        attributes | {"scale": d.maybe(0.5)},
    )


@maker("LinearAttention com.microsoft.LinearAttention")
def linear_attention(d):
    h = Heads(d)
    rule = d.choice("linear", "gated", "delta", "gated_delta")
    inputs = [h.hidden(d, h.heads), h.hidden(d, h.key_heads) / 16, h.hidden(d, h.key_heads)]
    inputs.append(d.maybe(h.split(d, h.key_heads, h.size)))
    steps = (h.batch, h.queries)
    gates = d.floats(*steps, h.key_heads * d.choice(1, h.size), low=-1, high=0)
    inputs.append(gates if "gated" in rule else None)
    inputs.append(
        d.floats(*steps, d.choice(1, h.key_heads), low=0, high=1) if "delta" in rule else None
    )
    attributes = {
        "update_rule": rule,
        "q_num_heads": h.heads,
        "kv_num_heads": h.key_heads,
        "scale": d.maybe(0.5),
    }
    return Case(inputs, attributes, (True, True), opset=27 if d.op == "LinearAttention" else 22)


@maker("CausalConvWithState com.microsoft.CausalConvWithState")
def causal_conv(d):
    batch, channels, length = d.image(1)
    size, length = d.integer(2, 4), d.choice(1, length, length)
    inputs = [
        d.floats(batch, channels, length),
        d.weights(channels, 1, size),
        d.maybe(d.weights(channels)),
    ]
    inputs.append(d.maybe(d.floats(batch, channels, size - 1)))
    opset = 27 if d.op == "CausalConvWithState" else 22
    return Case(inputs, {"activation": d.choice("none", "silu")}, (True, True), opset)


@maker("com.microsoft.GatherBlockQuantized")
def gather_block_quantized(d):
    bits, block = d.choice(4, 8), d.choice(16, 32, 128)
    blocks = d.extent(1, 32)
    rows = math.ceil(d.size / (blocks * block))
    data = Stored(d.integers([rows, blocks * block * bits // 8], 0, 255, np.uint8))
    zeros = d.maybe(Stored(d.integers([rows, -(-blocks * bits // 8)], 0, 255, np.uint8)))
    indices = d.integers([1, d.extent(1, rows)], 0, rows - 1)
    return Case(
        [data, indices, d.weights(rows, blocks), zeros], {"bits": bits, "block_size": block}
    )
