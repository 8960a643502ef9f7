"""Plays a loop's levels into MIDI files, and selects them so that each is denser than the one below."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vgmc.compose.protocol import Passage
from vgmc.mood.types import Mood
from vgmc.offline.loop_composer import ComposerFactory, LoopPlan, compose_level, find_parts, list_notes
from vgmc.perform.events import MidiEvent
from vgmc.perform.recorder import Recorder
from vgmc.perform.sequencer import Sequencer, SequencerConfig
from vgmc.perform.timeline import ScheduledPassage
from vgmc.progress import ProgressCallback
from vgmc.score.notes import Track
from vgmc.score.quantized import Part

_MAX_AROUSAL = 0.8
_MIN_TOTAL_NOTE_RATIO = 2.0  # from the first level to the last; each step is to have an equal part of it
_ATTEMPT_COUNT = 4
_EXPRESSION_SCALE = 0.75  # of arousal, for velocity and controllers; at 1, level 1 can be 19 dB below the last
_EPSILON_SECONDS = 1e-6


@dataclass(frozen=True, kw_only=True)
class Level:
    arousal: float
    score: bytes  # a MIDI file
    note_count: int  # as played, so without muted tracks
    tracks: frozenset[Track]  # those that have notes
    parts: frozenset[Part]


def compute_arousals(level_count: int) -> list[float]:
    """Return `level_count` evenly spaced arousals, from calm to intense."""
    return [round(arousal, 2) + 0.0 for arousal in np.linspace(-_MAX_AROUSAL, _MAX_AROUSAL, level_count).tolist()]


def render_levels(
    create_composer: ComposerFactory,
    plan: LoopPlan,
    arousals: Sequence[float],
    *,
    config: SequencerConfig,
    seed: int,
    progress: ProgressCallback,
) -> list[Level]:
    """Return a level for each of `arousals`. One with too few notes is resampled, and its densest attempt is kept."""
    min_ratio = _MIN_TOTAL_NOTE_RATIO ** (1 / max(1, len(arousals) - 1))
    levels: list[Level] = []
    for arousal in arousals:
        lower_parts = levels[-1].parts if levels else frozenset()
        candidates = []
        for attempt in range(_ATTEMPT_COUNT):
            passages = compose_level(create_composer, plan, arousal, attempt, lower_parts)
            candidates.append(_play_level(passages, Mood(plan.request.mood.valence, arousal), config, seed))
            if not levels or candidates[-1].note_count >= min_ratio * levels[-1].note_count:
                break
        levels.append(max(candidates, key=lambda level: level.note_count))
        progress(len(levels), len(arousals))
    return levels


def _play_level(passages: Sequence[Passage], mood: Mood, config: SequencerConfig, seed: int) -> Level:
    """Play `passages` through the sequencer. Every note and the pedal are released by the last bar line."""
    sequencer = Sequencer(config, seed, Mood(mood.valence, _EXPRESSION_SCALE * mood.arousal))
    for passage in passages:
        sequencer.schedule(
            ScheduledPassage(
                start_beat=passage.start_beat,
                end_beat=passage.end_beat,
                notes=passage.notes,
                bpm=passage.bpm,
                bar=passage.bar,
                mood=mood,
            )
        )
    events = sequencer.advance(0.0)
    end_beat = passages[-1].end_beat
    end_seconds = end_beat * 60 / sequencer.position.bpm
    events += sequencer.advance(end_seconds - _EPSILON_SECONDS)
    sequencer.stop()
    events += sequencer.advance(end_seconds)
    recorder = Recorder(seed)
    recorder.add(events)
    note_tracks = [event.track for event in events if isinstance(event, MidiEvent) and event.kind == "on"]
    return Level(
        arousal=mood.arousal,
        score=recorder.writer.to_bytes(end_beat),
        note_count=len(note_tracks),
        tracks=frozenset(note_tracks),
        parts=find_parts(list_notes(passages)),
    )
