"""Malformed models that once got past the checks. Each must be refused by its cause."""

import anybf16
import numpy as np
import pytest
from support import BF16, parse, run


def ones(*shape, dtype=BF16):
    return np.ones(shape, dtype)


FINDINGS = [
    (
        f"com.microsoft.MultiHeadAttention <num_heads = {2**62}> (a, a, a, b)",
        [ones(1, 3), ones(3)],
        '"num_heads" is out of range',
    ),
    (
        "com.microsoft.MultiHeadAttention <num_heads = 2> (a, a, a, b)",
        [ones(1, 3), ones(3)],
        "does not have 2 heads",
    ),
    (f"LRN <size = {-(2**63) + 1}> (a)", [ones(1, 1, 3)], '"size" is out of range'),
    (
        f"DequantizeLinear <block_size = {2**63 - 1}> (a, b)",
        [ones(1, 8, dtype="u1"), ones(1, 2)],
        '"block_size" is out of range',
    ),
    (
        "com.microsoft.GatherBlockQuantized <block_size = 32> (a, b, c, d)",
        [ones(4, 16, dtype="u1"), np.array(1), ones(4, 1), ones(4, dtype="u1")],
        "has no axis to unpack",
    ),
]


@pytest.mark.parametrize(
    ("node", "operands", "message"), FINDINGS, ids=lambda x: x if isinstance(x, str) else ""
)
def test_it_is_refused(node, operands, message):
    model = parse(f"g () => (y) {{ y = {node} }}", **dict(zip("abcdefg", operands, strict=False)))
    with pytest.raises(anybf16.Error, match=message):
        run(model)
