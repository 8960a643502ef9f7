"""The table of styles: the tempo of each, and the range and arousal in which each part plays."""

from dataclasses import dataclass
from math import inf

from vgmc.compose.protocol import ComposeRequest
from vgmc.score.notes import Style, Track
from vgmc.score.quantized import KIT, Part

# Sounding MIDI pitches. The melody's range suits every track that may play it.
PITCH_RANGES = {
    Part.BASS: (28, 55),
    Part.PIANO: (33, 88),
    Part.GUITAR: (40, 81),
    Part.STRINGS: (36, 91),
    Part.MELODY: (55, 86),
}
_TEMPO_OCTAVES = 0.42  # from neutral arousal to either end


@dataclass(frozen=True, kw_only=True)
class StyleSpec:
    bpm: float  # at neutral arousal
    allowed_arousal: tuple[float, ...]  # for each Part, the arousal from which it may play
    required_arousal: tuple[float, ...]  # and from which it must not rest for long
    melody_tracks: tuple[Track, Track]  # the second plays the B section
    principal_part: Part | None = None  # plays in every bar
    drum_pitches: tuple[int, ...] = KIT
    max_drum_notes: float = inf  # in a bar
    max_arousal: float = 1.0  # the network's arousal input is scaled to end here


# Parts: drums, bass, piano, guitar, strings, melody.
STYLE_SPECS: dict[Style, StyleSpec] = {
    "band": StyleSpec(
        bpm=112,
        allowed_arousal=(-0.3, -1, -1, -1, -1, -1),
        required_arousal=(-0.1, -0.9, 0.7, 0.7, 0.7, -1),
        melody_tracks=(Track.PIANO, Track.GUITAR),
    ),
    "game": StyleSpec(
        bpm=120,
        allowed_arousal=(-0.4, -1, -1, -1, -1, -1),
        required_arousal=(-0.1, -0.9, 0.7, 0.7, 0.7, -1),
        melody_tracks=(Track.PIANO, Track.GUITAR),
    ),
    "cinematic": StyleSpec(
        bpm=104,
        allowed_arousal=(0.25, -1, -1, 0.7, -1, -1),
        required_arousal=(0.7, 0.3, 0.7, 0.7, -1, -1),
        melody_tracks=(Track.STRINGS, Track.PIANO),
        principal_part=Part.STRINGS,
        drum_pitches=(36, 38, 41, 43, 45, 47, 49),  # an orchestra's: no hi-hat or ride
        max_drum_notes=4,
    ),
    "ambient": StyleSpec(
        bpm=84,
        allowed_arousal=(inf, -1, -1, -1, -1, -1),
        required_arousal=(inf, 0.3, 0.7, 0.7, 0.3, -1),
        melody_tracks=(Track.PIANO, Track.PIANO),
        max_arousal=-0.4,  # 95% of the corpus's ambient bars are below -0.66
    ),
}


def compute_tempo(request: ComposeRequest) -> float:
    """Return `request.bpm` if it is set, or else the primer's or the style's tempo scaled by arousal."""
    if request.bpm is not None:
        return request.bpm
    base_bpm = request.primer.bpm if request.primer else STYLE_SPECS[request.style].bpm
    bpm = base_bpm * 2 ** (_TEMPO_OCTAVES * request.mood.arousal)
    return float(min(max(bpm, min(base_bpm, 48)), max(base_bpm, 200)))


def select_melody_track(request: ComposeRequest, section: str | None) -> Track:
    first, second = STYLE_SPECS[request.style].melody_tracks
    return request.melody_track or (second if section == "B" else first)
