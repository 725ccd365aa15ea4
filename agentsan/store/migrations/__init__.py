"""Alembic's environment. `database.connect` runs it, so nobody upgrades a store by hand."""
