"""Names of our spans, span attributes and environment variables."""

from collections.abc import Mapping
from typing import Final

SCOPE: Final = "agentsan"  # OpenTelemetry's instrumentation scope, and no scope in our sense.

BATCH_SPAN: Final = "agentsan.events"
COMMAND_SPAN: Final = "agentsan.command"

# On the spans of runs, branches and calls.
FORMAT: Final = "agentsan.format"
RUN_ID: Final = "agentsan.run.id"
RUN_NAME: Final = "agentsan.run.name"
BRANCH_ID: Final = "agentsan.branch.id"
PROMPT_VERSION: Final = "agentsan.prompt.version"
MODEL: Final = "agentsan.model"
WORKSPACE: Final = "agentsan.workspace"
PLAN_ID: Final = "agentsan.plan.id"
WORKFLOW_ID: Final = "agentsan.workflow.id"
#: Names the object that holds a framework's thread, if that dies with its process.
WORKFLOW_MEMORY: Final = "agentsan.workflow.memory"
SPECULATION: Final = "agentsan.speculation"  # On a candidate.
RETRIES: Final = "agentsan.retries"  # On a step that its framework runs again if it fails.
CALLER: Final = "agentsan.caller"  # The file, line and function behind a call's own site.
COMMUTATIVE: Final = "agentsan.commutative"  # On a run: the patterns whose writes its plan lets overlap.
BRANCH_NAME: Final = "agentsan.branch.name"
KIND: Final = "agentsan.kind"
PURPOSE: Final = "agentsan.purpose"
PREDICTED_SECONDS: Final = "agentsan.predicted_seconds"
IMPORT_SECONDS: Final = "agentsan.import_seconds"  # How much of the span went to imports.
TENANT: Final = "agentsan.tenant"  # A digest of the headers that say whose request it is.
PAUSED_SECONDS: Final = "agentsan.paused_seconds"  # How long a generator with a prediction waited for its consumer.
QUEUED_SECONDS: Final = "agentsan.queued_seconds"  # How long a request waited before it was sent.
BUDGET_PREFIX: Final = "agentsan.budget."
SPEND_PREFIX: Final = "agentsan.spend."
DECLARES: Final = "agentsan.declares"  # It has declarations, even if they list nothing.
SAME_CALL: Final = "agentsan.same_call"  # Another span stands for this call already, so it is not counted again.
LOCKS: Final = "agentsan.locks"
IDEMPOTENCY_KEY: Final = "agentsan.idempotency_key"
ARGUMENTS: Final = "agentsan.arguments"  # A digest of a call's arguments, or of a request's query and body.
NOT_A_MODEL_CALL: Final = "agentsan.not_a_model_call"
#: For each mode, the attribute that lists the resources declared.
CLAIMS: Final = {
    "read": "agentsan.reads",
    "write": "agentsan.writes",
    "append": "agentsan.appends",
    "delete": "agentsan.deletes",
    "effect": "agentsan.effects",
}

# OpenTelemetry's conventions.
OPERATION: Final = "gen_ai.operation.name"
AGENT_NAME: Final = "gen_ai.agent.name"
TOOL_NAME: Final = "gen_ai.tool.name"
TOOL_ARGUMENTS: Final = "gen_ai.tool.call.arguments"
REQUEST_MODEL: Final = "gen_ai.request.model"
RESPONSE_MODEL: Final = "gen_ai.response.model"
INPUT_TOKENS: Final = "gen_ai.usage.input_tokens"
OUTPUT_TOKENS: Final = "gen_ai.usage.output_tokens"
TOTAL_TOKENS: Final = "gen_ai.usage.total_tokens"
RESPONSE_ID: Final = "gen_ai.response.id"
CACHE_READ_TOKENS: Final = "gen_ai.usage.cache_read.input_tokens"
CACHE_WRITE_TOKENS: Final = "gen_ai.usage.cache_creation.input_tokens"
URL: Final = "url.full"
HTTP_METHOD: Final = "http.request.method"
HTTP_STATUS: Final = "http.response.status_code"
ERROR_TYPE: Final = "error.type"
REFUSED: Final = "agentsan.refused"  # The tool asked its model to try again, with no error of its own behind that.
CODE_FILE: Final = "code.file.path"
CODE_LINE: Final = "code.line.number"
CODE_FUNCTION: Final = "code.function.name"

# On batches of events. docs/trace-format.md describes them.
PROCESS_ID: Final = "agentsan.process.id"
FAMILY: Final = "agentsan.process.family"  # The same for all processes whose order with each other is recorded.
FORKED_FROM: Final = "agentsan.process.forked_from"
FIRST_ID: Final = "agentsan.process.first_id"
BATCH_NUMBER: Final = "agentsan.batch.number"
BATCH_LAST: Final = "agentsan.batch.last"
BATCH_EVENTS: Final = "agentsan.batch.events"
BATCH_SITES: Final = "agentsan.batch.sites"

# On the command's span.
EXIT_STATUS: Final = "agentsan.exit.status"
EXIT_SIGNAL: Final = "agentsan.exit.signal"
LOSSES: Final = "agentsan.losses"
PROCESSES: Final = "agentsan.processes"  # How many records there should be, so that a missing one shows.

ENV_STORE: Final = "AGENTSAN_STORE"
ENV_STRICT: Final = "AGENTSAN_STRICT"
ENV_SESSION: Final = "AGENTSAN_SESSION"

TRACE_SUFFIX: Final = ".otlp.jsonl"
COMMAND_FILE: Final = "command" + TRACE_SUFFIX


def numbers_under(prefix: str, values: Mapping[str, object]) -> dict[str, float]:
    return {
        key.removeprefix(prefix): value
        for key, value in values.items()
        if key.startswith(prefix) and isinstance(value, (int, float)) and type(value) is not bool
    }
