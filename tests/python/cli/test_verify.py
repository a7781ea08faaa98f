"""anybf16.verify, on other people's functions."""

import anybf16
import numpy as np
import pytest
from support import BF16, bits, to_bf16, wide

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_a_right_function_has_no_mismatch():
    report = anybf16.verify(lambda x: to_bf16(np.sqrt(wide(x))), "sqrt")
    assert (report.inputs, report.mismatches) == (65536, 0)


def test_truncation_is_caught_and_shown():
    def truncated(a, b):
        return (
            (bits(a.astype(np.float32) * b.astype(np.float32)) >> 16).astype(np.uint16).view(BF16)
        )

    report = anybf16.verify(truncated, "multiply")
    assert report.mismatches > report.inputs // 10
    assert all(example.expected == example.actual + 1 for example in report.examples)


def test_the_bits_of_a_nan_count_only_on_request():
    def log(x):
        return -to_bf16(-np.log(wide(x)))

    assert anybf16.verify(log, "log").mismatches == 0
    assert anybf16.verify(log, "log", any_nan=False).mismatches > 0


def test_errors_name_the_cause_or_pass_through():
    with pytest.raises(anybf16.Error, match=r"must return bfloat16\[\d+\], not float64"):
        anybf16.verify(wide, "abs")
    with pytest.raises(anybf16.Error, match="sine"):
        anybf16.verify(np.sin, "sine")
    with pytest.raises(ZeroDivisionError):
        anybf16.verify(lambda x: 1 // 0, "abs")
