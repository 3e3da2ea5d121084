# promtool test rules config/prometheus/streamspk.rules.test.yml
rule_files: [streamspk.rules.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="streamspk"}', values: 1 1 0 0 0 1}
    alert_rule_test:
      - {eval_time: 2m, alertname: StreamspkDown, exp_alerts: []}
      - eval_time: 4m
        alertname: StreamspkDown
        exp_alerts:
          - exp_labels: {severity: critical, job: streamspk}
            exp_annotations:
              summary: The daemon does not answer, and live feeds are filling their buffers.
      - {eval_time: 5m, alertname: StreamspkDown, exp_alerts: []}

  - interval: 1m
    input_series:
      - {series: 'streamspk_store_up', values: 1 1 0 0 1}
    alert_rule_test:
      - {eval_time: 1m, alertname: StreamspkStoreFailing, exp_alerts: []}
      - eval_time: 3m
        alertname: StreamspkStoreFailing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Events cannot be stored. Is the disk full or read-only?
      - {eval_time: 4m, alertname: StreamspkStoreFailing, exp_alerts: []}

  - interval: 1m
    input_series:
      - {series: 'streamspk_feed_silence_seconds{stream="studio"}', values: 0 0 50 110 170 0}
      - {series: 'streamspk_feed_silence_seconds{stream="news"}', values: 0 6 0 6 0 6}
    alert_rule_test:
      - {eval_time: 2m, alertname: StreamspkFeedDead, exp_alerts: []}
      - eval_time: 4m
        alertname: StreamspkFeedDead
        exp_alerts:
          - exp_labels: {severity: critical, stream: studio}
            exp_annotations:
              summary: The feed studio sends no audio.
      - {eval_time: 5m, alertname: StreamspkFeedDead, exp_alerts: []}

  - interval: 1m
    input_series:
      - {series: 'streamspk_feed_dead_air_seconds{stream="studio"}', values: 0 0 50 110 170 0}
      - {series: 'streamspk_feed_dead_air_seconds{stream="news"}', values: 0 9 0 4 0 20}
    alert_rule_test:
      - {eval_time: 2m, alertname: StreamspkFeedSilent, exp_alerts: []}
      - eval_time: 3m
        alertname: StreamspkFeedSilent
        exp_alerts:
          - exp_labels: {severity: critical, stream: studio}
            exp_annotations:
              summary: The feed studio carries only silence.
      - {eval_time: 5m, alertname: StreamspkFeedSilent, exp_alerts: []}

  - interval: 1m
    input_series:
      - {series: 'streamspk_worst_lag_seconds', values: 0 20 0 9+0x6 0}
    alert_rule_test:
      - {eval_time: 6m, alertname: StreamspkLagging, exp_alerts: []}
      - eval_time: 9m
        alertname: StreamspkLagging
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Audio waits more than 5 s to be judged.
      - {eval_time: 10m, alertname: StreamspkLagging, exp_alerts: []}

  - interval: 1m
    input_series:
      - {series: 'streamspk_gap_seconds_total', values: 0 0 0 4+0x20}
      - {series: 'streamspk_engine_failures_total', values: 0+0x23}
    alert_rule_test:
      - {eval_time: 2m, alertname: StreamspkAudioLost, exp_alerts: []}
      - eval_time: 4m
        alertname: StreamspkAudioLost
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Audio was lost. The gap and stream_ended events say where and why.
      - {eval_time: 20m, alertname: StreamspkAudioLost, exp_alerts: []}

  - interval: 1m
    input_series:
      - {series: 'streamspk_rejected_messages_total{code="malformed"}', values: 0+5x20}
      - {series: 'streamspk_rejected_messages_total{code="too_many"}', values: 0 1+0x19}
    alert_rule_test:
      - {eval_time: 5m, alertname: StreamspkRefusingMessages, exp_alerts: []}
      - eval_time: 18m
        alertname: StreamspkRefusingMessages
        exp_alerts:
          - exp_labels: {severity: warning, code: malformed}
            exp_annotations:
              summary: A client keeps being refused (malformed).

  - interval: 1m
    input_series:
      - {series: 'streamspk_config_current', values: 1 0+0x7 1}
      - {series: 'streamspk_model_current', values: 1+0x9}
    alert_rule_test:
      - {eval_time: 3m, alertname: StreamspkOutOfDate, exp_alerts: []}
      - eval_time: 7m
        alertname: StreamspkOutOfDate
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: New settings, speakers or a new model failed to load. See the log.
      - {eval_time: 9m, alertname: StreamspkOutOfDate, exp_alerts: []}
