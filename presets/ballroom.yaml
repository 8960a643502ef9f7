version: 1
description: A waltz at a steady 150 BPM, for dancers. The mood changes all but the tempo.
min_duration: 6
quantize: bar
primer: waltz
tempo: 150
