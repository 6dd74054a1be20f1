"""Rows in and out: those posted to a model, and answers with an entry for each."""

import io
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import IO, Any

import polars as pl
from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from app.api.bodies import read_body
from app.api.context import context, view
from app.api.replies import binary_content, json_reply
from app.api.uploads import file_picker, media_type, received_file
from app.kinds.base import Predictions
from app.kinds.registry import KINDS
from app.problems import Problem
from app.tables.reading.files import read_file, use_format
from app.tables.reading.json_rows import parse_json, table_from_json
from app.tables.reading.options import Limits, Reading, ReadOptions
from app.tables.table import Table
from app.tables.writing import entries_for_json, flattened, series_of, write_csv

JSON = "application/json"
CSV = "text/csv"
ARROW_STREAM = "application/vnd.apache.arrow.stream"
ARROW_FILE = "application/vnd.apache.arrow.file"

# Reading this much JSON takes less time than handing it to a thread.
_INLINE_BYTES = 32 << 10
_ROWS = re.compile(rb'\s*\{\s*"rows"\s*:\s*\[')
_DATASET = re.compile(rb'\s*\{\s*"dataset"\s*:[^,]{1,1000}\}\s*')

_CELL = {"type": ["number", "string", "boolean", "null"]}
ROWS_SCHEMA = {
    "type": "object",
    "required": ["rows"],
    "additionalProperties": False,
    "properties": {
        "rows": {
            "description": "An object for each row, or an array of its values.",
            "type": "array",
            "items": {
                "anyOf": [
                    {"type": "object", "additionalProperties": _CELL},
                    {"type": "array", "items": _CELL},
                ]
            },
        },
        "columns": {
            "description": "Names for the values of rows that are arrays.",
            "type": "array",
            "items": {"type": "string"},
        },
    },
}
_DATASET_SCHEMA = {
    "type": "object",
    "required": ["dataset"],
    "additionalProperties": False,
    "properties": {"dataset": {"type": "string", "description": "The id of a stored dataset."}},
}
FILE_TYPES = binary_content(CSV, ARROW_STREAM, "application/octet-stream")
PREDICTION_TYPES = binary_content(CSV, ARROW_STREAM, ARROW_FILE)
ROWS_BODY = {
    "required": True,
    "description": (
        "JSON rows, the id of a dataset, or a file in any upload format. Rows without names hold "
        "the model's `features` in order."
    ),
    "content": {
        JSON: {
            "schema": {"anyOf": [ROWS_SCHEMA, _DATASET_SCHEMA]},
            "examples": {
                dataset: {"summary": f"The rows of {dataset}", "value": {"dataset": dataset}}
                for kind in KINDS.values()
                for dataset in kind.example_datasets
            },
        },
        **file_picker("A table in any upload format."),
        **FILE_TYPES,
    },
}


def start_reading(request: Request, options: ReadOptions) -> Reading:
    settings = context(request).settings
    limits = Limits(settings.max_upload_bytes, settings.max_json_bytes, settings.max_columns)
    return Reading(options, limits)


async def posted_rows(request: Request, options: ReadOptions) -> Table:
    """The rows of a `predict` or `assess` request."""
    reading = start_reading(request, options)
    content = media_type(request)
    length = int(request.headers.get("content-length", _INLINE_BYTES + 1))
    # curl calls any body a form by default, so a short one may be JSON whatever its type.
    if content != JSON and (length > _INLINE_BYTES or content == "multipart/form-data"):
        async with received_file(request, reading.limits.file_bytes) as upload:
            return await run_in_threadpool(read_file, upload.file, reading)
    body = await read_body(request, reading.limits.json_bytes)
    if _DATASET.fullmatch(body):
        return await run_in_threadpool(_stored_rows, request, parse_json(body)["dataset"], options)
    if options.encoding or options.file_format or not _ROWS.match(body):
        return await run_in_threadpool(read_file, io.BytesIO(body), reading)
    if len(body) > _INLINE_BYTES:
        return await run_in_threadpool(_json_rows, body, reading)
    return _json_rows(body, reading)


def predictions_reply(request: Request, result: Predictions | list[Predictions]) -> Response:
    """JSON, CSV or Arrow, as `Accept` asks. A path is, in a table, a block of rows a point."""
    wanted = accepted_type(request.headers.get("accept", ""))
    headers = {"Vary": "Accept"}
    if wanted == JSON:
        if isinstance(result, list):
            return json_reply({"path": list(map(_document, result))}, headers=headers)
        return json_reply(_document(result), headers=headers)
    if isinstance(result, list):
        frame = pl.concat([_frame(each, each.context) for each in result], how="diagonal_relaxed")
    else:
        frame = _frame(result, {})
    file = io.BytesIO()
    write_frame(frame, wanted, file)
    return Response(file.getvalue(), headers=headers, media_type=wanted)


@lru_cache(64)
def accepted_type(accept: str) -> str:
    """The one of our types that an `Accept` header ranks highest, JSON if it takes any."""
    ours = {JSON: JSON, CSV: CSV, ARROW_STREAM: ARROW_STREAM, ARROW_FILE: ARROW_FILE}
    ours |= {"": JSON, "*/*": JSON, "application/*": JSON, "text/*": CSV}
    ranked = []
    for position, entry in enumerate(accept.lower().split(",")):
        name = entry.partition(";")[0].strip()
        quality = re.search(r";\s*q=(\d(?:\.\d*)?)", entry)
        weight = float(quality[1]) if quality else 1.0
        if name in ours and weight > 0:
            ranked.append((-weight, "*" in name, position, ours[name]))
    if not ranked:
        raise Problem(f"`Accept` must allow {JSON}, {CSV}, {ARROW_STREAM} or {ARROW_FILE}.", 406)
    return min(ranked)[-1]


def write_frame(frame: pl.DataFrame, media: str, file: IO[bytes]) -> None:
    if media == CSV:
        write_csv(frame, file)
    else:
        # Older Arrow libraries do not know polars' own layout of text.
        write = frame.write_ipc if media == ARROW_FILE else frame.write_ipc_stream
        write(file, compat_level=pl.CompatLevel.oldest())


def _json_rows(body: bytes, reading: Reading) -> Table:
    use_format("json", reading)
    return table_from_json(parse_json(body), reading)


def _stored_rows(request: Request, dataset: object, options: ReadOptions) -> Table:
    if not isinstance(dataset, str):
        raise Problem("`dataset` must be a dataset's id.", field="dataset")
    for option in options.model_dump(exclude_defaults=True):
        detail = f"The option `{option}` is for reading a file, and this dataset is already read."
        raise Problem(detail, field=option)
    return view(request).table(dataset)


def _document(predictions: Predictions) -> dict[str, Any]:
    return {**predictions.context, "predictions": entries_for_json(predictions.values)}


def _frame(predictions: Predictions, context: Mapping[str, Any]) -> pl.DataFrame:
    """Plain columns, led by those of `context` that are single values."""
    columns = [series_of(*column) for column in flattened(predictions.values, "")]
    names = [column.name for column in columns]
    if len(set(names)) < len(names):
        raise Problem("Two columns of this answer would have one name. Ask for JSON.", 406)
    leading = [
        pl.repeat(value, len(columns[0]), eager=True).alias(key)
        for key, value in context.items()
        if isinstance(value, str | int | float) and key not in names
    ]
    return pl.DataFrame(leading + columns)
