"""Where Resize takes its elements from, against rational arithmetic."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from support import BF16, parse, run, session, wide

HALF = Fraction(1, 2)
# Of new element i, with the old and the new extent, and the scale.
SOURCES = {
    "half_pixel": lambda i, old, new, scale: (i + HALF) / scale - HALF,
    "half_pixel_symmetric": lambda i, old, new, scale: (
        (i + HALF - HALF * new) / scale + HALF * (old - 1)
    ),
    "asymmetric": lambda i, old, new, scale: i / scale,
    "align_corners": lambda i, old, new, scale: i * Fraction(old - 1, max(new - 1, 1)),
}
ROUNDINGS = {
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}


@pytest.mark.parametrize(("transform", "rounding"), list(itertools.product(SOURCES, ROUNDINGS)))
def test_nearest_decides_ties_exactly(transform, rounding):
    how = f'coordinate_transformation_mode = "{transform}", nearest_mode = "{rounding}"'
    by_size = session(
        parse(f'g (bfloat16[n] x, int64[1] s) => (y) {{ y = Resize<{how}>(x, "", "", s) }}')
    )
    by_scale = session(
        parse(f'g (bfloat16[n] x, float[1] s) => (y) {{ y = Resize<{how}>(x, "", s) }}')
    )
    rng = np.random.default_rng(0)
    for old, numerator, denominator in rng.integers(2, 41, (150, 3)).tolist():
        scale = Fraction(numerator, denominator)
        for model, given, meant, new in [
            (by_size, np.array([numerator]), Fraction(numerator, old), numerator),
            (by_scale, np.float32([scale]), scale, int(old * float(scale))),  # As PyTorch does.
        ]:
            (y,) = model.run(None, {"x": np.arange(old).astype(BF16), "s": given})
            sources = [SOURCES[transform](i, old, new, meant) for i in range(new)]
            expected = [min(max(ROUNDINGS[rounding](x), 0), old - 1) for x in sources]
            assert wide(y).tolist() == (expected if new != old else list(range(old)))


@pytest.mark.parametrize(
    ("old", "scale", "new"), [(640, 0.9, 576), (96, 1 / 3, 32), (45, 0.8, 36), (33, 0.5, 16)]
)
def test_aligned_corners_stay_the_corners(old, scale, new):
    model = parse(
        """g (float[n] x) => (y) {
          y = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, "", s)
        }""",
        s=np.float32([scale]),
    )
    (y,) = run(model, x=np.arange(old, dtype=np.float32))
    np.testing.assert_allclose(y, np.linspace(0, old - 1, new), rtol=1e-6)
