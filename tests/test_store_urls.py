"""A mistyped store is refused before anything runs, and its secrets stay unsaid."""

import sys

import pytest

from agentsan.store import urls

GOOD = [
    *("", "store", "c:d/e", "./sqlite:x", "a//b", "sqlite://", "sqlite:///a@b:c.db", "sqlite+pysqlite:////tmp/x?a=b"),
    *("postgres://h", "postgresql://", "postgresql:///db?host=/run&port=1", "postgresql+psycopg2://u:p%40@h:5/db"),
    *("postgresql://u@server:p/:?x@[::1]:5432/db", "postgresql://u:p@/db?host=a:1&host=b:2"),
]
BAD = {
    "postgresq://u:secret@h/db": "did you mean `postgresql`?",
    "POSTGRESQL://u:secret@h/db": "did you mean `postgresql`?",
    "s3://u:secret@h": "not s3://",
    "postgresql+psycop://u:secret@h/db": "no driver `psycop`",
    "postgresql://u:secret/db": "port is not a number",
    "postgresql://u:a@secret@h/db": "%40",
    "sqlite://secret.db": "three slashes",
    "postgresql:/u:secret@h/db": "not quite a URL",
    "postgresql//u:secret@h/db": "not quite a URL",
    "jdbc:postgresql://u:secret@h/db": "not quite a URL",
}


@pytest.mark.parametrize("given", GOOD)
def test_a_good_store_passes(given):
    assert urls.fault_in(given) is None


@pytest.mark.parametrize("given", BAD)
def test_a_fault_has_its_cause_and_no_secret(given):
    assert BAD[given] in urls.fault_in(given) and "secret" not in urls.fault_in(given)


def test_the_command_stops_and_the_api_goes_on(workspace):
    workspace.write("app.py", "import agentsan, sys\nwith agentsan.run('r'): print('sqlalchemy' in sys.modules)")
    done = workspace.agentsan("run", "--store", "postgresq://u:secret@h/db", "app.py")
    assert (done.returncode, done.stdout) == (2, "") and "error: --store: " in done.stderr
    workspace.environment["AGENTSAN_STORE"] = "postgresq://u:secret@h/db"
    done = workspace.execute(sys.executable, "app.py")
    assert (done.returncode, done.stdout) == (0, "False\n") and "agentsan: AGENTSAN_STORE: " in done.stderr
