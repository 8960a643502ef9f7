"""Composes loops at several intensities. They share one plan: tempo, key, metre, chords and melody."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from vgmc.compose.form import FormPosition
from vgmc.compose.keys import get_cadence_chords
from vgmc.compose.protocol import Composer, ComposeRequest, Constraints, Passage
from vgmc.compose.styles import STYLE_SPECS, compute_tempo, select_melody_track
from vgmc.errors import UserError
from vgmc.mood.types import Mood
from vgmc.score.harmony import Chord
from vgmc.score.notes import Bar, Note
from vgmc.score.quantized import Part

ComposerFactory = Callable[[], Composer]

_SEAM_ATTEMPT_COUNT = 8
_MAX_SEAM_SEMITONES = {Part.MELODY: 4, Part.BASS: 7}  # a third and a fifth


@dataclass(frozen=True)
class LoopPlan:
    request: ComposeRequest  # with its tempo, key, metre and melody track set
    bars: tuple[Bar, ...]
    melody: tuple[Note, ...]


def plan_loop(create_composer: ComposerFactory, request: ComposeRequest, bar_count: int) -> LoopPlan:
    """Compose `bar_count` bars for `request`, and keep their chords and melody.

    Unless the request's progression or theme decides them, the chords start on the tonic and end on its dominant.
    """
    request = replace(
        request,
        bpm=request.bpm or round(compute_tempo(request)),
        melody_track=select_melody_track(request, "A"),
    )
    first_bar = _get_bar(create_composer().compose(request))
    key = first_bar.key
    request = replace(request, key=key, metre=first_bar.metre)
    theme_bar_count = len(request.theme.bars) if request.theme else 0
    cadence_chords = get_cadence_chords(key, FormPosition.SECOND_LAST)
    assert cadence_chords

    def build_constraints(bar_index: int, previous_notes: Sequence[Note]) -> Constraints:
        chords: tuple[Chord | None, Chord | None] = (None, None)
        if not request.chords and bar_index >= theme_bar_count:
            chords = cadence_chords if bar_index == bar_count - 1 else chords
            chords = (key.get_triad(0), chords[1]) if bar_index == 0 else chords
        return Constraints(chords=chords, required_parts=frozenset({Part.MELODY}))

    passages = _compose_loop(create_composer(), request, bar_count, build_constraints, Part.MELODY)
    bars = {_get_bar(passage).number: _get_bar(passage) for passage in passages}
    melody = tuple(note for note in list_notes(passages) if note.is_melody)
    return LoopPlan(replace(request, theme=None), tuple(bars.values()), melody)


def compose_level(
    create_composer: ComposerFactory, plan: LoopPlan, arousal: float, variation: int, lower_parts: frozenset[Part]
) -> list[Passage]:
    """Compose the accompaniment of `plan` at `arousal`. It includes `lower_parts`, those of the level below.

    The parts of the first bar play in every bar, and no others, so that no instrument enters or leaves at the seam.
    """
    request = replace(plan.request, mood=Mood(plan.request.mood.valence, arousal), variation=variation)
    required_arousal = STYLE_SPECS[request.style].required_arousal
    opening_parts = lower_parts | {part for part in Part if arousal >= required_arousal[part]}

    def build_constraints(bar_index: int, previous_notes: Sequence[Note]) -> Constraints:
        bar = plan.bars[bar_index]
        parts = (find_parts(previous_notes) if bar_index else opening_parts) - {Part.MELODY}
        return Constraints(
            chords=bar.chords,
            fixed_parts=frozenset({Part.MELODY}),
            notes=tuple(
                replace(note, start_beat=note.start_beat - bar.start_beat)
                for note in plan.melody
                if bar.start_beat <= note.start_beat < bar.end_beat
            ),
            required_parts=parts,
            silent_parts=frozenset(Part) - parts - {Part.MELODY} if bar_index else frozenset(),
        )

    return _compose_loop(create_composer(), request, len(plan.bars), build_constraints, Part.BASS)


def list_notes(passages: Iterable[Passage]) -> list[Note]:
    return [note for passage in passages for note in passage.notes]


def find_parts(notes: Iterable[Note]) -> frozenset[Part]:
    return frozenset(map(Part.from_note, notes))


def _compose_loop(
    composer: Composer,
    request: ComposeRequest,
    bar_count: int,
    build_constraints: Callable[[int, Sequence[Note]], Constraints],
    seam_part: Part,
) -> list[Passage]:
    """Compose `bar_count` bars, and resample the last until `seam_part` is near its first pitch.

    A composer cannot look ahead to the first bar. If no attempt is near enough, the nearest is kept.
    """
    passages: list[Passage] = []
    for bar_index in range(bar_count - 1):
        constraints = build_constraints(bar_index, list_notes(passages))
        passages += _compose_bar(composer, replace(request, constraints=constraints))
    request = replace(request, constraints=build_constraints(bar_count - 1, list_notes(passages)))
    candidates = []
    for attempt in range(_SEAM_ATTEMPT_COUNT):
        last_bar = _compose_bar(composer, replace(request, variation=request.variation + attempt))
        candidates.append(passages + last_bar)
        if _compute_seam_semitones(candidates[-1], seam_part) <= _MAX_SEAM_SEMITONES[seam_part]:
            break
        composer.rewind(last_bar[0].start_beat)
    return min(candidates, key=lambda candidate: _compute_seam_semitones(candidate, seam_part))


def _compose_bar(composer: Composer, request: ComposeRequest) -> list[Passage]:
    passages = [composer.compose(request)]
    while passages[-1].end_beat < _get_bar(passages[-1]).end_beat - 1e-6:
        passages.append(composer.compose(request))
    return passages


def _compute_seam_semitones(passages: Sequence[Passage], part: Part) -> int:
    """Return the interval from the last note of `part` to its first, or 0 if it has no notes."""
    pitches = [note.pitch for note in list_notes(passages) if Part.from_note(note) == part]
    return abs(pitches[-1] - pitches[0]) if pitches else 0


def _get_bar(passage: Passage) -> Bar:
    if passage.bar is None:
        raise UserError("This composer has no bars, so it cannot loop. Add --set composer=transformer.")
    return passage.bar
