"""Rows that are not there yet: the verdict is the same whichever branch comes first."""

import contextlib
import sqlite3

import absence_cases
import pytest
import sql_cases
from absence_cases import INSERT, LOOK, UPDATE, get_or_create
from sqlite_bank import CONNECT

SQLITE = CONNECT + 'driver, SYNC_URL, ASYNC_URL = sqlite3, "sqlite:///bank.db", "sqlite+aiosqlite:///bank.db"\n'
schedules = pytest.mark.parametrize("schedule", ["collide", "in-turn"])


@schedules
def test_sqlite(workspace, schedule):
    cases = absence_cases.ROWS | absence_cases.SQLITE
    result = workspace.run(SQLITE + absence_cases.program(cases), schedule)
    assert sql_cases.broken(result) == sql_cases.expected(cases)


def judged(workspace, source, schedule):
    return sql_cases.broken(workspace.run(SQLITE + absence_cases.program({"one": (None, source)}), schedule))


def unseen(*values, reason):
    return pytest.param(*values, marks=pytest.mark.xfail(strict=True, reason=reason))


BEYOND_A_JOB = get_or_create(
    "try: futures.ThreadPoolExecutor().submit(create).result()\nexcept driver.IntegrityError: pass",
    f"def create(): db = connect(); {INSERT}",
)
IN_A_CONTEXT_MANAGER = get_or_create(
    f"with quietly(): {INSERT}\n{LOOK}",
    "@contextlib.contextmanager\ndef quietly():\n    try: yield\n    except driver.IntegrityError: pass",
)


@pytest.mark.parametrize("source", [BEYOND_A_JOB, IN_A_CONTEXT_MANAGER], ids=["job", "context-manager"])
@pytest.mark.parametrize("schedule", ["collide", unseen("in-turn", reason="the handler is not on the stack")])
def test_a_handler_elsewhere(workspace, source, schedule):
    assert judged(workspace, source, schedule) == {}


@pytest.mark.parametrize("schedule", ["in-turn", unseen("collide", reason="it may as well be meant for the refusal")])
def test_a_handler_of_everything_around_the_whole_branch(workspace, schedule):
    more = "work = a\ndef a(db):\n    try: work(db)\n    except Exception as error: print(error)"
    assert judged(workspace, get_or_create(INSERT, more), schedule) == {"one": {"race"}}


@pytest.mark.parametrize(("constraint", "expected"), [("UNIQUE", {}), ("", {"one": {"race"}})])
def test_a_table_that_was_there_before(workspace, constraint, expected):
    with contextlib.closing(sqlite3.connect(workspace.path / "bank.db")) as db:
        db.execute(f"CREATE TABLE t_one (id integer PRIMARY KEY, owner text {constraint})")
    assert judged(workspace, "# No CREATE TABLE." + absence_cases.BY_OWNER, "collide") == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (absence_cases.BY_OWNER, {}),
        (absence_cases.BY_OWNER.replace("driver.IntegrityError", "Exception"), {"one": {"race"}}),
        (absence_cases.handled("except Exception: pass"), {}),
    ],
    ids=["named", "wide", "wide-by-id"],
)
def test_only_a_handler_by_name_is_a_sign_of_a_constraint(workspace, source, expected):
    with contextlib.closing(sqlite3.connect(workspace.path / "bank.db")) as db:
        db.execute("CREATE TABLE t_one (id integer PRIMARY KEY, n integer, owner text)")
    assert judged(workspace, f"# No CREATE TABLE.\n{source}", "in-turn") == expected


IN_DOUBT = "whether a row of sql:bank.db/t_one can be updated before it is inserted"
UPDATES = {
    "handed-over": f"due = []\ndef a(db): {INSERT}; due.append(9)\ndef b(db):\n    for _ in due: {UPDATE}",
    "tried-again": f"""
def update(db): return {UPDATE}.rowcount
def a(db): together(lambda: (turn(5), insert(), next_turn()), lambda: retry(connect()))
def insert(): db = connect(); {INSERT}
def retry(db):
    while not update(db): _turn[0] = max(_turn[0], 5); turn(6)
def b(db): pass""",
}


@pytest.mark.parametrize("source", UPDATES.values(), ids=list(UPDATES))
def test_an_update_that_finds_a_new_row_may_have_been_told_of_it(workspace, source):
    result = workspace.run(SQLITE + absence_cases.program({"one": (None, source)}), "in-turn")
    assert (sql_cases.broken(result), result.run["blind_spots"]) == ({}, [IN_DOUBT])


def test_an_update_that_waits_for_the_insert_leaves_no_doubt(workspace):
    source = f"def a(db): {INSERT}; together(lambda: update(connect()))\ndef update(db): {UPDATE}\ndef b(db): pass"
    result = workspace.run(SQLITE + absence_cases.program({"one": (None, source)}), "in-turn")
    assert (sql_cases.broken(result), result.run["blind_spots"]) == ({}, [])


def test_an_early_update_is_named_as_one(workspace):
    source = f"def a(db): {UPDATE}\ndef b(db): {INSERT}"
    (finding,) = workspace.run(SQLITE + absence_cases.program({"one": (None, source)}), "in-turn").findings
    assert finding["message"].endswith("can be updated before it is inserted")
    assert [line["mode"] for line in finding["evidence"]][:1] == ["write"]
