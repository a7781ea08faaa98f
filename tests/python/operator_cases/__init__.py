"""A node of any operator, with random shapes and attributes.

test_random_operators.py compares small ones with ONNX Runtime, and benchmarks/operators.py times
large ones. Floats are f32, with values that bf16 holds exactly.
"""

from . import elementwise, language, movement, products, reductions, signals, vision  # noqa: F401
from .draw import MAKERS, Case, Draw, draw_case

__all__ = ["MAKERS", "Case", "Draw", "draw_case"]
