"""Turns a request's progression, theme and held tracks into the constraints on each bar, for any composer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from vgmc.compose.form import FormPosition
from vgmc.compose.protocol import ComposeRequest, Constraints
from vgmc.compose.styles import compute_tempo
from vgmc.score.harmony import Chord
from vgmc.score.notes import PHRASE_BARS, Bar, Note, Track
from vgmc.score.quantized import Part

_MAX_THEME_INTERVAL_SECONDS = 50.0  # between the starts of two quotations, where the tempo allows


@dataclass(frozen=True, kw_only=True)
class Arrangement:
    """The state of one bar. It holds the request's fields that change only at a bar line."""

    request: ComposeRequest
    progression_bar: int  # bars since the progression was set
    theme_bar: int  # bars since the latest quotation began
    theme_seconds: float  # the same, at the end of this bar
    variation_bar: int  # bars since `track_variation` changed

    @property
    def varied_track(self) -> Track | None:
        """The track that is being varied, for a phrase, while the others repeat."""
        variation = self.request.track_variation
        return variation[0] if variation and self.variation_bar < PHRASE_BARS else None

    @property
    def held_tracks(self) -> frozenset[Track]:
        tracks = frozenset(Track) - {self.varied_track} if self.varied_track else self.request.held_tracks
        return tracks if self.request.melody_track == Track.MELODY else tracks - {Track.MELODY}


def advance_arrangement(previous: Arrangement | None, request: ComposeRequest, bar: Bar) -> Arrangement:
    """Return the arrangement of `bar`. `previous` is that of the bar before it, or None at the start of a piece."""
    bar_seconds = bar.metre.beats * 60 / compute_tempo(request)
    if previous is None:
        return Arrangement(
            request=request, progression_bar=0, theme_bar=0, theme_seconds=bar_seconds, variation_bar=PHRASE_BARS
        )
    is_theme_due = (
        request.theme is not None
        and bar.phrase_end_beat - bar.start_beat == PHRASE_BARS * bar.metre.beats
        and previous.theme_bar >= len(request.theme.bars)
        and previous.theme_seconds + PHRASE_BARS * bar_seconds > _MAX_THEME_INTERVAL_SECONDS
    )
    starts_theme = is_theme_due or request.theme != previous.request.theme
    is_same_variation = request.track_variation == previous.request.track_variation
    return Arrangement(
        request=request,
        progression_bar=previous.progression_bar + 1 if request.chords == previous.request.chords else 0,
        theme_bar=0 if starts_theme else previous.theme_bar + 1,
        theme_seconds=bar_seconds + (0 if starts_theme else previous.theme_seconds),
        variation_bar=previous.variation_bar + 1 if is_same_variation else 0,
    )


def resolve_constraints(
    arrangement: Arrangement,
    requested: Constraints,
    *,
    bar: Bar,
    position: FormPosition,
    melody_track: Track,
    source: tuple[Bar, Sequence[Note]] | None,
) -> Constraints:
    """Add the arrangement's constraints on `bar` to `requested`, which take precedence.

    Held tracks repeat their notes in `source`: the bar one phrase earlier, if there is one, with its notes.
    """
    request = arrangement.request
    chords: tuple[Chord | None, Chord | None] = (None, None)
    fixed_parts: set[Part] = set()
    notes: list[Note] = []
    if source and source[0].metre == bar.metre and not position.is_cadence:
        source_bar, source_notes = source
        tracks = {track for track in arrangement.held_tracks if track == Track.DRUMS or source_bar.key == bar.key}
        notes += [
            replace(note, start_beat=note.start_beat - source_bar.start_beat)
            for note in source_notes
            if note.track in tracks
        ]
        fixed_parts |= {Part[track.name] for track in tracks} | {Part.from_note(note) for note in notes}
        if tracks - {Track.DRUMS}:
            chords = source_bar.chords
    theme = request.theme
    is_melody_free = not fixed_parts & {Part.MELODY, Part[melody_track.name]}
    is_closing = position in (FormPosition.SECOND_LAST, FormPosition.LAST)
    if theme and arrangement.theme_bar < len(theme.bars) and is_melody_free and not is_closing:
        fixed_parts.add(Part.MELODY)
        notes += theme.get_notes(arrangement.theme_bar, bar.key, bar.metre, melody_track)
    if request.chords:
        chords = request.chords.get_chords(arrangement.progression_bar, bar.key)
    fixed_parts -= requested.fixed_parts
    return replace(
        requested,
        chords=(requested.chords[0] or chords[0], requested.chords[1] or chords[1]),
        fixed_parts=requested.fixed_parts | fixed_parts,
        notes=(*requested.notes, *(note for note in notes if Part.from_note(note) in fixed_parts)),
    )
