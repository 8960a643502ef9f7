"""Decides when to compose, when to rewind, and at which beat a change starts. It reads no clock."""

import math
from dataclasses import dataclass, fields, replace

from vgmc.compose.protocol import Composer, ComposeRequest
from vgmc.perform.events import Position, ceil_to_grid, get_next_barline
from vgmc.perform.timeline import PassageTimeline, ScheduledPassage
from vgmc.score.notes import Bar
from vgmc.settings.parameters import Quantize

_SIXTEENTH_BEATS = 0.25
_RECOMPOSE_SECONDS = 0.3  # a change is composed this long before it starts, so that it uses the newest request
_FIRST_PASSAGE_SECONDS = 0.5  # a piece's first passage is slow, because the composer prefills the primer
# A change discards the lookahead, and is often followed by another. So the lookahead grows back gradually.
_MIN_AHEAD_BEATS = 1.5
_MIN_AHEAD_GROWTH = 1 / 8  # in beats per beat
_CADENCE_BEATS = 3  # a cadence this near is not rewound, or a changing mood could postpone the end indefinitely
_HISTORY_BEATS = 128  # the longest phrase that can be looped
_BARLESS_LOOP_BEATS = 16
_MAX_LAG_BEATS = 4
_MAX_NOW_DELAY_SECONDS = 0.08  # with `quantize: now`, a later start than this is traded for a late first note
# The fields of a request that take effect in mid-bar. The others wait for a bar line.
_MID_BAR_FIELDS = frozenset(
    {"mood", "style", "bpm", "temperature", "guidance", "end_beat", "variation", "constraints", "muted_tracks"}
)


@dataclass(frozen=True)
class ScheduledChange:
    """A change to the `ComposeRequest` fields in `field_names`, which is first heard at `beat`."""

    beat: float
    field_names: tuple[str, ...]


def find_change_beat(beat: float, bar: Bar | None, quantize: Quantize) -> float:
    """Return the first `quantize` point at or after `beat`, which lies in `bar`."""
    if quantize == "now":
        return ceil_to_grid(beat, _SIXTEENTH_BEATS)
    if bar is None:
        return ceil_to_grid(beat, {"beat": 1, "bar": 4, "phrase": 16}[quantize])
    if quantize == "beat":
        return min(bar.end_beat, ceil_to_grid(beat, bar.metre.pulse_beats, bar.start_beat))
    return get_next_barline(beat, bar) if quantize == "bar" else max(bar.phrase_end_beat, bar.end_beat)


