"""Renders a curve to a MIDI file by running a scheduler and the sequencer on a simulated clock."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import accumulate

from vgmc.compose.protocol import ComposeRequest, Constraints
from vgmc.errors import UserError
from vgmc.mood.curve import Curve
from vgmc.offline.cue_scheduler import CueScheduler, RequestModifier
from vgmc.offline.redo import Redo, select_new_notes, splice_notes
from vgmc.offline.scenes import ResolvedRow, resolve_rows
from vgmc.offline.score_file import ScoreFile
from vgmc.offline.silent_tracks import describe_silent_tracks
from vgmc.offline.tempo_map import BarSpan, TempoMap
from vgmc.offline.tempo_planner import plan_tempo_map
from vgmc.outputs import Notify
from vgmc.perform.events import Event, MidiEvent
from vgmc.perform.recorder import Recorder
from vgmc.perform.sequencer import Sequencer, SequencerConfig
from vgmc.pipeline.configs import build_sequencer_config
from vgmc.pipeline.scheduler import CompositionScheduler
from vgmc.progress import ProgressCallback
from vgmc.redaction import quote_value
from vgmc.score.harmony import Key
from vgmc.score.notes import Track
from vgmc.score.primer import Primer
from vgmc.score.quantized import Part
from vgmc.settings.parameters import Settings

_EPSILON_SECONDS = 1e-6


def render_score(
    curve: Curve,
    settings: Settings,
    primer: Primer | None,
    seed: int,
    *,
    progress: ProgressCallback = lambda done, total: None,
    stored_settings: str = "{}",
    tempo_map: TempoMap | None = None,
    modify_request: RequestModifier = lambda request, span: request,
    until_seconds: float = math.inf,
    on_note: Callable[[Track], None] = lambda track: None,
) -> bytes:
    """Return the MIDI file for `curve`, whose changes are marked. It closes with a cadence at `curve.end_seconds`.

    `stored_settings` is embedded as text. Without `tempo_map`, one is planned. `on_note` is called with the track of
    each note that is written.
    """
    rows = list(resolve_rows(curve, settings, primer))
    scenes = list({row.scene.seconds: row.scene for row in rows}.values())
    tempo_map = tempo_map or plan_tempo_map(curve, scenes)
    scheduler = CueScheduler(curve, scenes, tempo_map, seed, modify_request)
    sequencer = Sequencer(_build_config(settings), seed, rows[0].expression)
    recorder = Recorder(seed)
    recorder.writer.add_text(f"vgmc settings {stored_settings}")

    def record_until(seconds: float) -> None:
        for event in play_until(scheduler, sequencer, seconds):
            recorder.add([event])
            if isinstance(event, MidiEvent) and event.kind == "on":
                on_note(event.track)

    stop_seconds = min(curve.end_seconds, until_seconds)
    for row, seconds in zip(rows, _compute_row_times(rows, tempo_map), strict=True):
        if seconds >= stop_seconds:
            break
        record_until(seconds)
        if row.point.cue.values:
            sequencer.configure(_build_config(row.scene.settings))
        if row.point.cue.event == "silence":
            sequencer.panic()
        if row.point.cue.label:
            recorder.writer.add_marker(tempo_map.convert_to_beat(seconds), row.point.cue.label)
        sequencer.set_mood(row.expression)
        progress(seconds, stop_seconds)
    record_until(stop_seconds)
    sequencer.stop()
    recorder.add(sequencer.advance(stop_seconds))
    for point in curve.points[len(rows) - 1 :]:
        if point.cue.label:
            recorder.writer.add_marker(tempo_map.convert_to_beat(point.seconds), point.cue.label)
    return recorder.writer.to_bytes(recorder.beat)


def _build_config(settings: Settings) -> SequencerConfig:
    return replace(build_sequencer_config(settings), bpm=None)  # the tempo map includes a fixed tempo


def _compute_row_times(rows: list[ResolvedRow], tempo_map: TempoMap) -> list[float]:
    """Return when each of `rows` is applied: a change or a cue at its bar line, if it has one, and all in order."""
    times = [
        tempo_map.convert_to_seconds(tempo_map.snap_to_barline(point.seconds))
        if point.change or point.cue
        else point.seconds
        for point in (row.point for row in rows)
    ]
    return list(accumulate(reversed(times), min))[::-1]


def recompose(
    score: ScoreFile,
    redo: Redo,
    curve: Curve,
    settings: Settings,
    primer: Primer | None,
    variation: int,
    notify: Notify,
) -> bytes:
    """Return `score` with the span of `redo` recomposed. The stored seed is replayed up to the span, as context.

    The tempo map, metres and keys are those of `score`, whatever `curve` and `settings` would give.
    Raises UserError if no track of `redo` gets a note. A listed track that gets none keeps its old notes.
    """
    if redo.start_seconds >= curve.end_seconds:
        raise UserError(f"--redo starts after the score's end, at {curve.end_seconds:.1f} s. Give an earlier span.")
    start_beat = score.convert_to_tick(redo.start_seconds) / score.ticks_per_beat
    end_beat = score.convert_to_tick(min(redo.end_seconds, curve.seconds + 1)) / score.ticks_per_beat
    if score.has_melody_track != (Track.MELODY in settings.active_tracks):
        raise UserError("--redo cannot add or remove the melody track. Keep the score's melody_track, or render again.")
    redo = replace(redo, tracks=redo.tracks.intersection(settings.active_tracks))
    is_all_tracks = redo.tracks == set(settings.active_tracks)

    def modify_request(request: ComposeRequest, span: BarSpan) -> ComposeRequest:
        metre = span.metre
        barline_beat = span.start_beat
        key = score.find_key((span.start_beat + span.end_beat) / 2)
        has_signature = request.key and request.key.church_mode and Key.from_signature(request.key.signature) == key
        if key and not has_signature:  # a key signature does not identify a church mode
            request = replace(request, key=key)
        if span.end_beat <= start_beat:
            return request
        if is_all_tracks and start_beat <= barline_beat and span.end_beat <= end_beat:
            return replace(request, variation=variation)
        # Wherever old notes stay, the new ones take their chords, and are composed around the kept tracks.
        kept_tracks = score.notes.keys() - redo.tracks
        constraints = Constraints(
            chords=score.estimate_chords(barline_beat, metre, key),
            fixed_parts=frozenset(Part[track.name] for track in kept_tracks),
            notes=score.get_bar_notes(kept_tracks, barline_beat, metre),
            required_parts=frozenset(() if is_all_tracks else (Part[track.name] for track in redo.tracks)),
        )
        return replace(request, variation=variation, constraints=constraints)

    assert score.seed is not None
    new_score = ScoreFile(
        render_score(
            curve,
            settings,
            primer,
            score.seed,
            stored_settings=score.stored_settings,
            tempo_map=score.build_tempo_map(),
            modify_request=modify_request,
            until_seconds=redo.end_seconds + 16,
        )
    )
    new_notes = select_new_notes(score, new_score, redo)
    silent_tracks = [track for track, notes in new_notes.items() if not notes]
    if len(silent_tracks) == len(redo.tracks):
        raise UserError(f"--redo changed nothing. {describe_silent_tracks(silent_tracks, settings)}")
    for track in silent_tracks:
        # In a redo of every track, a rest is part of the new arrangement, but a mute is not.
        if not is_all_tracks or not build_sequencer_config(settings).is_audible(track):
            del new_notes[track]
    if silent_tracks and not is_all_tracks:
        notify(f"{describe_silent_tracks(silent_tracks, settings)} The old notes there were kept.")
    for track in sorted(new_notes):
        if score.get_track_name(track).lower() != track:
            notify(f"The {track} was redone in the track named {quote_value(score.get_track_name(track))}")
    return splice_notes(score, new_score, new_notes, redo)


def play_until(scheduler: CompositionScheduler | CueScheduler, sequencer: Sequencer, seconds: float) -> Iterator[Event]:
    """Yield the events before `seconds`, pulse by pulse.

    A change that is requested afterwards can still apply at `seconds`. With `math.inf`, it runs until a cadence ends.
    """
    stop_seconds = seconds - _EPSILON_SECONDS
    while sequencer.position.seconds < stop_seconds:
        while passage := scheduler.compose_next(sequencer.position):
            sequencer.schedule(passage)
        pulse_seconds = sequencer.next_pulse_seconds
        if sequencer.position.seconds + 2 * _EPSILON_SECONDS >= pulse_seconds:
            yield from sequencer.advance(pulse_seconds)
            pulse_seconds = sequencer.next_pulse_seconds
        yield from sequencer.advance(min(stop_seconds, pulse_seconds - _EPSILON_SECONDS))
