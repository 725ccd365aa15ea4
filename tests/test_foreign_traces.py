"""`analyze` on the traces of other producers: their conventions, their order, and what they leave unknown."""

import pytest
from foreign_spans import ROOT, found, outcome, report_of, span, tool

from agentsan.analysis.analyser import analyse
from agentsan.analysis.traces import files
from agentsan.config import settings
from agentsan.model import otlp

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


@pytest.mark.parametrize(
    "values",
    [
        {"ai.usage.tokens": 110},
        {"langfuse.observation.usage_details": '{"prompt_tokens": 110}'},
        {"langfuse.observation.usage_details": '{"input_tokens": 10, "cache_read_input_tokens": 100}'},
    ],
)
def test_other_spellings_of_input_tokens(values):
    assert report_of(span(2, 1, 0, 90, **values)).usage.input_tokens == 110


@pytest.mark.parametrize("kind", [{}, {"gen_ai.operation.name": "generate_content"}])
def test_google_adk_runs_tools_and_agents_inside_the_call_that_asks_for_them(kind):
    def model(tokens):
        return {"gen_ai.request.model": "m", "gen_ai.usage.input_tokens": tokens, **kind}

    def tool(name, arguments="N/A"):
        return {"gen_ai.tool.name": name, "gcp.vertex.agent.tool_call_args": arguments}

    first = [span(2, 1, 0, 90, **model(100)), span(3, 2, 5, 6, **tool("transfer_to_agent"))]
    second = [span(4, 2, 10, 80, **{"gen_ai.operation.name": "invoke_agent"}), span(5, 4, 20, 70, **model(7))]
    edits = [span(number, 5, 30, 40, **tool("edit_file", EDIT)) for number in (6, 7)]
    run = report_of(*first, *second, *edits, span(8, 5, 41, 42, **tool("(merged tools)")))
    assert (run.usage.input_tokens, run.usage.model_calls, run.usage.tool_calls) == (107, 2, 3)
    assert [one.rule for one in run.findings] == ["lost-update"]


def test_arguments_in_langsmiths_prompt():
    call = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "edit_file", "gen_ai.prompt": EDIT}
    assert [one.rule for one in report_of(span(2, 1, 0, 9, **call), span(3, 1, 0, 9, **call)).findings] == [
        "lost-update"
    ]


def test_making_a_prompt_ready_is_no_model_call():
    names = ("OpenAI._prepare_chat_with_tools", "OpenAI.achat")
    calls = [span(2 + at, 1, at, at + 1, name, **{"openinference.span.kind": "LLM"}) for at, name in enumerate(names)]
    assert report_of(*calls).usage.model_calls == 1


def test_a_wrapper_that_names_a_model_is_still_a_total():
    counts = {"gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 7}
    inside = [span(3, 2, 10, 80, **{"gen_ai.tool.name": "ask"}), span(4, 3, 20, 70, **counts)]
    assert report_of(span(2, 1, 0, 90, **counts), *inside).usage.input_tokens == 7


def test_a_model_call_that_an_agent_serves_is_its_total():
    chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 7}
    agent = span(3, 2, 10, 80, **{"gen_ai.operation.name": "invoke_agent"})
    assert report_of(span(2, 1, 0, 90, **chat), agent, span(4, 3, 20, 70, **chat)).usage.input_tokens == 7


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


def test_a_circle_of_parents_is_survived():
    assert found(tool(2, 3, 0, 100, "write", path="a"), tool(3, 2, 10, 90, "read", path="b")) == []
