"""The process that `isolated` starts. It answers a JSON request a line until its input ends.

A damaged file ends it too.
"""

import json
import sys
import zipfile
from pathlib import Path
from typing import Any

import fastexcel
import polars as pl

from app.problems import Problem, listed, suggestion
from app.tables.reading.options import Limits, Reading, ReadOptions

# A sheet with under this share of the largest one's cells is taken for notes.
_TABLE_SHARE = 0.1
_MOST_SHEETS_COMPARED = 8


def scan_columnar(source: Path, file_format: str) -> pl.LazyFrame:
    if file_format == "parquet":
        return pl.scan_parquet(source, glob=False)
    with source.open("rb") as file:
        if file.read(6) == b"ARROW1":
            return pl.scan_ipc(source, glob=False)
    return pl.read_ipc_stream(source).lazy()


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    options = ReadOptions.model_construct(sheet=request["sheet"])
    reading = Reading(options, Limits(**request["limits"]))
    source, target = Path(request["folder"], "input"), Path(request["folder"], "output")
    try:
        if request["format"] == "xlsx":
            _xlsx(source, target, reading)
        elif request["format"] == "mtx":
            _matrix_market(source, target, reading)
        else:
            _try_out(scan_columnar(source, request["format"]), reading)
    except Problem as problem:
        return {"problem": problem.detail, "status": problem.status, "place": problem.place}
    return {"found": reading.found, "warnings": reading.warnings}


def _try_out(scan: pl.LazyFrame, reading: Reading) -> None:
    reading.limits.check_shape(scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
    frame = scan.collect()
    reading.limits.check_shape(*frame.shape)
    # Rows can share one long text in the file, but each is read on its own.
    reading.limits.check_unpacked(_text_bytes(frame))


def _text_bytes(frame: pl.DataFrame) -> int:
    texts = (
        frame.to_series(j).alias("") for j, dtype in enumerate(frame.dtypes) if dtype == pl.String
    )
    return sum(int(text.str.len_bytes().cast(pl.Int64).sum()) for text in texts)


def _xlsx(source: Path, target: Path, reading: Reading) -> None:
    with zipfile.ZipFile(source) as archive:
        reading.limits.check_unpacked(sum(member.file_size for member in archive.infolist()))
        if "xl/workbook.xml" not in archive.namelist():
            raise Problem("The file is a zip archive, not an xlsx workbook. Send the table itself.")
    workbook = fastexcel.read_excel(source.read_bytes())
    sheet = _sheet(workbook, reading)
    reading.found["sheet"] = sheet.name
    if not sheet.width:
        raise Problem(f"Sheet '{sheet.name}' is empty.", field="sheet")
    reading.limits.check_shape(sheet.height, sheet.width)
    texts = sheet.to_polars()
    numbers = workbook.load_sheet(sheet.name, header_row=None, skip_rows=0, dtypes="float")
    # As text, a number comes rounded to nine places.
    cells = pl.DataFrame(
        number.cast(pl.String).zip_with(
            (text.cast(pl.Float64, strict=False) != number).fill_null(False), text
        )
        for text, number in zip(texts, numbers.to_polars(), strict=True)
    )
    reading.limits.check_unpacked(_text_bytes(cells))
    cells.write_csv(target, include_header=False)


def _sheet(workbook: fastexcel.ExcelReader, reading: Reading) -> fastexcel.ExcelSheet:
    def load(name: str) -> fastexcel.ExcelSheet:
        return workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")

    names, asked = workbook.sheet_names, reading.options.sheet
    if asked is not None:
        by_name = {str(number): name for number, name in enumerate(names, 1)}
        by_name |= {name: name for name in names}
        if asked not in by_name:
            detail = f"There is no sheet '{asked}', only {listed(names)}."
            raise Problem(detail + suggestion(asked, names), field="sheet")
        return load(by_name[asked])
    sheets = [load(name) for name in names[:_MOST_SHEETS_COMPARED]]
    sizes = [sheet.height * sheet.width * (sheet.visible == "visible") for sheet in sheets]
    chosen = next(
        s for s, size in zip(sheets, sizes, strict=True) if size >= _TABLE_SHARE * max(sizes)
    )
    others = [s.name for s in sheets if s is not chosen and s.width] + names[len(sheets) :]
    if others:
        reading.warnings.append(
            f"Sheet '{chosen.name}' was read, and not {listed(others)}. The option `sheet` chooses."
        )
    return chosen


def _matrix_market(source: Path, target: Path, reading: Reading) -> None:
    # Imported here, as they would double the time to start for every other format.
    import numpy as np
    from scipy.io import mminfo, mmread

    try:
        n_rows, width, n_values, layout, field, symmetry = mminfo(source)
        if field == "complex":
            raise Problem("The matrix holds complex numbers.")
        if layout == "array":
            reading.limits.check_shape(n_rows, width)
        else:
            copies = 1 if symmetry == "general" else 2
            reading.limits.check_unpacked(8 * n_rows + 12 * n_values * copies)
        matrix = mmread(source, spmatrix=False)
    except ValueError as error:
        raise Problem(f"The file cannot be read as Matrix Market: {error}") from None
    with target.open("wb") as file:
        if layout == "array":
            np.savez(file, dense=matrix)
        else:
            np.savez(
                file, shape=matrix.shape, rows=matrix.row, columns=matrix.col, values=matrix.data
            )


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(_answer(json.loads(line))), flush=True)
