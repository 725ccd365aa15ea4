"""Pairs of branches on one table, and the rule that each pair breaks, if any.

All the cases of a database run in one program, each on a table of its own, so that there is only one start-up.
A branch is statements apart by `;`. The branches take turns by a way that the recorder cannot see.
"""

READ, WRITE = "SELECT n FROM T WHERE id = 1", "UPDATE T SET n = 5 WHERE id = 1"
ADD = "UPDATE T SET n = n + 1 WHERE id = 1"
EDIT = f"{READ}; {WRITE}"
CLAIM = "UPDATE T SET state = 'taken' WHERE id = 1 AND state = 'new'"
UPSERT = "INSERT INTO T (id, n) VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET n = "

#: With one branch, both run it.
COMMON = {
    "read_and_write": ("lost-update", EDIT),
    "blind_writes": ("race", WRITE),
    "read_beside_write": ("race", READ, WRITE),
    "polling": (None, f"{READ}; again; again", WRITE),
    "increments": (None, f"{ADD}; {READ}"),
    "increments_with_a_note": (None, "UPDATE T SET n = n + 1, owner = 'me' WHERE id = 1"),
    "increment_beside_edit": ("lost-update", ADD, EDIT),
    "increment_beside_reset": ("race", ADD, WRITE),
    "rows": (None, EDIT, EDIT.replace("id = 1", "id = 2")),
    "row_lists": ("race", WRITE, "UPDATE T SET n = 0 WHERE id IN (1, 2)"),
    "columns": (None, EDIT, "SELECT * FROM T WHERE id = 2; UPDATE T SET owner = 'me' WHERE id = 1"),
    "whole_table": ("race", WRITE, "UPDATE T SET n = 0"),
    "inserts": (None, "INSERT INTO T (id) VALUES (8)", "INSERT INTO T (id) VALUES (9)"),
    "own_new_rows": (
        None,
        *(
            f"INSERT INTO T (id, owner) VALUES ({n}, '{n}'); SELECT * FROM T WHERE owner = '{n}'; UPDATE T SET n = 1 WHERE id = {n}"
            for n in (8, 9)
        ),
    ),
    "total_beside_insert": ("race", "SELECT sum(n) FROM T", "INSERT INTO T (id, n) VALUES (9, 1)"),
    "count_beside_update": (None, "SELECT count(*) FROM T", WRITE),
    "look_then_insert": (
        "race",
        "SELECT 1 FROM T WHERE owner = 'x'; INSERT INTO T (id, owner) VALUES (9, 'x')",
        "SELECT 1 FROM T WHERE owner = 'x'",
    ),
    "insert_if_absent": (None, "INSERT INTO T (id) VALUES (9) ON CONFLICT DO NOTHING; SELECT n FROM T WHERE id = 9"),
    "insert_beside_if_absent": (
        None,
        "INSERT INTO T (id) VALUES (9)",
        "INSERT INTO T (id) VALUES (9) ON CONFLICT DO NOTHING; SELECT n FROM T WHERE id = 9",
    ),
    "adding_upsert": (None, UPSERT + "T.n + excluded.n"),
    "blind_upsert": ("lost-update", f"{READ}; {UPSERT}excluded.n"),
    "version_check": (
        None,
        f"{READ}; UPDATE T SET n = 5, version = version + 1 WHERE id = 1 AND version >= 0 AND version < 9",
    ),
    "version_unchecked": ("lost-update", f"{READ}; UPDATE T SET n = 5, version = version + 1 WHERE id = 1"),
    "floor_is_no_check": ("lost-update", f"{READ}; UPDATE T SET n = 5 WHERE id = 1 AND n >= 0"),
    "claim": (
        None,
        f"SELECT id FROM T WHERE state = 'new'; {CLAIM}; UPDATE T SET state = 'done' WHERE id = 1",
        f"SELECT state FROM T WHERE id = 1; {CLAIM}",
    ),
    "careless_claim": (
        "lost-update",
        "SELECT id FROM T WHERE state = 'new' LIMIT 1; UPDATE T SET state = 'taken' WHERE id = 1",
    ),
    "found_by_search": ("lost-update", f"SELECT * FROM T WHERE owner = 'ada'; {WRITE}"),
    "rolled_back": (None, f"BEGIN; {WRITE}; ROLLBACK", WRITE),
    "savepoint_undone": (None, f"BEGIN; SAVEPOINT a; {WRITE}; ROLLBACK TO a; COMMIT", WRITE),
    "savepoint_kept": ("race", f"BEGIN; {WRITE}; SAVEPOINT a; ROLLBACK TO a; COMMIT", WRITE),
    "two_transactions": ("lost-update", f"BEGIN; {READ}; COMMIT; BEGIN; {WRITE}; COMMIT"),
    "written_first": (None, f"BEGIN; {ADD}; {EDIT}; COMMIT"),
    "delete": ("destructive-race", READ, "DELETE FROM T WHERE id = 1"),
    "delete_another": (None, EDIT, "DELETE FROM T WHERE id = 2"),
    "clear": ("destructive-race", "INSERT INTO T (id) VALUES (9)", "DELETE FROM T"),
    "temporary": (None, f"CREATE TEMPORARY TABLE T (id int, n int); {EDIT}"),
}
SQLITE = {
    "immediate": (None, f"BEGIN IMMEDIATE; {EDIT}; COMMIT"),
    "deferred": (None, f"BEGIN; {EDIT}; COMMIT"),
    "immediate_beside_increment": (None, f"BEGIN IMMEDIATE; {EDIT}; COMMIT", ADD),
    "immediate_too_late": ("lost-update", f"{READ}; BEGIN IMMEDIATE; {WRITE}; COMMIT"),
    "first_look_before_a_locked_insert": (
        None,
        "SELECT n FROM T WHERE id = 9; BEGIN IMMEDIATE; SELECT id FROM T WHERE id = 9; INSERT INTO T (id) VALUES (9); COMMIT",
        "SELECT n FROM T WHERE id = 9; BEGIN IMMEDIATE; SELECT id FROM T WHERE id = 9; COMMIT",
    ),
    "immediate_on_one_side": ("lost-update", f"BEGIN IMMEDIATE; {EDIT}; COMMIT", EDIT),
    "id_handed_out_again": (
        None,
        "INSERT INTO T (n) VALUES (0); " + f"{EDIT}; DELETE FROM T WHERE id = 1".replace("id = 1", "id = 3"),
    ),
    "replace": ("lost-update", f"{READ}; REPLACE INTO T (id, n) VALUES (1, 5)"),
    "look_then_insert_locked": (None, "BEGIN IMMEDIATE; SELECT max(id) FROM T; INSERT INTO T (n) VALUES (1); COMMIT"),
}
SKEW = [
    f"BEGIN ISOLATION LEVEL LEVEL_; SELECT n FROM T WHERE id IN (1, 2); UPDATE T SET n = 5 WHERE id = {row}; COMMIT"
    for row in (1, 2)
]
POSTGRES = {
    "read_committed": ("lost-update", f"BEGIN; {EDIT}; COMMIT"),
    "for_update": (None, f"BEGIN; {READ} FOR UPDATE; {WRITE}; COMMIT", ADD),
    "for_update_by_search": (None, f"BEGIN; SELECT * FROM T WHERE owner = 'ada' FOR UPDATE; {WRITE}; COMMIT"),
    "for_update_in_autocommit": ("lost-update", f"{READ} FOR UPDATE; {WRITE}"),
    "for_update_on_one_side": ("lost-update", f"BEGIN; {READ} FOR UPDATE; {WRITE}; COMMIT", f"BEGIN; {EDIT}; COMMIT"),
    "for_update_of_nothing": (
        "race",
        "BEGIN; SELECT 1 FROM T WHERE id = 9 FOR UPDATE; COMMIT",
        "INSERT INTO T (id) VALUES (9)",
    ),
    "parent_row_as_lock": (None, f"BEGIN; SELECT 1 FROM T WHERE id = 2 FOR UPDATE; {EDIT}; COMMIT"),
    "repeatable_read": (None, f"BEGIN ISOLATION LEVEL REPEATABLE READ; {EDIT}; COMMIT"),
    "set_transaction": (None, f"BEGIN; SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; {EDIT}; COMMIT"),
    "session_default": (None, f"SET default_transaction_isolation TO 'serializable'; BEGIN; {EDIT}; COMMIT"),
    "write_skew": ("race", *(one.replace("LEVEL_", "REPEATABLE READ") for one in SKEW)),
    "no_skew": (None, *(one.replace("LEVEL_", "SERIALIZABLE") for one in SKEW)),
    "table_lock": (None, f"BEGIN; LOCK TABLE T IN EXCLUSIVE MODE; {EDIT}; COMMIT"),
    "advisory": (None, f"SELECT pg_advisory_lock(7); {EDIT}; SELECT pg_advisory_unlock(7)"),
    "advisory_released": ("lost-update", f"SELECT pg_advisory_lock(7); {READ}; SELECT pg_advisory_unlock(7); {WRITE}"),
    "advisory_keys": (
        "lost-update",
        *(f"BEGIN; SELECT pg_advisory_xact_lock(hashtext('{key}')); {EDIT}; COMMIT" for key in "ab"),
    ),
    "advisory_in_transaction": (None, f"BEGIN; SELECT pg_try_advisory_xact_lock(7); {EDIT}; COMMIT"),
    "skip_locked": (
        None,
        "UPDATE T SET state = 'taken' WHERE id = (SELECT id FROM T WHERE state = 'new' FOR UPDATE SKIP LOCKED LIMIT 1) RETURNING id; UPDATE T SET state = 'new' WHERE id = 1",
    ),
}

