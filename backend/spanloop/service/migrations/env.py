"""Alembic's entry point. `Store` hands it an open connection."""

from alembic import context

from spanloop.service.tables import Table

context.configure(connection=context.config.attributes["connection"], target_metadata=Table.metadata)
context.run_migrations()
