"""Assigns each instrument a role (drums, bass, piano, guitar or strings) from its channel setup, notes and name."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from vgmc.score.midi_channels import ChannelMode
from vgmc.score.notes import STEPS_PER_BEAT
from vgmc.score.quantized import Part
from vgmc.score.role_classifier import compute_logits, compute_monophony

# A sampler plays its one drum from any key, so only the track's name identifies that drum.
_DRUM_NAMES = {
    r"kick|kik|bd|bass ?drum": 36,
    r"snare|snr|sd|clap": 38,
    r"rim(shot)?": 37,
    r"open ?(hi.?)?hat|ohh": 46,
    r"(hi.?)?hat|c?hh|shaker|tamb(ourine)?": 42,
    r"crash|cymbal": 49,
    r"ride": 51,
    r"tom": 45,
}
_ROLE_NAMES = {
    Part.DRUMS: "|".join([r"(?<!steel )drum(kit|set|mer)?|kit|perc(ussion)?|beat", *_DRUM_NAMES]),
    Part.BASS: r"(sub|synth ?|contra)?bass(line|e)?(?! ?drum)|sub",
    Part.PIANO: r"piano|key(board)?|rhodes|harp(sichord)?|marimba|pizz(icato)?|steel ?drum|[lr]h|(left|right) hand",
    Part.GUITAR: r"guitar|gtr|banjo|ukulele",
    Part.STRINGS: r"string|pad|violin|viola|cell[oi]|choir|organ|brass|horn|trumpet|flute|oboe|clarinet|sax",
}
# Added to a role's logit. A hint decides where the notes are ambiguous, and loses where they are not.
_NAME_LOGIT = 5.0
_DRUM_CHANNEL_LOGIT = 4.0
_UNEXPECTED_DRUMS_LOGIT = -5.0
_MIN_BASS_MONOPHONY = 0.6  # the bass part is monophonic, so it would drop most notes of a track of chords


@dataclass(frozen=True, eq=False, kw_only=True)
class Instrument:
    notes: np.ndarray  # of NOTE, sorted by step and pitch; not empty
    program: int | None = None  # None if its channel receives no program change
    channel_mode: ChannelMode = ChannelMode.MELODIC
    name: str = ""


def assign_roles(instruments: list[Instrument]) -> list[tuple[Instrument, Part]]:
    """Return each of one file's `instruments` with its role, without keyswitches. Sound effects are omitted."""
    roles = []
    for instrument, role in zip(instruments, find_roles(instruments), strict=True):
        if role is None:
            continue
        notes = instrument.notes
        if role != Part.DRUMS:
            notes = _remove_keyswitches(instrument)
        elif (pitch := _find_sampler_drum(instrument)) is not None:
            notes = notes.copy()
            notes["pitch"] = pitch
        if len(notes):
            roles.append((replace(instrument, notes=notes), role))
    return roles


def find_roles(instruments: list[Instrument]) -> list[Part | None]:
    """Return the role of each of one file's `instruments`, or None for a sound effect."""
    is_general_midi = _is_general_midi(instruments)
    roles = [_get_declared_role(instrument) for instrument in instruments]
    indices = [index for index, item in enumerate(instruments) if _needs_classifier(item, is_general_midi)]
    if not indices:
        return roles
    note_arrays = [notes if len(notes := _remove_keyswitches(item)) else item.notes for item in instruments]
    logits = compute_logits(note_arrays)
    is_keyboard_piece = _is_keyboard_piece(instruments)
    for index in indices:
        logits[index] += _compute_hint_logits(instruments[index], is_general_midi or is_keyboard_piece)
        if compute_monophony(note_arrays[index]) < _MIN_BASS_MONOPHONY:
            logits[index, Part.BASS] = -np.inf
    drum_indices = [
        index
        for index in indices
        if logits[index].argmax() == Part.DRUMS or _find_sampler_drum(instruments[index]) is not None
    ]
    is_piano_default = is_general_midi or (is_keyboard_piece and not drum_indices)
    for index in indices:
        instrument = instruments[index]
        if index in drum_indices:
            roles[index] = Part.DRUMS
        elif instrument.program:
            roles[index] = _get_program_role(instrument.program, instrument.notes)
        else:
            candidates = [role for role in _ROLE_NAMES if role != Part.DRUMS]
            if is_piano_default:
                named_roles = [role for role in _find_named_roles(instrument) if role != Part.DRUMS]
                candidates = [role for role in named_roles if np.isfinite(logits[index, role])] or [Part.PIANO]
            role = candidates[logits[index, candidates].argmax()]
            roles[index] = _get_program_role(0, note_arrays[index]) if role == Part.PIANO else role
    return roles


def _is_general_midi(instruments: list[Instrument]) -> bool:
    """Return whether the file's programs are meaningful. A DAW exports none, or program 0 for every track."""
    programs = [instrument.program for instrument in instruments if instrument.channel_mode == ChannelMode.MELODIC]
    return any(programs) and programs.count(None) <= len(programs) / 2


def _is_keyboard_piece(instruments: list[Instrument]) -> bool:
    """Return whether `instruments` can be the staves of one keyboard: at most two, or all set to piano."""
    return len(instruments) <= 2 or all(instrument.program == 0 for instrument in instruments)


