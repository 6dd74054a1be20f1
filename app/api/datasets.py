"""Uploading, describing, downloading and deleting tables."""

from collections.abc import Iterator
from datetime import datetime
from typing import IO, Annotated, Any, Literal

import numpy as np
import orjson
from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from app.api.context import context, view
from app.api.query import NoQuery, parse_query, query_parameters
from app.api.replies import Page, PageOptions, json_reply
from app.api.rows import (
    ARROW_FILE,
    CSV,
    FILE_TYPES,
    JSON,
    PREDICTION_TYPES,
    ROWS_SCHEMA,
    accepted_type,
    start_reading,
    write_frame,
)
from app.api.uploads import Upload, file_picker, media_type, received_file
from app.kinds.registry import KINDS
from app.problems import Problem
from app.schema import Schema
from app.store.datasets import DatasetRow
from app.store.store import Store
from app.tables.description import DatasetColumn, describe_columns, table_warnings
from app.tables.reading.files import read_file
from app.tables.reading.options import ReadAs, Reading, ReadOptions
from app.tables.reading.text import chunks_of, scratch_file, size_of
from app.tables.table import Table
from app.tables.writing import frame_of, sparse_records

router = APIRouter(prefix="/v1/datasets", tags=["Datasets"])

DatasetId = Annotated[str, Path(alias="id", description="A dataset's id.")]

_PREVIEW_ROWS = 100
_MOST_PAGE_CELLS = 2_000_000
_LONGEST_NAME = 200
_FORMATS = {"json": JSON, "csv": CSV, "arrow": ARROW_FILE}
_EXAMPLE_ROWS = [
    {"y": 3.1, "age": 61, "sex": "female"},
    {"y": 2.4, "age": 48, "sex": "male"},
    {"y": 4.0, "age": None, "sex": "female"},
]

# Each upload being read holds its table in memory, so the others wait on disk.
_readers = CapacityLimiter(2)


class DatasetEntry(Schema):
    """A stored table."""

    id: str
    """Give this as `dataset` in a spec."""
    name: str | None
    """Its label: the option `name`, or else the name of the file."""
    created_at: datetime
    """When it was stored."""
    n_rows: int
    """The number of rows."""
    n_columns: int
    """The number of columns."""
    sparse: bool
    """Whether it is stored without its zeros."""
    n_bytes: int
    """Its size in the database."""


class Dataset(DatasetEntry):
    """A stored table, its columns, and how its file was read."""

    read_as: ReadAs | None
    """How the file was read; null for an example."""
    warnings: list[str]
    """What was left out, and the columns that may not be what they seem."""
    columns: list[DatasetColumn]
    """Every column, in order; of a sparse table, the first 200,000."""


class DatasetRows(Schema):
    """Some of a dataset's rows."""

    n_rows: int
    """The number of rows in the whole dataset."""
    offset: int
    """The number of rows before these."""
    rows: list[dict[str, float | str | bool | None]]
    """An object for each row. Those of a sparse dataset leave out its zeros."""


class UploadOptions(ReadOptions):
    name: str | None = Field(None, max_length=_LONGEST_NAME, pattern=r"^[^\x00]*$")
    """A label of your choice. Default: the name of the file."""


class DownloadOptions(Schema):
    format: Literal["json", "csv", "arrow"] | None = None
    """The form of the answer. Default: as `Accept` asks."""
    offset: int = Field(0, ge=0)
    """The number of rows to skip."""
    limit: int | None = Field(None, ge=1)
    """The most rows to give. Default: 100 as JSON, and all of them as CSV or Arrow."""


@router.post(
    "",
    status_code=201,
    response_model=Dataset,
    summary="Upload a table",
    openapi_extra={
        "parameters": query_parameters({"": UploadOptions}),
        "requestBody": {
            "required": True,
            "content": {
                **file_picker("The table, with the names of its columns in a header."),
                JSON: {"schema": ROWS_SCHEMA, "example": {"rows": _EXAMPLE_ROWS}},
                **FILE_TYPES,
            },
        },
    },
)
async def upload_dataset(request: Request) -> Response:
    """CSV, TSV, xlsx, Parquet, Arrow, JSON, JSON Lines, svmlight or Matrix Market, gzipped or not.

    No option is needed for most files. Check `columns` and `warnings` in the answer.
    """
    options = parse_query(request, UploadOptions)
    reading = start_reading(request, options)
    limits = reading.limits
    limit = limits.json_bytes if media_type(request) == JSON else limits.file_bytes
    async with received_file(request, limit) as upload:
        store = context(request).store
        return await to_thread.run_sync(_add, store, upload, options, reading, limiter=_readers)


