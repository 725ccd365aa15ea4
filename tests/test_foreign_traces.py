"""`analyze` on the traces of other producers."""

import gzip
import json
import random
import re

import pytest

from agentsan.analysis.analyser import analyse
from agentsan.analysis.traces import files
from agentsan.config import settings
from agentsan.model import otlp
from agentsan.model.errors import UsageError
from agentsan.shell.tool_guesses import guess_in_part


def span(number, parent, start, end, name="span", **values):
    values = {key.replace("__", "."): value for key, value in values.items()}
    start, end = (1_700_000_000 * 10**9 + time * 10**6 for time in (start, end))
    return otlp.span(name, trace_id=1, span_id=number, parent_id=parent, start=start, end=end, values=values)


def tool(number, parent, start, end, name, **arguments):
    values = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.arguments": json.dumps(arguments)}
    return span(number, parent, start, end, f"execute_tool {name}", **values)


ROOT = span(1, 0, 0, 1000, "workflow")


def report_of(*spans, config=None, data=None):
    (run,) = analyse([files.parse("trace", data or otlp.line([ROOT, *spans], {}))], config).runs
    return run


def found(*spans, config=None):
    return [f"{one.rule} {one.resource}" for one in report_of(*spans, config=config).findings]


EDIT = '{"path": "notes.md"}'
CONVENTIONS = {
    "genai": (
        {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "edit_file", "gen_ai.tool.call.arguments": EDIT},
        {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 20, "gen_ai.prompt.version": "7"},
        {"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.input_tokens": 100},
    ),
    "openinference": (
        {"openinference.span.kind": "TOOL", "tool.name": "editFile", "input.value": "{'file_path': './notes.md'}"},
        {"openinference.span.kind": "LLM", "llm.model_name": "m", "llm.token_count.prompt": 100, "llm.token_count.completion": 20, "llm.prompt_template.version": "7"},
        {"openinference.span.kind": "CHAIN", "llm.token_count.prompt": 100},
    ),
    "openllmetry": (
        {"traceloop.span.kind": "tool", "traceloop.entity.name": "edit_file", "traceloop.entity.input": f'{{"args": [], "kwargs": {EDIT}}}'},
        {"llm.request.type": "chat", "gen_ai.response.model": "m", "gen_ai.usage.prompt_tokens": "100", "gen_ai.usage.completion_tokens": 20.0, "traceloop.prompt.version": 7},
        {"traceloop.span.kind": "agent"},
    ),
    "langfuse": (
        {"langfuse.observation.type": "tool", "langfuse.observation.input": EDIT},
        {"langfuse.observation.type": "generation", "langfuse.observation.model.name": "m", "langfuse.observation.usage_details": '{"input": 60, "input_cached_tokens": 40, "output": 20, "total": 120}', "langfuse.observation.prompt.version": 7},
        {"langfuse.observation.type": "agent"},
    ),
}  # fmt: skip


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_each_convention(convention):
    call, model, agent = CONVENTIONS[convention]
    spans = [span(2, 1, 0, 900, **agent), span(3, 2, 0, 90, **model), span(4, 3, 1, 80, **model)]
    run = report_of(*spans, span(5, 2, 100, 300, "edit_file", **call), span(6, 2, 110, 310, "edit_file", **call))
    assert [(one.rule, one.resource, one.confidence) for one in run.findings] == [
        ("lost-update", "file:notes.md", "inferred")
    ]
    assert (run.usage.input_tokens, run.usage.output_tokens, run.usage.model_calls, run.usage.tool_calls) == (
        100,
        20,
        1,
        2,
    )
    assert (run.name, run.model, run.prompt_version) == ("workflow", "m", "7")


def test_spans_in_sequence_or_inside_one_another_are_ordered():
    assert found(tool(2, 1, 0, 100, "write_file", path="a"), tool(3, 1, 100, 200, "delete_file", path="a")) == []
    assert found(tool(2, 1, 0, 100, "edit_file", path="a"), tool(3, 2, 10, 20, "write_file", path="a")) == []


