# For `promtool test rules`. Each alert fires for the bad series, and not for the good one beside it.
rule_files: [../../deploy/monitoring/alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="boxcar", instance="gone"}', values: 1 0x10}
      - {series: 'up{job="boxcar", instance="restarted"}', values: 1 1 1 0 1x10}
      - {series: 'up{job="other", instance="other"}', values: 0x10}
    alert_rule_test:
      - {alertname: BoxcarMissing, eval_time: 10m}
      - alertname: BoxcarDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: boxcar, instance: gone}
            exp_annotations: {summary: gone cannot be scraped. Read its log.}

  - interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x10}
    alert_rule_test:
      - alertname: BoxcarMissing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Prometheus knows of no replica. See that one is scheduled.}

  - interval: 1m
    input_series:
      - {series: 'boxcar_requests_total{model="full", status="ok"}', values: 0+90x20}
      - {series: 'boxcar_requests_total{model="full", status="resource_exhausted"}', values: 0+6x20}
      - {series: 'boxcar_requests_total{model="full", status="deadline_exceeded"}', values: 0+4x20}
      - {series: 'boxcar_requests_total{model="full", status="internal"}', values: 3x20}
      - {series: 'boxcar_requests_total{model="buggy", status="dropped"}', values: 0+99x20}
      - {series: 'boxcar_requests_total{model="buggy", status="resource_exhausted"}', values: 0+1x20}
      - {series: 'boxcar_requests_total{model="buggy", status="internal"}', values: 0x12 1x8}
    alert_rule_test:
      - alertname: BoxcarOverloaded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, model: full}
            exp_annotations: {summary: full refuses 10% of requests. Add replicas.}
      - alertname: BoxcarInternalErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, model: buggy}
            exp_annotations: {summary: Requests to buggy fail inside the server. Its log has the cause.}

  - interval: 1m
    input_series:
      - {series: 'boxcar_queue_depth{instance="behind"}', values: 20x12}
      - {series: 'boxcar_queue_depth{instance="bursty"}', values: 90 90 0 90 90 0 90 90 0 90 90 0 90}
    alert_rule_test:
      - alertname: BoxcarQueueStanding
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: behind}
            exp_annotations: {summary: "The queue of behind never clears. Add replicas, or spread the load."}

  - interval: 1m
    input_series:
      - {series: 'boxcar_request_duration_seconds_bucket{model="slow", le="5"}', values: 0+90x20}
      - {series: 'boxcar_request_duration_seconds_bucket{model="slow", le="10"}', values: 0+100x20}
      - {series: 'boxcar_request_duration_seconds_bucket{model="slow", le="+Inf"}', values: 0+100x20}
      - {series: 'boxcar_request_duration_seconds_bucket{model="quick", le="5"}', values: 0+98x20}
      - {series: 'boxcar_request_duration_seconds_bucket{model="quick", le="10"}', values: 0+100x20}
      - {series: 'boxcar_request_duration_seconds_bucket{model="quick", le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - alertname: BoxcarSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, model: slow}
            exp_annotations: {summary: A twentieth of requests to slow are slow. See which stage is.}

  - interval: 1m
    input_series:
      - {series: 'boxcar_model_loads_total{model="new", status="failed"}', values: _x50 1x10}
      - {series: 'boxcar_model_loads_total{model="again", status="failed"}', values: 1x50 2x10}
      - {series: 'boxcar_model_loads_total{model="mended", status="failed"}', values: 0 1x60}
      - {series: 'boxcar_model_loads_total{model="mended", status="ok"}', values: 1x50 2x10}
    alert_rule_test:
      - alertname: BoxcarModelFailedToLoad
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning, model: new, status: failed}
            exp_annotations: {summary: A version of new did not load. The repository's index says why.}
          - exp_labels: {severity: warning, model: again, status: failed}
            exp_annotations: {summary: A version of again did not load. The repository's index says why.}

  - interval: 1m
    input_series:
      - {series: 'boxcar_tls_certificate_expiry_timestamp_seconds{instance="old"}', values: 500000x70}
      - {series: 'boxcar_tls_certificate_expiry_timestamp_seconds{instance="new"}', values: 700000x70}
    alert_rule_test:
      - alertname: BoxcarCertificateExpiring
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, instance: old}
            exp_annotations: {summary: The certificate of old has under a week left. Renew it.}

  - interval: 15s
    input_series:
      - {series: 'boxcar_camera_up{camera="gone"}', values: 1x7 0x20}
      - {series: 'boxcar_camera_up{camera="flapping"}', values: 0 0 0 1 0 0 0 1 0 0 0 1 0 0 0 1 0 0 0 1 0 0 0 1 0}
      - {series: 'boxcar_camera_up{camera="rebooted"}', values: 1x15 0x4 1x7}
    alert_rule_test:
      - alertname: BoxcarCameraDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, camera: gone}
            exp_annotations: {summary: Camera gone gives few frames or none. The log says why.}
          - exp_labels: {severity: warning, camera: flapping}
            exp_annotations: {summary: Camera flapping gives few frames or none. The log says why.}

  - interval: 1m
    input_series:
      - {series: 'boxcar_camera_frames_total{camera="door", status="ok"}', values: 0+30x15}
      - {series: 'boxcar_camera_frames_total{camera="door", status="failed"}', values: 0+30x15}
      - {series: 'boxcar_camera_frames_total{camera="door", status="skipped"}', values: 0+1500x15}
      - {series: 'boxcar_camera_frames_total{camera="yard", status="ok"}', values: 0+99x15}
      - {series: 'boxcar_camera_frames_total{camera="yard", status="failed"}', values: 0+1x15}
    alert_rule_test:
      - alertname: BoxcarCameraFramesFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, camera: door}
            exp_annotations: {summary: 50% of the frames of door fail. The log says why.}
