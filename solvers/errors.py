"""How a solver stops without an answer."""


class InvalidProblem(ValueError):
    """The input has no answer. The message, which users read, names the cause and the way out."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class Interrupted(Exception):
    """The caller asked the fit to stop."""
