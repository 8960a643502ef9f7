"""Reads a MIDI file into a QuantizedScore."""

from collections import defaultdict
from dataclasses import replace
from itertools import cycle
from math import ceil
from pathlib import Path

import numpy as np
import symusic

from vgmc.errors import UserError
from vgmc.files import parse_path
from vgmc.score.midi_channels import ChannelMode, ChannelSetup, split_channels
from vgmc.score.notes import MAX_BAR_STEPS, STEPS_PER_BEAT, Metre
from vgmc.score.part_assignment import assign_parts
from vgmc.score.quantized import NOTE, QuantizedScore
from vgmc.score.roles import Instrument

MAX_FILE_BYTES = 16 * 2**20
MAX_NOTE_COUNT = 1_000_000
MAX_BAR_COUNT = 4_000  # bounds memory when a stray event has a huge timestamp
# Penalty, in steps of timing error, for quantizing to each step of a beat: sixteenths are preferred to triplets.
_GRID_COSTS = np.array([0, 9, 0.7, 0.15, 0.35, 9, 0, 9, 0.35, 0.15, 0.7, 9, 0])
_MAX_PEDAL_BEATS = 4


def read_score(path: Path) -> QuantizedScore:
    """Read the MIDI file at `path`. Raises UserError if it is unreadable or has no pitched notes."""
    instruments, quantized = read_instruments(path)
    quantized = quantized.with_notes(assign_parts(instruments, quantized.barline_steps))
    if not len(quantized.pitched_notes):
        raise UserError(f"{path} has no pitched notes. Choose a MIDI file with a melody or chords in it.")
    return quantized


def read_instruments(path: Path) -> tuple[list[Instrument], QuantizedScore]:
    """Return the quantized instruments of the MIDI file at `path`, and a score of its bars without notes."""
    score, setups = _load_score(path)
    metres = _compute_metres(score)
    quantized = QuantizedScore(np.zeros(0, NOTE), metres, _compute_bpms(score, metres))
    groups = defaultdict(list)
    for index, (track, setup) in enumerate(zip(score.tracks, setups, strict=True)):
        # MPE spreads one instrument's notes over the channels of its track, and sends no programs.
        is_mergeable = not setup.has_program and not setup.is_name_title and setup.mode != ChannelMode.DRUMS
        notes = _quantize_track(track, score.tpq)
        instrument = Instrument(
            notes=notes[notes["step"] < quantized.barline_steps[-1]],
            program=track.program if setup.has_program else None,
            channel_mode=setup.mode,
            name="" if setup.is_name_title else setup.track_name,
        )
        if len(instrument.notes):
            groups[setup.track_index, None if is_mergeable else index].append(instrument)
    return [instrument for group in groups.values() for instrument in _merge_mpe_channels(group)], quantized


def parse_midi(path: Path) -> symusic.Score:
    """Parse the MIDI file at `path`. Raises UserError if it is unreadable or has no notes."""
    return _load_score(path)[0]


def _read_content(path: Path) -> bytes:
    try:
        with parse_path(path).open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Give the path of a MIDI file.") from error
    if not content:
        raise UserError(f"{path} is empty. Export the MIDI file again.")
    if len(content) > MAX_FILE_BYTES:
        raise UserError(f"{path} is over 16 MB. Export only the bars that you need.")
    if content.startswith(b"RIFF") and content[8:12] == b"RMID":  # the Windows container for MIDI files
        content = content[20:]
    if not content.startswith(b"MThd"):
        raise UserError(f"{path} is not a MIDI file. Export it as a standard MIDI file (.mid).")
    return content


def _load_score(path: Path) -> tuple[symusic.Score, list[ChannelSetup]]:
    """Return the score at `path`, and the channel setup of each of its tracks."""
    content = _read_content(path)
    try:
        content, channel_setups = split_channels(content)
        score = symusic.Score.from_midi(content, sanitize_data=True)
    except (RuntimeError, ValueError, IndexError) as error:
        raise UserError(f"{path} is cut short or damaged. Download or export it again.") from error
    if score.note_num() > MAX_NOTE_COUNT:
        raise UserError(f"{path} has over a million notes. Export only the bars that you need.")
    if not score.note_num():
        raise UserError(f"{path} has no notes. Choose a MIDI file with a melody or chords in it.")
    if score.tpq <= 0:
        raise UserError(f"{path} has a resolution of 0 ticks per beat. Export it again.")
    score.tracks = [track for track in score.tracks if len(track.notes)]
    track_setups = [channel_setups[int(track.name)] for track in score.tracks]
    for track, setup in zip(score.tracks, track_setups, strict=True):
        track.name = setup.track_name
    return score, track_setups


