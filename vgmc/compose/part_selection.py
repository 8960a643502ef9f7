"""Which parts must and must not play in a bar, from the style table, the request and the parts' recent rests."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from vgmc.compose.protocol import ComposeRequest, Constraints
from vgmc.compose.styles import STYLE_SPECS
from vgmc.score.notes import Note, Track
from vgmc.score.quantized import Part

_MAX_REST_BARS = (1, 2, 7, 7, 7, 2)  # for each part, at or above its style's `required_arousal`
_ACCOMPANYING_PARTS = frozenset({Part.PIANO, Part.GUITAR, Part.STRINGS})


@dataclass(frozen=True)
class PartSelection:
    required: frozenset[Part]
    silent: frozenset[Part]
    anchors: frozenset[Part]  # at least one of these must play


def select_parts(
    request: ComposeRequest,
    constraints: Constraints,
    *,
    melody_track: Track,
    forced_parts: Collection[Part],
    previous_bars: Sequence[Sequence[Note]],
) -> PartSelection:
    """Select among the parts that `constraints` does not fix. `forced_parts` play whatever the style says."""
    style = STYLE_SPECS[request.style]
    arousal = request.mood.arousal
    melody_part = Part[melody_track.name]
    silent = {part for part in Part if arousal < style.allowed_arousal[part]}
    audible = set(Part) - {Part[track.name] for track in request.muted_tracks}
    if melody_part not in audible:
        audible.discard(Part.MELODY)
    anchors = (_ACCOMPANYING_PARTS & audible) - silent
    required = {*forced_parts, *constraints.required_parts, *(() if anchors else audible)}
    if any(chord and chord.bass is not None for chord in constraints.chords):
        required.add(Part.BASS)
    silent = (silent - required) | constraints.silent_parts
    if melody_part in constraints.fixed_parts:  # the track is fixed as a whole
        silent.add(Part.MELODY)
    for part in Part:
        recent_notes = (note for notes in previous_bars[-_MAX_REST_BARS[part] :] for note in notes)
        is_due = arousal >= style.required_arousal[part] and not any(
            part in (Part.from_note(note), Part[note.track.name]) for note in recent_notes
        )
        if is_due or part == style.principal_part:
            required.add(part)
    return PartSelection(frozenset(required - silent), frozenset(silent), frozenset(anchors - silent))
