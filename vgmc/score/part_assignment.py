"""Reduces a file's instruments to six parts: drums, one bass line, three accompaniments and one melody."""

import numpy as np

from vgmc.score.notes import STEPS_PER_BEAT
from vgmc.score.quantized import KIT, NOTE, Part
from vgmc.score.roles import Instrument, assign_roles

PITCH_RANGES = {
    Part.BASS: (28, 59),
    Part.PIANO: (28, 96),
    Part.GUITAR: (40, 84),
    Part.STRINGS: (36, 93),
    Part.MELODY: (52, 91),
}
MAX_POLYPHONY = {Part.DRUMS: 4, Part.BASS: 1, Part.PIANO: 6, Part.GUITAR: 6, Part.STRINGS: 5, Part.MELODY: 1}
_MAX_INSTRUMENTS = {Part.DRUMS: 16, Part.BASS: 1, Part.PIANO: 2, Part.GUITAR: 2, Part.STRINGS: 4, Part.MELODY: 1}
_DRUM_SUBSTITUTES = {35: 36, 39: 38, 40: 38, 52: 49, 54: 42, 55: 49, 57: 49, 59: 51, 69: 42, 70: 42, 82: 42}
_KIT_PITCHES = np.array([_DRUM_SUBSTITUTES.get(pitch, pitch if pitch in KIT else 0) for pitch in range(128)])
_SECTION_BARS = 4
_MEDIAN_VELOCITY = 80


def assign_parts(instruments: list[Instrument], barline_steps: np.ndarray) -> np.ndarray:
    """Return the notes of `instruments` with a part each, chosen per four bars. Doublings and effects are dropped."""
    roles = assign_roles(instruments)
    if not roles:
        return np.zeros(0, NOTE)
    section_steps = barline_steps[::_SECTION_BARS]
    section_count = len(barline_steps) // _SECTION_BARS + 1
    note_sections = [np.searchsorted(section_steps, instrument.notes["step"], "right") - 1 for instrument, _ in roles]
    # Both are [instruments, sections].
    note_counts = np.array([np.bincount(sections, minlength=section_count) for sections in note_sections])
    parts = np.repeat([[int(part)] for _, part in roles], section_count, axis=1)
    melody_scores = np.array([_score_melody(instrument) if part >= Part.PIANO else 0.0 for instrument, part in roles])
    section_scores = np.where(note_counts >= 3, melody_scores[:, None], 0)
    melody_sections = np.flatnonzero(section_scores.max(0) > 0)
    parts[section_scores.argmax(0)[melody_sections], melody_sections] = Part.MELODY
    is_active = note_counts > 0
    selected_notes = []
    for part, max_count in _MAX_INSTRUMENTS.items():
        priorities = np.where((parts == part) & is_active, is_active.sum(1, keepdims=True), 0)
        ranks = np.argsort(np.argsort(-priorities, axis=0, kind="stable"), axis=0)
        is_selected = (ranks < max_count) & (priorities > 0)
        for index in np.flatnonzero(is_selected.any(1)):
            instrument, _ = roles[index]
            selected_notes.append(_fit_to_part(instrument.notes[is_selected[index, note_sections[index]]], part))
    notes = _limit_polyphony(np.concatenate(selected_notes))
    return notes if len(melody_sections) else _extract_piano_melody(notes)


def _find_top_notes(notes: np.ndarray) -> np.ndarray:
    """Return a mask of the highest note at each onset of `notes`, which are sorted by step and pitch."""
    return np.append(np.diff(notes["step"]) > 0, True)


