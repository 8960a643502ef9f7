version: 1
description: Zumerle's rule as published. The top fifth of steps restart the music, at least 3 s apart.
calibration: off
smoothing: 0
percentile: 80
min_duration: 3
min_change: 0
max_drift: off
quantize: now
transition: restart
primer: anthem
humanize: 0
