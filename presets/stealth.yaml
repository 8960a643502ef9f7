version: 1
description: Sneaking bass and guitar, always in D minor.
smoothing: 1.5
min_duration: 4
primer: sneak
key: D minor
tracks:
  piano:
    gain: 0.6
  strings:
    mute: on
  bass:
    gain: 1.2
