"""The `riata` command, killed between committing a fit and telling the broker."""

import os
import signal

from app.broker import Broker
from app.cli import main

if __name__ == "__main__":
    Broker.notify = lambda _: os.kill(os.getpid(), signal.SIGKILL)
    main()