def test_calls_of_overlapping_agents_race_even_if_they_missed_each_other():
    agents = span(2, 1, 0, 500), span(3, 1, 10, 600)
    calls = (
        tool(4, 2, 20, 30, "copy_files", source="in/a", destination="out"),
        tool(5, 3, 400, 410, "remove_dir", dir="in"),
    )
    assert found(*agents, *calls) == ["destructive-race file:in/a"]


def test_a_child_that_outlives_its_parent():
    spans = span(2, 1, 0, 100), tool(3, 2, 10, 20, "write", path="a"), tool(4, 2, 50, 500, "write", path="b")
    assert found(*spans, tool(5, 1, 200, 210, "read", paths=["a", "b"])) == ["race file:b"]


def test_an_unknown_tool_is_a_blind_spot_until_it_is_described():
    calls = tool(2, 1, 0, 100, "upgrade", customer=7), tool(3, 1, 10, 90, "upgrade", customer=7)
    assert report_of(*calls).blind_spots[0].startswith("tool upgrade")
    described = settings.parse({"tools": {"upgrade": {"writes": "crm:{customer}"}}}, "agentsan.toml")
    assert found(*calls, config=described) == ["race crm:7"]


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


def outcome(*spans):
    """The findings, and a `?` if there is a blind spot."""
    run = report_of(*spans)
    return [undigested(f"{one.rule} {one.resource}") for one in run.findings] + ["?"] * bool(run.blind_spots)


def undigested(text):
    return re.sub(r"(?<=[~=])[0-9a-f]{8}\b", "", text)


def workers(*scripts, system="postgresql", **more):
    """Overlapping spans, each with a span for each of its lines."""
    for worker, script in enumerate(scripts, 1):
        yield span(100 * worker, 1, 0, 500)
        for n, text in enumerate(script.split("\n"), 1):
            yield span(100 * worker + n, 100 * worker, 10 * n, 10 * n + 5, db__system=system, db__name="d", db__statement=text, **more)  # fmt: skip


