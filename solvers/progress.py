"""Progress out of a fit, and the request to stop into it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from solvers.errors import Interrupted


@dataclass(frozen=True)
class Progress:
    """A share of one fit's progress bar. Any thread may use it, and every call is cheap.

    A compiled loop cannot be interrupted, so solvers call `check` or `update` between kernel calls,
    at least twice a second.
    """

    report: Callable[[float, str], None] = lambda fraction, message: None
    should_stop: Callable[[], bool] = lambda: False
    start: float = 0.0
    end: float = 1.0
    label: str = ""

    def check(self) -> None:
        """Raise `Interrupted` if the fit should stop."""
        if self.should_stop():
            raise Interrupted

    def update(self, fraction: float, message: str = "") -> None:
        """Say how much of this share is done, then `check`."""
        self.report(self._overall(fraction), self._labelled(message))
        self.check()

    def part(self, start: float, end: float, label: str = "") -> "Progress":
        """The stretch from `start` to `end` of this share, for one stage of the work."""
        return replace(
            self, start=self._overall(start), end=self._overall(end), label=self._labelled(label)
        )

    def _overall(self, fraction: float) -> float:
        return self.start + fraction * (self.end - self.start)

    def _labelled(self, message: str) -> str:
        return ": ".join(text for text in (self.label, message) if text)


SILENT = Progress()
