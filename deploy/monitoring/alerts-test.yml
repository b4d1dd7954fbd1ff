# promtool test rules alerts-test.yml
# Each rule must fire for the instance "bad", and not for "good".
rule_files:
  - alerts.yml
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - series: 'up{job="tilery", instance="bad"}'
        values: 0x60
      - series: 'up{job="tilery", instance="good"}'
        values: 1x60
    alert_rule_test:
      - alertname: TileryDown
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: tilery, instance: bad, severity: critical }
            exp_annotations:
              summary: "bad cannot be scraped."

  - interval: 1m
    input_series:
      - series: 'tilery_http_requests_total{job="tilery", instance="bad", route="tile", status="200"}'
        values: 0+600x60
      - series: 'tilery_http_requests_total{job="tilery", instance="good", route="tile", status="200"}'
        values: 0+600x60
      - series: 'tilery_http_requests_total{job="tilery", instance="bad", route="tile", status="502"}'
        values: 0+30x60
      - series: 'tilery_http_requests_total{job="tilery", instance="good", route="tile", status="502"}'
        values: 0+1x60
    alert_rule_test:
      - alertname: TileryErrors
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: tilery, instance: bad, severity: critical }
            exp_annotations:
              summary: "Over 1% of requests fail. The log has the causes; 502 is a remote source or a database."

  - interval: 1m
    input_series:
      - series: 'tilery_http_requests_total{job="tilery", instance="bad", route="tile", status="200"}'
        values: 0+600x60
      - series: 'tilery_http_requests_total{job="tilery", instance="good", route="tile", status="200"}'
        values: 0+600x60
      - series: 'tilery_http_requests_total{job="tilery", instance="bad", route="tile", status="503"}'
        values: 0+30x60
      - series: 'tilery_http_requests_total{job="tilery", instance="good", route="tile", status="503"}'
        values: 0+1x60
    alert_rule_test:
      - alertname: TileryOverloaded
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: tilery, instance: bad, severity: warning }
            exp_annotations:
              summary: "Over 1% of requests are turned away. Add cores, a GPU or instances."

  - interval: 1m
    input_series:
      - series: 'tilery_http_requests_total{job="tilery", instance="bad", route="layer", status="507"}'
        values: _x45 1x15
      - series: 'tilery_http_requests_total{job="tilery", instance="good", route="layer", status="507"}'
        values: 1x60
    alert_rule_test:
      - alertname: TileryDiskFull
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: tilery, instance: bad, severity: critical }
            exp_annotations:
              summary: "A write was refused because the disk is full."

  - interval: 1m
    input_series:
      - series: 'tilery_http_request_duration_seconds_bucket{job="tilery", instance="bad", route="tile", le="0.5"}'
        values: 0+90x60
      - series: 'tilery_http_request_duration_seconds_bucket{job="tilery", instance="good", route="tile", le="0.5"}'
        values: 0+100x60
      - series: 'tilery_http_request_duration_seconds_bucket{job="tilery", instance="bad", route="tile", le="4"}'
        values: 0+100x60
      - series: 'tilery_http_request_duration_seconds_bucket{job="tilery", instance="good", route="tile", le="4"}'
        values: 0+100x60
      - series: 'tilery_http_request_duration_seconds_bucket{job="tilery", instance="bad", route="tile", le="+Inf"}'
        values: 0+100x60
      - series: 'tilery_http_request_duration_seconds_bucket{job="tilery", instance="good", route="tile", le="+Inf"}'
        values: 0+100x60
    alert_rule_test:
      - alertname: TilerySlowTiles
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: tilery, instance: bad, severity: warning }
            exp_annotations:
              summary: "One tile in a hundred takes over a second. See the time per stage."

  - interval: 1m
    input_series:
      - series: 'tilery_queue_depth{job="tilery", instance="bad"}'
        values: 900x60
      - series: 'tilery_queue_depth{job="tilery", instance="good"}'
        values: 3x47 900x2 3x10
    alert_rule_test:
      - alertname: TileryQueueLong
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: tilery, instance: bad, severity: warning }
            exp_annotations:
              summary: "Renders arrive faster than they are made."

  - interval: 1m
    input_series:
      - series: 'tilery_cache_requests_total{job="tilery", instance="bad", cache="block", result="miss"}'
        values: 0+60000x60
      - series: 'tilery_cache_requests_total{job="tilery", instance="good", cache="block", result="miss"}'
        values: 0+60000x60
      - series: 'tilery_cache_requests_total{job="tilery", instance="bad", cache="block", result="hit"}'
        values: 0+6000x60
      - series: 'tilery_cache_requests_total{job="tilery", instance="good", cache="block", result="hit"}'
        values: 0+600000x60
    alert_rule_test:
      - alertname: TileryBlockCacheThrashing
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: tilery, instance: bad, severity: info, cache: block }
            exp_annotations:
              summary: "Most blocks are decoded anew. A larger block_cache or gpu_memory may help."

  - interval: 1m
    input_series:
      - series: 'tilery_gpu_fallbacks_total{job="tilery", instance="bad", reason="fault"}'
        values: 1x60
      - series: 'tilery_gpu_fallbacks_total{job="tilery", instance="good", reason="fault"}'
        values: 0x60
      - series: 'tilery_gpu_fallbacks_total{job="tilery", instance="bad", reason="unavailable"}'
        values: 0x60
      - series: 'tilery_gpu_fallbacks_total{job="tilery", instance="good", reason="unavailable"}'
        values: 1x60
    alert_rule_test:
      - alertname: TileryGpuFault
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: tilery, instance: bad, severity: critical, reason: fault }
            exp_annotations:
              summary: "The GPU failed, and every tile is made on the CPU until a restart."

  - interval: 1m
    input_series:
      - series: 'tilery_gpu_fallbacks_total{job="tilery", instance="bad", reason="too_large"}'
        values: 0+300x60
      - series: 'tilery_gpu_fallbacks_total{job="tilery", instance="good", reason="too_large"}'
        values: 0+6x60
      - series: 'tilery_tiles_rendered_total{job="tilery", instance="bad", backend="gpu"}'
        values: 0+600x60
      - series: 'tilery_tiles_rendered_total{job="tilery", instance="good", backend="gpu"}'
        values: 0+600x60
    alert_rule_test:
      - alertname: TileryGpuFallbacks
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: tilery, instance: bad, severity: warning, reason: too_large }
            exp_annotations:
              summary: "Over a tenth of the tiles fall back to the CPU, as too_large."

  - interval: 1m
    input_series:
      - series: 'tilery_tiles_rendered_total{job="tilery", instance="bad", backend="gpu"}'
        values: 0x60
      - series: 'tilery_tiles_rendered_total{job="tilery", instance="good", backend="gpu"}'
        values: 0x60
      - series: 'tilery_tiles_rendered_total{job="tilery", instance="bad", backend="cpu"}'
        values: 0+90000x60
      - series: 'tilery_tiles_rendered_total{job="tilery", instance="good", backend="cpu"}'
        values: 0+90000x60
      - series: 'tilery_gpu_memory_bytes{job="tilery", instance="bad"}'
        values: 1000000x60
      - series: 'tilery_gpu_memory_bytes{job="tilery", instance="good"}'
        values: 0x60
    alert_rule_test:
      - alertname: TileryGpuUnused
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: tilery, instance: bad, severity: warning }
            exp_annotations:
              summary: "The server is busy and holds a GPU, but makes no tile on it."

  - interval: 1m
    input_series:
      - series: 'tilery_process_resident_memory_bytes{job="tilery", instance="bad"}'
        values: 950x60
      - series: 'tilery_process_resident_memory_bytes{job="tilery", instance="good"}'
        values: 500x60
      - series: 'tilery_process_memory_limit_bytes{job="tilery", instance="bad"}'
        values: 1000x60
      - series: 'tilery_process_memory_limit_bytes{job="tilery", instance="good"}'
        values: 1000x60
    alert_rule_test:
      - alertname: TileryMemoryHigh
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: tilery, instance: bad, severity: warning }
            exp_annotations:
              summary: "Over 90% of the memory limit is in use. Shrink the caches or raise the limit."

  - interval: 1m
    input_series:
      - series: 'tilery_http_request_duration_seconds_bucket{job="tilery", instance="bad", route="wms", le="2.5"}'
        values: 0+90x60
      - series: 'tilery_http_request_duration_seconds_bucket{job="tilery", instance="good", route="wms", le="2.5"}'
        values: 0+100x60
      - series: 'tilery_http_request_duration_seconds_bucket{job="tilery", instance="bad", route="wms", le="10"}'
        values: 0+100x60
      - series: 'tilery_http_request_duration_seconds_bucket{job="tilery", instance="good", route="wms", le="10"}'
        values: 0+100x60
      - series: 'tilery_http_request_duration_seconds_bucket{job="tilery", instance="bad", route="wms", le="+Inf"}'
        values: 0+100x60
      - series: 'tilery_http_request_duration_seconds_bucket{job="tilery", instance="good", route="wms", le="+Inf"}'
        values: 0+100x60
    alert_rule_test:
      - alertname: TilerySlowMaps
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: tilery, instance: bad, severity: warning }
            exp_annotations:
              summary: "One WMS request in a hundred takes over five seconds."

  - interval: 1m
    input_series:
      - series: 'tilery_settings_reloads_total{job="tilery", instance="bad", outcome="refused"}'
        values: 0x40 1x20
      - series: 'tilery_settings_reloads_total{job="tilery", instance="good", outcome="refused"}'
        values: 2x60
      - series: 'tilery_settings_reloads_total{job="tilery", instance="bad", outcome="applied"}'
        values: 0x60
      - series: 'tilery_settings_reloads_total{job="tilery", instance="good", outcome="applied"}'
        values: 0x40 1x20
    alert_rule_test:
      - alertname: TileryReloadRefused
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: tilery, instance: bad, severity: warning }
            exp_annotations:
              summary: "A reload was refused, so the earlier layers and keys stayed. The log has the cause."