def _get_declared_role(instrument: Instrument) -> Part | None:
    """Return the role in which a General MIDI synthesizer would play `instrument`."""
    if instrument.channel_mode in (ChannelMode.DRUMS, ChannelMode.DEFAULT_DRUMS):
        return Part.DRUMS
    return _get_program_role(instrument.program or 0, instrument.notes)


def _needs_classifier(instrument: Instrument, is_general_midi: bool) -> bool:
    match instrument.channel_mode:
        case ChannelMode.DRUMS:
            return False
        case ChannelMode.DEFAULT_DRUMS:
            named_roles = _find_named_roles(instrument)
            is_named_pitched = bool(named_roles) and Part.DRUMS not in named_roles
            return is_named_pitched or not (is_general_midi or instrument.program)
        case ChannelMode.AMBIGUOUS_BANK:
            return True
    if instrument.program == 0 and is_general_midi:
        return bool(_find_named_roles(instrument))
    return not instrument.program


def _get_program_role(program: int, notes: np.ndarray) -> Part | None:
    if program >= 112 or program in (47, 55):  # effects, timpani and orchestra hits
        return None
    is_low_line = np.median(notes["pitch"]) < 46 and len(np.unique(notes["step"])) / len(notes) > 0.85
    if is_low_line or 32 <= program < 40:
        return Part.BASS
    if program < 16 or program in (45, 46, 108):  # struck or plucked, so with a piano's decay
        return Part.PIANO
    return Part.GUITAR if 24 <= program < 32 or 104 <= program < 108 else Part.STRINGS


def _matches_name(instrument: Instrument, pattern: str) -> bool:
    """Return whether `pattern` matches a whole word of the name, where `BassDrum` and `bass_drum` are two words."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", instrument.name).lower()
    return re.search(f"(?<![a-z])({pattern})s?(?![a-z])", words) is not None


def _find_named_roles(instrument: Instrument) -> list[Part]:
    return [role for role, pattern in _ROLE_NAMES.items() if _matches_name(instrument, pattern)]


def _compute_hint_logits(instrument: Instrument, is_pitched_likely: bool) -> np.ndarray:
    """Return the evidence of the name and channel. `is_pitched_likely` counts against drums with neither hint."""
    logits = np.zeros(len(_ROLE_NAMES))
    logits[_find_named_roles(instrument)] = _NAME_LOGIT
    if instrument.channel_mode != ChannelMode.MELODIC:
        logits[Part.DRUMS] += _DRUM_CHANNEL_LOGIT
    if is_pitched_likely and not logits[Part.DRUMS]:
        logits[Part.DRUMS] = _UNEXPECTED_DRUMS_LOGIT
    return logits


def _find_sampler_drum(instrument: Instrument) -> int | None:
    """Return the General MIDI pitch of the single drum that `instrument` is named for, if it has one or two pitches."""
    pitches = np.unique(instrument.notes["pitch"])
    if instrument.program or len(pitches) > 2 or _find_named_roles(instrument) != [Part.DRUMS]:
        return None
    if instrument.channel_mode != ChannelMode.MELODIC and 60 not in pitches:  # samplers default to middle C
        return None
    return next((pitch for pattern, pitch in _DRUM_NAMES.items() if _matches_name(instrument, pattern)), None)


def _remove_keyswitches(instrument: Instrument) -> np.ndarray:
    """Return the notes of `instrument` without those that select a sample library's articulations.

    Keyswitches are a minority of notes, separated from the played range by a gap. Those below C1 need no other
    evidence. Those at playable pitches must also be much shorter than the music or unrelated to its harmony.
    """
    notes = instrument.notes
    pitches = np.unique(notes["pitch"]).tolist()
    if not instrument.program and pitches[-1] < 21:  # an articulation track of its own
        return notes[:0]
    min_playable_pitch = 21 if instrument.program in range(1, 8) else 24  # only a piano reaches A0
    is_keyswitch = np.zeros(len(notes), bool)
    for lower_pitch, upper_pitch in pairwise(pitches):
        gap = upper_pitch - lower_pitch
        if gap < 5:
            continue
        is_outside = notes["pitch"] <= lower_pitch if lower_pitch < 36 else notes["pitch"] >= upper_pitch
        if is_outside.mean() > 0.5:
            continue
        if lower_pitch < min_playable_pitch and gap > 12:
            is_keyswitch |= is_outside
        elif not instrument.program:
            is_remote = (lower_pitch < 36 and gap > 12) or (upper_pitch >= 84 and gap >= 24)
            if lower_pitch < 21 or (is_remote and _is_unmusical(notes[is_outside], notes[~is_outside])):
                is_keyswitch |= is_outside
    return notes[~is_keyswitch]


def _is_unmusical(candidates: np.ndarray, notes: np.ndarray) -> bool:
    """Return whether `candidates` are much shorter than `notes`, or seldom double a pitch class of nearby `notes`."""
    if np.median(candidates["steps"]) <= min(STEPS_PER_BEAT // 4, np.median(notes["steps"]) / 3):
        return True
    window_steps = 4 * STEPS_PER_BEAT
    candidate_ids, note_ids = (rows["step"] // window_steps * 12 + rows["pitch"] % 12 for rows in (candidates, notes))
    return bool(np.isin(candidate_ids, note_ids).mean() < 0.6)