def _merge_mpe_channels(instruments: list[Instrument]) -> list[Instrument]:
    """Merge one track's `instruments` if they rotate through channels, which gives each the same register."""
    median_pitches = [np.median(instrument.notes["pitch"]) for instrument in instruments]
    if len(instruments) < 3 or np.std(median_pitches) > 6:
        return instruments
    notes = np.concatenate([instrument.notes for instrument in instruments])
    return [replace(instruments[0], notes=notes[np.lexsort((notes["pitch"], notes["step"]))])]


def _quantize_track(track: symusic.Track, ticks_per_beat: int) -> np.ndarray:
    """Return the notes of `track` as NOTE rows sorted by step and pitch, extended by a piano's sustain pedal."""
    source_notes = track.notes.numpy()
    pedals = track.pedals.numpy()
    start_ticks = np.maximum(source_notes["time"], 0).astype(np.int64)
    end_ticks = start_ticks + source_notes["duration"]
    if len(pedals["time"]) and track.program < 8:  # on sustaining instruments the pedal would only blur the harmony
        pedal_indices = np.searchsorted(pedals["time"], end_ticks, side="right") - 1
        release_ticks = np.where(pedal_indices >= 0, (pedals["time"] + pedals["duration"])[pedal_indices], 0)
        end_ticks = np.maximum(end_ticks, np.minimum(release_ticks, start_ticks + _MAX_PEDAL_BEATS * ticks_per_beat))
    start_beats = np.minimum(start_ticks / ticks_per_beat, MAX_BAR_COUNT * 8)
    duration_beats = (end_ticks - start_ticks) / ticks_per_beat
    beat_indices, offset_steps = np.divmod(start_beats * STEPS_PER_BEAT, STEPS_PER_BEAT)
    costs = np.abs(offset_steps[:, None] - np.arange(len(_GRID_COSTS))) + _GRID_COSTS
    notes = np.zeros(len(start_ticks), NOTE)
    notes["step"] = beat_indices * STEPS_PER_BEAT + costs.argmin(1)
    notes["steps"] = np.clip(np.round(duration_beats * STEPS_PER_BEAT), 1, 16 * STEPS_PER_BEAT)
    notes["pitch"] = source_notes["pitch"]
    notes["velocity"] = source_notes["velocity"]
    notes["program"] = track.program
    return notes[np.lexsort((notes["pitch"], notes["step"]))]


def _compute_metres(score: symusic.Score) -> tuple[Metre, ...]:
    """Return each bar's metre. A signature in mid-bar truncates that bar, so that later bar lines stay aligned."""
    steps_per_tick = STEPS_PER_BEAT / score.tpq
    changes: dict[int, tuple[Metre, ...]] = {0: (Metre(),)}
    for change in sorted(score.time_signatures, key=lambda change: change.time):
        changes[3 * round(change.time * steps_per_tick / 3)] = _split_bar(change.numerator, change.denominator)
    last_onset_tick = max(track.notes.numpy()["time"].max() for track in score.tracks)
    end_step = round(last_onset_tick * steps_per_tick) + 2
    stop_steps = [*list(changes)[1:], end_step + MAX_BAR_STEPS]
    metres: list[Metre] = []
    for (step, bar_metres), stop_step in zip(changes.items(), stop_steps, strict=True):
        for metre in cycle(bar_metres):
            if step >= min(stop_step, end_step) or len(metres) >= MAX_BAR_COUNT:
                break
            metres.append(metre if step + metre.steps <= stop_step else Metre((stop_step - step) // 3, 16))
            step += metres[-1].steps
    return tuple(metres)


def _split_bar(numerator: int, denominator: int) -> tuple[Metre, ...]:
    """Return metres of at most MAX_BAR_STEPS that add up to one bar: equal ones if possible, as for 8/4.

    A signature that is invalid, or is not a whole number of sixteenths, gives 4/4.
    """
    if denominator == 1:
        numerator = 2 * numerator
        denominator = 2
    while denominator > 16 and numerator % 2 == 0:
        numerator = numerator // 2
        denominator = denominator // 2
    if numerator < 1 or denominator not in (2, 4, 8, 16):
        return (Metre(),)
    min_count = ceil(numerator / (MAX_BAR_STEPS // Metre(1, denominator).steps))
    count = next((count for count in range(min_count, numerator) if numerator % count == 0), min_count)
    return tuple(Metre(ceil((numerator - index) / count), denominator) for index in range(count))


def _compute_bpms(score: symusic.Score, metres: tuple[Metre, ...]) -> np.ndarray:
    """Return the tempo at each bar line. The file's first tempo also applies to any bars before it."""
    tempos = sorted(((tempo.time / score.tpq, tempo.qpm) for tempo in score.tempos), key=lambda tempo: tempo[0])
    change_beats, bpms = np.array(tempos or [(0.0, 120.0)]).T
    barline_beats = np.cumsum([0.0, *(metre.beats for metre in metres[:-1])])
    return np.clip(bpms, 10, 600)[np.maximum(np.searchsorted(change_beats, barline_beats, side="right") - 1, 0)]
