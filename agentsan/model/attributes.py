"""Names of our spans, span attributes and environment variables."""

from typing import Final

SCOPE: Final = "agentsan"

BATCH_SPAN: Final = "agentsan.events"
COMMAND_SPAN: Final = "agentsan.command"

FORMAT: Final = "agentsan.format"
RUN_ID: Final = "agentsan.run.id"
RUN_NAME: Final = "agentsan.run.name"
BRANCH_ID: Final = "agentsan.branch.id"
PROMPT_VERSION: Final = "agentsan.prompt.version"
MODEL: Final = "agentsan.model"
WORKSPACE: Final = "agentsan.workspace"

PROCESS_ID: Final = "agentsan.process.id"
BATCH_NUMBER: Final = "agentsan.batch.number"
BATCH_LAST: Final = "agentsan.batch.last"
BATCH_EVENTS: Final = "agentsan.batch.events"
BATCH_SITES: Final = "agentsan.batch.sites"

EXIT_STATUS: Final = "agentsan.exit.status"
EXIT_SIGNAL: Final = "agentsan.exit.signal"
LOSSES: Final = "agentsan.losses"
PROCESSES: Final = "agentsan.processes"

ENV_STORE: Final = "AGENTSAN_STORE"
ENV_STRICT: Final = "AGENTSAN_STRICT"
ENV_SESSION: Final = "AGENTSAN_SESSION"

TRACE_SUFFIX: Final = ".otlp.jsonl"
