"""Points the array functions at the device under test."""

import functools

import anybf16
from support import DEVICE

if DEVICE != "cpu":
    for name, function in vars(anybf16._core).items():
        if "device: str | None = None" in (function.__doc__ or ""):
            setattr(anybf16, name, functools.partial(function, device=DEVICE))
