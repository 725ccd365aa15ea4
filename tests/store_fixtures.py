"""Fixtures that run a test once on each database."""

import postgres
import pytest


@pytest.fixture(scope="session")
def postgres_server():
    pytest.importorskip("psycopg")
    if postgres.CONTROL is None:
        pytest.skip("PostgreSQL is not installed")
    with postgres.running() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, workspace, monkeypatch):
    """What `--store` would be given. The workspace and this process use it too."""
    if request.param == "postgresql":
        workspace.environment["AGENTSAN_STORE"] = request.getfixturevalue("postgres_server").new_store()
        workspace.store = workspace.path / ".agentsan"
    monkeypatch.chdir(workspace.path)
    monkeypatch.setenv("AGENTSAN_STORE", workspace.environment["AGENTSAN_STORE"])
    return workspace.environment["AGENTSAN_STORE"]


#: For a test of what only a store in a folder has.
in_a_folder = pytest.mark.parametrize("store", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize("store", ["postgresql"], indirect=True)
