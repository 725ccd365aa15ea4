"""Migrates on the caller's connection, inside the caller's transaction."""

from alembic import context

from agentsan.store.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    version_table="agentsan_version",  # A team's database may hold another program's `alembic_version`.
    transactional_ddl=True,
)
context.run_migrations()
