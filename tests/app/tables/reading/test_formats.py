import datetime
import gzip
import io
import json
import zipfile

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from scipy.io import mmwrite
from scipy.sparse import random_array

from app.tables.reading.options import Limits
from app.tables.writing import write_csv
from tests.app.tables.helpers import cells, read, read_with_account, refusal, stored

COLUMNS = {
    "dose": [1.2345678901e-7, None, 3.0],
    "group": [3, 10, 3],
    "code": ["007", "100", None],
    "smoker": [True, False, None],
}
FRAME = pl.DataFrame(COLUMNS)
SMALL = Limits(file_bytes=1 << 20, json_bytes=1000, dense_columns=50)


def written(write, **options):
    write(file := io.BytesIO(), **options)
    return file.getvalue()


def workbook(**sheets):
    """Each sheet is a list of rows, or cells by their place."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for i, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                sheet.write_row(*(i if isinstance(i, tuple) else (i, 0)), row)
    return file.getvalue()


ROWS = [FRAME.columns, *FRAME.rows()]
RECORDS = FRAME.to_dicts()
FILES = {
    "parquet": lambda: written(FRAME.write_parquet),
    "arrow file": lambda: written(FRAME.write_ipc),
    "arrow stream": lambda: written(FRAME.write_ipc_stream),
    "feather with lz4": lambda: written(FRAME.write_ipc, compression="lz4"),
    "stream with zstd": lambda: written(FRAME.write_ipc_stream, compression="zstd"),
    "xlsx": lambda: workbook(Data=ROWS),
    "xlsx with a title": lambda: workbook(Data=[["Trial"], [], *([None, *row] for row in ROWS)]),
    "json": lambda: {"rows": RECORDS},
    "bare list": lambda: RECORDS,
    "arrays": lambda: {"columns": FRAME.columns, "rows": FRAME.rows()},
    "absent keys": lambda: [{k: v for k, v in row.items() if v is not None} for row in RECORDS],
    "keys in another order": lambda: [
        RECORDS[0],
        *(dict(reversed(r.items())) for r in RECORDS[1:]),
    ],
    "json with NaN": lambda: json.dumps(RECORDS, indent=2).replace("null", "NaN"),
    "json of text": lambda: FRAME.cast(pl.String).fill_null("NA").to_dicts(),
    "json in utf-16": lambda: json.dumps(RECORDS).encode("utf-16"),
    "json lines": lambda: FRAME.write_ndjson(),
    "gzipped json lines": lambda: gzip.compress(FRAME.write_ndjson().encode()),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_table(name):
    assert cells(stored(read(FILES[name]()))[0]) == COLUMNS


def test_typed_columns_keep_their_meaning():
    frame = pl.DataFrame(
        {
            "factor": pl.Series(["1", "2"], dtype=pl.Categorical),
            "id": [2**60 + 1, 2**60 + 2],
            "day": [datetime.date(2024, 1, 31)] * 2,
            "stay": [datetime.timedelta(hours=36)] * 2,
            "tags": [[1], [2]],
            "price": pl.Series(["1.25", "2"]).cast(pl.Decimal(5, 2)),
            "nothing": [None, None],
        }
    )
    table, reading = read_with_account(written(frame.write_parquet))
    assert cells(table) == {
        "factor": ["1", "2"],
        "id": [str(2**60 + 1), str(2**60 + 2)],
        "day": ["2024-01-31"] * 2,
        "stay": [1.5, 1.5],
        "price": [1.25, 2],
        "nothing": [None, None],
    }
    assert table.type_of("day") == "date"
    assert any("'tags' was left out" in warning for warning in reading.warnings)


def test_names_that_polars_takes_for_patterns_are_only_names():
    columns = {"*": ["=a", "b"], "^a$": [1, 2], "^.*$": [True, False]}
    frame = pl.DataFrame(columns)
    for content in (written(frame.write_parquet), written(lambda file: write_csv(frame, file))):
        assert {**cells(read(content)), "*": ["=a", "b"]} == columns


def test_the_sheet_with_the_table_is_found_or_chosen():
    data = [["y", "day"], *([i, datetime.date(2024, 1, 31)] for i in range(30))]
    content = workbook(Notes=[["Read me"], ["first"]], Data=data, Other=[["z"], [1]])
    table, reading = read_with_account(content)
    assert (reading.found["sheet"], table.levels("day")) == ("Data", ["2024-01-31"])
    assert "not 'Notes', 'Other'" in reading.warnings[0]
    assert read(content, sheet="Other").names == read(content, sheet="3").names == ["z"]
    assert "Did you mean 'Data'" in refusal(read, content, sheet="data").detail


def test_a_sheet_mixes_true_numbers_and_text_with_decimal_commas():
    content = workbook(Data=[["a", "b", "c"], [1.234, "1,5", "2,5"], [2.345, "2,25", "1.000,5"]])
    assert cells(read(content)) == {"a": [1.234, 2.345], "b": [1.5, 2.25], "c": [2.5, 1000.5]}


def test_json_cells_of_mixed_types():
    rows = [
        {"group": 3, "lab": 1.5, "id": 1, "meta": {"a": 1}, " x ": 1},
        {"group": "3.0", "lab": "<LOD", "id": 2**60 + 1, "meta": None, " x ": 2},
        {"group": "b", "lab": [2], "id": 2**60 + 2, "meta": [], " x ": None},
    ]
    assert cells(read(rows)) == {
        "group": ["3", "3", "b"],
        "lab": ["1.5", "<LOD", "[2]"],
        "id": ["1", str(2**60 + 1), str(2**60 + 2)],
        "x": [1, 2, None],
    }


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"rows": [{"a": 1},]}', "trailing comma at line 1"),
        ('// note\n{"rows": []}', "comment"),
        ('```json\n{"rows": []}\n```', "code fence"),
        ('{"a": 1}\n{"a": 2', "Line 2 is not valid"),
        ({"a": [1, 2], "b": [3, 4]}, "no `rows`"),
        ({"rows": [{"a": 1}], "s": 0.1}, "'s' beside `rows`"),
        ({"rows": {"a": 1}}, "must be a list"),
        ({"rows": [1, 2]}, "Row 1 is not an object"),
        ({"rows": [[1], {"a": 1}]}, "Row 2 is not an array"),
        ({"rows": [[1, 2], [1]]}, "Row 2 has 1 value"),
        ({"rows": [[1]], "columns": [1]}, "list of names"),
        ("1 1:2\n0 2:x\n", "Row 2 has '2:x'"),
        ("1 1:2\n0 2:1 2:3\n", "'x2' has two values in row 2"),
        ("1 1:2\n0 4:inf\n", "'x4' has an infinite"),
        ("1 1:2\n2:1 3:1\n", "Row 2 starts with '2:1'"),
        ("1 99999999999:2\n", "over the limit"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 1\n", "Matrix Market"),
        (written(FRAME.write_parquet)[:-20], "cannot be read as Parquet"),
        (written(FRAME.write_ipc)[:-20], "cannot be read as Arrow"),
        (workbook(Data=ROWS)[:-50], "cannot be read as xlsx"),
        (workbook(Data=[]), "empty"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
def test_a_faulty_file_gets_its_cause(content, words):
    assert words in refusal(read, content).detail


def test_a_file_that_aborts_its_decoder_leaves_the_reader_working():
    stream = written(pl.DataFrame({"a": np.arange(1000.0)}).write_ipc_stream)
    length = (8000).to_bytes(8, "little")
    assert length in stream
    problem = refusal(read, stream.replace(length, (2**50).to_bytes(8, "little")))
    assert "cannot be read as Arrow" in problem.detail
    assert read(stream).n_rows == 1000


def test_svmlight_is_stored_sparse():
    text = "# a comment\n-1\n+1 qid:4 1:0.5 100000:-2e3 # why\r\n\n1 2:1 3:0\n"
    table = stored(read(text))[0]
    assert (table.names[:3], table.names[-1]) == (["y", "qid", "x1"], "x100000")
    assert table.column("y").tolist() == [-1, 1, 1]
    assert table.column("x100000").tolist() == [0, -2000, 0]
    assert table.sparse().nnz == 3
    assert read("1 0:2 1:3\n").names == ["y", "x0", "x1"]


def test_matrix_market_keeps_its_layout():
    matrix = random_array((30, 20), density=0.1, rng=0)
    table = stored(read(written(lambda file: mmwrite(file, matrix))))[0]
    assert table.is_sparse
    np.testing.assert_allclose(table.sparse().toarray(), matrix.toarray())
    table = read(written(lambda file: mmwrite(file, matrix.toarray())))
    np.testing.assert_allclose(table.column("x20"), matrix.toarray()[:, 19])


def zipped_sheet_of_spaces():
    file = io.BytesIO(workbook(Data=ROWS))
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet2.xml", b" " * 2_000_000)
    return file.getvalue()


def constant(value, n_rows):
    return pl.select(a=pl.repeat(value, n_rows))


TOO_LARGE = {
    "gzip": lambda: gzip.compress(b"a\n" + b"1" * 2_000_000),
    "cells of a csv": lambda: "a,b\n" + "1,2\n" * 100_000,
    "columns of a csv": lambda: ",".join(f"x{j}" for j in range(51)),
    "json": lambda: gzip.compress(json.dumps([{"a": 1}] * 200).encode()),
    "xlsx": zipped_sheet_of_spaces,
    "cells far apart": lambda: workbook(Data={(0, 0): ["a"], (200_000, 200): [1]}),
    "parquet": lambda: written(constant(0, 200_000).write_parquet),
    "one text many times": lambda: written(constant("x" * 10_000, 1000).write_parquet),
    "arrow": lambda: written(constant(0, 200_000).write_ipc, compression="zstd"),
    "arrow of nulls": lambda: written(constant(None, 10**8).write_ipc_stream),
    "matrix market": lambda: "%%MatrixMarket matrix coordinate real general\n9 9 10000000\n1 1 1\n",
    "svmlight": lambda: "1 1:1\n" * 100_000,
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_limits_hold_for_the_decoded_size(name):
    problem = refusal(read, TOO_LARGE[name](), SMALL)
    assert (problem.status, "over the limit" in problem.detail) == (413, True)
    assert read(FILES["parquet"](), SMALL).n_rows == 3


def test_a_json_boolean_column_that_starts_with_null_is_boolean():
    table = read([{"a": None, "b": 1}, {"a": True, "b": 2}, {"a": False, "b": 3}])
    assert table.types == {"a": "boolean"}
    assert cells(table) == {"a": [None, True, False], "b": [1, 2, 3]}
