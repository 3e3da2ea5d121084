groups:
  - name: streamspk
    rules:
      - alert: StreamspkDown
        expr: up{job="streamspk"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The daemon does not answer, and live feeds are filling their buffers.

      - alert: StreamspkStoreFailing
        expr: streamspk_store_up == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: Events cannot be stored. Is the disk full or read-only?

      - alert: StreamspkFeedDead
        expr: streamspk_feed_silence_seconds > 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The feed {{ $labels.stream }} sends no audio.

      - alert: StreamspkFeedSilent
        expr: streamspk_feed_dead_air_seconds > 60
        labels: {severity: critical}
        annotations:
          summary: The feed {{ $labels.stream }} carries only silence.

      - alert: StreamspkLagging
        expr: streamspk_worst_lag_seconds > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Audio waits more than 5 s to be judged.

      - alert: StreamspkAudioLost
        expr: increase(streamspk_gap_seconds_total[10m]) > 0 or increase(streamspk_engine_failures_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Audio was lost. The gap and stream_ended events say where and why.

      - alert: StreamspkRefusingMessages
        expr: rate(streamspk_rejected_messages_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A client keeps being refused ({{ $labels.code }}).

      - alert: StreamspkOutOfDate
        expr: streamspk_config_current == 0 or streamspk_model_current == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: New settings, speakers or a new model failed to load. See the log.
