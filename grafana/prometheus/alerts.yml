# Written by generate.py, from alerts.py.
groups:
- name: agentsan-agents
  rules:
  - alert: AgentsanPlansRejected
    expr: ((sum by (prompt_version, model) (clamp_min(max by (job, workflow, prompt_version, model, rule, decision,
      le) (last_over_time(agentsan_plan_rejections_total[1d])) - max by (job, workflow, prompt_version, model, rule,
      decision, le) (last_over_time(agentsan_plan_rejections_total[1d] offset 1h)), 0) or max by (job, workflow,
      prompt_version, model, rule, decision, le) (last_over_time(agentsan_plan_rejections_total[1d]))) or 0 * sum
      by (prompt_version, model) (clamp_min(max by (job, workflow, prompt_version, model, rule, decision, le) (last_over_time(agentsan_plan_proposals_total[1d]))
      - max by (job, workflow, prompt_version, model, rule, decision, le) (last_over_time(agentsan_plan_proposals_total[1d]
      offset 1h)), 0) or max by (job, workflow, prompt_version, model, rule, decision, le) (last_over_time(agentsan_plan_proposals_total[1d]))))
      / (sum by (prompt_version, model) (clamp_min(max by (job, workflow, prompt_version, model, rule, decision,
      le) (last_over_time(agentsan_plan_proposals_total[1d])) - max by (job, workflow, prompt_version, model, rule,
      decision, le) (last_over_time(agentsan_plan_proposals_total[1d] offset 1h)), 0) or max by (job, workflow,
      prompt_version, model, rule, decision, le) (last_over_time(agentsan_plan_proposals_total[1d]))) > 0)) > 0.25
      and sum by (prompt_version, model) (clamp_min(max by (job, workflow, prompt_version, model, rule, decision,
      le) (last_over_time(agentsan_plan_proposals_total[1d])) - max by (job, workflow, prompt_version, model, rule,
      decision, le) (last_over_time(agentsan_plan_proposals_total[1d] offset 1h)), 0) or max by (job, workflow,
      prompt_version, model, rule, decision, le) (last_over_time(agentsan_plan_proposals_total[1d]))) >= 20
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ $value | humanizePercentage }} of plans of prompt {{ $labels.prompt_version }} on {{ $labels.model
        }} could not run as proposed'
  - alert: AgentsanFindings
    expr: (clamp_max(sum by (workflow, prompt_version, model) (clamp_min(max by (job, workflow, prompt_version,
      model, rule, decision, le) (last_over_time(agentsan_runs_with_findings_total[1d])) - max by (job, workflow,
      prompt_version, model, rule, decision, le) (last_over_time(agentsan_runs_with_findings_total[1d] offset 1h)),
      0) or max by (job, workflow, prompt_version, model, rule, decision, le) (last_over_time(agentsan_runs_with_findings_total[1d])))
      / (sum by (workflow, prompt_version, model) (clamp_min(max by (job, workflow, prompt_version, model, rule,
      decision, le) (last_over_time(agentsan_runs_total[1d])) - max by (job, workflow, prompt_version, model, rule,
      decision, le) (last_over_time(agentsan_runs_total[1d] offset 1h)), 0) or max by (job, workflow, prompt_version,
      model, rule, decision, le) (last_over_time(agentsan_runs_total[1d]))) - sum by (workflow, prompt_version,
      model) (clamp_min(max by (job, workflow, prompt_version, model, rule, decision, le) (last_over_time(agentsan_runs_incomplete_total[1d]))
      - max by (job, workflow, prompt_version, model, rule, decision, le) (last_over_time(agentsan_runs_incomplete_total[1d]
      offset 1h)), 0) or max by (job, workflow, prompt_version, model, rule, decision, le) (last_over_time(agentsan_runs_incomplete_total[1d])))
      > 0), 1)) > 0.05 and sum by (workflow, prompt_version, model) (clamp_min(max by (job, workflow, prompt_version,
      model, rule, decision, le) (last_over_time(agentsan_runs_total[1d])) - max by (job, workflow, prompt_version,
      model, rule, decision, le) (last_over_time(agentsan_runs_total[1d] offset 1h)), 0) or max by (job, workflow,
      prompt_version, model, rule, decision, le) (last_over_time(agentsan_runs_total[1d]))) >= 20
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ $value | humanizePercentage }} of runs of {{ $labels.workflow }} with prompt {{ $labels.prompt_version
        }} on {{ $labels.model }} have findings'
  - alert: AgentsanBlowups
    expr: (1 - sum by (workflow, prompt_version, model) (clamp_min(max by (job, workflow, prompt_version, model,
      rule, decision, le) (last_over_time(agentsan_wall_time_ratio_bucket{le="2.0"}[1d])) - max by (job, workflow,
      prompt_version, model, rule, decision, le) (last_over_time(agentsan_wall_time_ratio_bucket{le="2.0"}[1d] offset
      1h)), 0) or max by (job, workflow, prompt_version, model, rule, decision, le) (last_over_time(agentsan_wall_time_ratio_bucket{le="2.0"}[1d])))
      / (sum by (workflow, prompt_version, model) (clamp_min(max by (job, workflow, prompt_version, model, rule,
      decision, le) (last_over_time(agentsan_wall_time_ratio_count[1d])) - max by (job, workflow, prompt_version,
      model, rule, decision, le) (last_over_time(agentsan_wall_time_ratio_count[1d] offset 1h)), 0) or max by (job,
      workflow, prompt_version, model, rule, decision, le) (last_over_time(agentsan_wall_time_ratio_count[1d])))
      > 0)) > 0.1 and sum by (workflow, prompt_version, model) (clamp_min(max by (job, workflow, prompt_version,
      model, rule, decision, le) (last_over_time(agentsan_wall_time_ratio_count[1d])) - max by (job, workflow, prompt_version,
      model, rule, decision, le) (last_over_time(agentsan_wall_time_ratio_count[1d] offset 1h)), 0) or max by (job,
      workflow, prompt_version, model, rule, decision, le) (last_over_time(agentsan_wall_time_ratio_count[1d])))
      >= 20
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ $value | humanizePercentage }} of runs of {{ $labels.workflow }} with prompt {{ $labels.prompt_version
        }} on {{ $labels.model }} took over twice their prediction'
  - alert: AgentsanOverBudget
    expr: (1 - sum by (workflow, prompt_version, model) (clamp_min(max by (job, workflow, prompt_version, model,
      rule, decision, le) (last_over_time(agentsan_budget_amplification_bucket{le="1.0"}[1d])) - max by (job, workflow,
      prompt_version, model, rule, decision, le) (last_over_time(agentsan_budget_amplification_bucket{le="1.0"}[1d]
      offset 1h)), 0) or max by (job, workflow, prompt_version, model, rule, decision, le) (last_over_time(agentsan_budget_amplification_bucket{le="1.0"}[1d])))
      / (sum by (workflow, prompt_version, model) (clamp_min(max by (job, workflow, prompt_version, model, rule,
      decision, le) (last_over_time(agentsan_budget_amplification_count[1d])) - max by (job, workflow, prompt_version,
      model, rule, decision, le) (last_over_time(agentsan_budget_amplification_count[1d] offset 1h)), 0) or max
      by (job, workflow, prompt_version, model, rule, decision, le) (last_over_time(agentsan_budget_amplification_count[1d])))
      > 0)) > 0.1 and sum by (workflow, prompt_version, model) (clamp_min(max by (job, workflow, prompt_version,
      model, rule, decision, le) (last_over_time(agentsan_budget_amplification_count[1d])) - max by (job, workflow,
      prompt_version, model, rule, decision, le) (last_over_time(agentsan_budget_amplification_count[1d] offset
      1h)), 0) or max by (job, workflow, prompt_version, model, rule, decision, le) (last_over_time(agentsan_budget_amplification_count[1d])))
      >= 20
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ $value | humanizePercentage }} of runs of {{ $labels.workflow }} with prompt {{ $labels.prompt_version
        }} on {{ $labels.model }} went over budget'
  - alert: AgentsanRunsIncomplete
    expr: ((sum by (workflow, prompt_version, model) (clamp_min(max by (job, workflow, prompt_version, model, rule,
      decision, le) (last_over_time(agentsan_runs_incomplete_total[1d])) - max by (job, workflow, prompt_version,
      model, rule, decision, le) (last_over_time(agentsan_runs_incomplete_total[1d] offset 1h)), 0) or max by (job,
      workflow, prompt_version, model, rule, decision, le) (last_over_time(agentsan_runs_incomplete_total[1d])))
      or 0 * sum by (workflow, prompt_version, model) (clamp_min(max by (job, workflow, prompt_version, model, rule,
      decision, le) (last_over_time(agentsan_runs_total[1d])) - max by (job, workflow, prompt_version, model, rule,
      decision, le) (last_over_time(agentsan_runs_total[1d] offset 1h)), 0) or max by (job, workflow, prompt_version,
      model, rule, decision, le) (last_over_time(agentsan_runs_total[1d])))) / (sum by (workflow, prompt_version,
      model) (clamp_min(max by (job, workflow, prompt_version, model, rule, decision, le) (last_over_time(agentsan_runs_total[1d]))
      - max by (job, workflow, prompt_version, model, rule, decision, le) (last_over_time(agentsan_runs_total[1d]
      offset 1h)), 0) or max by (job, workflow, prompt_version, model, rule, decision, le) (last_over_time(agentsan_runs_total[1d])))
      > 0)) > 0.1 and sum by (workflow, prompt_version, model) (clamp_min(max by (job, workflow, prompt_version,
      model, rule, decision, le) (last_over_time(agentsan_runs_total[1d])) - max by (job, workflow, prompt_version,
      model, rule, decision, le) (last_over_time(agentsan_runs_total[1d] offset 1h)), 0) or max by (job, workflow,
      prompt_version, model, rule, decision, le) (last_over_time(agentsan_runs_total[1d]))) >= 20
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ $value | humanizePercentage }} of runs of {{ $labels.workflow }} with prompt {{ $labels.prompt_version
        }} on {{ $labels.model }} were not recorded whole'
- name: agentsan-receivers
  rules:
  - alert: AgentsanReceiverDown
    expr: up{job="agentsan"} == 0
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: Receiver {{ $labels.instance }} does not answer
  - alert: AgentsanStoreDown
    expr: agentsan_store_up == 0
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: Receiver {{ $labels.instance }} cannot read the store
  - alert: AgentsanRequestsRefused
    expr: sum by (instance, status) (rate(agentsan_receiver_requests_total{status!="200"}[5m])) > 0
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: Receiver {{ $labels.instance }} keeps answering {{ $labels.status }}
  - alert: AgentsanFaults
    expr: rate(agentsan_receiver_failures_total[5m]) > 0
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: Receiver {{ $labels.instance }} keeps failing at {{ $labels.stage }}
  - alert: AgentsanAnalysisBehind
    expr: max by (job) (agentsan_backlog_seconds) > 300
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: Analysis is over five minutes behind; add workers
