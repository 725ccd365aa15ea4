"""Follows the processes in one tracer's log, and decides which strand each belongs to.

A command is one strand, whatever it starts: its processes keep order among themselves by means that are not traced.
The exceptions are a shell's background jobs, `xargs -P`, and the children of the program that is itself under test.
"""

import os
import re
from collections.abc import Collection, Iterable

from agentsan.instrument.children.launcher import MARKER
from agentsan.instrument.children.launching import END_OF_FILE, TOP
from agentsan.instrument.sites import NOWHERE, Site
from agentsan.instrument.strace.file_calls import FileCalls
from agentsan.instrument.strace.flows import Flow, Journal
from agentsan.instrument.strace.git import Git
from agentsan.instrument.strace.lines import EXITED, Call
from agentsan.instrument.strace.programs import Program, Waiting
from agentsan.instrument.strace.tracees import Job, Tracee
from agentsan.model.events import How, Mode, Tag

_BOOT = "/instrument/boot"
_DNS = 53
_READS = ("read", "recvmsg")


class Tree:
    def __init__(self, journal: Journal, workspace: str, clock: int, pythons: Collection[int], extra: int) -> None:
        """`pythons` have records of their own. `extra` counts the optional calls that this tracer was told to log."""
        self._journal, self._workspace, self._clock, self._pythons = journal, workspace, clock, pythons
        self._sees_writes = extra > 0
        self._files, self._skew = FileCalls(workspace), 0
        self._tracees: dict[int, Tracee] = {}
        self._living: set[Tracee] = set()
        self._handlers = {
            **dict.fromkeys(("fork", "vfork", "clone", "clone3"), self._forked),
            **dict.fromkeys(("wait4", "waitid"), self._waited),
            **dict.fromkeys(("exit_group", EXITED), self._ended),
            **dict.fromkeys(("chdir", "fchdir"), self._moved),
            **dict.fromkeys(("write", "writev", "sendfile", "splice", "sendmsg", *_READS), self._talked),
            **dict.fromkeys(("bind", "getsockname", "listen", "connect"), self._networked),
            "execve": self._executed,
            "kill": self._killed,
        }

    def follow(self, calls: Iterable[Call]) -> "Tree":
        for call in calls:
            tracee = self._tracees.get(call.thread) or self._tracees.setdefault(call.thread, Tracee(call.thread))
            self._journal.at(call.time + self._skew)
            if tracee.fresh:
                self._first_call(tracee, call)
            tracee.piping |= call.name.startswith("pipe")
            if call.path and call.result is not None:
                tracee.ends[call.result] = call.path
            if (handler := self._handlers.get(call.name)) is not None:
                handler(tracee, call)
            elif tracee.flow is not None and tracee.pid in self._pythons and _BOOT in call.text:
                self._hand_over(tracee, tracee.flow)
            elif tracee.flow is not None:
                self._go_on(tracee, call)
                self._files.handle(tracee, tracee.flow, call)
        return self

    def survivors(self, *, but_first: bool = False) -> list[Tracee]:
        """Those that had not ended, apart from what git leaves to tidy up behind it."""
        watched = [one for one in self._living if one.flow is not None and not (but_first and one.token)]
        return sorted((one for one in watched if not any(up.git for up in one.lineage()[1:])), key=lambda one: one.pid)

    def _begin(self, tracee: Tracee, token: str, offset: str, pipes: str) -> None:
        self._skew = self._clock - int(offset)
        self._skew *= abs(self._skew) > 5_000_000  # Only a clock that has been set differs by this much.
        tracee.flow = flow = Flow(self._journal)
        tracee.token, tracee.is_top, tracee.owns_flow, tracee.program = token, token == TOP, True, None
        tracee.job = tracee.git = None
        self._living.add(tracee)
        for how, key in ((How.BEGIN, token), (How.IS, f"pid:{tracee.pid}"), (How.IS, token)):
            flow.link(how, key)
        ends = {} if tracee.is_top else dict(re.findall(r"(\d{1,9})=([^,]+)", pipes))
        tracee.outputs = list(dict.fromkeys(end for number, end in ends.items() if number in ("1", "2")))
        tracee.ends = {int(number): end for number, end in ends.items()}
        tracee.inputs = [end for number, end in ends.items() if number not in ("1", "2")]
        for number, end in ends.items():
            if int(number) < 3 and end.startswith("socket:"):  # Its parent may know it by no other name.
                flow.link(How.SIGNAL, f"pid:{tracee.pid}/{number}", name=end)
            if number != "0" and not (self._sees_writes and end in tracee.outputs):
                flow.link(How.SPEAK, end)

    def _hand_over(self, tracee: Tracee, flow: Flow) -> None:
        """From here on it records itself."""
        flow.link(How.FORK, f"exec:{tracee.pid}")
        tracee.handed, tracee.flow = flow, None

    def _moved(self, tracee: Tracee, call: Call) -> None:
        for folder, path in call.places():
            if marked := re.fullmatch(rf"{MARKER}([^/]+)/(-?\d{{1,20}})/(.*)", path):
                self._begin(tracee, *marked.groups())
            elif call.worked:
                tracee.folder = os.path.realpath(os.path.join(folder or tracee.folder, path))

    def _forked(self, parent: Tracee, call: Call) -> None:
        if not call.result or call.result < 0:
            return
        if "CLONE_THREAD" in call.text:
            self._tracees[call.result] = parent
            return
        child = self._tracees[call.result] = Tracee(call.result, parent.folder, parent, parent.flow)
        child.ends = dict(parent.ends)
        self._living.add(child)
        child.program, child.git, child.is_top = parent.program, parent.git, parent.is_top
        if parent.flow is None or parent.program is None:
            return
        if parent.program.has_jobs:
            self._add_to_job(parent, parent.flow, child)
        elif parent.program.runs_in_parallel or self._is_under_test(parent, parent.program):
            child.flow, child.owns_flow = Flow(self._journal, parent.flow, site=self._site(parent)), True

    def _is_under_test(self, tracee: Tracee, program: Program) -> bool:
        starts = program.is_interpreter or (tracee.token == TOP and not program.is_shell and tracee.git is None)
        return tracee.is_top and starts and self._sees_writes  # Or else what its children tell it is unseen.

    def _site(self, tracee: Tracee) -> Site:
        site = tracee.program.site("", self._workspace) if tracee.program else NOWHERE
        return (site[4] if tracee.is_top else ""), 0, "", site[3], "", 0, ""

    def _add_to_job(self, shell: Tracee, flow: Flow, child: Tracee) -> None:
        if shell.last_job is None or not shell.pipeline_open:
            if shell.last_job is not None:
                shell.last_job.overtaken = True
            shell.last_job = Job(flow.last)
        child.job, child.flow = shell.last_job, shell.last_job.flow or flow
        child.job.members.append(child)
        shell.pipeline_open, shell.piping = shell.piping, False

    def _first_call(self, tracee: Tracee, call: Call) -> None:
        """A shell gives a background job an empty standard input, before anything else."""
        tracee.fresh, job, shell = False, tracee.job, tracee.parent
        if job is None or job.flow is not None or shell is None or shell.flow is None or tracee is not job.members[0]:
            return
        if call.name.startswith("open") and call.strings == ["/dev/null"] and "O_RDONLY" in call.text:
            job.flow = Flow(self._journal, shell.flow, job.after, self._site(shell))
            for member in job.members:
                member.flow = job.flow
        else:
            self._catch_up(shell, Waiting.BEFORE_GOING_ON)

    def _go_on(self, shell: Tracee, call: Call) -> None:
        if shell.last_job is not None and call.name.startswith(("open", "getdents")):
            shell.last_job.overtaken = True
            self._catch_up(shell, Waiting.BEFORE_GOING_ON)

    def _catch_up(self, shell: Tracee, *due: Waiting) -> None:
        if shell.collected and shell.flow is not None and shell.program is not None and shell.program.waiting in due:
            for flow in shell.collected:
                shell.flow.join(flow)
            shell.collected = []

    def _waited(self, tracee: Tracee, call: Call) -> None:
        named = re.search(r"si_pid=(\d+)", call.text)
        child = self._tracees.get(int(named[1]) if named else call.result or 0)
        tracee.pipeline_open = tracee.piping = False
        if child is None or child.alive or tracee.flow is None or (flow := child.flow or child.handed) is None:
            return
        if child.handed is not None:
            flow.link(How.REAP, f"pid:{child.pid}")
        if child.job is None or child.job.flow is None or not (child.job.overtaken or "WNOHANG" in call.text):
            tracee.flow.join(flow)
        else:
            tracee.collected.append(flow)
            self._catch_up(tracee, Waiting.ANYWHERE)

    def _ended(self, tracee: Tracee, call: Call) -> None:
        if not tracee.alive or (call.name == EXITED and call.thread != tracee.pid):
            return
        tracee.alive = False
        self._living.discard(tracee)
        if (flow := tracee.flow) is None:
            return
        self._catch_up(tracee, Waiting.BEFORE_GOING_ON, Waiting.AT_THE_END)
        self._files.missed(tracee, flow, call)
        for port in tracee.called:
            flow.link(How.RECEIVE, f"tcp:{port}>")
        for lock in tracee.locks:
            flow.release(lock)
        if tracee.owns_flow or (tracee.job and tracee.job.flow and tracee is tracee.job.members[-1]):
            self._end_flow(tracee, flow)

    def _end_flow(self, tracee: Tracee, flow: Flow) -> None:
        for end in tracee.outputs:  # The end of the file is a message too.
            flow.link(How.SEND, end + END_OF_FILE)
        flow.record(Tag.END)
        if left := [one for one in self._living if one.flow is flow and not _beside(one, tracee)]:
            rest = Flow(self._journal, flow)  # Waiting for the command is not waiting for what it left running.
            for one in left:
                one.flow = rest

    def _executed(self, tracee: Tracee, call: Call) -> None:
        if call.error or tracee.flow is None or not (strings := call.strings):
            return
        self._catch_up(tracee, Waiting.BEFORE_GOING_ON)
        is_first, (path, *words) = tracee.program is None, strings
        tracee.program = program = Program(path, words, tracee.folder, tracee.program)
        if program.name == "git" and (tracee.git is None or Git(words, "").name in ("gc", "maintenance")):
            tracee.git = Git(words, tracee.folder)
        elif not program.name.startswith("git"):
            tracee.git = None
        for end in tracee.inputs if is_first else ():
            tracee.flow.link(How.LISTEN if program.is_shell else How.SERVE, end)
        if program.is_interpreter and tracee.pid not in self._pythons:
            self._journal.blind_spot(f"order inside `{program.kind}`: its own threads and tasks count as one strand")
        self._files.touch(tracee, tracee.flow, Mode.READ, self._files.resolve(tracee, "", path))

    def _talked(self, tracee: Tracee, call: Call) -> None:
        arguments = call.text.split(", ")
        found = re.fullmatch(r"0|0x[0-9a-f]{1,8}", arguments[2 % len(arguments) if call.name == "splice" else 0])
        if tracee.flow is None or found is None or call.result == 0:
            return
        descriptor, reads = int(found[0], 0), call.name in _READS
        end, line = tracee.ends.get(descriptor, ""), tracee.lineage()
        if not reads and end in line[-1].outputs:
            tracee.flow.link(How.SEND, end)
        # To or from a parent that is traced too. node's `fork` gives its child a socket for messages, as number 3.
        if tracee.is_top and (end.startswith("socket:") if descriptor == 3 else descriptor < 3 and end[:1] != "/"):
            for above in (one.parent.flow for one in line[:-1] if one.owns_flow and one.parent and one.parent.flow):
                tracee.flow.join(above) if reads else above.join(tracee.flow)

    def _networked(self, tracee: Tracee, call: Call) -> None:
        port = int(found[1]) if (found := re.search(r"_port=htons\((\d{1,5})\)", call.text)) else 0
        if (flow := tracee.flow) is None:
            return
        if call.name == "connect":
            if port:
                tracee.called.add(port)
                flow.link(How.SEND, f"tcp:>{port}")
                if tracee.program is not None and tracee.pid not in self._pythons and port != _DNS:
                    self._journal.blind_spot(f"requests sent by `{tracee.program.name}`")
            return
        tracee.port = port or tracee.port * (call.name != "bind")
        tracee.listening = call.name == "listen" or (tracee.listening and call.name != "bind")
        if tracee.listening and tracee.port:
            flow.link(How.SERVE, f"tcp:>{tracee.port}")
            flow.link(How.SPEAK, f"tcp:{tracee.port}>")
            tracee.listening = False

    def _killed(self, tracee: Tracee, call: Call) -> None:
        target = re.match(r"-?(\d{1,9}), SIG(TERM|KILL|INT|HUP|QUIT)", call.text)
        if target and tracee.flow is not None and call.worked:
            tracee.flow.link(How.KILL, f"pid:{target[1]}")


def _beside(one: Tracee, other: Tracee) -> bool:
    return one.job is not None and one.job is other.job
