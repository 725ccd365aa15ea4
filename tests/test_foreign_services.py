"""Other producers' spans of databases and HTTP clients."""

import pytest
from foreign_spans import found, outcome, span


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("SELECT * FROM accounts WHERE id = 1", "UPDATE accounts SET n = 5 WHERE id = 1", ["race sql:bank/accounts/1"]),
        ("UPDATE accounts SET n = 5 WHERE id = 2", "UPDATE accounts SET n = 5 WHERE id = 1", []),
        ("UPDATE accounts SET n = n + 1 WHERE id = 1", "UPDATE accounts SET n = n - 1 WHERE id = 1", []),
        ("UPDATE accounts SET n = $1 WHERE id = $2", "UPDATE accounts SET n = $1 WHERE id = $2", []),
        ("INSERT INTO log VALUES (1)", "INSERT INTO log VALUES (2)", []),
    ],
)
def test_database_spans(one, other, expected):
    spans = (
        span(n, 1, n, 100, db__system="postgresql", db__name="bank", db__statement=text)
        for n, text in ((2, one), (3, other))
    )
    assert found(*spans) == expected


def workers(*scripts, system="postgresql", **more):
    """Overlapping spans, each with a span for each of its lines."""
    for worker, script in enumerate(scripts, 1):
        yield span(100 * worker, 1, 0, 500)
        for n, text in enumerate(script.split("\n"), 1):
            yield span(100 * worker + n, 100 * worker, 10 * n, 10 * n + 5, db__system=system, db__name="d", db__statement=text, **more)  # fmt: skip


