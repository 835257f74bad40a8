rule_files: [rules.yml]

tests:
  - name: Lag alerts once for a scope that publishes, and not for one that is off or within the objective
    interval: 1m
    input_series:
      - {series: 'bridge_lag_objective_seconds{instance="a"}', values: 60x5}
      - {series: 'bridge_outbox_lag_seconds{instance="a",scope="late"}', values: 90x5}
      - {series: 'bridge_outbox_publishing{instance="a",scope="late"}', values: 1x5}
      - {series: 'bridge_outbox_lag_seconds{instance="a",scope="off"}', values: 900x5}
      - {series: 'bridge_outbox_publishing{instance="a",scope="off"}', values: 0x5}
      - {series: 'bridge_outbox_lag_seconds{instance="a",scope="fine"}', values: 5x5}
      - {series: 'bridge_outbox_publishing{instance="a",scope="fine"}', values: 1x5}
      - {series: 'bridge_alerts_open{scope="late",alert="outbox_lag",severity="high"}', values: 1x5}
    alert_rule_test:
      - eval_time: 2m
        alertname: outbox_lag
        exp_alerts:
          - exp_labels: {scope: late, severity: high}
            exp_annotations:
              summary: The oldest unpublished change set of late is 1m 30s old.
              runbook: docs/runbooks.md#outbox_lag
      - {eval_time: 2m, alertname: application_alert, exp_alerts: []}

  - name: An alert that two hosts report is forwarded once, with its own runbook
    interval: 1m
    input_series:
      - {series: 'bridge_alerts_open{instance="a",scope="s",alert="dead_letter",severity="high"}', values: 1x5}
      - {series: 'bridge_alerts_open{instance="b",scope="s",alert="dead_letter",severity="high"}', values: 1x5}
    alert_rule_test:
      - eval_time: 1m
        alertname: application_alert
        exp_alerts:
          - exp_labels: {scope: s, alert: dead_letter, severity: high}
            exp_annotations:
              summary: dead_letter is open in s. The console has its details.
              runbook: docs/runbooks.md#dead_letter

  - name: A consumer alerts only once it has stopped polling
    interval: 1m
    input_series:
      - {series: 'bridge_consumer_polled_timestamp_seconds{consumer="adapter"}', values: 0 60 120 180x6}
      - {series: 'up{job="timetabler-bridge"}', values: 1x9}
      - {series: 'bridge_consumer_polled_timestamp_seconds{consumer="commands"}', values: 0+60x9}
      - {series: 'bridge_consumer_polled_timestamp_seconds{consumer="engine"}', values: 0+60x9}
    alert_rule_test:
      - {eval_time: 4m, alertname: consumer_stopped, exp_alerts: []}
      - eval_time: 7m
        alertname: consumer_stopped
        exp_alerts:
          - exp_labels: {consumer: adapter, severity: high}
            exp_annotations:
              summary: The adapter consumer has not polled for two minutes or more.
              runbook: docs/runbooks.md#consumer_stopped

  - name: A burst of refusals alerts with its cause and then resolves, and a steady rate never does
    interval: 1m
    input_series:
      - {series: 'bridge_reservation_refusals_total{scope="s",cause="contention"}', values: 0+30x90}
      - {series: 'bridge_reservation_refusals_total{scope="s",cause="stale_feed"}', values: 0x70 30+30x3 120x15}
      - {series: 'bridge_reservation_refusals_total{scope="s",cause="clock_or_zone"}', values: 0x70 3x19}
    alert_rule_test:
      - {eval_time: 69m, alertname: refusals_spiking, exp_alerts: []}
      - eval_time: 74m
        alertname: refusals_spiking
        exp_alerts:
          - exp_labels: {scope: s, cause: stale_feed, severity: warning}
            exp_annotations:
              summary: "Reservations in s are being refused far more than usual: stale_feed."
              runbook: docs/runbooks.md#refusals_spiking
      - {eval_time: 85m, alertname: refusals_spiking, exp_alerts: []}

  - name: An authority that stays out of reach alerts, and so do leases that nearly run out
    interval: 1m
    input_series:
      - {series: 'bridge_reservation_refusals_total{scope="s",code="authority_unavailable"}', values: 0+1x10}
      - {series: 'bridge_reservation_refusals_total{scope="blip",code="authority_unavailable"}', values: 0x7 1x3}
      - {series: 'bridge_lease_margin_seconds_bucket{scope="s",le="5"}', values: 0+1x10}
      - {series: 'bridge_lease_margin_seconds_bucket{scope="s",le="+Inf"}', values: 0+2x10}
    alert_rule_test:
      - eval_time: 9m
        alertname: writes_failing_closed
        exp_alerts:
          - exp_labels: {scope: s, severity: high}
            exp_annotations:
              summary: Timetabler cannot reach the authority, and is refusing writes to s.
              runbook: docs/runbooks.md#writes_failing_closed
      - eval_time: 9m
        alertname: lease_margin_low
        exp_alerts:
          - exp_labels: {scope: s, severity: warning}
            exp_annotations:
              summary: Holds in s are confirmed with under five seconds of their lease left.
              runbook: docs/runbooks.md#lease_margin_low

  - name: A series that has never appeared fires its rule, for the environment and side that lack it
    interval: 1m
    input_series:
      - {series: 'up{job="timetabler-bridge",environment="p",role="timetabler"}', values: 1x5}
      - {series: 'bridge_health{environment="p",role="timetabler",scope="s"}', values: 0x5}
      - {series: 'bridge_database_up{environment="p",role="timetabler"}', values: 1x5}
      - {series: 'bridge_consumer_polled_timestamp_seconds{environment="p",consumer="engine"}', values: 0+60x5}
      - {series: 'bridge_consumer_polled_timestamp_seconds{environment="q",consumer="commands"}', values: 0+60x5}
      - series: >-
          bridge_task_succeeded_timestamp_seconds{environment="p",role="timetabler",task="apps.console.tasks.watch_outbox"}
        values: 0+60x5
      - {series: 'up{job="timetabler-bridge",environment="p",role="booking"}', values: 1x5}
    alert_rule_test:
      - eval_time: 3m
        alertname: consumer_stopped
        exp_alerts:
          - exp_labels: {environment: p, consumer: adapter, severity: high}
            exp_annotations:
              summary: The adapter consumer has not polled for two minutes or more.
              runbook: docs/runbooks.md#consumer_stopped
          - exp_labels: {environment: p, consumer: commands, severity: high}
            exp_annotations:
              summary: The commands consumer has not polled for two minutes or more.
              runbook: docs/runbooks.md#consumer_stopped
      - eval_time: 3m
        alertname: sweeps_stopped
        exp_alerts:
          - exp_labels: {environment: p, role: booking, severity: high}
            exp_annotations:
              summary: Beat, the default worker or Redis has stopped, so the console's alerts are out of date.
              runbook: docs/runbooks.md#sweeps_stopped
      - eval_time: 3m
        alertname: database_unavailable
        exp_alerts:
          - exp_labels: {environment: p, role: booking, severity: high}
            exp_annotations:
              summary: The bridge cannot be seen to read PostgreSQL.
              runbook: docs/runbooks.md#database_unavailable
      - eval_time: 3m
        alertname: health_unknown
        exp_alerts:
          - exp_labels: {environment: p, role: booking, severity: high}
            exp_annotations:
              summary: Prometheus has no verdict on the bridge, so the lack of other alerts means nothing.
              runbook: docs/runbooks.md#health_unknown

  - name: A fault that both sides of a split site report alerts once, and names what to mend
    interval: 1m
    input_series:
      - series: 'bridge_health_faults{role="timetabler",scope="s",code="process_stopped",level="blocked",subject="beat"}'
        values: 1x9
      - series: 'bridge_health_faults{role="booking",scope="s",code="process_stopped",level="blocked",subject="beat"}'
        values: 1x9
      - {series: 'bridge_health_faults{scope="s",code="flag_off",level="attention",subject="capture"}', values: 1x9}
      - {series: 'bridge_health_faults{scope="s",code="alerts_open",level="attention"}', values: 1x9}
    alert_rule_test:
      - eval_time: 3m
        alertname: work_blocked
        exp_alerts:
          - exp_labels: {scope: s, code: process_stopped, subject: beat, severity: high}
            exp_annotations:
              summary: "Work is blocked in s: process_stopped beat"
              runbook: docs/runbooks.md#work_blocked
      - {eval_time: 3m, alertname: attention_needed, exp_alerts: []}
      - eval_time: 6m
        alertname: attention_needed
        exp_alerts:
          - exp_labels: {scope: s, code: flag_off, subject: capture, severity: warning}
            exp_annotations:
              summary: "s needs attention: flag_off capture"
              runbook: docs/runbooks.md#attention_needed
