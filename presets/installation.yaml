version: 1
description: Slow and drumless, for a room. It changes between phrases, and releases an idle override.
override_timeout: 60
override_release: 10
smoothing: 8
percentile: 95
min_duration: 30
min_change: 0.25
max_drift: 0.5
quantize: phrase
style: ambient
primer: drift
temperature: 0.9
tracks:
  drums:
    mute: on
