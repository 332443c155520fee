# Example Prometheus rules for Fleetkeeper's metrics. operations.md describes each metric.
groups:
  - name: fleetkeeper
    rules:
      - alert: FleetkeeperReplicasBlocked
        expr: sum by (cluster) (max by (cluster, rule) (fleetkeeper_blocked_replicas)) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} replicas in {{ $labels.cluster }} cannot be replaced."
      - alert: FleetkeeperClusterNotRead
        expr: fleetkeeper_cluster_read_age_seconds > 3 * fleetkeeper_cluster_read_interval_seconds + 300
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }} has not been read for {{ $value | humanizeDuration }}."
      - alert: FleetkeeperClusterPartlyRead
        expr: fleetkeeper_cluster_health{state="partial"} == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Some kinds in {{ $labels.cluster }} cannot be read, so remedies are withheld."
      - alert: FleetkeeperBreakerTripped
        expr: fleetkeeper_breaker_tripped == 1
        labels: {severity: warning}
        annotations:
          summary: "The breaker of {{ $labels.cluster }} tripped. Clean-ups wait until an admin resets it."
      - alert: FleetkeeperPlanFailed
        expr: delta(fleetkeeper_plans{state="failed"}[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A plan failed in {{ $labels.cluster }}. Its page says what state it left."
      - alert: FleetkeeperStorageToReclaim
        expr: sum by (cluster) (max by (cluster, rule) (fleetkeeper_reclaimable_bytes)) > 2 ^ 40
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "{{ $value | humanize1024 }}B can be reclaimed in {{ $labels.cluster }}."
      - alert: FleetkeeperDataDestroyed
        expr: delta(fleetkeeper_lost_volumes[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "PVs in {{ $labels.cluster }} were destroyed outside a plan."
      - alert: FleetkeeperDataRescued
        expr: delta(fleetkeeper_rescued_volumes[1h]) > 0
        labels: {severity: info}
        annotations:
          summary: "PVCs in {{ $labels.cluster }} were deleted outside a plan. Their data is in quarantine."
      - alert: FleetkeeperProtectionNotApplied
        expr: fleetkeeper_bound_bytes{cover=~"pending|contested|undone|doomed"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize1024 }}B in {{ $labels.cluster }} should be protected, and is {{ $labels.cover }}."
      - alert: FleetkeeperExposureGrew
        expr: fleetkeeper_exposed_bytes - fleetkeeper_exposed_bytes offset 1d > 2 ^ 40
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.cluster }} has {{ $value | humanize1024 }}B more unprotected data than a day ago."
      - alert: FleetkeeperCloneSetUpdateWouldDestroyData
        expr: fleetkeeper_clonesets_at_risk_bytes > 0
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "Updating the CloneSets of {{ $labels.cluster }} could destroy {{ $value | humanize1024 }}B."
      - alert: FleetkeeperBackgroundDown
        expr: fleetkeeper_background_up == 0 or absent(fleetkeeper_background_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Fleetkeeper cannot be scraped, or its beat or a worker is silent."
      - alert: FleetkeeperNotificationsStuck
        expr: fleetkeeper_unsent_notifications > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Notifications are not going out. The worker's log names the destination."
