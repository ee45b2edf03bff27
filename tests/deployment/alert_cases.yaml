rule_files: [rules.yaml]
tests:
  - name: no alert fires for a healthy service
    interval: 1m
    input_series:
      - { series: 'up{job="rigatino"}', values: 1x300 }
      - { series: 'kube_deployment_status_replicas_available{namespace="rigatino",deployment="rigatino"}', values: 1x300 }
      - { series: 'kube_deployment_status_replicas_available{namespace="rigatino",deployment="rigatino-worker"}', values: 0x300 }
      - { series: 'rigatino_requests_total{status="200"}', values: 0+100x300 }
      - { series: 'rigatino_requests_total{status="503"}', values: 0+1x300 }
      - { series: 'rigatino_requests_total{status="429"}', values: 0+1x300 }
      - { series: 'rigatino_queue_seconds_bucket{lane="small",le="0.5"}', values: 0+100x300 }
      - { series: 'rigatino_queue_seconds_bucket{lane="small",le="+Inf"}', values: 0+100x300 }
      - { series: rigatino_mean_uncertainty_count, values: 0+100x300 }
      - { series: rigatino_mean_uncertainty_sum, values: 0+5x300 }
      - { series: 'rigatino_jobs{status="queued"}', values: 9x300 }
      - { series: 'rigatino_jobs{status="running"}', values: 1x300 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 300m, exp_samples: [] }
  - name: each fault fires its alert
    interval: 1m
    input_series:
      - { series: 'up{job="rigatino"}', values: 0x300 }
      - { series: 'rigatino_requests_total{status="200"}', values: 0+100x300 }
      - { series: 'rigatino_requests_total{status="503"}', values: 0+10x300 }
      - { series: 'rigatino_requests_total{status="429"}', values: 0+10x300 }
      - { series: 'rigatino_queue_seconds_bucket{lane="small",le="2.5"}', values: 0+50x300 }
      - { series: 'rigatino_queue_seconds_bucket{lane="small",le="+Inf"}', values: 0+100x300 }
      - { series: rigatino_mean_uncertainty_count, values: 0+100x300 }
      - { series: rigatino_mean_uncertainty_sum, values: 0+5x200 1015+15x99 }
      - { series: 'rigatino_jobs{status="queued"}', values: 9x300 }
      - { series: 'rigatino_jobs{status="running"}', values: 0x300 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 300m
        exp_samples:
          - { labels: '{alertname="RigatinoDown"}', value: 1 }
          - { labels: '{alertname="RigatinoFailing"}', value: 1 }
          - { labels: '{alertname="RigatinoJobsStalled"}', value: 1 }
          - { labels: '{alertname="RigatinoOverloaded"}', value: 1 }
          - { labels: '{alertname="RigatinoQueueSlow"}', value: 1 }
          - { labels: '{alertname="RigatinoUncertaintyDrift"}', value: 1 }
  - name: every gateway is scraped but unready, and receives no requests
    interval: 1m
    input_series:
      - { series: 'up{job="rigatino"}', values: 1x30 }
      - { series: 'rigatino_requests_total{status="200"}', values: 0+100x10 1000x19 }
      - { series: 'kube_deployment_status_replicas_available{namespace="rigatino",deployment="rigatino"}', values: 2x10 0x19 }
    alert_rule_test:
      - { alertname: RigatinoNotReady, eval_time: 12m, exp_alerts: [] }
      - alertname: RigatinoNotReady
        eval_time: 14m
        exp_alerts:
          - exp_labels: { severity: critical, namespace: rigatino, deployment: rigatino }
            exp_annotations: { summary: Deployment rigatino has no ready pod. }
  - name: every gateway has disappeared from service discovery
    interval: 1m
    input_series:
      - { series: 'up{job="rigatino"}', values: 1x10 stale }
    alert_rule_test:
      - { alertname: RigatinoDown, eval_time: 10m, exp_alerts: [] }
      - alertname: RigatinoDown
        eval_time: 14m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: Prometheus cannot scrape any gateway. }
