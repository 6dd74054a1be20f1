"""Run by Alembic, on the transaction that `Database.migrate` has open."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
