version: 1
description: Evolved themes on strings, piano and guitar. Each scene has its own, which returns with it.
smoothing: 3
percentile: 88
min_duration: 10
min_change: 0.2
quantize: bar
composer: metacompose
style: cinematic
humanize: 0.5
