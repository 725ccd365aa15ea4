"""Frameworks that are too many to install together. `make packaging` gives each an environment of its own."""

from pathlib import Path

import pytest
import test_corpus

QUIET = {
    **dict.fromkeys(("AGNO_TELEMETRY", "ANONYMIZED_TELEMETRY", "CREWAI_TRACING_ENABLED"), "false"),
    **dict.fromkeys(("CREWAI_DISABLE_TELEMETRY", "CREWAI_DISABLE_TRACKING", "CREWAI_DISABLE_VERSION_CHECK"), "true"),
    **dict.fromkeys(("AWS_EC2_METADATA_DISABLED", "LITELLM_LOCAL_MODEL_COST_MAP", "NO_GCE_CHECK"), "true"),
    "DO_NOT_TRACK": "1",
    "HAYSTACK_TELEMETRY_ENABLED": "false",
    "HF_HUB_OFFLINE": "1",
}


@pytest.mark.parametrize("program", sorted(Path(__file__).parent.glob("programs/*.py")), ids=lambda path: path.stem)
def test_program(workspace, program):
    workspace.environment |= QUIET | {"HOME": str(workspace.root)}
    test_corpus.test_program(workspace, program)
