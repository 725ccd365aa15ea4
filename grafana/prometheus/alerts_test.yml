# promtool test rules alerts_test.yml
rule_files:
  - alerts.yml
evaluation_interval: 5m

tests:
  - name: a prompt that is worse in every way, beside one that is not
    interval: 5m
    input_series:
      - {series: 'agentsan_plan_proposals_total{workflow="w", prompt_version="v7", model="m"}', values: 0+10x24}
      - {series: 'agentsan_plan_proposals_total{workflow="w", prompt_version="v8", model="m"}', values: 0+10x24}
      - {series: 'agentsan_plan_rejections_total{workflow="w", prompt_version="v8", model="m", decision="rejected"}', values: 0+1x24}
      - {series: 'agentsan_plan_rejections_total{workflow="w", prompt_version="v8", model="m", decision="serialized"}', values: 0+3x24}
      - {series: 'agentsan_runs_total{workflow="w", prompt_version="v7", model="m"}', values: 0+10x24}
      - {series: 'agentsan_runs_incomplete_total{workflow="w", prompt_version="v7", model="m"}', values: 0+0x24}
      - {series: 'agentsan_runs_with_findings_total{workflow="w", prompt_version="v7", model="m"}', values: 500+0x24}
      - {series: 'agentsan_runs_total{workflow="w", prompt_version="v8", model="m"}', values: 0+10x24}
      - {series: 'agentsan_runs_incomplete_total{workflow="w", prompt_version="v8", model="m"}', values: 0+2x24}
      - {series: 'agentsan_runs_with_findings_total{workflow="w", prompt_version="v8", model="m"}', values: 0+4x24}
      - {series: 'agentsan_wall_time_ratio_count{workflow="w", prompt_version="v8", model="m"}', values: 0+10x24}
      - {series: 'agentsan_wall_time_ratio_bucket{workflow="w", prompt_version="v8", model="m", le="2.0"}', values: 0+7x24}
      - {series: 'agentsan_budget_amplification_count{workflow="w", prompt_version="v8", model="m"}', values: 0+10x24}
      - {series: 'agentsan_budget_amplification_bucket{workflow="w", prompt_version="v8", model="m", le="1.0"}', values: 0+4x24}
    alert_rule_test:
      - alertname: AgentsanPlansRejected
        eval_time: 2h
        exp_alerts:
          - exp_labels: {severity: warning, prompt_version: v8, model: m}
            exp_annotations: {summary: 40% of plans of prompt v8 on m could not run as proposed}
      - alertname: AgentsanFindings
        eval_time: 2h
        exp_alerts:
          - exp_labels: &worse {severity: warning, workflow: w, prompt_version: v8, model: m}
            exp_annotations: {summary: 50% of runs of w with prompt v8 on m have findings}
      - alertname: AgentsanBlowups
        eval_time: 2h
        exp_alerts:
          - exp_labels: *worse
            exp_annotations: {summary: 30% of runs of w with prompt v8 on m took over twice their prediction}
      - alertname: AgentsanOverBudget
        eval_time: 2h
        exp_alerts:
          - exp_labels: *worse
            exp_annotations: {summary: 60% of runs of w with prompt v8 on m went over budget}
      - alertname: AgentsanRunsIncomplete
        eval_time: 2h
        exp_alerts:
          - exp_labels: *worse
            exp_annotations: {summary: 20% of runs of w with prompt v8 on m were not recorded whole}

  - name: twelve plans an hour are too few, though a second receiver comes, goes and repeats the totals
    interval: 5m
    input_series:
      - {series: 'agentsan_plan_proposals_total{instance="a", prompt_version="v8", model="m"}', values: 0+1x48}
      - {series: 'agentsan_plan_rejections_total{instance="a", prompt_version="v8", model="m"}', values: 0+1x48}
      - {series: 'agentsan_plan_proposals_total{instance="b", prompt_version="v8", model="m"}', values: _x30 30+1x3 stale _ 36+1x12}
      - {series: 'agentsan_plan_rejections_total{instance="b", prompt_version="v8", model="m"}', values: _x30 30+1x3 stale _ 36+1x12}
    alert_rule_test:
      - {alertname: AgentsanPlansRejected, eval_time: 3h, exp_alerts: []}
      - {alertname: AgentsanPlansRejected, eval_time: 4h, exp_alerts: []}

  - name: a new prompt's first plans count, though they all came before its first scrape
    interval: 5m
    input_series:
      - {series: 'agentsan_plan_proposals_total{prompt_version="v9", model="m"}', values: _x20 30+0x20}
      - {series: 'agentsan_plan_rejections_total{prompt_version="v9", model="m"}', values: _x20 15+0x20}
    alert_rule_test:
      - alertname: AgentsanPlansRejected
        eval_time: 2h
        exp_alerts:
          - exp_labels: {severity: warning, prompt_version: v9, model: m}
            exp_annotations: {summary: 50% of plans of prompt v9 on m could not run as proposed}
      - {alertname: AgentsanPlansRejected, eval_time: 3h, exp_alerts: []}

  - name: receivers in trouble, beside one that is well
    interval: 1m
    input_series:
      - {series: 'up{job="agentsan", instance="a"}', values: 1+0x30}
      - {series: 'up{job="agentsan", instance="b"}', values: 0+0x30}
      - {series: 'agentsan_store_up{instance="a"}', values: 1+0x30}
      - {series: 'agentsan_store_up{instance="c"}', values: 0+0x30}
      - {series: 'agentsan_receiver_requests_total{instance="a", status="200"}', values: 0+9x30}
      - {series: 'agentsan_receiver_requests_total{instance="a", status="429"}', values: 7+0x30}
      - {series: 'agentsan_receiver_requests_total{instance="c", status="503"}', values: 0+9x30}
      - {series: 'agentsan_receiver_failures_total{instance="c", stage="storing"}', values: 0+9x30}
      - {series: 'agentsan_backlog_seconds{job="agentsan", instance="a"}', values: 0+60x30}
    alert_rule_test:
      - alertname: AgentsanReceiverDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: agentsan, instance: b}
            exp_annotations: {summary: Receiver b does not answer}
      - alertname: AgentsanStoreDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, instance: c}
            exp_annotations: {summary: Receiver c cannot read the store}
      - alertname: AgentsanRequestsRefused
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: c, status: "503"}
            exp_annotations: {summary: Receiver c keeps answering 503}
      - alertname: AgentsanFaults
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: c, stage: storing}
            exp_annotations: {summary: Receiver c keeps failing at storing}
      - {alertname: AgentsanAnalysisBehind, eval_time: 5m, exp_alerts: []}
      - alertname: AgentsanAnalysisBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: agentsan}
            exp_annotations: {summary: Analysis is over five minutes behind; add workers}
