version: 1
description: A lullaby led by the piano, rocking gently in 6/8.
smoothing: 3
min_duration: 8
quantize: bar
style: cinematic
primer: lullaby
temperature: 0.9
tracks:
  drums:
    mute: on
  strings:
    gain: 0.6
  bass:
    gain: 0.4
  guitar:
    gain: 0.6
