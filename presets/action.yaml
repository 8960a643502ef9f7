version: 1
description: Fast game music that reacts quickly to the video, for shooters and racers.
smoothing: 0.4
percentile: 70
min_duration: 2
max_drift: 0.25
style: game
primer: chase
guidance: 1.5
humanize: 0.1
