# An example. List one target for each host that runs any of the bridge's processes.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: timetabler-bridge
    scheme: https
    authorization:
      credentials_file: /etc/prometheus/bridge-metrics-token
    static_configs:
      - targets: [bridge.example.edu]
        labels: {environment: production, role: all}