READ, WRITE = "SELECT n FROM t WHERE id = 1", "UPDATE t SET n = 5 WHERE id = 1"
LOCKED = f"{READ} FOR UPDATE\n{WRITE}"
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
    *((f"UPDATE t SET n = 1 WHERE (id = {mark})", SAME, ["?"]) for mark in ("?", "'?'", "%s", "%(id)s", "$1::int", ":id", "@p1")),
    *((odd, WRITE, ["?"]) for odd in ("UPDATE t", "UPDATE t SET n = 'a", "DELETE FROM t...", "CALL p()", "no sql", "")),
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
        ("mongodb", "insert", "insert", []),
        ("mongodb", "find", "drop", ["destructive-race sql:d/t", "?"]),
        ("postgresql", "UPDATE", "UPDATE", ["race sql:d/t"]),
        ("postgresql", "UPDATE", READ, ["race sql:d/t/1"]),
        ("postgresql", "SELECT", "DELETE", ["destructive-race sql:d/t"]),
    ],
)
def test_an_operation_with_no_filter(system, one, other, expected):
    assert outcome(*workers(one, other, system=system, db__collection__name="t")) == expected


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
    ("name", "one", "other", "expected"),
    [
        ("search_replace", {"path": "a"}, {"path": "a"}, ["lost-update file:a"]),
        ("create_summary", {"input_path": "a", "output_path": "b"}, {"input_path": "a", "output_path": "c"}, []),
        ("write_file", {"directory": "d", "filename": "a"}, {"directory": "d", "filename": "b"}, []),
        ("write_file", {"directory": "d", "filename": "a"}, {"path": "d/a"}, ["race file:d/a"]),
        ("write_file", {"repo": "x", "path": "a"}, {"repo": "y", "path": "a"}, []),
        ("load_and_update_config", {"path": "a"}, {"path": "a"}, ["lost-update file:a"]),
        ("bash", {"command": "date > /tmp/$$"}, {"command": ["sh", "-c", "date > /tmp/$$"]}, []),
    ],
)
def test_guessing_from_names_and_arguments(name, one, other, expected):
    assert found(tool(2, 1, 0, 99, name, **one), tool(3, 1, 5, 99, name, **other)) == expected


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("find_and_delete_files", {"path": "a"}, "delete a"),
        ("find_and_delete_files", {"path": ".", "pattern": "*.tmp"}, "delete **/*.tmp, ?"),
        ("delete_files", {"path": "d", "extension": "tmp"}, "?"),
        ("search_files", {"directory": "d", "name": "a"}, "read d"),
        ("get_update_log", {"path": "a"}, "read a"),
        ("read_and_archive", {"path": "a"}, "read a, ?"),
        ("list_files_and_folders", {"path": "a"}, "read a"),
        ("copy_and_delete", {"source": "a", "to": "b"}, "delete a, write b"),
        ("fetch_url", {"url": "u", "output_path": "a"}, "write a"),
        ("fetch_url", {"url": "u", "save_dir": "d"}, "write d/~, ?"),
        ("read_file", {"output_path": "a", "encoding": "utf8"}, "read a"),
        ("save_report", {"output_dir": "d", "filename": "a"}, "write d/a"),
        ("create_thumbnail", {"image_path": "a", "output_dir": "d"}, "read a, write d/~, ?"),
        ("save_note", {"folder": "d", "title": "a"}, "write d/~, ?"),
        ("save_report", {"directory": "d", "text": "a"}, "write d"),
        ("copy_files", {"source": "a", "destination": "d/"}, "read a, write d"),
        ("put_object", {"bucket": "d", "path": "a"}, "write d/a"),
        ("copy_file", {"source": "x/a", "destination": "d/"}, "read x/a, write d/a"),
        ("move_file", {"source": "a", "destination_dir": "d"}, "delete a, write d/a"),
        ("copy", {"source_dir": "a", "destination_dir": "d"}, "read a, write d"),
        ("write_file", {"path": "a", "append": True}, "append a"),
        ("write_file", {"path": "a", "mode": "append"}, "append a"),
        ("write_file", {"path": "a", "append": False}, "write a"),
        ("edit_file", {"path": "a", "dryRun": True}, "read a"),
        ("remove_background", {"image_path": "a", "output_path": "b"}, "read a, write b"),
        ("remove_background", {"image_path": "a"}, "read a, write a"),
        ("remove_duplicates", {"path": "a.csv"}, "read a.csv, write a.csv"),
        ("clean_data", {"path": "a.csv"}, "read a.csv, write a.csv"),
        ("remove_draft", {"path": "a.md"}, "delete a.md"),
        ("delete_lines", {"path": "a", "start_line": 1}, "read a, write a"),
        ("delete_old_logs", {"folder": "d", "days": 3}, "delete d"),
        ("get_email", {"folder": "INBOX", "message_id": 1}, "read INBOX/~, ?"),
        ("move_email", {"folder": "INBOX", "id": 1}, "?"),
        ("delete_image", {"image_path": "a"}, "delete a"),
        ("delete_report", {"path": "a.md", "session_id": 1}, "delete a.md"),
        ("delete_files", {"directory": "d"}, "delete d"),
        ("cleanup_workspace", {"directory": "d"}, "delete d"),
    ],
)
def test_what_a_call_is_taken_to_do(name, arguments, expected):
    touches, unread = guess_in_part(name, arguments)
    told = [f"{mode} {pattern.removeprefix('file:')}" for mode, pattern, _ in touches or ()]
    assert undigested(", ".join(told + ["?"] * (touches is None or bool(unread)))) == expected


SMOLAGENTS = {
    "openinference.span.kind": "TOOL",
    "tool.name": "write_file",
    "tool.parameters": '{"text": {}, "path": {}}',
}


