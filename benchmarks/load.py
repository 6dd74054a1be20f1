"""An HTTP client that costs microseconds a request, so that the server is what gets timed."""

import re
import socket
import statistics
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import cycle

_CONNECTIONS = 8
_SECONDS = 2.0
_WARM_UP_SECONDS = 0.2
_FEWEST_REQUESTS = 3
_TIMEOUT_SECONDS = 60
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Call:
    """One request to a server on loopback: a POST if it has a body."""

    port: int
    path: str
    body: bytes | None = None
    headers: Mapping[str, str] = field(default_factory=dict)

    def encoded(self) -> bytes:
        headers = {"Host": f"127.0.0.1:{self.port}", "Content-Type": "application/json"}
        headers |= {"Content-Length": str(len(self.body or b"")), **self.headers}
        lines = [f"{'GET' if self.body is None else 'POST'} {self.path} HTTP/1.1"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        return "\r\n".join([*lines, "", ""]).encode() + (self.body or b"")


class _Connection:
    def __init__(self, call: Call) -> None:
        self._request = call.encoded()
        self._socket = socket.create_connection(("127.0.0.1", call.port), _TIMEOUT_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reader = self._socket.makefile("rb")

    def send(self) -> None:
        self._socket.sendall(self._request)

    def receive(self) -> bytes:
        head = b"".join(iter(self._line, b""))
        length = _LENGTH.search(head)
        body = self._reader.read(int(length[1])) if length else b""
        if not length or not head.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"unexpected reply: {head[:30]!r} {body[:200]!r}")
        return body

    def _line(self) -> bytes:
        return self._reader.readline().removeprefix(b"\r\n")

    def close(self) -> None:
        self._reader.close()
        self._socket.close()


def reply_to(call: Call) -> bytes:
    with closing(_Connection(call)) as connection:
        connection.send()
        return connection.receive()


def latencies(call: Call, seconds: float = _SECONDS) -> list[float]:
    """The times of requests sent one after another for `seconds`, after a warm-up."""
    with closing(_Connection(call)) as connection:

        def timed_for(duration: float, fewest: int) -> list[float]:
            times: list[float] = []
            end = time.perf_counter() + duration
            while (started := time.perf_counter()) < end or len(times) < fewest:
                connection.send()
                connection.receive()
                times.append(time.perf_counter() - started)
            return times

        timed_for(_WARM_UP_SECONDS, 1)
        return timed_for(seconds, _FEWEST_REQUESTS)


def median_latency(call: Call, seconds: float = _SECONDS) -> float:
    return statistics.median(latencies(call, seconds))


def requests_a_second(call: Call, seconds: float = _SECONDS) -> float:
    """With several connections that each keep one request in flight."""
    with ExitStack() as stack:
        connections = [stack.enter_context(closing(_Connection(call))) for _ in range(_CONNECTIONS)]
        count, started = 0, time.perf_counter()
        for connection in connections:
            connection.send()
        turns = cycle(connections)
        while time.perf_counter() - started < seconds:
            connection = next(turns)
            connection.receive()
            connection.send()
            count += 1
        for _ in connections:
            next(turns).receive()
        return (count + len(connections)) / (time.perf_counter() - started)
