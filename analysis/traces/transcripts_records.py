"""The records of a Claude Code transcript, and the files that belong with one."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from agentsan.model import resources

_TELLTALE_KEY = re.compile(rb'"(?:sessionId|parentUuid|isSidechain|leafUuid|isSnapshotUpdate)"\s*:')
_SESSION = re.compile(rb'"sessionId"\s*:\s*"([^"]*)"')


@dataclass(frozen=True, slots=True)
class Record:
    id: str
    session: str
    agent: str  # Empty for the main agent.
    time: int  # Nanoseconds since 1970.
    folder: str  # The working directory.
    from_model: bool
    message: dict[str, Any]
    result: dict[str, Any]  # What the client says of a tool call that this record answers.

    def blocks(self, kind: str) -> list[dict[str, Any]]:
        content = self.message.get("content")
        blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
        return [block for block in blocks if isinstance(block, dict) and block.get("type") == kind]

    @property
    def text(self) -> str:
        return "".join(str(block.get("text")) for block in self.blocks("text"))


@dataclass
class Transcript:
    records: list[Record] = field(default_factory=list)
    sidecars: dict[str, dict[str, Any]] = field(default_factory=dict)  # By agent, the `.meta.json` beside its file.
    damage: list[str] = field(default_factory=list)

    def add(self, name: str, data: bytes, agent: str = "") -> None:
        """`agent` is whose records these are, if they do not say."""
        chains: dict[str, str] = {}
        damaged = []
        for number, line in enumerate(data.splitlines(), 1):
            try:
                given = as_object(json.loads(line.decode(errors="replace").strip("\ufeff\0 \t") or "{}"))
                owner = _agent_of(given, chains, agent)  # A line that is no message is still a link in its chain.
                if given.get("type") in ("user", "assistant"):
                    self.records.append(self._record(given, owner))
            except (ValueError, RecursionError):
                damaged.append(number)
        if damaged:
            more = f", and {len(damaged) - 1} more" if len(damaged) > 1 else ""
            self.damage.append(f"{name} is damaged at line {damaged[0]}{more}")

    def _record(self, given: dict[str, Any], agent: str) -> Record:
        stamp, previous = given.get("timestamp"), self.records[-1].time if self.records else 0
        return Record(
            id=str(given.get("uuid") or f"line {len(self.records)}"),
            session=str(given.get("sessionId") or ""),
            agent=agent,
            time=_nanoseconds(str(stamp)) if stamp else previous,
            folder=resources.posix(str(given.get("cwd") or "")),
            from_model=given["type"] == "assistant",
            message=as_object(given.get("message")),
            result=as_object(given.get("toolUseResult")),
        )

    @property
    def session(self) -> str:
        """The main agent's last: a resumed session begins with a copy of the one before."""
        named = [record for record in self.records if record.session]
        return ([record for record in named if not record.agent] or named)[-1].session if named else ""


def as_object(value: object) -> dict[str, Any]:
    """Any field of a transcript may be missing, or of another type in another version."""
    return value if isinstance(value, dict) else {}


def is_transcript(data: bytes) -> bool:
    """One that has been made into an array counts, so that it is refused as a transcript and not as OTLP."""
    head = data[:4096]
    return (
        head.lstrip().startswith((b"{", b"[")) and b'"resourceSpans"' not in head and bool(_TELLTALE_KEY.search(data))
    )


def subagent_files(main: Path, session: str) -> Iterator[Path]:
    """In a folder named after the session; or, in the older layout, beside it among those of other sessions."""
    for name in dict.fromkeys((main.name.partition(".")[0], Path(session).name)):
        yield from sorted(filter(_is_records, (main.parent / name / "subagents").rglob("agent-*"))) if name else ()
    yield from (path for path in sorted(main.parent.glob("agent-*.jsonl")) if _session_in(path) == session)


def _is_records(path: Path) -> bool:
    return path.name.endswith((".jsonl", ".jsonl.gz"))


def agent_of_file(path: Path) -> str:
    return path.name.partition(".")[0].removeprefix("agent-") if path.name.startswith("agent-") else ""


def sidecar_of(path: Path) -> dict[str, Any]:
    try:
        return as_object(json.loads(path.with_name(f"{path.name.partition('.')[0]}.meta.json").read_bytes()))
    except (OSError, ValueError, RecursionError):
        return {}


def _session_in(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return next((found[1].decode(errors="replace") for line in file if (found := _SESSION.search(line))), None)
    except OSError:
        return None


def _agent_of(given: dict[str, Any], chains: dict[str, str], default: str) -> str:
    """The oldest transcripts keep subagents in the main file, each a chain of records with no agent id.

    Such a subagent goes by its first record's id. This adds the record to `chains`, which has the agent of each.
    """
    agent = str(given.get("agentId") or default)
    if not agent and given.get("isSidechain"):
        agent = chains.get(str(given.get("parentUuid"))) or str(given.get("uuid"))
        chains[str(given.get("uuid"))] = agent
    return agent


def _nanoseconds(stamp: str) -> int:
    moment = datetime.fromisoformat(stamp)
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6) * 1000