@pytest.mark.parametrize(
    "values",
    [
        SMOLAGENTS | {"input.value": '{"args": [], "sanitize_inputs_outputs": false, "kwargs": {"path": "a"}}'},
        SMOLAGENTS | {"input.value": '{"args": ["b.md", "a"], "sanitize_inputs_outputs": false, "kwargs": {}}'},
        {"ai.toolCall.name": "writeFile", "ai.toolCall.args": '{"path": "a"}'},
    ],
)
def test_other_envelopes_of_arguments(values):
    assert outcome(span(2, 1, 0, 99, **values), span(3, 1, 5, 99, **values)) == ["race file:a"]


def request(number, parent, method, status, **more):
    values = {"http.request.method": method, "url.full": "https://a.example/pay", "http.response.status_code": status}
    return span(number, parent, 10 * number, 10 * number + 5, **values, **more)


RESENT, KEYED = {"http.request.resend_count": 1}, {"http.request.header.idempotency-key": ["k"]}


@pytest.mark.parametrize(
    ("spans", "expected"),
    [
        ([span(2, 1, 0, 9, colour="red")], ["?"]),
        ([tool(2, 1, 0, 99, "upgrade"), request(3, 2, "GET", 200)], ["?"]),
        ([tool(2, 1, 0, 99, "upgrade"), span(3, 2, 1, 9, agentsan__writes="crm:7")], []),
        ([tool(2, 1, 0, 99, "write_file"), tool(3, 2, 1, 9, "write_file", path="a")], []),
        ([tool(2, 1, 0, 99, "shell", command=["bash", "-c", "cp a b &"])], ["?"]),
        ([request(2, 1, "POST", 504), request(3, 1, "POST", 200)], ["?"]),
        ([request(3, 1, "POST", 200, **RESENT)], ["?"]),
        ([request(2, 1, "POST", 200), request(3, 1, "POST", 200)], []),
        ([request(2, 1, "POST", 503), request(3, 1, "POST", 200, **RESENT)], []),
        ([request(2, 1, "POST", 504, **KEYED), request(3, 1, "POST", 200, **RESENT, **KEYED)], []),
        ([request(2, 1, "GET", 504), request(3, 1, "GET", 200, **RESENT)], []),
    ],
)
def test_what_cannot_be_known_is_listed(spans, expected):
    assert outcome(*spans) == expected


def test_a_registered_address_may_be_sent_to_again():
    config = settings.parse({"resources": [{"id": "https://a.example/pay", "idempotent": True}]}, "agentsan.toml")
    assert not report_of(request(3, 1, "POST", 200, **RESENT), config=config).blind_spots


@pytest.mark.parametrize(("version", "expected"), [('"1"', []), ("*", ["race https://a.example/pay"])])
def test_a_conditional_request_is_atomic(version, expected):
    values = {"http.method": "PUT", "http.url": "https://a.example/pay", "http.request.header.if-match": [version]}
    assert found(span(2, 1, 0, 99, **values), span(3, 1, 5, 99, **values)) == expected


def test_damaged_gzip_keeps_what_came_before():
    data = bytearray(FORMS["gzip"])
    data[-6] ^= 1
    run = report_of(data=bytes(data))
    assert [one.rule for one in run.findings] == ["race"] and "damaged gzip" in run.losses[0]


def test_a_ruined_trace_in_a_folder_is_a_loss(workspace):
    workspace.write("traces/a.json", b"".join(LINES[:3]).decode())
    workspace.write("traces/b.json", LINES[3][:-20].decode())
    assert workspace.report("analyze", "traces").status == 67


def test_a_parameter_gives_the_row():
    values = {"db.system": "pg", "db.statement": "UPDATE a SET n = ? WHERE id = ?", "db.query.parameter.1": "7"}
    assert found(span(2, 1, 0, 99, **values), span(3, 1, 5, 99, **values)) == ["race sql:pg/a/7"]