def _score_melody(instrument: Instrument) -> float:
    """Return above 0 for a singable line: monophonic, mid-range, with small intervals at a vocal rate."""
    line = instrument.notes[_find_top_notes(instrument.notes)]
    if len(line) < 6:
        return 0.0
    intervals = np.abs(np.diff(line["pitch"]))
    gap_steps = np.diff(line["step"])
    monophony = len(line) / len(instrument.notes)
    overlap_fraction = np.mean(line["steps"][:-1] > gap_steps + STEPS_PER_BEAT // 2)
    if (
        monophony < 0.6
        or not 54 <= np.median(line["pitch"]) <= 92
        or len(np.unique(line["pitch"])) < 4
        or overlap_fraction > 0.4
        or np.mean(intervals <= 5) < 0.55
        or np.median(gap_steps) > 2.5 * STEPS_PER_BEAT
    ):
        return 0.0
    stepwise_fraction = np.mean((intervals > 0) & (intervals <= 4))
    _, gap_counts = np.unique(np.minimum(gap_steps, 48), return_counts=True)
    rhythmic_variety = 1 - gap_counts.max() / len(gap_steps)
    extent = np.log(len(np.unique(line["step"] // (4 * STEPS_PER_BEAT)))) / 4
    name_bonus = 2 if any(word in instrument.name.lower() for word in ("melod", "lead", "vocal", "voice")) else 0
    program_bonus = 0.3 if instrument.program in range(52, 88) else 0  # voices, winds and synth leads
    score = monophony + stepwise_fraction + rhythmic_variety + 1.5 * extent + name_bonus + program_bonus
    return float(score - overlap_fraction)


def _fit_to_part(notes: np.ndarray, part: Part) -> np.ndarray:
    """Move `notes`, in place, into the range of `part`, and centre their velocities. Return those that it can play."""
    notes["part"] = part
    notes["velocity"] = np.clip(notes["velocity"] - np.median(notes["velocity"]) + _MEDIAN_VELOCITY, 1, 127)
    if part == Part.DRUMS:
        notes["pitch"] = _KIT_PITCHES[notes["pitch"]]
        notes["steps"] = 1
        return notes[notes["pitch"] > 0]
    if part == Part.MELODY:
        median_pitch = np.median(notes["pitch"])
        notes["pitch"] += 12 if median_pitch < 61 else -12 if median_pitch > 81 else 0
    notes["pitch"] = fold_pitches(notes["pitch"], *PITCH_RANGES[part])
    return notes


def fold_pitches(pitches: np.ndarray, min_pitch: int, max_pitch: int) -> np.ndarray:
    """Transpose each of `pitches` by octaves into `min_pitch`..`max_pitch`."""
    octaves_up = np.maximum(min_pitch - pitches + 11, 0) // 12
    octaves_down = np.maximum(pitches - max_pitch + 11, 0) // 12
    return pitches + 12 * (octaves_up - octaves_down)


def _limit_polyphony(notes: np.ndarray) -> np.ndarray:
    """Drop unisons and the inner notes of chords beyond MAX_POLYPHONY, and remove overlaps from monophonic parts."""
    notes = notes[np.lexsort((-notes["steps"], notes["pitch"], notes["step"], notes["part"]))]
    results = [notes[:0]]
    for part, max_polyphony in MAX_POLYPHONY.items():
        part_notes = notes[notes["part"] == part]
        note_ids = part_notes["step"].astype(np.int64) * 128 + part_notes["pitch"]
        _, unique_indices = np.unique(note_ids, return_index=True)
        part_notes = part_notes[unique_indices]
        steps = part_notes["step"]
        rank_from_bottom = np.arange(len(steps)) - np.searchsorted(steps, steps)
        rank_from_top = np.searchsorted(steps, steps, side="right") - 1 - np.arange(len(steps))
        if part == Part.MELODY:
            part_notes = part_notes[rank_from_top == 0]
        else:
            part_notes = part_notes[(rank_from_bottom == 0) | (rank_from_top < max_polyphony - 1)]
        if max_polyphony == 1:
            part_notes["steps"][:-1] = np.minimum(part_notes["steps"][:-1], np.diff(part_notes["step"]))
        results.append(part_notes)
    return np.concatenate(results)


def _extract_piano_melody(notes: np.ndarray) -> np.ndarray:
    """Move the piano's top notes to Part.MELODY, if the piano has at least 80% of the pitched `notes`."""
    piano_indices = np.flatnonzero(notes["part"] == Part.PIANO)
    if not len(piano_indices) or len(piano_indices) < 0.8 * np.sum(notes["part"] != Part.DRUMS):
        return notes
    top_indices = piano_indices[_find_top_notes(notes[piano_indices])]
    top_pitches = notes["pitch"][top_indices]
    min_pitch = max(60, np.median(top_pitches) - 7)
    notes["part"][top_indices[(top_pitches >= min_pitch) & (top_pitches <= PITCH_RANGES[Part.MELODY][1])]] = Part.MELODY
    return _limit_polyphony(notes)
