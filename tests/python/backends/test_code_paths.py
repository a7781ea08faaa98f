"""Runs the tests of exact bits again on each of the CPU's other code paths."""

import pytest
from support import assert_tests_pass, cpu_settings

FILES = [
    "ops/test_products.py",
    "ops/test_arrays.py",
    "graph",
    "frontends/test_numeric_faults.py",
    "frontends/test_language_operators.py",
]


@pytest.mark.parametrize("setting", cpu_settings()[1:], ids=str)
def test_every_code_path_gives_the_promised_bits(setting):
    assert_tests_pass(FILES, **setting)