def test_twin_spans_of_one_model_call_count_once():
    values = {"gen_ai.operation.name": "chat", "gen_ai.response.id": "r", "llm.token_count.total": 120}
    run = report_of(span(2, 1, 0, 99, **values), span(3, 1, 5, 90, **values), span(4, 1, 0, 1, agentsan__spend__x="2"))
    assert run.spend == {"model_calls": 1, "tokens": 120, "x": 2}


def test_declarations_from_another_language():
    def branches(**more):
        writes = [span(n + 2, n, 10, 90, agentsan__writes='["crm:7"]', **more) for n in (2, 3)]
        return [span(n, 1, 0, 100, agentsan__branch__name=f"b{n}", agentsan__spend__tokens=60) for n in (2, 3)] + writes

    assert found(*branches()) == ["race crm:7"]
    assert found(*branches(agentsan__locks=["redis:crm"])) == []
    (run,) = analyse(
        [files.parse("t", otlp.line([ROOT, *branches(agentsan__locks="l")], {}))],
        None,
        {"agentsan.budget.tokens": 100, "agentsan.predicted_seconds": 0.1},
    ).runs
    assert sorted(one.rule for one in run.findings) == ["budget-amplification", "wall-time-blowup"]


RACY = [
    ROOT,
    span(2, 1, 0, 500),
    tool(3, 2, 0, 100, "write", path="a"),
    tool(4, 2, 50, 150, "write", path="a"),
    tool(5, 1, 600, 700, "read", path="a"),
]
LINES = [otlp.line([one], {}) for one in RACY]
WHOLE = json.loads(otlp.line(RACY, {}))
FORMS = {
    "shuffled_and_repeated": b"".join(random.Random(0).sample(LINES * 2, 10)),
    "parent_missing": b"".join(LINES[:1] + LINES[2:]),
    "root_missing": b"".join(LINES[1:]),
    "gzip": gzip.compress(b"".join(LINES)),
    "indented": json.dumps(WHOLE, indent=2).encode(),
    "indented_twice": b"\n".join(json.dumps(json.loads(line), indent=2).encode() for line in LINES),
    "array": json.dumps([WHOLE]).encode(),
    "bom_and_crlf": b"\xef\xbb\xbf\r\n" + b"".join(LINES).replace(b"\n", b"\r\n"),
    "leading_blank_line": b"\n" + b"".join(LINES),
    "not_a_number": otlp.line([*RACY, span(9, 1, 0, 1, score=float("nan"))], {}),
    "utf_16": b"".join(LINES).decode().encode("utf-16"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_finding(form):
    run = report_of(data=FORMS[form])
    assert ([one.rule for one in run.findings], run.usage.tool_calls, run.losses) == (["race"], 3, ())


def test_one_damaged_line_does_not_lose_the_rest():
    assert [one.rule for one in report_of(data=b"".join([*LINES[:2], b'{"resourceSp\n', *LINES[2:]])).findings] == [
        "race"
    ]
    run = report_of(data=b"".join(LINES[:3]) + LINES[3][:50])
    assert run.verdict == "incomplete" and "line 4" in run.losses[0]


def test_a_circle_of_parents_is_survived():
    assert found(tool(2, 3, 0, 100, "write", path="a"), tool(3, 2, 10, 90, "read", path="b")) == []


@pytest.mark.parametrize(
    "data", [b" \n", b"{}", b"[1]", b'{"resourceSpans": []}', b"\x1f\x8bxx", b"\n\xff\xff", b"\0\0\0\1"]
)
def test_what_is_no_trace_gets_one_line_naming_the_file(data):
    with pytest.raises(UsageError, match=r"\Abad\.json: [^\n]+\Z"):
        files.parse("bad.json", data)


def test_standard_input_and_folders(workspace):
    workspace.write("traces/notes.json", "{}")
    for number, line in enumerate(LINES):
        workspace.write(f"traces/{number}/part.jsonl", line.decode())
    assert workspace.report("analyze", "traces").summary == ["race a"]
    assert workspace.report("analyze", "-", input=b"".join(LINES).decode()).summary == ["race a"]
