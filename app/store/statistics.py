"""Figures for monitoring. They live in the database, since fits end in other processes."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import Any

import sqlalchemy as sa

from app.store.database import Database
from app.store.schema import fit_times, models

# Stored counts are indexed by these, so changing them needs a migration.
_BUCKET_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600, math.inf)

_COUNT_ONE_FIT = sa.text(
    "INSERT INTO fit_times (kind, status, bucket, fits, seconds) "
    "VALUES (:kind, :status, :bucket, 1, :seconds) ON CONFLICT (kind, status, bucket) "
    "DO UPDATE SET fits = fit_times.fits + 1, seconds = fit_times.seconds + excluded.seconds"
)


@dataclass(frozen=True)
class FitTimes:
    """A histogram of how long the fits of one kind ran before they ended in one status."""

    kind: str
    status: str
    # Each upper bound in seconds, the last infinite, with the number of fits at or under it.
    buckets: list[tuple[float, int]]
    total_seconds: float


def count_ended_fit(connection: sa.Connection, model: sa.Row[*tuple[Any, ...]]) -> None:
    """Add a row of `models` to the histogram, in the transaction that ends its fit."""
    seconds = (model.finished_at - (model.started_at or model.finished_at)).total_seconds()
    bucket = bisect_left(_BUCKET_SECONDS, seconds)
    values = {"kind": model.kind, "status": model.status, "bucket": bucket, "seconds": seconds}
    connection.execute(_COUNT_ONE_FIT, values)


class Statistics:
    def __init__(self, database: Database) -> None:
        self._database = database

    def queue_depth(self) -> dict[str, int]:
        """The number of fits that are `queued` and `running`."""
        depth = {"queued": 0, "running": 0}
        query = sa.select(models.c.status, sa.func.count()).where(models.c.status.in_(depth))
        return depth | {row[0]: row[1] for row in self._database.rows(query.group_by("status"))}

    def fit_times(self) -> list[FitTimes]:
        rows = self._database.rows(sa.select(fit_times).order_by("kind", "status"))
        histograms = []
        for (kind, status), group in groupby(rows, lambda row: (row.kind, row.status)):
            counts, seconds = [0] * len(_BUCKET_SECONDS), 0.0
            for row in group:
                counts[row.bucket] = row.fits
                seconds += row.seconds
            buckets = list(zip(_BUCKET_SECONDS, accumulate(counts), strict=True))
            histograms.append(FitTimes(kind, status, buckets, seconds))
        return histograms
