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
    alert_rule_test:
      - {eval_time: 4m, alertname: consumer_stopped, exp_alerts: []}
      - eval_time: 7m
        alertname: consumer_stopped
        exp_alerts:
          - exp_labels: {consumer: adapter, severity: high}
            exp_annotations:
              summary: The adapter consumer has not polled for 4m 0s.
              runbook: docs/runbooks.md#consumer_stopped
