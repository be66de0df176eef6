# Prometheus rules for drover server. Every replica reports the whole fleet, so each rule folds them.
groups:
  - name: drover
    rules:
      - alert: DroverDown
        expr: absent(drover_database_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Drover server answers, so nothing is repaired, renewed or backed up.
      - alert: DroverDatabaseDown
        expr: drover_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read its database. Operations wait for it."
      - alert: DroverAwaitsTakeover
        expr: max(drover_awaiting_takeover) == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The database was restored, and nothing acts until drover admin takeover.
      - alert: DroverClusterFrozen
        expr: max by (project) (drover_clusters_frozen) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} clusters of {{ $labels.project }} are not repaired, renewed or backed up. See drover admin takeover --dry-run."
      - alert: DroverClusterUnavailable
        expr: max by (project) (drover_clusters_by_health{health="unavailable"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} clusters of {{ $labels.project }} do not serve. See drover status."
      - alert: DroverClusterDegraded
        expr: max by (project) (drover_clusters_by_health{health="degraded"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} clusters of {{ $labels.project }} have a broken member. See drover status."
      - alert: DroverClusterFailed
        expr: sum by (project) (max by (project, kind) (drover_clusters{state="failed"})) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The last change of {{ $value }} clusters of {{ $labels.project }} failed. See drover why."
      - alert: DroverNeedsUser
        expr: max by (project) (drover_clusters_by_maintenance{state="action-needed"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} clusters of {{ $labels.project }} need their user to act. See drover why."
      - alert: DroverOperationStuck
        expr: max by (project) (drover_operation_oldest_seconds{state=~"pending|waiting|paused"}) > 2 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "An operation of {{ $labels.project }} waits, {{ $value | humanizeDuration }} after it began. See drover operation list."
      - alert: DroverInternalErrors
        expr: max by (project, type) (increase(drover_operations_total{error_class="internal"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A fault in Drover failed an operation of {{ $labels.project }}. The server's log has the cause."
      - alert: DroverQueueSlow
        expr: histogram_quantile(0.9, sum by (le) (rate(drover_queue_delay_seconds_bucket[10m]))) > 60
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Operations wait over a minute for a worker. Add a replica.
      - alert: DroverCertificateExpiring
        expr: min by (project) (drover_certificate_remaining_seconds) < 14 * 86400
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: "A certificate in {{ $labels.project }} has {{ $value | humanizeDuration }} left. See drover status."
      - alert: DroverBackupOverdue
        expr: >-
          max by (project, cluster) (drover_backup_age_seconds) > 2 * max by (project, cluster) (drover_backup_interval_seconds)
          or max by (project, cluster) (drover_backup_failures) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }} of {{ $labels.project }} has missed its scheduled backups. See drover events."
      - alert: DroverRolloutPaused
        expr: max by (project) (drover_rollouts{state="paused"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A rollout in {{ $labels.project }} is paused. See drover rollout list."
