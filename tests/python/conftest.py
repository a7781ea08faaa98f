"""Points the array functions at the device under test, and keeps its kernels in the build."""

import functools
import os
import signal

import anybf16
from support import DEVICE, ROOT

os.environ.setdefault("ANYBF16_CACHE_DIR", str(ROOT / "build/release/kernels"))
# OpenCL on a CPU stands in for a GPU.
os.environ.setdefault("ANYBF16_OPENCL_AS_GPU", "1")

# A shell's background job starts with Ctrl-C ignored, and the tests of it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

if DEVICE != "cpu":
    for name, function in vars(anybf16._core).items():
        if "device: str | None = None" in (function.__doc__ or ""):
            setattr(anybf16, name, functools.partial(function, device=DEVICE))
