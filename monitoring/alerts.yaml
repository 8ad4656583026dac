# Prometheus alert rules. Name this file under rule_files; docs/monitoring.md describes each alert.
groups:
  - name: evalfarm
    rules:
      - alert: EvalfarmMetricsAbsent
        expr: absent(evalfarm_scheduler_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The gate is down or cannot reach its store, or Prometheus's token is no longer good.
      - alert: EvalfarmNoScheduler
        expr: evalfarm_scheduler_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No scheduler is leading. Start one with `evalfarm scheduler`.
      - alert: EvalfarmNoWorker
        expr: evalfarm_workers == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is reporting. Start one with `evalfarm worker`, and check the broker.
      - alert: EvalfarmRunPaused
        expr: evalfarm_runs{status="paused"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A run is paused. See `evalfarm runs list --status paused --project {{ $labels.project }}`.
      - alert: EvalfarmRunDamaged
        expr: evalfarm_runs{status="damaged"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A run cannot be read. Run `evalfarm verify --project {{ $labels.project }}`.
      - alert: EvalfarmPoolStarved
        expr: >-
          evalfarm_backlog_jobs > 0
          unless ignoring (outcome) increase(evalfarm_attempts_total{outcome="done"}[10m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Jobs wait for the pool {{ $labels.pool }}, and none has finished for 10 minutes.
      - alert: EvalfarmFewHoldoutsLeft
        expr: sum without (pack) (evalfarm_holdouts_left) < 2
        for: 15m
        labels: {severity: info}
        annotations:
          summary: The project {{ $labels.project }} has holdouts for fewer than two promotions. Write more.
      - alert: EvalfarmWebhooksUndelivered
        expr: evalfarm_webhooks_pending > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The webhook receiver has not accepted an event for 30 minutes. The gate's log says why.