class CompositionScheduler:
    """Keeps `composer` up to `ahead_beats` ahead of playback, and starts no change within `lead_seconds` from now.

    With both at 0, as in a render, each passage is composed when it is due. A new scheduler joins running playback at
    the next bar line."""

    def __init__(
        self,
        composer: Composer,
        request: ComposeRequest,
        quantize: Quantize = "beat",
        *,
        ahead_beats: float = 0.0,
        lead_seconds: float = 0.0,
    ) -> None:
        self._composer = composer
        self._ahead_beats = ahead_beats
        self._lead_seconds = lead_seconds
        self._active_request = self._target_request = request
        self._quantize = quantize
        self._timeline = PassageTimeline()
        self._composed_beat = 0.0
        self._offset_beats = 0.0  # the playback beat minus the composer's beat
        self._offset_change_beat = 0.0  # the composer cannot rewind past it
        self._pending_change_beat: float | None = None
        self._last_change_beat = -math.inf
        self._lag_beats = 0.0
        self._last_compose_seconds = self._max_compose_seconds = 0.0
        self._late_change_beat: float | None = None
        self._composed_change: ScheduledChange | None = None
        self.latest_change: ScheduledChange | None = None  # pending, or already composed
        self._is_loop_requested = False
        self._loop_span: tuple[float, float] | None = None

    def set_request(self, request: ComposeRequest, quantize: Quantize | None = None) -> None:
        """Compose for `request` from the next `quantize` point. `request.end_beat` is in playback beats."""
        if request.end_beat != self._target_request.end_beat or quantize not in (None, self._quantize):
            self._pending_change_beat = None
        self._target_request = request
        self._quantize = quantize or self._quantize

    def set_looping(self, is_looping: bool) -> None:
        """Loop the current phrase, or leave the loop at the next bar line. Changes are deferred while it loops."""
        self._is_loop_requested = is_looping

    def record_compose_time(self, seconds: float) -> None:
        """Report that the last `compose_next` took `seconds`, during which a request could not be received."""
        self._last_compose_seconds = seconds
        self._max_compose_seconds = max(self._max_compose_seconds, seconds)

    def compose_next(self, position: Position) -> ScheduledPassage | None:
        """Compose one passage if `position` requires it. Call repeatedly until it returns None."""
        earliest_beat = position.beat + (self._lead_seconds * position.bpm / 60 if position.running else 0.0)
        if not self._timeline.passages:
            return self._start_piece(position)
        self._timeline.drop_before(position.beat - _HISTORY_BEATS)
        self._update_loop(earliest_beat)
        if not self._loop_span:
            self._apply_pending_change(position, earliest_beat)
        passages = self._timeline.passages
        if passages and passages[-1].final and self._composed_beat > self._offset_change_beat:
            return self._start_piece(position) if self._target_request.end_beat is None else None
        self._skip_ahead_if_lagging(position)
        is_revised = self._composed_beat in (self._last_change_beat, self._offset_change_beat)
        if self._composed_beat > earliest_beat + self._compute_ahead_beats(position) + 1e-3 and not is_revised:
            return None
        if self._loop_span and self._composed_beat >= self._loop_span[1]:
            repeated = self._timeline.repeat_at(self._composed_beat, self._loop_span[1] - self._loop_span[0])
            return self._add_passage(repeated or self._compose_passage())
        return self._add_passage(self._compose_passage())

    def _compute_ahead_beats(self, position: Position) -> float:
        """Return the current lookahead. It grows back faster for a composer that needs it to cover slow passages."""
        unchanged_beats = max(0.0, position.beat - self._last_change_beat) if self._pending_change_beat is None else 0.0
        growth = max(_MIN_AHEAD_GROWTH, self._max_compose_seconds * position.bpm / 60 / 2)
        return min(self._ahead_beats, _MIN_AHEAD_BEATS + growth * unchanged_beats)

    def _start_piece(self, position: Position) -> ScheduledPassage:
        """Start a piece on the first bar line that leaves time to compose it."""
        self._active_request = self._target_request
        self._pending_change_beat = None
        self._loop_span = None
        margin_beats = _FIRST_PASSAGE_SECONDS * position.bpm / 60 if position.running and self._lead_seconds else 0.0
        barline_beat = get_next_barline(position.beat + margin_beats, position.bar)
        if not self._timeline.passages:
            self._offset_beats = barline_beat
        passage = self._compose_passage()
        delay_beats = max(0.0, barline_beat - passage.start_beat)
        self._offset_beats += delay_beats
        self._offset_change_beat = passage.start_beat + delay_beats
        return self._add_passage(passage.shift(delay_beats))

    def _skip_ahead_if_lagging(self, position: Position) -> None:
        """Move a composer whose lag is large and growing to a future bar line, or its passages would never play."""
        bar = self._find_bar(self._composed_beat) if self._timeline.passages else None
        if self._loop_span or (bar and self._composed_beat < bar.end_beat):
            return
        previous_lag_beats = self._lag_beats
        self._lag_beats = position.beat - self._composed_beat
        if self._lag_beats > previous_lag_beats > _MAX_LAG_BEATS:
            barline_beat = get_next_barline(position.beat + _MAX_LAG_BEATS, position.bar)
            self._offset_beats += barline_beat - self._composed_beat
            self._composed_beat = self._offset_change_beat = barline_beat

    def _compose_passage(self) -> ScheduledPassage:
        request = replace(self._active_request, is_urgent=self._composed_beat == self._late_change_beat)
        if request.end_beat is not None:
            request = replace(request, end_beat=request.end_beat - self._offset_beats)
        composed = self._composer.compose(request)
        passage = ScheduledPassage(
            start_beat=composed.start_beat,
            end_beat=composed.end_beat,
            notes=composed.notes,
            bpm=composed.bpm,
            bar=composed.bar,
            mood=request.mood,
            final=composed.final,
            glide_seconds=composed.glide_seconds,
            forced_chord=request.constraints.chords[0] if composed.bar else None,
            can_start_late=request.is_urgent,
        )
        return passage.shift(self._offset_beats)

    def _add_passage(self, passage: ScheduledPassage) -> ScheduledPassage:
        self._timeline.splice(passage)
        self._composed_beat = passage.end_beat
        return passage

    def _find_bar(self, beat: float) -> Bar | None:
        return (self._timeline.get_last_before(beat) or self._timeline.passages[0]).bar

    def _rewind(self, beat: float) -> None:
        if beat < self._composed_beat:
            self._composer.rewind(beat - self._offset_beats)
            self._truncate(beat)

    def _truncate(self, beat: float) -> None:
        self._timeline.truncate(beat)
        self._composed_beat = beat

    def _apply_pending_change(self, position: Position, earliest_beat: float) -> None:
        if self._target_request == self._active_request:
            self.latest_change = self._composed_change
            self._pending_change_beat = None
            return
        # A pending change keeps its beat while half of `lead_seconds` remains.
        slack_beats = self._lead_seconds * position.bpm / 120 + 1e-6
        min_change_beat = min(earliest_beat, self._composed_beat) - slack_beats
        if self._pending_change_beat is None or self._pending_change_beat < min_change_beat:
            self._pending_change_beat = self._choose_change_beat(position, earliest_beat)
        self.latest_change = self._describe_change(self._pending_change_beat)
        near_beats = max(_RECOMPOSE_SECONDS * position.bpm / 60, earliest_beat - position.beat + _SIXTEENTH_BEATS)
        is_near = not position.running or self._pending_change_beat - position.beat <= near_beats
        if is_near and self._pending_change_beat <= self._composed_beat:
            self._rewind(self._pending_change_beat)
            self._active_request = self._target_request
            self._last_change_beat = self._pending_change_beat
            self._composed_change = self.latest_change
            self._pending_change_beat = None

    def _describe_change(self, beat: float) -> ScheduledChange:
        field_names = tuple(
            field.name
            for field in fields(ComposeRequest)
            if getattr(self._target_request, field.name) != getattr(self._active_request, field.name)
        )
        if _MID_BAR_FIELDS.isdisjoint(field_names):
            beat = get_next_barline(beat, self._find_bar(beat))
        if self._composed_change and self._composed_change.beat == beat:
            field_names = tuple(dict.fromkeys(self._composed_change.field_names + field_names))
        return ScheduledChange(beat, field_names)

    def _choose_change_beat(self, position: Position, earliest_beat: float) -> float:
        quantize = self._quantize
        end_beat = self._active_request.end_beat
        if self._target_request.end_beat != end_beat and quantize != "now":
            quantize = "beat"
        if position.running and quantize == "now":
            earliest_beat = self._find_earliest_sixteenth(position, earliest_beat)
        if position.running:
            # At most one change per quantize point, except that a rolled chord is corrected as its notes arrive.
            is_new_chord = self._target_request.constraints.chords != self._active_request.constraints.chords
            earliest_beat = max(earliest_beat, self._last_change_beat + (0.0 if is_new_chord else 1e-3))
        else:
            quantize = "bar"  # where playing will resume
        earliest_beat = min(earliest_beat, self._composed_beat)
        change_beat = find_change_beat(earliest_beat, self._find_bar(earliest_beat), quantize)
        change_beat = max(change_beat, self._offset_change_beat)
        is_in_cadence = (
            end_beat is not None
            and end_beat == self._target_request.end_beat
            and change_beat > end_beat - _CADENCE_BEATS
        )
        return max(change_beat, self._composed_beat) if is_in_cadence else change_beat

    def _find_earliest_sixteenth(self, position: Position, earliest_beat: float) -> float:
        """Return `earliest_beat`, or the sixteenth before it if that is recent and the next one is too far off.

        A request can have been made before that sixteenth, and delayed by `lead_seconds` and by the last passage."""
        safe_beat = ceil_to_grid(earliest_beat, _SIXTEENTH_BEATS)
        late_beat = safe_beat - _SIXTEENTH_BEATS
        is_slow = (safe_beat - position.beat) * 60 / position.bpm > _MAX_NOW_DELAY_SECONDS
        is_recent = (position.beat - late_beat) * 60 / position.bpm < self._lead_seconds + self._last_compose_seconds
        if is_slow and is_recent and late_beat > 0:
            self._late_change_beat = late_beat
            return late_beat
        self._late_change_beat = safe_beat if self._lead_seconds else None
        return earliest_beat

    def _update_loop(self, earliest_beat: float) -> None:
        should_loop = self._is_loop_requested and self._target_request.end_beat is None
        if should_loop and not self._loop_span and self._offset_change_beat <= earliest_beat <= self._composed_beat:
            self._loop_span = self._find_phrase_span(earliest_beat)
            self.latest_change = self._composed_change = None
            self._rewind(self._loop_span[1])
        elif self._loop_span and not should_loop:
            end_beat = self._loop_span[1]
            barline_beat = max(end_beat, get_next_barline(earliest_beat, self._find_bar(earliest_beat)))
            if self._composed_beat <= end_beat:
                self._loop_span = None
            elif self._composed_beat >= barline_beat:
                self._truncate(barline_beat)
                self._loop_span = None
                self._offset_beats = self._offset_beats + barline_beat - end_beat
                self._offset_change_beat = barline_beat

    def _find_phrase_span(self, beat: float) -> tuple[float, float]:
        bar = self._find_bar(beat)
        passages = self._timeline.passages
        if bar is None:
            return max(passages[0].start_beat, self._composed_beat - _BARLESS_LOOP_BEATS), self._composed_beat
        bars = [
            passage.bar for passage in passages if passage.bar and passage.bar.phrase_end_beat == bar.phrase_end_beat
        ]
        return bars[0].start_beat, max(bar.phrase_end_beat, bar.end_beat)
