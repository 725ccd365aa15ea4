"""The guard's decisions: what is wrong with a call that is about to be made."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from agentsan.harness.guard.background import Background
from agentsan.harness.guard.claims import Claim, Claims
from agentsan.harness.guard.events import Policy
from agentsan.harness.guard.roster import Agent, Roster
from agentsan.harness.guard.versions import Versions
from agentsan.model import patterns, resources
from agentsan.model.events import Mode, Trait
from agentsan.shell.reading import Access

if TYPE_CHECKING:
    from agentsan.harness.guard.prompts import Job


class Judge:
    def __init__(
        self, roster: Roster, claims: Claims, versions: Versions, background: Background, caller: Agent, workspace: str
    ) -> None:
        self._roster, self._claims, self._versions = roster, claims, versions
        self._background, self._caller, self._workspace = background, caller, workspace

    def of_call(self, accesses: list[Access]) -> Iterator[str]:
        for claim, delete in self._harmed(accesses):
            verb = "discards changes in" if delete.discards else "moves" if delete.traits & Trait.MOVE else "deletes"
            yield f"This {verb} {self._shown(delete.pattern)}, but {self._conflict(claim)}, or leave its paths alone."
        yield from self._left_running(accesses)
        yield from self._stale_writes(accesses)

    def of_launch(self, job: "Job", policy: Policy) -> Iterator[str]:
        for claim, delete in self._harmed(job.accesses):
            what = self._shown(delete.pattern)
            yield f"The new agent is told to delete or move {what}, but {self._conflict(claim)}, then launch this one."
        yield from self._left_running(job.accesses)
        live = [one for one in self._roster.live() if one.session == self._caller.session and not one.is_main]
        for agent in self._rivals():
            if agent in live and job.waits_for(agent.name):
                yield f"The new agent depends on {agent.label}, which is still running. Launch it once that has ended."
        yield from self._caps(live, policy)

    def _caps(self, live: list[Agent], policy: Policy) -> Iterator[str]:
        # An agent and its launch are two entries until they are matched.
        count = max(sum(one.launch_id is not None for one in live), sum(one.agent_id is not None for one in live))
        if policy.max_agents is not None and count >= policy.max_agents:
            whom = " or ".join(one.label for one in live if one.name) or "one"
            yield f"{count} agent(s) are running, and the limit is {policy.max_agents}. Wait for {whom} to finish."
        if policy.max_launches is not None and self._roster.launches() >= policy.max_launches:
            yield f"This session has used its {policy.max_launches} launch(es). Do the rest without new agents."

    def _rivals(self) -> list[Agent]:
        """Whoever launched the caller has handed the work over, and is no rival."""
        own = {one.key for one in self._roster.line(self._caller)}
        if self._caller.lacks_launch:
            own |= {one.key for one in self._roster.launches_of_last(self._caller)}
        return [one for one in self._roster.live() if one.key not in own]

    def _harmed(self, accesses: list[Access]) -> Iterator[tuple[Claim, Access]]:
        deletes = _deletes(accesses)
        rivals, told = self._rivals() if deletes else [], set()
        made = self._versions.new_files(accesses) if rivals else set()
        for delete in deletes:
            claims = [claim for agent in rivals if (claim := self._claims.harmed(agent, delete))]
            if claims and (delete.pattern in made or self._versions.is_private(self._caller, delete.pattern)):
                claims = [claim for claim in claims if claim.pattern == delete.pattern]
            claims = [claim for claim in claims if not self._came_later(delete, claim)]
            for claim in self._not_own(claims):
                if claim.agent.key not in told:
                    told.add(claim.agent.key)
                    yield claim, delete

    def _came_later(self, delete: Access, claim: Claim) -> bool:
        """Whether it is only scratch work, which the caller has put below a folder since that was claimed."""
        inside = patterns.covers(delete.pattern.removesuffix("/*"), patterns.unescape(claim.pattern))
        return not (inside or delete.discards) and self._versions.holds_only_own(self._caller, delete.pattern, claim.at)

    def _left_running(self, accesses: list[Access]) -> Iterator[str]:
        """A rival's claims already cover its commands. Those of the caller and of whoever launched it are left."""
        deletes = _deletes(accesses)
        for agent in self._roster.line(self._caller) if deletes else ():
            if claim := next(filter(None, (self._background.harmed(agent, delete) for delete in deletes)), None):
                self._background.end(agent)
                yield (
                    f"A command that {self._who(agent)} left running may still be reading "
                    f"{self._shown(claim.pattern)}. Check that it has finished, then try again."
                )

    def _not_own(self, claims: list[Claim]) -> list[Claim]:
        """If the caller's launch is not known, and only one launch names the path, that is taken to be it."""
        named = [claim for claim in claims if claim.named]
        if self._caller.lacks_launch and len(named) == 1:
            launch = named[0].agent
            if launch.agent_id is None and launch.session == self._caller.session:
                return [claim for claim in claims if not claim.named]
        return claims

    def _stale_writes(self, accesses: list[Access]) -> Iterator[str]:
        fresh = set()
        for access in accesses:
            if access.mode is Mode.READ and access.shown and not access.traits & Trait.LISTING:
                fresh.add(access.pattern)
            elif access.traits & Trait.TRUNCATES and access.pattern not in fresh:
                if (key := self._versions.changer(self._caller, access.pattern)) is not None:
                    what, who = self._shown(access.pattern), self._who(self._roster.by_key(key))
                    yield (
                        f"This overwrites {what}, which {who} has changed since you read it. "
                        "Read it again, and keep that change in what you write."
                    )

    def _conflict(self, claim: Claim) -> str:
        does = "was launched to work on" if claim.named else "has been using"
        what, who = self._shown(claim.pattern), self._who(claim.agent)
        return f"{who} {does} {what} and is still running. Wait for {who} to finish"

    def _who(self, agent: Agent) -> str:
        return agent.label if agent.session == self._caller.session else f"{agent.label} of another session"

    def _shown(self, pattern: str) -> str:
        shown = resources.shown(patterns.unescape(pattern), self._workspace).removeprefix(resources.FILE)
        return "the whole project" if shown == "." else f"`{shown}`"


def _deletes(accesses: list[Access]) -> list[Access]:
    return [one for one in accesses if one.mode is Mode.DELETE and not _is_cache(one.pattern)]


def _is_cache(pattern: str) -> bool:
    return not resources.CACHES.isdisjoint(pattern.split("/"))
