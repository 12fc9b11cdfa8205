"""The `qcc` command."""

import signal
import sys

from . import _native


def main() -> int:
    # Until the command sets its own, Python's handler would only note Ctrl-C.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["qcc", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
