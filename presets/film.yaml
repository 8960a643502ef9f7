version: 1
description: Strings and piano under a story. It follows scenes, not shots.
smoothing: 2
percentile: 88
min_duration: 8
min_change: 0.2
max_drift: 0.45
quantize: bar
style: cinematic
primer: lament
humanize: 0.5
tracks:
  drums:
    gain: 0.6
  strings:
    gain: 1.15
  guitar:
    mute: on
