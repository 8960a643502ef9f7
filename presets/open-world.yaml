version: 1
description: Game music for long exploring. It changes seldom, and only on a bar line.
smoothing: 4
percentile: 90
min_duration: 16
min_change: 0.25
max_drift: 0.5
quantize: bar
style: game
primer: quest
tracks:
  drums:
    gain: 0.7
