"""The PromQL that the dashboards and the alerts share."""

from dataclasses import dataclass

VERSION = "prompt_version, model"
#: What tells one total from another. Receivers of one store repeat its totals, and differ only in other labels.
_IDENTITY = "job, workflow, prompt_version, model, rule, decision, le"


@dataclass(frozen=True)
class Window:
    span: str
    by: str = ""
    matchers: tuple[str, ...] = ()

    def count(self, metric: str, *matchers: str, also_by: str = "") -> str:
        """Unlike `increase`, this is exact, and counts the first run of a new prompt version too."""
        series = f"agentsan_{metric}{{{', '.join((*self.matchers, *matchers))}}}".removesuffix("{}")
        now, then = (
            f"max by ({_IDENTITY}) (last_over_time({series}[1d]{ago}))" for ago in ("", f" offset {self.span}")
        )
        return f"sum by ({', '.join(filter(None, (self.by, also_by)))}) (clamp_min({now} - {then}, 0) or {now})"

    def share(self, part: str, whole: str) -> str:
        """Nothing, where there is no whole."""
        return f"({self.count(part)} or 0 * {self.count(whole)}) / ({self.count(whole)} > 0)"

    def share_above(self, histogram: str, bound: str) -> str:
        below = self.count(f"{histogram}_bucket", f'le="{bound}"')
        return f"1 - {below} / ({self.count(f'{histogram}_count')} > 0)"

    def quantile(self, fraction: float, histogram: str) -> str:
        return f"histogram_quantile({fraction}, {self.count(f'{histogram}_bucket', also_by='le')}) >= 0"

    def rejection_rate(self) -> str:
        return self.share("plan_rejections_total", "plan_proposals_total")

    def finding_rate(self) -> str:
        judged = f"{self.count('runs_total')} - {self.count('runs_incomplete_total')}"
        return f"clamp_max({self.count('runs_with_findings_total')} / ({judged} > 0), 1)"

    def blowup_rate(self) -> str:
        return self.share_above("wall_time_ratio", "2.0")

    def overspending_rate(self) -> str:
        return self.share_above("budget_amplification", "1.0")
