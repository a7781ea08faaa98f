"""Runs the tests of exact bits again on each of the CPU's other code paths."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import cpu_settings

FILES = [
    "test_products.py",
    "test_arrays.py",
    "test_graphs.py",
    "test_numeric_faults.py",
    "test_language_operators.py",
]


@pytest.mark.parametrize("setting", cpu_settings()[1:], ids=str)
def test_every_code_path_gives_the_promised_bits(setting):
    files = [Path(__file__).with_name(name) for name in FILES]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-x", "-p", "no:cacheprovider", *files],
        env=os.environ | setting,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout
