"""Logs: one JSON object a line, on standard error.

Modules log through `structlog.get_logger()`. What is bound with `structlog.contextvars`, such as
`request_id` and `model_id`, joins every line written meanwhile, libraries' lines included.
"""

import logging
import sys
from contextlib import suppress

import structlog

from app.settings import Settings


class _Stderr:
    """Drops a line that cannot be written: a full disk must not fail a request or a fit."""

    def write_line(self, line: str) -> None:
        with suppress(OSError):
            sys.stderr.write(line + "\n")

    debug = info = warning = error = critical = write_line


def configure_logs(settings: Settings) -> None:
    """Send this process's logs, and its libraries' warnings, to standard error."""
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    enrich: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    render = structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[*enrich, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Stderr(),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            render, foreign_pre_chain=[*enrich, structlog.stdlib.add_logger_name]
        )
    )
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.captureWarnings(True)
