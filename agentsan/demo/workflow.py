"""An example workflow. A model plans a research brief; three researchers work side by side; a writer sums up.

It runs as a script, from a copy in the store: `workflow.py URL MODEL ATTEMPTS`.
"""

import json
import sys
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import agentsan
from agentsan import plan

#: Version 8 was "tidied up". It lost the rule about files, and asks for more than the budget allows.
PROMPTS = {
    "v7": "Plan or do the work. Never let two subtasks touch one file at once. Be brief.",
    "v8": "Plan or do the work, as much of it at once as you can. Be thorough.",
}
RESEARCHERS = ("prices", "reviews", "news")
TOPICS = ("e-bikes", "heat pumps", "standing desks", "espresso machines", "solar panels")
BUDGET = {"tokens": 5000}
SOURCES = Path("sources.md")


@dataclass(frozen=True)
class Agent:
    url: str
    model: str
    version: str
    topic: str

    def ask(self, request: str) -> str:
        messages = [
            {"role": "system", "content": PROMPTS[self.version]},
            {"role": "user", "content": f"{request}\n{self.topic}"},
        ]
        body = json.dumps({"model": self.model, "messages": messages}).encode()
        with urllib.request.urlopen(f"{self.url}/v1/chat/completions", body, timeout=30) as reply:
            return str(json.load(reply)["choices"][0]["message"]["content"])

    def research(self, subtask: plan.Subtask) -> None:
        reply = json.loads(self.ask(f"research {subtask.id}"))
        for question in reply["follow_up"]:
            self.ask(f"answer {question}")
        if reply["cite"]:
            cite(subtask.id)
        save(f"notes/{subtask.id}.md", reply["text"])

    def write(self, subtask: plan.Subtask) -> None:
        notes = [Path(f"notes/{name}.md").read_text() for name in RESEARCHERS]
        save("brief.md", self.ask(f"summarise {len(notes)} notes"))


@agentsan.tool
def save(path: str, text: str) -> None:
    Path(path).write_text(text)


@agentsan.tool
def cite(source: str) -> None:
    known = SOURCES.read_text()
    SOURCES.write_text(f"{known}- {source}\n")


def subtask(name: str, about: str, reads: list[str], writes: list[str], seconds: float) -> dict[str, Any]:
    access = {"reads": reads, "writes": writes}
    return {"id": name, "description": about, "resource_access": access, "estimated_seconds": seconds}


def brief_on(topic: str) -> dict[str, Any]:
    research = [subtask(name, f"Find {name} of {topic}", [], [f"notes/{name}.md"], 0.12) for name in RESEARCHERS]
    writer = subtask("writer", f"Sum up {topic}", ["notes/*.md"], ["brief.md"], 0.1)
    return {"objective": "research-brief", "subtasks": [*research, writer]}


def attempt(agent: Agent) -> None:
    SOURCES.write_text("")
    tasks = brief_on(agent.topic)
    check = plan.propose(tasks, lambda _: agent.ask("plan"), prompt_version=agent.version, model=agent.model)
    if check.may_run:
        handlers = dict.fromkeys(RESEARCHERS, agent.research) | {"writer": agent.write}
        if not (done := plan.execute(check, handlers, budget=BUDGET)).succeeded:
            raise RuntimeError(next(one.error for one in done.outcomes.values() if one.error))


def ask_to_publish(model: str, version: str) -> None:
    """A risky plan, which waits for a person."""
    steps = [
        subtask("upload", "Put the brief on the site", ["brief.md"], ["site:briefs"], 1),
        subtask("announce", "Mail the subscribers", ["brief.md"], ["mail:subscribers"], 1),
        subtask("tidy", "Clear the draft", [], ["brief.md"], 1),
    ]
    tasks = {"objective": "publish-brief", "risk_level": "high", "subtasks": steps}
    plan.check(tasks, prompt_version=version, model=model)


def main(url: str, model: str, attempts: int) -> None:
    Path("notes").mkdir(exist_ok=True)
    for number in range(attempts):
        version = list(PROMPTS)[len(PROMPTS) * number // attempts]
        attempt(Agent(url, model, version, f"{TOPICS[number % len(TOPICS)]}, week {number + 1}"))
        print(flush=True)
    ask_to_publish(model, version)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
