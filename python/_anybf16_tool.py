"""The wheel's `anybf16` command. It is outside the package, whose import would slow each start."""

import os
import signal
import sys


def main() -> None:
    if sys.argv[1:2] in (["generate"], ["serve"]):
        module = f"anybf16.{sys.argv[1]}"
        os.execv(sys.executable, [sys.executable, "-P", "-m", module, *sys.argv[2:]])
    tool = os.path.join(os.path.dirname(__file__), "anybf16", "anybf16")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that.
    os.execv(tool, sys.argv)