SUPPORT = """
def table(name):
    db = connect()
    db.execute(f"CREATE TABLE {name} (id integer PRIMARY KEY, n int, version int, state text, owner text)")
    db.execute(f"INSERT INTO {name} VALUES (1, 0, 0, 'new', 'ada'), (2, 0, 0, 'old', 'bob')")
    db.close()
def in_turn(*branches):
    first = _turn[0]
    def run(place, branch):
        turn(first + place)
        try: branch()
        finally: next_turn()
    for one in [thread(run, *both) for both in enumerate(branches)]: one.join()
"""


def program(cases):
    lines = [SUPPORT]
    for name, (_, *branches) in cases.items():
        for side, branch in zip("ab", branches * 2, strict=False):
            lines.append(f"def {side}():\n    db = connect()")
            for text in (
                branch.replace("; again", "").replace(" T ", f" t_{name} ").replace(" T.", f" t_{name}.").split("; ")
            ):
                text = text.removesuffix(" T") + f" t_{name}" * text.endswith(" T")
                fetch = ".fetchall()" * text.startswith("SELECT")
                lines.append(f"    for _ in range({1 + branch.count('again')}): db.execute({text!r}){fetch}")
            lines.append("    db.close()")
        lines.append(f"table('t_{name}'); in_turn(a, b)")
    return "\n".join(lines)


def broken(result):
    """By table, the rules that the run reports."""
    assert (result.report["exit_status"], result.run["losses"]) == (0, []) and "Traceback" not in result.stderr, (
        result.stderr
    )
    found = {}
    for finding in result.findings:
        found.setdefault(finding["resource"].split("/")[1].removeprefix("t_"), set()).add(finding["rule"])
    return found


def expected(cases):
    return {name: {rule} for name, (rule, *_) in cases.items() if rule}
