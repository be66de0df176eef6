rule_files: [../../../deploy/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: two replicas that report one fleet raise one alert, with its true count
    interval: 1m
    input_series:
      - {series: 'drover_database_up{instance="a"}', values: 1x40}
      - {series: 'drover_clusters{instance="a",project="shop",kind="etcd",state="failed"}', values: 2x40}
      - {series: 'drover_clusters{instance="b",project="shop",kind="etcd",state="failed"}', values: 2x40}
      - {series: 'drover_clusters{instance="b",project="shop",kind="kafka",state="failed"}', values: 1x40}
      - {series: 'drover_clusters_by_health{instance="a",project="shop",health="degraded"}', values: 1x10 0x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: DroverClusterFailed
        exp_alerts:
          - exp_labels: {project: shop, severity: warning}
            exp_annotations: {summary: The last change of 3 clusters of shop failed. See drover why.}
      - {eval_time: 35m, alertname: DroverClusterDegraded}
      - {eval_time: 35m, alertname: DroverDown}

  - name: silence, a first internal error, and missed backups
    interval: 1m
    input_series:
      - {series: 'drover_operations_total{project="shop",type="update",result="failed",error_class="internal"}', values: 0x5 1x40}
      - {series: 'drover_backup_age_seconds{project="shop",cluster="late"}', values: 7300+60x40}
      - {series: 'drover_backup_age_seconds{project="shop",cluster="timely"}', values: 0+60x40}
      - {series: 'drover_backup_age_seconds{project="shop",cluster="by-hand"}', values: 999999x40}
      - {series: 'drover_backup_interval_seconds{project="shop",cluster="late"}', values: 3600x40}
      - {series: 'drover_backup_interval_seconds{project="shop",cluster="timely"}', values: 3600x40}
    alert_rule_test:
      - eval_time: 5m
        alertname: DroverDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No Drover server answers, so nothing is repaired, renewed or backed up."}
      - eval_time: 10m
        alertname: DroverInternalErrors
        exp_alerts:
          - exp_labels: {project: shop, type: update, severity: warning}
            exp_annotations: {summary: A fault in Drover failed an operation of shop. The server's log has the cause.}
      - eval_time: 20m
        alertname: DroverBackupOverdue
        exp_alerts:
          - exp_labels: {project: shop, cluster: late, severity: warning}
            exp_annotations: {summary: late of shop has missed its scheduled backups. See drover events.}
