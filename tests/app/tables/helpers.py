import io

import numpy as np
import orjson
import pytest

from app.problems import Problem
from app.tables.reading.files import read_file
from app.tables.reading.options import Limits, Reading, ReadOptions
from app.tables.table import Table
from app.tables.writing import frame_of

LIMITS = Limits(file_bytes=2**30, json_bytes=2**26, dense_columns=100_000)


def read_with_account(content, limits=LIMITS, **options):
    """The table in bytes, text or a JSON value, and the `Reading` of it."""
    if isinstance(content, dict | list):
        content = orjson.dumps(content)
    reading = Reading(ReadOptions(**options), limits)
    file = io.BytesIO(content.encode() if isinstance(content, str) else content)
    return read_file(file, reading), reading


def read(content, limits=LIMITS, **options):
    return read_with_account(content, limits, **options)[0]


def cells(table):
    return frame_of(table, None).to_dict(as_series=False)


def stored(table):
    """The table as the database gives it back, and the list of the parts that get read."""
    parts = {name: bytearray(part) for name, part in table.parts()}
    reads = []

    def read_part(name):
        reads.append(name)
        return parts[name]

    return Table.from_parts(orjson.loads(orjson.dumps(table.layout())), read_part), reads


def table_of(**columns):
    return stored(Table.from_columns(columns))[0]


def refusal(call, *arguments, **keywords):
    with pytest.raises(Problem) as caught:
        call(*arguments, **keywords)
    return caught.value


def dense(x):
    return x if isinstance(x, np.ndarray) else x.toarray()
