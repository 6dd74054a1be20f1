"""The way in to everything stored. All of it is synchronous, and threads may share it."""

from functools import cached_property
from typing import TYPE_CHECKING

from app.settings import Settings
from app.store.aliases import Aliases
from app.store.database import Database
from app.store.datasets import Datasets
from app.store.keys import Keys
from app.store.models import Models
from app.store.statistics import Statistics
from app.store.workers import Workers

if TYPE_CHECKING:
    from app.store.loader import Loader, View


class Store:
    def __init__(self, settings: Settings, *, one_table: bool = False) -> None:
        """Open the database, creating or upgrading its tables if need be.

        With `one_table`, only the table that was used last stays in memory.
        """
        self._settings = settings
        self._table_bytes = 1 if one_table else settings.cache_bytes
        self.database = Database(settings)
        self.database.migrate()
        self.datasets = Datasets(self.database)
        self.models = Models(self.database, settings)
        self.aliases = Aliases(self.database)
        self.keys = Keys(self.database)
        self.workers = Workers(self.database)
        self.statistics = Statistics(self.database)

    def view(self) -> "View":
        """Keys, tables and fitted models as of now. Take one for each request or fit."""
        return self._loader.view()

    @cached_property
    def _loader(self) -> "Loader":
        # It imports every solver, which the command line and a worker's parent never need.
        from app.store.loader import Loader

        return Loader(self.database, self._table_bytes, self._settings.cache_bytes)

    def close(self) -> None:
        self.database.close()
