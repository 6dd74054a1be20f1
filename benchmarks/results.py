"""Rows of results: how their cells are written, saved as they come, and shown as Markdown."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

# By column heading.
Cells: TypeAlias = dict[str, str]


def figure(value: float) -> str:
    """Three significant digits, or the whole number."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def duration(seconds: float) -> str:
    return f"{figure(seconds)} s" if seconds >= 0.9995 else f"{figure(1000 * seconds)} ms"


def times(ratio: float) -> str:
    return f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.1f}x" if ratio >= 1 else f"{ratio:.2f}x"


def verdict(target: str, met: bool) -> str:
    return target if met else f"{target} **missed**"


def markdown(rows: Mapping[str, Cells]) -> str:
    """A table with the columns of its fullest row, and then any that only others have."""
    fullest_first = sorted(rows.values(), key=len, reverse=True)
    headings = list(dict.fromkeys(heading for cells in fullest_first for heading in cells))
    lines = [["", *headings], ["---"] * (1 + len(headings))]
    lines += [[name, *(cells.get(each, "") for each in headings)] for name, cells in rows.items()]
    escaped = ([cell.replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in escaped)


class Results:
    """The latest cells of every row, by table. Measuring a row again replaces only that row."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._tables: dict[str, dict[str, Cells]] = (
            json.loads(file.read_text()) if file.exists() else {}
        )

    def save(self, table: str, row: str, cells: Cells) -> None:
        self._tables.setdefault(table, {})[row] = cells
        draft = self._file.with_suffix(".draft")
        draft.write_text(json.dumps(self._tables, indent=1))
        draft.replace(self._file)

    def tables(self, rows: Iterable[tuple[str, str]]) -> dict[str, str]:
        """Markdown by table, of those of the (table, row) pairs that have been measured."""
        found: dict[str, dict[str, Cells]] = {}
        for table, row in rows:
            if cells := self._tables.get(table, {}).get(row):
                found.setdefault(table, {})[row] = cells
        return {table: markdown(cells) for table, cells in found.items()}


def with_tables(page: str, tables: Mapping[str, str]) -> str:
    """The page, with each table between its `<!-- table: NAME -->` and the next `<!-- end -->`."""

    def filled(match: re.Match[str]) -> str:
        name = match[1]
        return (
            f"<!-- table: {name} -->\n{tables[name]}\n<!-- end -->" if name in tables else match[0]
        )

    return re.sub(r"<!-- table: (.+?) -->.*?<!-- end -->", filled, page, flags=re.DOTALL)
