"""Runs the tests of exact bits again on each of the CPU's other code paths."""

import pytest
from support import assert_tests_pass, cpu_settings

FILES = [
    "test_products.py",
    "test_arrays.py",
    "test_graphs.py",
    "test_numeric_faults.py",
    "test_language_operators.py",
]


@pytest.mark.parametrize("setting", cpu_settings()[1:], ids=str)
def test_every_code_path_gives_the_promised_bits(setting):
    assert_tests_pass(FILES, **setting)
