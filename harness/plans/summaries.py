"""What each problem of a plan means, for SARIF and `agentsan explain`."""

from agentsan.harness.plans.problems import Code

#: Sets these apart from the rules, one of which has the name of a problem.
PREFIX = "plan/"
REFUSED, FAILED, PAUSED, UNVERIFIED = "refused", "subtask-failed", "paused", "verification"
SUMMARIES = {
    Code.CONFLICT: "One subtask changes what another touches, and nothing keeps them in a safe order.",
    Code.DEPENDENCY_ORDER: "A subtask would start before its dependency has finished.",
    Code.AMBIGUOUS_ACCESS: "A subtask with no resource_access shares a wave.",
    Code.LIMIT: "A wave passes a max_concurrency or a rate_limit.",
    Code.NO_BENEFIT: "The profile makes a parallel wave sequential.",
    Code.CYCLE: "Subtasks depend on each other in a circle.",
    Code.UNKNOWN_DEPENDENCY: "A subtask depends on one that does not exist.",
    Code.DUPLICATE_ID: "An id is given twice.",
    Code.MISSING_SUBTASK: "The plan leaves out a subtask.",
    Code.UNKNOWN_SUBTASK: "The plan has a subtask that the task file lacks.",
    Code.UNREGISTERED_RESOURCE: "A shared resource is not in shared_resources.",
    Code.IMMUTABLE_WRITE: "A subtask would change an immutable resource.",
    Code.CONTRACT: "A lane lacks a whole contract, or breaks it.",
    Code.SCHEMA: "The plan is malformed.",
    Code.HIGH_RISK: "The risk is high, and nobody has approved this plan.",
    REFUSED: "A person has refused this plan.",
    FAILED: "A subtask failed.",
    PAUSED: "The run stopped, and the rest of it waits for a person.",
    UNVERIFIED: "The merged lanes fail their verification.",
}
