"""A kombu transport with a file for each message, for running without Redis.

kombu's own shows a message before it is written, and cannot join the worker's event loop. Without
that loop, the pool's processes share one lock, which a process that is killed never gives back.
"""

import os
import time
import uuid
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import virtual
from kombu.utils.json import dumps, loads

_POLL_SECONDS = 0.01


class Channel(virtual.Channel):
    @cached_property
    def _folder(self) -> Path:
        return Path(self.connection.client.transport_options["folder"])

    def _new_queue(self, queue: str, **_: Any) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def _messages(self, queue: str) -> list[str]:
        try:
            return [name for name in os.listdir(self._folder) if name.endswith(queue)]
        except FileNotFoundError:
            return []

    def _put(self, queue: str, message: Any, **_: Any) -> None:
        self._new_queue(queue)
        draft = self._folder / f"{time.time_ns()}-{uuid.uuid4().hex}.draft"
        try:
            draft.write_text(dumps(message))
            draft.rename(draft.with_suffix(f".{queue}"))
        finally:
            draft.unlink(missing_ok=True)

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        for name in sorted(self._messages(queue)):
            # Another worker may take it first, and a power cut may have left it empty.
            with suppress(FileNotFoundError, ValueError):
                path = self._folder / name
                text = path.read_bytes()
                path.unlink()
                return loads(text)
        raise Empty

    def _size(self, queue: str) -> int:
        return len(self._messages(queue))


class Transport(virtual.Transport):
    Channel = Channel
    driver_type = driver_name = "filesystem"
    implements = virtual.Transport.implements.extend(asynchronous=True)

    def register_with_event_loop(self, connection: Any, loop: Any) -> None:
        loop.call_repeatedly(_POLL_SECONDS, self._deliver_waiting)

    def _deliver_waiting(self) -> None:
        for channel in self.channels:
            with suppress(Empty):
                while True:
                    channel.drain_events()
