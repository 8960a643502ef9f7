"""Schedules a composer's passages on a planned tempo map, with a curve's silences, hits and end."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from vgmc.compose.protocol import Composer, ComposeRequest
from vgmc.compose.registry import open_composer
from vgmc.compose.styles import STYLE_SPECS
from vgmc.mood.curve import Curve
from vgmc.offline.scenes import Scene
from vgmc.offline.tempo_map import BarSpan, TempoMap
from vgmc.perform.accents import HIT_BEATS, find_hit_chord, voice_hit
from vgmc.perform.events import Position
from vgmc.perform.timeline import ScheduledPassage, shift_bar
from vgmc.score.midi_writer import TICKS_PER_BEAT, beats_to_ticks
from vgmc.score.notes import Bar, Note, Track
from vgmc.score.quantized import Part

RequestModifier = Callable[[ComposeRequest, BarSpan], ComposeRequest]
"""Takes a request and the bar that it is for, and returns the request to use."""

_OVERHANG_BEATS = 0.5  # the last chord is composed this much too long, and released exactly at the end
_MIN_NOTE_BEATS = 0.05  # a note that is truncated to less is dropped: humanization could delay it past its end
_FLAM_BEATS = 0.2  # a composed note that starts this near to a hit would blur it
_EPSILON_BEATS = 1e-6


class CueScheduler:
    """The offline counterpart of `CompositionScheduler`: the time of every change is known in advance.

    The composer always writes whole bars. The part of one that `tempo_map` truncates is not played.
    """

    def __init__(
        self, curve: Curve, scenes: Sequence[Scene], tempo_map: TempoMap, seed: int, modify_request: RequestModifier
    ) -> None:
        self._scenes = scenes
        self._tempo_map = tempo_map
        self._seed = seed
        self._modify_request = modify_request
        self._end_seconds = curve.end_seconds
        self._scene_beats = [tempo_map.snap_to_step(scene.seconds) for scene in scenes]
        self._hit_beats = sorted({self._locate(point.seconds) for point in curve.points if point.cue.event == "hit"})
        self._silences = [(self._locate(start), self._locate(end)) for start, end in curve.find_silences()]
        last_bars = (tempo_map.find_bar(section.beat - 1e-3) for section in tempo_map.sections if section.beat)
        truncation_beats = (bar.end_beat for bar in last_bars if bar.dropped_beats)
        self._release_beats = sorted([*truncation_beats, *(start for start, _ in self._silences), math.inf])
        self._composers: dict[str, tuple[Composer, float]] = {}  # by name, each with the beat that it has reached
        self._bar: Bar | None = None
        self._resume_beat = 0.0  # after a cadence, the start of the next section
        self._scheduled_beat = 0.0
        self._passages = (passage for span in tempo_map.iter_bars() for passage in self._schedule_bar(span))

    def compose_next(self, position: Position) -> ScheduledPassage | None:
        """Return the next passage if `position` requires it. Call repeatedly until it returns None."""
        if self._scheduled_beat > position.beat + 1e-3:
            return None
        passage = next(self._passages)
        self._scheduled_beat = passage.end_beat
        return passage

    def _locate(self, seconds: float) -> float:
        return beats_to_ticks(self._tempo_map.snap_to_barline(seconds)) / TICKS_PER_BEAT

    def _find_scene(self, beat: float) -> Scene:
        return self._scenes[bisect_right(self._scene_beats, beat + _EPSILON_BEATS) - 1]

    def _find_silence_end(self, beat: float) -> float:
        """Return the end of the silence that contains `beat`, or else a beat that is not after `beat`."""
        index = bisect_right(self._silences, (beat + _EPSILON_BEATS, math.inf))
        return self._silences[index - 1][1] if index else 0.0

    def _schedule_bar(self, span: BarSpan) -> Iterator[ScheduledPassage]:
        """Yield the passages of `span`, split at each pulse, scene and tempo change."""
        if max(self._resume_beat, self._find_silence_end(span.start_beat)) < span.end_beat:
            passages = self._compose_bar(span)
        else:
            passages = [self._build_rest(span)]
        self._bar = passages[-1].bar
        notes = [note for passage in passages for note in passage.notes if note.start_beat < span.end_beat]
        for index in range(*(bisect_left(self._hit_beats, beat) for beat in (span.start_beat, span.end_beat))):
            notes += self._voice_hit(self._hit_beats[index], passages)
        played_notes = tuple(played for note in notes if (played := self._apply_cues(note)))
        start, stop = (bisect_right(self._scene_beats, beat) for beat in (span.start_beat, span.end_beat))
        pulse_count = math.ceil((span.end_beat - span.start_beat) / span.metre.pulse_beats)
        edges = (
            *(span.start_beat + index * span.metre.pulse_beats for index in range(pulse_count)),
            *self._scene_beats[start:stop],
            *self._tempo_map.get_tempo_beats(span),
            span.end_beat,
        )
        for start_tick, end_tick in pairwise(sorted(set(map(beats_to_ticks, edges)))):
            beat = start_tick / TICKS_PER_BEAT
            bar_passage = ScheduledPassage(
                start_beat=span.start_beat,
                end_beat=span.end_beat,
                notes=played_notes,
                bpm=self._tempo_map.get_tempo(beat).bpm,
                bar=_find_passage(passages, beat).bar,
                mood=self._find_scene(beat).request.mood,
                glide_seconds=0.0,
            )
            yield bar_passage.slice(beat, end_tick / TICKS_PER_BEAT)

    def _open_composer(self, name: str) -> tuple[Composer, float]:
        if name not in self._composers:
            self._composers[name] = open_composer(name, self._seed, realtime=False), 0.0
        return self._composers[name]

    def _build_request(self, span: BarSpan, beat: float, offset_beats: float) -> ComposeRequest:
        """The end is estimated from the tempo at `beat`, so that a later tempo does not affect earlier notes."""
        bpm = self._tempo_map.get_tempo(beat).bpm
        remaining_beats = (self._end_seconds - self._tempo_map.convert_to_seconds(beat)) * bpm / 60
        end_beat = beat + remaining_beats + _OVERHANG_BEATS
        if end_beat > span.end_beat + _OVERHANG_BEATS:
            end_beat += span.dropped_beats
        request = replace(
            self._find_scene(beat).request,
            metre=span.metre,
            bpm=bpm,
            end_beat=end_beat - offset_beats,
            opening_key=self._bar.key if self._bar else None,
        )
        return self._modify_request(request, span)

    def _compose_bar(self, span: BarSpan) -> list[ScheduledPassage]:
        name = self._find_scene(span.start_beat).settings.composer
        composer, composer_beat = self._open_composer(name)
        offset_beats = span.start_beat - composer_beat
        beat = span.start_beat
        stop_beat = span.start_beat + span.metre.beats
        passages = []
        while beat < stop_beat - _EPSILON_BEATS:
            request = self._build_request(span, min(beat, span.end_beat - 1e-3), offset_beats)
            composed = composer.compose(request)
            passage = ScheduledPassage(
                start_beat=composed.start_beat,
                end_beat=composed.end_beat,
                notes=composed.notes,
                bpm=composed.bpm,
                bar=composed.bar,
                mood=request.mood,
            ).shift(offset_beats)
            if composed.bar is None:
                stop_beat = span.end_beat
            elif composed.final:
                self._resume_beat = self._tempo_map.find_next_section_beat(span.start_beat)
                passage = replace(passage, notes=tuple(map(self._sustain_last_chord, passage.notes)))
            index = bisect_right(self._scene_beats, beat + _EPSILON_BEATS)
            change_beat = self._scene_beats[index] if index < len(self._scenes) else math.inf
            is_interrupted = change_beat < span.end_beat - _EPSILON_BEATS and not composed.final
            beat = min(passage.end_beat, change_beat if is_interrupted else math.inf, stop_beat)
            if beat < passage.end_beat - _EPSILON_BEATS:
                composer.rewind(beat - offset_beats)
            passages.append(passage.slice(passage.start_beat, beat))
        self._composers[name] = composer, stop_beat - offset_beats
        return passages

    def _sustain_last_chord(self, note: Note) -> Note:
        """Extend a held note of the last chord to the planned end, which the composer had only an estimate of."""
        if note.track == Track.DRUMS or note.beats < 1:
            return note
        end_beat = min(self._resume_beat, self._tempo_map.convert_to_beat(self._end_seconds) + _OVERHANG_BEATS)
        return replace(note, beats=end_beat - note.start_beat)

    def _build_rest(self, span: BarSpan) -> ScheduledPassage:
        """Return an empty bar. At the start of a score, it takes the key that the composer would start in."""
        scene = self._find_scene(span.start_beat)
        bar = self._bar
        if not span.start_beat:
            composer, _ = self._open_composer(scene.settings.composer)
            bar = composer.compose(self._build_request(span, 0.0, 0.0)).bar
            composer.rewind(0.0)
        bar = bar and replace(shift_bar(bar, span.start_beat - bar.start_beat), metre=span.metre)
        return ScheduledPassage(
            start_beat=span.start_beat, end_beat=span.end_beat, notes=(), bpm=0.0, bar=bar, mood=scene.request.mood
        )

    def _voice_hit(self, beat: float, passages: list[ScheduledPassage]) -> tuple[Note, ...]:
        notes = (note for passage in passages for note in passage.notes)
        chord = find_hit_chord(_find_passage(passages, beat).bar, beat, notes)
        style = STYLE_SPECS[self._find_scene(beat).request.style]
        return voice_hit(chord, beat, has_drums=math.isfinite(style.allowed_arousal[Part.DRUMS]))

    def _apply_cues(self, note: Note) -> Note | None:
        """Return `note` truncated by the next silence, short bar or hit, or None if it is not played."""
        start_beat = note.start_beat
        if start_beat + _EPSILON_BEATS < self._find_silence_end(start_beat):
            return None
        release_beat = self._release_beats[bisect_right(self._release_beats, start_beat + _EPSILON_BEATS)]
        start, stop = (
            bisect_right(self._hit_beats, beat) for beat in (start_beat - HIT_BEATS, start_beat + note.beats + 1)
        )
        for hit_beat in self._hit_beats[start:stop]:
            is_monophonic = note.track == Track.BASS
            if not (note.is_accent or note.is_melody):
                is_masked = is_monophonic and hit_beat <= start_beat < hit_beat + HIT_BEATS
                if is_masked or abs(start_beat - hit_beat) < _FLAM_BEATS:
                    return None
            if is_monophonic and hit_beat > start_beat:
                release_beat = min(release_beat, hit_beat)
        if release_beat - start_beat < _MIN_NOTE_BEATS and not note.is_accent:
            return None
        return replace(note, beats=release_beat - start_beat) if release_beat < start_beat + note.beats else note


def _find_passage(passages: list[ScheduledPassage], beat: float) -> ScheduledPassage:
    return next(passage for passage in reversed(passages) if passage.start_beat <= beat + _EPSILON_BEATS)
