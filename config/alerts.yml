# Prometheus alert rules. Refusals are the gateway's job, so only `overloaded` raises one.
groups:
  - name: rushgate
    rules:
      - alert: RushgateDown
        expr: up{job="rushgate"} == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped; run `rushgate status` there"

      - alert: RushgateNotServing
        expr: rushgate_serving == 0
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "The dataplane of {{ $labels.instance }} is stuck or cannot start; see its log"

      - alert: RushgateLinkDown
        expr: rushgate_port_link_up == 0
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.device }} has no link"

      - alert: RushgateOverloaded
        expr: >
          sum without (route, verdict) (rate(rushgate_requests_total{verdict="overloaded"}[1m])) > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} gets 503 from the gateway; see which table is full"

      - alert: RushgateServerFailing
        expr: >
          (rate(rushgate_server_failures_total[1m]) + rate(rushgate_server_error_replies_total[1m]))
          / rate(rushgate_server_requests_total[1m]) > 0.05
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.server }} fails {{ $value | humanizePercentage }} of its requests"

      - alert: RushgateServerOut
        expr: max without (state) (rushgate_server_state{state=~"unhealthy|breaker_open"}) == 1
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} gets no requests; rushgate status says why"

      - alert: RushgatePoolSlow
        expr: >
          histogram_quantile(0.99,
            sum without (server) (rate(rushgate_backend_latency_seconds_bucket[1m]))) > 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The pool {{ $labels.pool }} takes over a second at p99; tighten its limits"

      - alert: RushgateRedisStale
        expr: rushgate_redis_state_age_seconds > 15
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} serves from old flags and lists; check Redis"

      - alert: RushgateRedisWritesWaiting
        expr: rushgate_redis_pending_writes > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Other boxes lack changes made on {{ $labels.instance }}; run `rushgate status`"

      - alert: RushgateNotLeasing
        # An average, because a slow Redis makes it come and go.
        expr: 0.5 > avg_over_time(rushgate_fleet_leasing[1m])
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps to its even share; `rushgate status` says why"

      - alert: RushgateLeft
        expr: rushgate_left == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is out of the fleet; `rushgate join` brings it back"

      - alert: RushgateStateNotSaved
        expr: rushgate_state_saved == 0
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot save its flags and lists; run `rushgate status`"

      - alert: RushgateTableFilling
        expr: rushgate_table_used / rushgate_table_capacity > 0.9
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "Raise dataplane.tables.{{ $labels.table }}: it is over 90% full"

      - alert: RushgateListFull
        expr: increase(rushgate_list_rejections_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.list }} table turns entries away; run `rushgate status`"

      - alert: RushgateLimitsSkipped
        expr: rate(rushgate_limits_skipped_total[1m]) > 0
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "Some limits are not applied; raise dataplane.tables.buckets"

      - alert: RushgatePortDropping
        expr: >
          sum without (reason)
            (rate(rushgate_drops_total{reason=~"port_missed|transmit_full|hand_over_full"}[1m]))
          / rate(rushgate_frames_received_total[1m]) > 0.001
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} loses frames for lack of speed; add lcores or boxes"

      - alert: RushgateLcoreBusy
        expr: rate(rushgate_lcore_busy_seconds_total[1m]) > 0.9
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Lcore {{ $labels.lcore }} is over 90% busy; add lcores or boxes"

      - alert: RushgateCertificateExpiring
        expr: time() + 14 * 86400 > rushgate_certificate_expiry_timestamp_seconds
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.file }} has under 14 days left; renew it and run `rushgate reload`"