READ, WRITE = "SELECT n FROM t WHERE id = 1", "UPDATE t SET n = 5 WHERE id = 1"
LOCKED = f"{READ} FOR UPDATE\n{WRITE}"
MERGE = "MERGE INTO t USING u ON t.id = u.id WHEN MATCHED"
SAME = None
SQL = [
    ("INSERT INTO old SELECT * FROM t", "DELETE FROM t", ["destructive-race sql:d/t"]),
    ("SELECT * FROM a JOIN t ON t.a = a.id", "DELETE FROM t", ["destructive-race sql:d/t", "?"]),
    ("SELECT * FROM t", "DELETE FROM t WHERE age > 3", ["destructive-race sql:d/t/~where=", "?"]),
    ("SELECT * FROM t WHERE age > 3 ORDER BY n", "DELETE FROM t WHERE age>3", ["destructive-race sql:d/t/~where=", "?"]),
    ("UPDATE t SET n = 1 WHERE age > 3", "UPDATE t SET n = 2 WHERE age < 3", ["?"]),
    ("UPDATE t SET n = 1 WHERE age > ?", SAME, ["?"]),
    ("DELETE FROM t WHERE id IN (SELECT id FROM t LIMIT 1)", SAME, ["?"]),
    ("DELETE FROM t WHERE status = 'done'", READ, ["?"]),
    ("UPDATE t SET n = 5 WHERE email = 'a'", WRITE, ["?"]),
    ("SELECT n FROM t WHERE email = 'a'", READ, []),
    ("SELECT n FROM t WHERE age > 3\nUPDATE t SET n = 1 WHERE age > 3", SAME, ["lost-update sql:d/t/~where=", "?"]),
    ("INSERT INTO t (id, n) VALUES (1, 2) ON CONFLICT (id) DO UPDATE SET n = excluded.n", WRITE, ["race sql:d/t/1"]),
    ("INSERT INTO t (id) VALUES (1) ON CONFLICT DO NOTHING", SAME, []),
    ("/* c */ UPDATE public.T SET n = 1 WHERE (id = '1');", f"SET x = 1; {WRITE}", ["race sql:d/t/1"]),
    (f"{READ}\n{WRITE}", SAME, ["lost-update sql:d/t/1"]),
    (f"{READ}\n{READ}", WRITE, ["race sql:d/t/1"]),
    (LOCKED, SAME, []),
    (f"BEGIN\n{LOCKED}\nCOMMIT", SAME, []),
    (LOCKED, f"{READ}\n{WRITE}", ["lost-update sql:d/t/1"]),
    (f"{READ} FOR UPDATE\nCOMMIT\n{WRITE}", SAME, ["lost-update sql:d/t/1"]),
    (f"SELECT pg_advisory_xact_lock(7)\n{READ}\n{WRITE}", SAME, []),
    (f"LOCK TABLE a, t\n{READ}\n{WRITE}", SAME, []),
    (f"BEGIN\n{WRITE}\nROLLBACK", WRITE, []),
    ('UPDATE "t" SET "n" = ("t"."n" + 1), updated_at = now() WHERE "t"."id" = 1', SAME, []),
    ("UPDATE t SET n = 1 WHERE org = 7 AND id = 1", "UPDATE t SET n = 1 WHERE org = 7 AND id = 2", []),
    ("UPDATE t SET n = 1 WHERE id = 1 AND org = 7", SAME, ["race sql:d/t/1"]),
    ("UPDATE t SET n = 1 WHERE name = 'a' AND pin = '1'", SAME, ["race sql:d/t/a"]),
    ("UPDATE t SET n = 1 WHERE id IN (2, 3)", f"{READ} ORDER BY id LIMIT 1", []),
    ("UPDATE t SET n = 1 WHERE id IN (2, 1)", WRITE, ["race sql:d/t/1"]),
    ("UPDATE t SET n = 1 WHERE id = 2 OR id = 1", WRITE, ["race sql:d/t/1"]),
    ("UPDATE t SET n = 1 WHERE (id = 2 OR (id IN (3, 1)))", WRITE, ["race sql:d/t/1"]),
    (*(f"UPDATE t SET n = 1 WHERE (kind = 'a' OR kind = 'b') AND id % 2 = {half}" for half in "01"), ["?"]),
    ("UPDATE t SET n = 1 WHERE id = 2 OR id = 3 OR id = 4", WRITE, []),
    ("UPDATE t SET m = 1 WHERE id = 2 OR id = 1", WRITE, []),
    ("UPDATE t SET n = n + 1 WHERE id = 2 OR id = 1", SAME, []),
    ("UPDATE t SET s = 'mine' WHERE id = 1 AND (s = 'new' OR s = 'failed')", SAME, []),
    ("SELECT n FROM t WHERE id = 2 OR id = 3", WRITE, []),
    *((f"UPDATE t SET n = 1 WHERE id = 2 OR {other}", WRITE, ["?"]) for other in ("org = 1", "id > 1", "id = ?", "id = 1 AND org = 7")),
    ("UPDATE t SET last_seen = 1 WHERE id = 1", "UPDATE t SET last_seen = 2 WHERE id = 1", []),
    *(
        (f"DELETE FROM t WHERE {inside}", other, ["destructive-race sql:d/t/1", "?"])
        for inside in ("id < 2", "id <= 1", "id > 0", "(t.id >= 1) AND id < 9", "id BETWEEN 1 AND 1", "id < 2 RETURNING n")
        for other in (READ, WRITE)
    ),
    *(
        (f"DELETE FROM t WHERE {unsure}", WRITE, ["?"])
        for unsure in (
            *("id < 1", "id > 1", "id BETWEEN 2 AND 9", "id NOT BETWEEN 0 AND 9", "id > 0 AND id < 1", "id < -5", "id < 0.5"),
            *("id < ?", "id < '2'", "2 < id", "id < 2 AND done", "id < 2 AND age > 3", "age > 0", "org_id < 2", "id < 2 LIMIT 1"),
        )
    ),
    *(("DELETE FROM t WHERE id < 2", other, ["?"]) for other in ("DELETE FROM t WHERE id = 1", "INSERT INTO t (id) VALUES (1)")),
    (f"{READ}\nDELETE FROM t WHERE id < 2", "SELECT n FROM t WHERE id = 2\nDELETE FROM t WHERE id > 1", ["?"]),
    (f"{READ}\nDELETE FROM t WHERE id < 2", "DELETE FROM t WHERE id < 3", ["destructive-race sql:d/t/1", "?"]),
    ("UPDATE t", WRITE, ["race sql:d/t/1"]),
    ("UPDATE t", "UPDATE u", []),
    ("INSERT t", SAME, []),
    ("SELECT t", SAME, []),
    ("SELECT current_user", "DELETE FROM t", []),
    ("UPDATE t SET n = ... WHERE id = 1", WRITE, ["race sql:d/t/1"]),
    ("UPDATE t SET n = ..., m = ... WHERE id = 2", WRITE, []),
    ("UPDATE t SET m = ... WHERE id = 1", WRITE, []),
    ("UPDATE t SET n = ... WHERE id = ?", WRITE, ["?"]),
    ("UPDATE t SET n = 1 WHERE id = ...", WRITE, ["?"]),
    ("UPDATE t SET n = 1", "UPDATE t SET n = 2 WHERE id = ?", ["race sql:d/t", "?"]),
    ("UPDATE t SET m = 1", "UPDATE t SET n = 2 WHERE id = ?", ["?"]),
    ("UPDATE t SET n = n + 1", "UPDATE t SET n = n + 1 WHERE id = ?", ["?"]),
    ("UPDATE t SET seen_at = 1", "UPDATE t SET seen_at = 2 WHERE id = ?", ["?"]),
    ("UPDATE t SET n = 2 WHERE id = ?", WRITE, ["?"]),
    ("SELECT n FROM t WHERE id = ?\nUPDATE t SET n = 2 WHERE id = ?", SAME, ["?"]),
    ("SELECT n FROM t WHERE age > ?\nUPDATE t SET n = 2 WHERE id = ?", SAME, ["?"]),
    ("SELECT n FROM t WHERE id = 1\nUPDATE t SET n = 2 WHERE id = 1", "UPDATE t SET n = 2 WHERE id = ?", ["?"]),
    (f"{MERGE} THEN UPDATE SET n = 1", "SELECT * FROM t", ["race sql:d/t", "?"]),
    (f"{MERGE} THEN DELETE", "SELECT * FROM t", ["destructive-race sql:d/t", "?"]),
    *((f"{MERGE} THEN UPDATE SET n = 1", other, ["?"]) for other in (SAME, WRITE, READ, "INSERT INTO t (id) VALUES (1)")),
    (f"{MERGE} THEN UPDATE SET n = t.n + 1", "SELECT * FROM t", ["?"]),
    (f"{MERGE} AND t.v = u.v THEN UPDATE SET v = 2", "SELECT * FROM t", ["?"]),
    (f"{MERGE} THEN UPDATE SET n = 1", "SELECT * FROM u", ["?"]),
    *((f"UPDATE t SET n = 1 WHERE (id = {mark})", SAME, ["?"]) for mark in ("?", "'?'", "%s", "%(id)s", "$1::int", ":id", "@p1")),
    *((odd, WRITE, ["?"]) for odd in ("UPDATE t SET", "UPDATE t SET n = 'a", "DELETE FROM t...", "CALL p()", "no sql", "")),
    ("SELECT " + "ARRAY[" * 40 + "1" + "]" * 40, "SELECT * FROM t" + " JOIN t" * 40, ["?"]),
]  # fmt: skip
OTHERS = [
    ("mysql", "REPLACE INTO `t` (id, n) VALUES (1, 2)", WRITE, ["race sql:d/t/1"]),
    ("sqlite", "REPLACE INTO t (id, n) VALUES (1, 2)", WRITE, ["race sql:d/t/1"]),
    ("redis", "SET lock 1 NX EX 30\nDEL lock", SAME, []),
    ("redis", "HSET h a 1", "HSET h b 2", []),
    ("redis", "HSET h a 1", "HSET h b 2 a 3", ["race redis:h"]),
    ("redis", "HSET h a 1", "HGETALL h", ["race redis:h"]),
    ("redis", "HSET h ? ?", SAME, ["?"]),
    ("redis", "GET b", "DEL a b", ["destructive-race redis:b"]),
    ("redis", "GET c\nSET c 1", SAME, ["lost-update redis:c"]),
]


