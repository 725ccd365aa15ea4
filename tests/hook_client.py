"""Plays Claude Code's side of the hook protocol. Each action returns the guard's objection, or None."""

import json
from itertools import count


class Client:
    def __init__(self, workspace, call, session="s1"):
        self.folder, self.call, self.session = workspace.path, call, session
        self.options, self._ids, self._asked = ["--mode", "enforce"], count(), {}

    def event(self, name, agent="", **fields):
        who = {"agent_id": agent, "agent_type": "general-purpose"} if agent else {}
        return json.dumps({"session_id": self.session, "cwd": str(self.folder), "hook_event_name": name} | who | fields)

    def send(self, name, agent="", **fields):
        printed = self.call(["claude-code", *self.options], self.event(name, agent, **fields))
        answer = json.loads(printed)["hookSpecificOutput"] if printed else {}
        return answer.get("permissionDecisionReason") or answer.get("additionalContext")

    def _goes_on(self, objection):
        return objection is None or "enforce" not in self.options

    def use(self, agent, tool, arguments, then="PostToolUse"):
        call = {"tool_name": tool, "tool_input": arguments, "tool_use_id": f"toolu_{next(self._ids)}"}
        objection = self.send("PreToolUse", agent, **call)
        if then and self._goes_on(objection):
            assert self.send(then, agent, **call) is None
        return objection

    def bash(self, agent, command):
        return self.use(agent, "Bash", {"command": command})

    def file(self, agent, tool, name, **options):
        return self.use(agent, tool, {"file_path": str(self.folder / name)}, **options)

    def read(self, agent, name):
        assert self.file(agent, "Read", name) is None

    def ask(self, description, prompt, by="", **more):
        arguments = {"description": description, "prompt": prompt, **more}
        call = {"tool_name": "Agent", "tool_input": arguments, "tool_use_id": f"toolu_{next(self._ids)}"}
        self._asked[description] = by, call
        return self.send("PreToolUse", by, **call)

    def returned(self, description, response, event="PostToolUse"):
        by, call = self._asked[description]
        self.send(event, by, **call, tool_response=response)

    def launch(self, agent, prompt, **more):
        """In the background. The agent's id is also its description."""
        objection = self.ask(agent, prompt, **more)
        if self._goes_on(objection):
            self.send("SubagentStart", agent)
            self.returned(agent, {"status": "async_launched", "agentId": agent})
        return objection

    def stop(self, agent):
        self.send("SubagentStop", agent)
