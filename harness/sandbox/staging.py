"""`agentsan sandbox` from start to end: the first run, the reruns that were asked for, and one report of them all."""

import os
import secrets
import shlex
import signal
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

from agentsan.config import settings
from agentsan.harness.sandbox import account, bubblewrap, keeping, merging, replays, scratch
from agentsan.harness.sandbox.bubblewrap import Layer
from agentsan.harness.sandbox.confirming import Trial
from agentsan.harness.sandbox.launch import Input
from agentsan.harness.sandbox.recorded import Recorded
from agentsan.harness.sandbox.request import Request
from agentsan.harness.sandbox.stage import Stage, Take
from agentsan.instrument.steering.script import Script
from agentsan.model.errors import UsageError
from agentsan.model.findings import Confidence, Finding, Report
from agentsan.model.resources import relative_path
from agentsan.model.rule_names import STATE_RULE_NAMES
from agentsan.model.staging import CONFIRMATION, Confirmation, Result
from agentsan.runner import commands


class _Stopped(Exception):
    """Says why there will be no more reruns."""


def run(request: Request) -> Report:
    commands.resolve(request.words)
    settings.load()  # Better to refuse bad settings before copying anything.
    workspace = Path.cwd()
    previous = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
    try:
        for number in (one for one, handler in previous.items() if handler is signal.SIG_DFL):
            signal.signal(number, signal.default_int_handler)  # The copy is thrown away however we are stopped.
        with scratch.beside(workspace) as folder:
            return _Staging(request, workspace, folder).report()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class _Staging:
    def __init__(self, request: Request, workspace: Path, folder: Path) -> None:
        self._request, self._notes = request, list[str]()
        walls = self._walls(workspace, folder)
        given = Input(repeated=request.confirm or request.repeat > 1)
        self._stage = Stage(request.words, request.options, workspace, folder, walls, given)
        self._open = walls is None or request.allow_network
        self._effects: Counter[tuple[str, str, int]] = Counter()
        self._agreed: set[tuple[str, int]] = set()  # The lines whose effects may be repeated.
        self._stopped = ""
        self._runs = 0

    def _walls(self, workspace: Path, folder: Path) -> bubblewrap.Walls | None:
        request = self._request
        try:
            return bubblewrap.choose(workspace, request.words, folder, network=request.allow_network, copy=request.copy)
        except bubblewrap.Unavailable as error:
            if request.require_isolation:
                raise UsageError(f"--require-isolation: {error}, so the program was not run") from None
            self._notes.append(f"{error}, so the program runs in a plain copy")
            request.warn(f"{self._notes[-1]}. Not contained: {'; '.join(account.not_contained(None))}")
            return None

    def report(self) -> Report:
        request, first = self._request, self._first()
        kept = keeping.keep_traces(first, request.options.store, request.warn)
        takes = [first, *self._shaken(first)]
        recorded = {id(take): Recorded(take) for take in takes}
        runs = [
            replace(
                one.run, findings=tuple(self._judged(found, recorded[id(take)], kept) for found, take in one.findings)
            )
            for one in merging.merge(takes)
        ]
        summary = account.summary(
            self._stage.walls, takes, self._effects, self._runs, [*self._notes, *account.notes(request, takes)]
        )
        losses = (*runs[0].losses, *account.losses(request, takes, self._stopped))
        report = Report((replace(runs[0], sandbox=summary, losses=losses), *runs[1:]), str(kept) if kept else None)
        if kept is not None:
            keeping.keep_report(kept, report)
        return report

    def _first(self) -> Take:
        request, stage = self._request, self._stage
        seed = request.seed if request.repeat == 1 else None
        script = request.replay.script if request.replay else Script(survey=request.confirm, seed=seed)
        take = self._run(script._replace(faults=script.faults + request.faults), request.timeout, shown=True)
        if stage.walls is None or stage.walls.layer is Layer.COPY or self._stopped:
            return take
        if (moved := Recorded(take).moved_old_folder(str(stage.workspace))) is None:
            return take
        trouble = f"the program renames {moved}/, which copy-on-write refuses for a folder that was there before"
        if self._open:  # Starting again would send everything again.
            self._stopped = f"{trouble}; run it with --copy"
            return take
        self._notes.append(f"{trouble}, so it was started again in a full copy; --copy does that from the start")
        request.warn(self._notes[-1])
        stage.walls = replace(stage.walls, layer=Layer.COPY)
        return self._run(take.script, request.timeout, shown=True)

    def _run(self, script: Script, timeout: float | None, *, shown: bool = False) -> Take:
        take = self._stage.run(script, timeout, shown=shown)
        self._runs += 1
        if self._open:
            self._effects += Recorded(take).effects()
        if take.signal is not None:
            self._stopped = f"the sandbox was stopped by {signal.Signals(take.signal).name}"
        return take

    def _rerun(self, script: Script, like: Take) -> Take:
        if not self._stopped and (fresh := [key for key in self._effects if key[1:] not in self._agreed]):
            self._agreed.update(key[1:] for key in fresh)
            listed = "".join(f"\n  {resource} at {file}:{line}" for resource, file, line in fresh)
            if not self._request.agree(f"These effects left the sandbox, and each rerun will repeat them:{listed}\n"):
                self._stopped = "a rerun would repeat effects that left the sandbox; --yes allows that"
        if self._stopped:
            raise _Stopped(self._stopped)
        # A forced order can hang a program that otherwise ends, so no rerun is left unbounded.
        timeout = (self._request.timeout or 60 + 10 * like.seconds) + script.patience * len(script.pauses)
        take = self._run(script, timeout)
        if self._stopped:
            raise _Stopped(self._stopped)
        return take

    def _shaken(self, first: Take) -> list[Take]:
        request, takes = self._request, []
        base = secrets.randbelow(1_000_000) if request.seed is None else request.seed
        try:
            for seed in range(base, base + request.repeat - 1):
                takes.append(self._rerun(Script(survey=request.confirm, seed=seed, faults=request.faults), first))
        except _Stopped:
            pass
        except KeyboardInterrupt:
            self._stopped = "the sandbox was interrupted"
        return takes

    def _judged(self, finding: Finding, recorded: Recorded, kept: Path | None) -> Finding:
        if not self._request.confirm or finding.rule not in STATE_RULE_NAMES:
            return finding
        trial = Trial(finding, recorded, lambda script: self._rerun(script, recorded.take))
        try:
            if self._stopped or recorded.take.timed_out:
                raise _Stopped(self._stopped or "the program did not finish in time")
            verdict = trial.hold()
        except (_Stopped, KeyboardInterrupt) as error:
            self._stopped = self._stopped or ("" if isinstance(error, _Stopped) else "the sandbox was interrupted")
            verdict = Confirmation(Result.NOT_TRIED, str(error) or self._stopped)
        if trial.bad_script is not None:
            verdict = replace(verdict, replay=self._replay_command(finding, trial.bad_script, verdict, kept))
            finding = replace(finding, confidence=Confidence.CONFIRMED, proof=account.proof(verdict))
        return replace(finding, details=finding.details | {CONFIRMATION: asdict(verdict)})

    def _replay_command(self, finding: Finding, script: Script, verdict: Confirmation, kept: Path | None) -> str | None:
        if kept is None:
            return None
        request, walls, path = self._request, self._stage.walls, kept / (finding.fingerprint + replays.SUFFIX)
        try:
            replays.save(path, script, verdict.bad_order)
        except OSError as error:
            request.warn(f"{path} cannot be written ({error.strerror}), so this finding has no replay")
            return None
        flags = {
            "--allow-network": request.allow_network,
            "--require-isolation": request.require_isolation,
            "--copy": walls is not None and walls.layer is Layer.COPY,
            "--no-watch": request.options.watch is None,
            "--no-trace": not request.options.trace,
        }
        chosen = [flag for flag, given in flags.items() if given]
        chosen += [f"--watch={package}" for package in request.options.watch or ()]
        return shlex.join(
            ["agentsan", "sandbox", *chosen, "--replay", relative_path(str(path), os.getcwd()), "--", *request.words]
        )
