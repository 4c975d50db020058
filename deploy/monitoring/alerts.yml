# Each rule ends in its threshold.
groups:
  - name: boxcar
    rules:
      - alert: BoxcarDown
        expr: up{job="boxcar"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped. Read its log."

      - alert: BoxcarMissing
        expr: (count(up{job="boxcar"}) or vector(0)) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus knows of no replica. See that one is scheduled.

      - alert: BoxcarInternalErrors
        expr: sum by (model) (rate(boxcar_requests_total{status="internal"}[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Requests to {{ $labels.model }} fail inside the server. Its log has the cause."

      - alert: BoxcarOverloaded
        expr: >-
          sum by (model) (rate(boxcar_requests_total{status=~"resource_exhausted|deadline_exceeded"}[5m]))
          / sum by (model) (rate(boxcar_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }} refuses {{ $value | humanizePercentage }} of requests. Add replicas."

      - alert: BoxcarQueueStanding
        expr: min_over_time(boxcar_queue_depth[5m]) > 8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The queue of {{ $labels.instance }} never clears. Add replicas, or spread the load."

      - alert: BoxcarSlow
        expr: >-
          histogram_quantile(0.95,
          sum by (model, le) (rate(boxcar_request_duration_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A twentieth of requests to {{ $labels.model }} are slow. See which stage is."

      - alert: BoxcarModelFailedToLoad
        # A first failure has no earlier sample to rise from.
        expr: >-
          (boxcar_model_loads_total{status="failed"}
          - (boxcar_model_loads_total offset 30m or 0 * boxcar_model_loads_total)) > 0
        labels: {severity: warning}
        annotations:
          summary: "A version of {{ $labels.model }} did not load. The repository's index says why."

      - alert: BoxcarCertificateExpiring
        expr: (boxcar_tls_certificate_expiry_timestamp_seconds - time()) / 86400 < 7
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} has under a week left. Renew it."

      - alert: BoxcarCameraDown
        # An average, since a camera that keeps dropping is up now and then.
        expr: avg_over_time(boxcar_camera_up[2m]) < 0.5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Camera {{ $labels.camera }} gives few frames or none. The log says why."

      - alert: BoxcarCameraFramesFailing
        expr: >-
          sum by (camera) (rate(boxcar_camera_frames_total{status="failed"}[5m]))
          / sum by (camera) (rate(boxcar_camera_frames_total{status!="skipped"}[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the frames of {{ $labels.camera }} fail. The log says why."
