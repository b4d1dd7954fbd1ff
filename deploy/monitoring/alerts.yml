# The thresholds are starting points. alerts-test.yml shows when each rule fires.
groups:
  - name: tilery
    rules:
      - alert: TileryDown
        expr: up{job=~".*tilery.*"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: TileryErrors
        expr: |
          sum by (job, instance) (rate(tilery_http_requests_total{status=~"5..", status!="503"}[5m]))
            / sum by (job, instance) (rate(tilery_http_requests_total{route!~"healthz|readyz|metrics"}[5m]))
            > 0.01
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "Over 1% of requests fail. The log has the causes; 502 is a remote source or a database."

      - alert: TileryOverloaded
        expr: |
          sum by (job, instance) (rate(tilery_http_requests_total{status="503"}[5m]))
            / sum by (job, instance) (rate(tilery_http_requests_total{route!~"healthz|readyz|metrics"}[5m]))
            > 0.01
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 1% of requests are turned away. Add cores, a GPU or instances."

      # A series starts with its first request, which increase() cannot see.
      - alert: TileryDiskFull
        expr: |
          sum by (job, instance) (
            increase(tilery_http_requests_total{status="507"}[15m]) > 0
              or (tilery_http_requests_total{status="507"} unless tilery_http_requests_total offset 15m)
          )
        labels: { severity: critical }
        annotations:
          summary: "A write was refused because the disk is full."

      - alert: TilerySlowTiles
        expr: |
          histogram_quantile(0.99, sum by (job, instance, le) (
            rate(tilery_http_request_duration_seconds_bucket{route=~".*tile|wmts"}[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One tile in a hundred takes over a second. See the time per stage."

      # A WMS map may be many times the size of a tile.
      - alert: TilerySlowMaps
        expr: |
          histogram_quantile(0.99, sum by (job, instance, le) (
            rate(tilery_http_request_duration_seconds_bucket{route="wms"}[5m]))) > 5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One WMS request in a hundred takes over five seconds."

      - alert: TileryQueueLong
        expr: min_over_time(tilery_queue_depth[5m]) > 256
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Renders arrive faster than they are made."

      - alert: TileryBlockCacheThrashing
        expr: |
          sum by (job, instance, cache) (rate(tilery_cache_requests_total{cache=~"block|gpu_block", result="miss"}[10m]))
            > (sum by (job, instance, cache) (rate(tilery_cache_requests_total{result="hit"}[10m])) + 100)
        for: 30m
        labels: { severity: info }
        annotations:
          summary: "Most blocks are decoded anew. A larger block_cache or gpu_memory may help."

      - alert: TileryGpuFault
        expr: tilery_gpu_fallbacks_total{reason="fault"} > 0
        labels: { severity: critical }
        annotations:
          summary: "The GPU failed, and every tile is made on the CPU until a restart."

      - alert: TileryGpuFallbacks
        expr: |
          sum by (job, instance, reason) (rate(tilery_gpu_fallbacks_total{reason=~"too_large|block"}[10m]))
            / ignoring (reason) group_left sum by (job, instance) (rate(tilery_tiles_rendered_total[10m]))
            > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Over a tenth of the tiles fall back to the CPU, as {{ $labels.reason }}."

      - alert: TileryGpuUnused
        expr: |
          sum by (job, instance) (rate(tilery_tiles_rendered_total{backend="gpu"}[10m])) == 0
            and sum by (job, instance) (rate(tilery_tiles_rendered_total[10m])) > 1000
            and sum by (job, instance) (tilery_gpu_memory_bytes) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The server is busy and holds a GPU, but makes no tile on it."

      # A key that was meant to be revoked may still work.
      - alert: TileryReloadRefused
        expr: |
          sum by (job, instance) (increase(tilery_settings_reloads_total{outcome="refused"}[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: "A reload was refused, so the earlier layers and keys stayed. The log has the cause."

      - alert: TileryMemoryHigh
        expr: tilery_process_resident_memory_bytes / tilery_process_memory_limit_bytes > 0.9
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 90% of the memory limit is in use. Shrink the caches or raise the limit."
