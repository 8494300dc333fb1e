# A Prometheus for one gateway that has `control: {metrics: "127.0.0.1:9470"}`.
global:
  scrape_interval: 5s    # a sale is over in minutes
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: rushgate    # RushgateDown looks for this name
    static_configs:
      - targets: ["127.0.0.1:9470"]
