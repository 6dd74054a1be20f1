"""A refusal that users read: a problem document from the API, or a fit's `error`."""

from collections.abc import Iterable
from difflib import get_close_matches


class Problem(Exception):
    """`detail` names the cause and the way out; the keywords give programs its place.

    Rows are counted from 1.
    """

    def __init__(
        self,
        detail: str,
        status: int = 422,
        *,
        field: str | None = None,
        column: str | None = None,
        row: int | None = None,
        group: str | None = None,
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.status = status
        place = {"field": field, "column": column, "row": row, "group": group}
        self.place = {key: value for key, value in place.items() if value is not None}


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence offering the nearest known name, led by a space; empty if none is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    matches = get_close_matches(name[:200].strip().casefold(), by_folded, n=1)
    return f" Did you mean '{by_folded[matches[0]]}'?" if matches else ""


def listed(names: Iterable[object], most: int = 10) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [f"'{name}'" for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
