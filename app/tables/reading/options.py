"""What a caller may say about a file, the limits on it, and the account of how it was read."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from pydantic import Field

from app.problems import Problem
from app.schema import Schema

Format: TypeAlias = Literal["csv", "xlsx", "parquet", "arrow", "json", "jsonl", "svmlight", "mtx"]
Decimal: TypeAlias = Literal[".", ","]

MOST_ROWS_ABOVE_HEADER = 100


class ReadOptions(Schema):
    """Each one overrides a guess."""

    file_format: Format | None = None
    """The format; `csv` is text with any separator. Default: told from the content."""
    encoding: str | None = Field(None, max_length=40)
    """Of a text file, such as `cp1250`. Default: UTF-8, UTF-16 or Windows-1252, as fits."""
    separator: str | None = Field(None, pattern=r'^([^"\r\n\x00\P{ASCII}]|tab|space)$')
    """Of a CSV file: a character, `tab` or `space`. Default: comma, semicolon, tab or bar."""
    decimal: Decimal | None = None
    """The decimal mark of numbers written as text. Default: told from the cells."""
    header_row: int | None = Field(None, ge=0, le=MOST_ROWS_ABOVE_HEADER)
    """Of a CSV or xlsx file: the row of column names, or 0 for none. Default: below any title."""
    sheet: str | None = Field(None, max_length=200)
    """Of an xlsx file: a sheet's name or number. Default: the first that holds a table."""
    keep_na: bool = False
    """Read `NA` in a text column as a label, not as a missing value."""
    missing_values: list[str] = Field([], max_length=100)
    """More cells to read as missing, such as `<LOD` or `-999`."""
    text_columns: list[str] = []
    """Columns to read as labels even if they look like numbers or dates."""
    number_columns: list[str] = []
    """Columns to read as numbers even if they have leading zeros."""


class ReadAs(Schema):
    """How a file was read. What does not apply to its format is null."""

    file_format: Format
    """The format."""
    gzip: bool = False
    """Whether the file was compressed with gzip."""
    encoding: str | None = None
    """The text encoding."""
    separator: str | None = None
    """The character between cells."""
    decimal: Decimal | None = None
    """The decimal mark."""
    header_row: int | None = None
    """The row of column names; 0 if there is none."""
    sheet: str | None = None
    """The sheet."""


@dataclass(frozen=True)
class Limits:
    """`file_bytes` bounds a file, what it unpacks to, and its table at 8 bytes a cell."""

    file_bytes: int
    json_bytes: int
    dense_columns: int

    def check_unpacked(self, size: int) -> None:
        if size > self.file_bytes:
            raise Problem(f"The file unpacks to over the limit of {self.file_bytes:,} bytes.", 413)

    def check_shape(self, n_rows: int, n_columns: int) -> None:
        if n_columns > self.dense_columns:
            raise Problem(
                f"The table has {n_columns:,} columns, over the limit of {self.dense_columns:,}. "
                "Send sparse data as svmlight or Matrix Market.",
                413,
            )
        if 8 * n_rows * max(n_columns, 1) > self.file_bytes:
            raise Problem(
                f"The table has {n_rows:,} rows of {n_columns:,} columns. At 8 bytes a cell, "
                f"that is over the limit of {self.file_bytes:,} bytes.",
                413,
            )


@dataclass
class Reading:
    """One file being read: what was asked, and what has been found so far."""

    options: ReadOptions
    limits: Limits
    # The fields of `ReadAs`.
    found: dict[str, object] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    # The decimal mark that the file as a whole suggests.
    usual_decimal: Decimal | None = None
    # False where a point may group thousands. Formats with typed numbers never write them so.
    point_is_decimal: bool = True