@router.get("", response_model=Page[DatasetEntry], summary="List datasets")
def list_datasets(request: Request, options: Annotated[PageOptions, Query()]) -> Response:
    """Newest first."""
    page = context(request).store.datasets.list(options.limit, options.cursor)
    entries = [_fields(row) for row in page.items]
    items = [{key: entry[key] for key in DatasetEntry.model_fields} for entry in entries]
    return json_reply({"items": items, "next": page.next})


@router.get("/{id}", response_model=Dataset, summary="Describe a dataset")
def get_dataset(request: Request, dataset_id: DatasetId, _: NoQuery) -> Response:
    """Its columns with their summaries, and how its file was read."""
    row = context(request).store.datasets.get(dataset_id)
    return json_reply(_document(row, view(request).table(dataset_id)))


@router.delete("/{id}", status_code=204, summary="Delete a dataset")
def delete_dataset(request: Request, dataset_id: DatasetId, _: NoQuery) -> None:
    """Its models stay, and go on predicting. 409 while a queued or running fit reads it."""
    context(request).store.datasets.delete(dataset_id)


@router.get(
    "/{id}/rows",
    response_model=DatasetRows,
    responses={200: {"content": PREDICTION_TYPES}},
    summary="Preview or download rows",
)
def get_rows(
    request: Request, dataset_id: DatasetId, options: Annotated[DownloadOptions, Query()]
) -> Response:
    """The rows as they were read. A sparse dataset, and any as JSON, comes a page at a time."""
    table = view(request).table(dataset_id)
    accept = request.headers.get("accept", "")
    media = _FORMATS[options.format] if options.format else accepted_type(accept)
    most = _most_rows(table, media)
    limit = options.limit or (min(_PREVIEW_ROWS, most) if media == JSON else table.n_rows)
    start = min(options.offset, table.n_rows)
    rows = np.arange(start, min(start + limit, table.n_rows))
    if len(rows) > most:
        detail = (
            f"In this format, ask for at most {most:,} rows at a time, by `offset` and `limit`."
        )
        raise Problem(detail, field="limit")
    if media == JSON:
        page = (
            sparse_records(table, rows)
            if table.is_sparse
            else orjson.Fragment(frame_of(table, rows).write_json())
        )
        return json_reply({"n_rows": table.n_rows, "offset": start, "rows": page})
    file = scratch_file()
    write_frame(frame_of(table, None if len(rows) == table.n_rows else rows), media, file)
    suffix = "csv" if media == CSV else "arrow"
    headers = {
        "Content-Disposition": f'attachment; filename="{dataset_id}.{suffix}"',
        "Content-Length": str(size_of(file)),
    }
    return StreamingResponse(_sent(file), headers=headers, media_type=media)


def add_examples(store: Store) -> None:
    """Store each kind's simulated tables, unless they are there."""
    for kind in KINDS.values():
        for dataset_id, simulate in kind.example_datasets.items():
            if not store.datasets.exists(dataset_id):
                table = Table.from_columns(simulate())
                store.datasets.create(table, _description(table, dataset_id, None), dataset_id)


def _add(store: Store, upload: Upload, options: UploadOptions, reading: Reading) -> Response:
    table = read_file(upload.file, reading)
    if not table.n_rows or not table.names:
        raise Problem(f"The table is empty: it has no {'columns' if table.n_rows else 'rows'}.")
    file_name = upload.name and "".join(filter(str.isprintable, upload.name))[:_LONGEST_NAME]
    row = store.datasets.create(table, _description(table, options.name or file_name, reading))
    return json_reply(_document(row, table), 201, {"Location": f"{router.prefix}/{row.id}"})


def _description(table: Table, name: str | None, reading: Reading | None) -> dict[str, Any]:
    return {
        "name": name,
        "n_rows": table.n_rows,
        "n_columns": len(table.names),
        "sparse": table.is_sparse,
        "read_as": reading and ReadAs.model_validate(reading.found).model_dump(),
        "warnings": table_warnings(table, reading.warnings if reading else []),
    }


def _fields(row: DatasetRow) -> dict[str, Any]:
    return {"id": row.id, **row.description, "created_at": row.created_at, "n_bytes": row.n_bytes}


def _document(row: DatasetRow, table: Table) -> dict[str, Any]:
    return {**_fields(row), "columns": describe_columns(table)}


def _most_rows(table: Table, media: str) -> int:
    if media != JSON and not table.is_sparse:
        return table.n_rows
    cells_a_row = len(table.names)
    if media == JSON:
        cells_a_row = int(table.summary.n_stored.sum()) // table.n_rows + 1
    return max(1, _MOST_PAGE_CELLS // cells_a_row)


def _sent(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        yield from chunks_of(file)
