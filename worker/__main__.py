"""`python -m worker`, which `riata worker` and `riata serve` run."""

import sys

from worker.main import run

if __name__ == "__main__":
    run(stop_when_stdin_closes="--stop-when-stdin-closes" in sys.argv)
