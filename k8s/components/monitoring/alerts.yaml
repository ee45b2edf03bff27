apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: rigatino
spec:
  groups:
    - name: rigatino
      rules:
        - alert: RigatinoDown
          expr: absent(up{job="rigatino"} == 1)
          for: 2m
          labels: { severity: critical }
          annotations: { summary: Prometheus cannot scrape any gateway. }
        # Unready pods are still scraped and receive no requests, so neither `up` nor the error rate shows this.
        - alert: RigatinoNotReady
          expr: kube_deployment_status_replicas_available{namespace="rigatino", deployment=~"rigatino|triton"} == 0
          for: 2m
          labels: { severity: critical }
          annotations: { summary: "Deployment {{ $labels.deployment }} has no ready pod." }
        - alert: RigatinoFailing
          expr: sum(rate(rigatino_requests_total{status=~"5.."}[5m])) / sum(rate(rigatino_requests_total[5m])) > 0.02
          for: 5m
          labels: { severity: critical }
          annotations: { summary: Over 2% of requests fail. 503 means that Triton is unavailable. }
        - alert: RigatinoOverloaded
          expr: sum(rate(rigatino_requests_total{status="429"}[5m])) / sum(rate(rigatino_requests_total[5m])) > 0.05
          for: 10m
          labels: { severity: warning }
          annotations: { summary: Over 5% of requests are rejected with 429. Raise maxReplicas. }
        - alert: RigatinoQueueSlow
          expr: histogram_quantile(0.95, sum by (le) (rate(rigatino_queue_seconds_bucket{lane="small"}[5m]))) > 2
          for: 10m
          labels: { severity: warning }
          annotations: { summary: The 95th percentile of the queue time for small requests exceeds 2 s. }
        - alert: RigatinoJobsStalled
          expr: max(rigatino_jobs{status="queued"}) > 0 unless max(rigatino_jobs{status="running"}) > 0
          for: 10m
          labels: { severity: critical }
          annotations: { summary: Jobs are queued and no worker runs any. }
        - alert: RigatinoUncertaintyDrift
          expr: |
            sum(rate(rigatino_mean_uncertainty_sum[1h])) / sum(rate(rigatino_mean_uncertainty_count[1h]))
              > 1.5 * sum(rate(rigatino_mean_uncertainty_sum[1d] offset 2h))
                    / sum(rate(rigatino_mean_uncertainty_count[1d] offset 2h))
            and sum(increase(rigatino_mean_uncertainty_count[1h])) > 100
          for: 30m
          labels: { severity: info }
          annotations: { summary: Mean uncertainty is over 1.5 times the previous day's. Consider recalibrating. }