@pytest.mark.parametrize(("system", "one", "other", "expected"), [("postgresql", *row) for row in SQL] + OTHERS)
def test_queries_of_two_workers(system, one, other, expected):
    assert outcome(*workers(one, other or one, system=system)) == expected


@pytest.mark.parametrize(
    ("system", "one", "other", "expected"),
    [
        ("mongodb", "update", "update", ["?"]),
        ("mongodb", 'update {"_id": 1}', 'update {"_id": 2}', ["?"]),
        ("mongodb", 'update {"_id":"?"}', 'find {"_id":"?"}', ["?"]),
        ("mongodb", "find", "find", []),
        ("mongodb", "insert", "insert", []),
        ("mongodb", "find", "drop", ["destructive-race sql:d/t", "?"]),
        ("postgresql", "UPDATE", "UPDATE", ["race sql:d/t"]),
        ("postgresql", "UPDATE", READ, ["race sql:d/t/1"]),
        ("postgresql", "SELECT", "DELETE", ["destructive-race sql:d/t"]),
    ],
)
def test_an_operation_with_no_filter(system, one, other, expected):
    assert outcome(*workers(one, other, system=system, db__collection__name="t")) == expected


@pytest.mark.parametrize("system", ["postgresql", "mongodb", "dynamodb"])
@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("update t", "update t", ["race sql:d/t"]),
        ("update t", "find t", ["race sql:d/t"]),
        ("deleteMany t", "find t", ["destructive-race sql:d/t"]),
        ("update t", "update u", []),
        ("insert t", "insert t", []),
        ("find t", "find t", []),
    ],
)
def test_a_span_with_no_statement_touches_its_whole_table(system, one, other, expected):
    spans = (
        span(n, 1, n, 99, db__system=system, db__name="d", db__operation=operation, db__collection__name=table)
        for n, (operation, table) in enumerate((one.split(), other.split()), 2)
    )
    assert outcome(*spans) == expected


