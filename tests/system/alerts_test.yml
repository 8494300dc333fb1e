# For `promtool test rules`. Each alert has a series that must raise it and one that must not.
rule_files: [../../config/alerts.yml]
evaluation_interval: 15s

tests:
  - name: a box that stays down, and not one that misses a scrape
    interval: 15s
    input_series:
      - {series: 'up{job="rushgate",instance="a"}', values: 1 0 0 0}
      - {series: 'up{job="rushgate",instance="b"}', values: 1 1 1 0}
      - {series: 'up{job="node",instance="c"}', values: 0 0 0 0}
      - {series: 'rushgate_serving{instance="a"}', values: 1 1 0 0}
      - {series: 'rushgate_serving{instance="b"}', values: 1 0 1 0}
      - {series: 'rushgate_port_link_up{device="eth0"}', values: 1 1 0 0}
      - {series: 'rushgate_port_link_up{device="eth1"}', values: 0 0 1 1}
    alert_rule_test:
      - alertname: RushgateDown
        eval_time: 45s
        exp_alerts:
          - exp_labels: {severity: critical, job: rushgate, instance: a}
            exp_annotations: {summary: "a cannot be scraped; run `rushgate status` there"}
      - alertname: RushgateNotServing
        eval_time: 45s
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "The dataplane of a is stuck or cannot start; see its log"}
      - alertname: RushgateLinkDown
        eval_time: 45s
        exp_alerts:
          - exp_labels: {severity: critical, device: eth0}
            exp_annotations: {summary: "eth0 has no link"}

  - name: overload, and not a million ordinary refusals
    interval: 15s
    input_series:
      - series: rushgate_requests_total{service="a",route="buy",verdict="overloaded"}
        values: 0+30x8
      - series: rushgate_requests_total{service="b",route="buy",verdict="overloaded"}
        values: 7+0x8
      - series: rushgate_requests_total{service="b",route="buy",verdict="sold_out"}
        values: 0+1000000x8
    alert_rule_test:
      - alertname: RushgateOverloaded
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, service: a}
            exp_annotations: {summary: "a gets 503 from the gateway; see which table is full"}

  - name: failures and 5xx add up, and an idle server is well
    interval: 15s
    input_series:
      - {series: 'rushgate_server_requests_total{server="a"}', values: 0+100x8}
      - {series: 'rushgate_server_failures_total{server="a"}', values: 0+4x8}
      - {series: 'rushgate_server_error_replies_total{server="a"}', values: 0+4x8}
      - {series: 'rushgate_server_requests_total{server="b"}', values: 0+100x8}
      - {series: 'rushgate_server_failures_total{server="b"}', values: 0+4x8}
      - {series: 'rushgate_server_error_replies_total{server="b"}', values: 0+0x8}
      - {series: 'rushgate_server_requests_total{server="idle"}', values: 9+0x8}
      - {series: 'rushgate_server_failures_total{server="idle"}', values: 9+0x8}
      - {series: 'rushgate_server_error_replies_total{server="idle"}', values: 0+0x8}
    alert_rule_test:
      - alertname: RushgateServerFailing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, server: a}
            exp_annotations: {summary: "a fails 8% of its requests"}

  - name: a server that fails its checks is out, and a drained one is meant to be
    interval: 15s
    input_series:
      - {series: 'rushgate_server_state{server="a",state="unhealthy"}', values: 1+0x8}
      - {series: 'rushgate_server_state{server="b",state="unhealthy"}', values: 0+0x8}
      - {series: 'rushgate_server_state{server="b",state="drained"}', values: 1+0x8}
    alert_rule_test:
      - alertname: RushgateServerOut
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, server: a}
            exp_annotations: {summary: "a gets no requests; rushgate status says why"}

  - name: a slow twentieth of a pool's replies, and not a thousandth
    interval: 15s
    input_series:
      - {series: 'rushgate_backend_latency_seconds_bucket{pool="a",le="1"}', values: 0+950x8}
      - {series: 'rushgate_backend_latency_seconds_bucket{pool="a",le="2.5"}', values: 0+1000x8}
      - {series: 'rushgate_backend_latency_seconds_bucket{pool="a",le="+Inf"}', values: 0+1000x8}
      - {series: 'rushgate_backend_latency_seconds_bucket{pool="b",le="1"}', values: 0+999x8}
      - {series: 'rushgate_backend_latency_seconds_bucket{pool="b",le="2.5"}', values: 0+1000x8}
      - {series: 'rushgate_backend_latency_seconds_bucket{pool="b",le="+Inf"}', values: 0+1000x8}
    alert_rule_test:
      - alertname: RushgatePoolSlow
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, pool: a}
            exp_annotations: {summary: "The pool a takes over a second at p99; tighten its limits"}

  - name: a Redis that stays away, and not one that is back at once
    interval: 15s
    input_series:
      - {series: 'rushgate_redis_state_age_seconds{instance="a"}', values: 0+15x4}
      - {series: 'rushgate_redis_state_age_seconds{instance="b"}', values: 0 0 0 0 6}
      - {series: 'rushgate_redis_pending_writes{instance="a"}', values: 2+0x4}
      - {series: 'rushgate_redis_pending_writes{instance="b"}', values: 1 0 0 0 1}
    alert_rule_test:
      - alertname: RushgateRedisStale
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a serves from old flags and lists; check Redis"}
      - alertname: RushgateRedisWritesWaiting
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "Other boxes lack changes made on a; run `rushgate status`"}

  - name: a state that stays unsaved, and not one save that fails
    interval: 15s
    input_series:
      - {series: 'rushgate_state_saved{instance="a"}', values: 1 0 0 0}
      - {series: 'rushgate_state_saved{instance="b"}', values: 1 1 1 0}
    alert_rule_test:
      - alertname: RushgateStateNotSaved
        eval_time: 45s
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a cannot save its flags and lists; run `rushgate status`"}

  - name: tables that are full now, and not a counter that a restart reset
    interval: 15s
    input_series:
      - {series: 'rushgate_table_used{table="connections"}', values: 95+0x8}
      - {series: 'rushgate_table_capacity{table="connections"}', values: 100+0x8}
      - {series: 'rushgate_table_used{table="buckets"}', values: 850+0x8}
      - {series: 'rushgate_table_capacity{table="buckets"}', values: 1000+0x8}
      - {series: 'rushgate_list_rejections_total{list="blacklist"}', values: 0 0 4+0x6}
      - {series: 'rushgate_list_rejections_total{list="allowlist"}', values: 4 4 0+0x6}
      - {series: 'rushgate_limits_skipped_total{instance="a"}', values: 0+5x8}
      - {series: 'rushgate_limits_skipped_total{instance="b"}', values: 5+0x8}
    alert_rule_test:
      - alertname: RushgateTableFilling
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, table: connections}
            exp_annotations: {summary: "Raise dataplane.tables.connections: it is over 90% full"}
      - alertname: RushgateListFull
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, list: blacklist}
            exp_annotations:
              summary: "The blacklist table turns entries away; run `rushgate status`"
      - alertname: RushgateLimitsSkipped
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "Some limits are not applied; raise dataplane.tables.buckets"}

  - name: frames lost for lack of speed, and not those dropped on purpose
    interval: 15s
    input_series:
      - {series: 'rushgate_frames_received_total{instance="a"}', values: 0+10000x8}
      - {series: 'rushgate_drops_total{instance="a",reason="port_missed"}', values: 0+50x8}
      - {series: 'rushgate_frames_received_total{instance="b"}', values: 0+10000x8}
      - {series: 'rushgate_drops_total{instance="b",reason="port_missed"}', values: 0+5x8}
      - {series: 'rushgate_drops_total{instance="b",reason="blacklisted"}', values: 0+9000x8}
      - {series: 'rushgate_lcore_busy_seconds_total{lcore="0"}', values: 0+14x8}
      - {series: 'rushgate_lcore_busy_seconds_total{lcore="1"}', values: 0+13x8}
    alert_rule_test:
      - alertname: RushgatePortDropping
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a loses frames for lack of speed; add lcores or boxes"}
      - alertname: RushgateLcoreBusy
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, lcore: "0"}
            exp_annotations: {summary: "Lcore 0 is over 90% busy; add lcores or boxes"}

  - name: a certificate with 13 days left, and not one with 15
    interval: 15s
    input_series:
      - {series: 'rushgate_certificate_expiry_timestamp_seconds{file="a.pem"}', values: 1123200+0x4}
      - {series: 'rushgate_certificate_expiry_timestamp_seconds{file="b.pem"}', values: 1296000+0x4}
    alert_rule_test:
      - alertname: RushgateCertificateExpiring
        eval_time: 30s
        exp_alerts:
          - exp_labels: {severity: warning, file: a.pem}
            exp_annotations:
              summary: "a.pem has under 14 days left; renew it and run `rushgate reload`"

  - name: leases that stay away or come and go, and not a failover
    interval: 15s
    input_series:
      - {series: 'rushgate_fleet_leasing{instance="a"}', values: 1 1 1 0 0 0 0 0 0}
      - {series: 'rushgate_fleet_leasing{instance="b"}', values: 0 0 0 1 0 0 0 0 1}
      - {series: 'rushgate_fleet_leasing{instance="c"}', values: 1 1 1 1 1 0 0 1 1}
    alert_rule_test:
      - alertname: RushgateNotLeasing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a keeps to its even share; `rushgate status` says why"}
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: "b keeps to its even share; `rushgate status` says why"}

  - name: a box that nobody brought back, and not one under maintenance
    interval: 1m
    input_series:
      - {series: 'rushgate_left{instance="a"}', values: 1+0x31}
      - {series: 'rushgate_left{instance="b"}', values: 0+0x10 1+0x20}
    alert_rule_test:
      - alertname: RushgateLeft
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "a is out of the fleet; `rushgate join` brings it back"
