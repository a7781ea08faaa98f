"""bfloat16 that works on any device, gives the right bits, and runs as fast as the device allows.

Arrays go in and out without a copy: NumPy arrays (of ``ml_dtypes.bfloat16``) give NumPy arrays, and
PyTorch tensors give tensors.
"""

import importlib
from typing import TYPE_CHECKING, Any

from anybf16._core import *  # noqa: F403
from anybf16._core import __version__ as __version__

if TYPE_CHECKING:
    from anybf16.generate.model import LanguageModel as LanguageModel


def __getattr__(name: str) -> Any:
    # These need packages that nothing else does.
    if name == "LanguageModel":
        return importlib.import_module("anybf16.generate.model").LanguageModel
    if name in ("backend", "torch"):
        return importlib.import_module(f"anybf16.{name}")
    raise AttributeError(f"module 'anybf16' has no attribute {name!r}")
