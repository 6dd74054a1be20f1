"""Prometheus metrics: this process's requests, and the whole installation's fits."""

from collections.abc import Iterator
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString
from starlette.types import Scope

from app.store.store import Store

_REQUEST_SECONDS = Histogram(
    "riata_request_seconds",
    "Time taken to answer a request.",
    ["method", "route", "status"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60),
    registry=None,
)


def observe_request(scope: Scope, status: int, seconds: float) -> None:
    # Labels come from fixed sets, so callers cannot make the registry grow.
    method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
    route = getattr(scope.get("route"), "path", "other")
    _REQUEST_SECONDS.labels(method, route, status).observe(seconds)


def metrics_text(store: Store) -> bytes:
    registry = CollectorRegistry()
    registry.register(_REQUEST_SECONDS)
    registry.register(_FitCollector(store))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


class _FitCollector(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        depth = GaugeMetricFamily("riata_queue_depth", "Fits not yet done.", labels=["status"])
        for status, count in self._store.statistics.queue_depth().items():
            depth.add_metric([status], count)
        yield depth
        seconds = HistogramMetricFamily(
            "riata_fit_seconds", "How long fits ran before they ended.", labels=["kind", "status"]
        )
        for times in self._store.statistics.fit_times():
            buckets = [(floatToGoString(bound), count) for bound, count in times.buckets]
            seconds.add_metric([times.kind, times.status], buckets, times.total_seconds)
        yield seconds
        yield GaugeMetricFamily(
            "riata_workers", "Workers that are alive.", self._store.workers.count_alive()
        )