@pytest.mark.parametrize("other", ["updateOne", "deleteOne", "findOne"])
def test_operations_on_one_document_each_may_not_meet(other):
    spans = (
        span(n, 1, n, 99, db__system="mongodb", db__name="d", db__operation=operation, db__collection__name="t")
        for n, operation in enumerate(("updateOne", other), 2)
    )
    assert outcome(*spans) == ["?"]


def test_two_transactions_under_one_span_are_told_apart():
    steps = (10, 12, f"{READ} FOR UPDATE"), (11, 30, f"{READ} FOR UPDATE"), (13, 20, WRITE), (31, 33, WRITE)
    assert (
        outcome(*(span(start, 1, start, end, db__system="pg", db__statement=text) for start, end, text in steps)) == []
    )


@pytest.mark.parametrize(
    ("method", "query", "expected"),
    [("PUT", "", ["race https://docs.example/1"]), ("PUT", "?v=2", []), ("POST", "", [])],
)
def test_http_spans(method, query, expected):
    spans = (
        span(n, 1, n, 100, http__request__method=method, url__full=f"https://docs.example/1{end}")
        for n, end in ((2, ""), (3, query))
    )
    assert found(*spans) == expected


@pytest.mark.parametrize(
    ("call", "expected"), [("initialize", []), ("tools/call", ["destructive-race http://a.example/mcp"])]
)
def test_each_mcp_session_has_its_own_stream(call, expected):
    def request(number, parent, method):
        return span(number, parent, number, 100, http__request__method=method, url__full="http://a.example/mcp")

    spans = (
        span(2, 1, 0, 100, mcp__method__name=call),
        request(3, 2, "POST"),
        request(4, 1, "GET"),
        request(5, 1, "DELETE"),
    )
    assert found(*spans) == expected


