"""`python -m worker.compiler KIND` fills the kernel cache. It ends if its input closes."""

import os
import sys
import threading


def _end_with_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_input, daemon=True).start()
    from app.kinds.registry import KINDS

    KINDS[sys.argv[1]].warm_up()
