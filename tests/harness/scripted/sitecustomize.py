"""With this folder on PYTHONPATH, a spec's `name` makes its fit misbehave before it really runs.

    hold PATH   wait, reporting progress, until PATH exists
    stuck       never look at the request to stop, like one endless compiled loop
    crash       kill its own process
    raise       raise an exception whose text holds a path

A fault can then strike at a known point of a fit, however fast or busy the machine is.
"""

import os
import signal
import sys
import time
from dataclasses import replace


def _misbehave(name, progress):
    script, _, path = name.partition(" ")
    while script == "hold" and not os.path.exists(path):
        progress.update(0.01, "held")
        time.sleep(0.05)
    if script == "stuck":
        progress.update(0.01, "held")
        time.sleep(600)
    if script == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if script == "raise":
        raise ZeroDivisionError(f"in {__file__}")


def _scripted(kind):
    def plan(spec, table, find_model):
        real = kind.plan(spec, table, find_model)

        def run(progress):
            _misbehave(spec.name or "", progress)
            return real.run(progress)

        return replace(real, run=run)

    return replace(kind, plan=plan)


if "--billiard-fork" in sys.orig_argv:
    from app.kinds.registry import KINDS

    KINDS.update({name: _scripted(kind) for name, kind in KINDS.items()})