def test_a_post_and_a_delete_at_one_url_may_each_be_its_senders_own():
    spans = (
        span(n, 1, n, 100, http__request__method=method, url__full="https://a.example/session")
        for n, method in ((2, "POST"), (3, "DELETE"))
    )
    assert found(*spans) == []


@pytest.mark.parametrize(("version", "expected"), [('"1"', []), ("*", ["race https://a.example/pay"])])
def test_a_conditional_request_is_atomic(version, expected):
    values = {"http.method": "PUT", "http.url": "https://a.example/pay", "http.request.header.if-match": [version]}
    assert found(span(2, 1, 0, 99, **values), span(3, 1, 5, 99, **values)) == expected


def test_a_parameter_gives_the_row():
    values = {"db.system": "pg", "db.statement": "UPDATE a SET n = ? WHERE id = ?", "db.query.parameter.1": "7"}
    assert found(span(2, 1, 0, 99, **values), span(3, 1, 5, 99, **values)) == ["race sql:pg/a/7"]


def numbered(first, *values):
    return {f"db.query.parameter.{position}": value for position, value in enumerate(values, first)}


def as_one(text):
    return {"db.statement.parameters": text}


@pytest.mark.parametrize(
    ("marks", "one", "other", "expected"),
    [
        *(
            row
            for marks in ("? ?", "$1 $2", "%s %s")
            for first in (0, 1)
            for row in (
                (marks, numbered(first, "1", "7"), numbered(first, "2", "7"), ["race sql:pg/a/7"]),
                (marks, numbered(first, "1", "7"), numbered(first, "1", "8"), []),
            )
        ),
        (":1 :2", numbered(1, "1", "7"), numbered(1, "1", "8"), []),
        ("%s %s", as_one("(1, 7)"), as_one("[2, '7']"), ["race sql:pg/a/7"]),
        ("%s %s", as_one("(1, 7)"), as_one("(1, 8)"), []),
        ("%(n)s %(id)s", as_one("{'id': 7, 'n': 1}"), as_one("{'id': 7, 'n': 2}"), ["race sql:pg/a/7"]),
        *(
            ("%s %s", as_one(odd), as_one(odd), ["?"])
            for odd in ("[(1, 7), (1, 8)]", "(1, None)", "(1, UUID('7'))", "(7,)", "(1, 7", "7", "(" * 999, "\0")
        ),
        (":1 :2", as_one("(1, 7)"), as_one("(2, 7)"), ["?"]),
    ],
)
def test_the_ways_to_give_parameters(marks, one, other, expected):
    values = {"db.system": "pg", "db.statement": "UPDATE a SET n = {} WHERE id = {}".format(*marks.split())}
    assert outcome(span(2, 1, 0, 99, **values, **one), span(3, 1, 5, 99, **values, **other)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "UPDATE t SET n = 'it''s 5', m = '' WHERE id = {}",
        "UPDATE t SET n = 'a = 2, b' /* it's 3 */ WHERE id = {} -- or 'x' 4",
        "UPDATE t SET n = 1.5, \"it's 2 \" = 'x' WHERE id = {}",
        "UPDATE t SET n = 'say '' and', m=E'a ' , k = ' b' WHERE id = {}",
        "UPDATE t SET n = $$ 'a' 5 $$ WHERE id = '{}'",
        "UPDATE u SET n = 3 WHERE id = 4; UPDATE t SET n = '?' WHERE id IN (0{0}9, {0})",
    ],
)
def test_statements_of_one_shape_keep_their_own_literals(text):
    assert outcome(*workers(text.format(1), WRITE)) == ["race sql:d/t/1"]
    assert outcome(*workers(text.format(2), WRITE)) == []
