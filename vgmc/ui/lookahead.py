"""Derives what is coming from the engine's composed passages: chords, the melody's track and a pending change."""

from collections.abc import Sequence

from vgmc.engine.state import EngineState
from vgmc.perform.timeline import ScheduledPassage
from vgmc.score.notes import STEPS_PER_BEAT, Track

_EPSILON_BEATS = 1e-6
# The label of each `ComposeRequest` field whose own name would not be clear.
_CHANGE_LABELS = {
    "bpm": "tempo",
    "constraints": "chord",
    "end_beat": "ending",
    "held_tracks": "hold",
    "muted_tracks": "tracks",
    "opening_key": "key",
    "track_variation": "variation",
}


def list_chord_changes(passages: Sequence[ScheduledPassage]) -> list[tuple[float, str]]:
    """Return the beat and the symbol of each new chord in `passages`, and in the rest of the last one's bar."""
    changes: list[tuple[float, str]] = []
    previous_chord = None
    for passage in passages:
        if bar := passage.bar:
            half_beat = bar.start_beat + bar.metre.second_chord_step / STEPS_PER_BEAT
            end_beat = bar.end_beat if passage is passages[-1] else passage.end_beat
            for beat in (passage.start_beat, *([half_beat] if passage.start_beat < half_beat < end_beat else [])):
                if (chord := bar.get_chord(beat)) and chord != previous_chord:
                    changes.append((beat, chord.format_symbol(bar.key)))
                    previous_chord = chord
    return changes


def find_melody_track(passages: Sequence[ScheduledPassage], beat: float) -> Track | None:
    """Return the track of the melody note that sounds at `beat`, or else of the next one, or else of the last one."""
    notes = [note for passage in passages for note in passage.notes if note.is_melody]
    note = next((note for note in notes if note.start_beat + note.beats > beat), notes[-1] if notes else None)
    return note.track if note else None


def format_pending_change(state: EngineState) -> str:
    """Return text such as `next change: mood, key at 12.1`, or "" if no change is pending."""
    change = state.pending_change
    position = state.position
    if change is None:
        return ""
    labels = dict.fromkeys(_CHANGE_LABELS.get(name, name.replace("_", " ")) for name in change.field_names)
    text = f"next change: {', '.join(labels)}"
    if bar := position.bar:
        bar_count, bar_beat = divmod(change.beat + _EPSILON_BEATS - bar.start_beat, bar.metre.beats)
        text += f" at {position.bar_number + int(bar_count)}.{int(bar_beat / bar.metre.pulse_beats) + 1}"
    return text
