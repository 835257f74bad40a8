# Each alert's name is a heading in docs/runbooks.md. Several hosts can report the same stored state,
# so rules on it take the maximum. Give each environment's targets an `environment` label.
# A process that has never run has no series. So a rule that watches for silence also takes each target that
# should have its series (`up`), and fires `unless` it does.
groups:
  - name: timetabler-bridge
    rules:
      # These two repeat the console's first page, fault for fault. Its open alerts are forwarded below.
      - alert: work_blocked
        expr: max by (environment, scope, code, side, subject) (bridge_health_faults{level="blocked"}) > 0
        for: 30s
        labels: {severity: high}
        annotations:
          summary: "Work is blocked in {{ $labels.scope }}: {{ $labels.code }} {{ $labels.subject }}"
          runbook: docs/runbooks.md#work_blocked

      - alert: attention_needed
        expr: >
          max by (environment, scope, code, side, subject) (
            bridge_health_faults{level="attention", code!="alerts_open"}
          ) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.scope }} needs attention: {{ $labels.code }} {{ $labels.subject }}"
          runbook: docs/runbooks.md#attention_needed

      - alert: health_unknown
        expr: >
          group by (environment, role) (up{job="timetabler-bridge"} or absent(up{job="timetabler-bridge"}))
          unless on (environment, role) bridge_health
        for: 2m
        labels: {severity: high}
        annotations:
          summary: Prometheus has no verdict on the bridge, so the lack of other alerts means nothing.
          runbook: docs/runbooks.md#health_unknown

      # Forwards each alert that the application opens. Outbox lag has a rule that needs no worker.
      - alert: application_alert
        expr: max by (environment, scope, side, alert, severity) (bridge_alerts_open{alert!="outbox_lag"}) > 0
        annotations:
          summary: "{{ $labels.alert }} is open in {{ $labels.scope }}. The console has its details."
          runbook: "docs/runbooks.md#{{ $labels.alert }}"

      - alert: outbox_lag
        expr: >
          max by (environment, scope, side) (
            (bridge_outbox_lag_seconds > on (job, instance) group_left () bridge_lag_objective_seconds)
            and bridge_outbox_publishing == 1
          )
        labels: {severity: high}
        annotations:
          summary: "The oldest unpublished change set of {{ $labels.scope }} is {{ $value | humanizeDuration }} old."
          runbook: docs/runbooks.md#outbox_lag

      - alert: scrape_failing
        expr: up{job="timetabler-bridge"} == 0 or absent(up{job="timetabler-bridge"})
        for: 2m
        labels: {severity: high}
        annotations:
          summary: Prometheus cannot read the bridge's metrics.
          runbook: docs/runbooks.md#scrape_failing

      - alert: database_unavailable
        expr: >
          bridge_database_up == 0
          or group by (environment, role) (up{job="timetabler-bridge"} or absent(up{job="timetabler-bridge"}))
            unless on (environment, role) bridge_database_up
        for: 1m
        labels: {severity: high}
        annotations:
          summary: '{{ or $labels.instance "The bridge" }} cannot be seen to read PostgreSQL.'
          runbook: docs/runbooks.md#database_unavailable

      - alert: sweeps_stopped
        expr: >
          time() - max by (environment, role) (
            bridge_task_succeeded_timestamp_seconds{task="apps.console.tasks.watch_outbox"}
          ) > 60
          or group by (environment, role) (up{job="timetabler-bridge"} or absent(up{job="timetabler-bridge"}))
            unless on (environment, role)
            bridge_task_succeeded_timestamp_seconds{task="apps.console.tasks.watch_outbox"}
        for: 1m
        labels: {severity: high}
        annotations:
          summary: Beat, the default worker or Redis has stopped, so the console's alerts are out of date.
          runbook: docs/runbooks.md#sweeps_stopped

      - alert: consumer_stopped
        expr: >
          time() - max by (environment, consumer) (bridge_consumer_polled_timestamp_seconds) > 60
          or group by (environment, consumer) (
            label_replace(
              up{job="timetabler-bridge", role!="timetabler"} or absent(up{job="timetabler-bridge"}),
              "consumer", "adapter", "", ""
            ) or label_replace(
              up{job="timetabler-bridge", role!="booking"} or absent(up{job="timetabler-bridge"}),
              "consumer", "commands", "", ""
            ) or label_replace(
              up{job="timetabler-bridge", role!="booking"} or absent(up{job="timetabler-bridge"}),
              "consumer", "engine", "", ""
            )
          ) unless on (environment, consumer) bridge_consumer_polled_timestamp_seconds
        for: 1m
        labels: {severity: high}
        annotations:
          summary: "The {{ $labels.consumer }} consumer has not polled for two minutes or more."
          runbook: docs/runbooks.md#consumer_stopped

      - alert: consumer_unstable
        expr: sum by (environment, consumer, event) (increase(bridge_consumer_events_total[15m])) > 10
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.consumer }} consumer has had one {{ $labels.event }} after another."
          runbook: docs/runbooks.md#consumer_unstable

      - alert: publish_failing
        expr: sum by (environment, scope) (rate(bridge_publish_errors_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Kafka is not acknowledging the change sets of {{ $labels.scope }}."
          runbook: docs/runbooks.md#publish_failing

      - alert: lock_waits_long
        expr: >
          histogram_quantile(0.95,
            sum by (environment, scope, side, le) (rate(bridge_lock_wait_seconds_bucket[5m]))
          ) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Transactions in {{ $labels.scope }} wait over a second for their locks."
          runbook: docs/runbooks.md#lock_waits_long

      - alert: background_work_failing
        expr: >
          sum by (environment, task) (rate(bridge_wakes_total{outcome="failed"}[2m])) > 0
          or sum by (environment, task) (rate(bridge_tasks_total{outcome="failed"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.task }} keeps failing, or cannot be queued."
          runbook: docs/runbooks.md#background_work_failing

      - alert: requests_failing
        expr: >
          sum by (environment) (rate(bridge_http_request_seconds_count{status="500"}[5m]))
          / sum by (environment) (rate(bridge_http_request_seconds_count[5m])) > 0.01
        for: 5m
        labels: {severity: high}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests crash."
          runbook: docs/runbooks.md#requests_failing

      # Five minutes are compared with the average five of the hour before, so a busy scope is not a spike.
      - alert: refusals_spiking
        expr: >
          sum by (environment, scope, cause) (increase(bridge_reservation_refusals_total[5m])) > 20
          unless sum by (environment, scope, cause) (rate(bridge_reservation_refusals_total[5m]))
            <= 3 * sum by (environment, scope, cause) (rate(bridge_reservation_refusals_total[1h] offset 5m))
        labels: {severity: warning}
        annotations:
          summary: "Reservations in {{ $labels.scope }} are being refused far more than usual: {{ $labels.cause }}."
          runbook: docs/runbooks.md#refusals_spiking

      - alert: writes_failing_closed
        expr: >
          sum by (environment, scope) (
            rate(bridge_reservation_refusals_total{code="authority_unavailable"}[2m])
          ) > 0
        for: 3m
        labels: {severity: high}
        annotations:
          summary: "Timetabler cannot reach the authority, and is refusing writes to {{ $labels.scope }}."
          runbook: docs/runbooks.md#writes_failing_closed

      - alert: lease_margin_low
        expr: >
          histogram_quantile(0.05,
            sum by (environment, scope, le) (rate(bridge_lease_margin_seconds_bucket[5m]))
          ) < 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Holds in {{ $labels.scope }} are confirmed with under five seconds of their lease left."
          runbook: docs/runbooks.md#lease_margin_low
