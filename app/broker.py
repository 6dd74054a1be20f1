"""Tells workers that there is a fit to run.

A message names no fit: a worker that gets one asks the database what to run. So a message that is
lost, late or repeated does no harm, and each worker's sweeper sends more while fits are waiting.
"""

import queue
import threading
from typing import Any

import structlog
from celery import Celery

from app.settings import Settings

log = structlog.get_logger()

TASK = "riata.run_fits"
_QUEUE = "riata.fits"


def celery_app(settings: Settings) -> Celery:
    """What the API and the worker agree on."""
    app = Celery("riata", set_as_current=False)
    app.conf.update(task_default_queue=_QUEUE, task_ignore_result=True, task_publish_retry=False)
    if settings.broker_url:
        url = settings.broker_url.get_secret_value()
        options: dict[str, Any] = {
            # Without these a frozen Redis holds its callers for half a minute.
            "socket_timeout": 2,
            "socket_connect_timeout": 2,
            # Each acknowledgement that Redis missed would idle one pool process for good.
            "ack_emulation": False,
        }
    else:
        url = "filesystem://localhost"
        app.conf.broker_transport = "app.file_broker:Transport"
        options = {"folder": str(settings.data_dir.absolute() / "broker")}
    # Not `broker_url`, which another program's CELERY_BROKER_URL would override.
    app.conf.update(broker_read_url=url, broker_write_url=url, broker_transport_options=options)
    return app


class Broker:
    def __init__(self, settings: Settings) -> None:
        self._app = celery_app(settings)
        self._app.conf.broker_transport_options["max_retries"] = 0
        self._unsent: queue.SimpleQueue[None] = queue.SimpleQueue()
        threading.Thread(target=self._send_forever, name="broker", daemon=True).start()

    def notify(self) -> None:
        """Call after the commit that queues a fit. It never waits and never fails."""
        self._unsent.put(None)

    def is_up(self) -> bool:
        """Whether the broker answers. This can take a few seconds when it does not."""
        try:
            with self._app.connection_for_write() as connection:
                connection.default_channel.queue_declare(_QUEUE)
        except Exception as error:
            log.warning("broker unreachable", reason=str(error))
            return False
        return True

    def _send_forever(self) -> None:
        while True:
            try:
                with self._app.connection_for_write() as connection:
                    producer = self._app.amqp.Producer(connection)
                    while True:
                        self._unsent.get()
                        self._app.send_task(TASK, producer=producer, ignore_result=True)
            except Exception as error:
                log.warning("broker unreachable", reason=str(error))
                while not self._unsent.empty():
                    self._unsent.get()
